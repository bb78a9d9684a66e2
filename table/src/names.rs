//! Finding what a user's words name.

use brimful::batch::{Cells, Class};
use brimful::table::Kind;
use brimful::{Error, Result};

use crate::operand::Operand;
use crate::plan::Plan;
use crate::scan::Scan;
use crate::value::{Field, Modifiers, Purpose, Sample};

/// Reads comma-separated lists. A comma may also be part of a name, so an item that fails is tried with the next.
pub fn parse_list<T>(lists: &[impl AsRef<str>], mut parse: impl FnMut(&str) -> Result<T>) -> Result<Vec<T>> {
    let mut items = Vec::new();
    for list in lists {
        let mut parts = &Vec::from_iter(list.as_ref().split(','))[..];
        while let Some(first) = parts.first() {
            let (len, item) = parse(first).map(|item| (1, item)).or_else(|error| {
                (2..=parts.len().min(8)).find_map(|len| Some((len, parse(&parts[..len].join(",")).ok()?))).ok_or(error)
            })?;
            items.push(item);
            parts = &parts[len..];
        }
    }
    Ok(items)
}

impl Field {
    /// The field for an operand of `plan`, judged by its first cells.
    pub fn new(plan: &Plan, operand: Operand, modifiers: Modifiers, purpose: Purpose) -> Result<Self> {
        // The first rows of a typed column take a job to read, and tell nothing unless its strings are to be parsed.
        let is_judged = operand.column().value_type().is_none_or(|own| {
            matches!(own.class(), Class::Text | Class::Json) && (purpose != Purpose::Equality || modifiers.as_number)
        });
        let sample = if is_judged { plan.sample(&operand)? } else { Sample::new(Vec::new(), plan.conventions()) };
        let field = Self::of_sample(operand, modifiers, purpose, &sample);
        if modifiers.as_number && purpose == Purpose::Equality {
            field.check_numbers()?;
        }
        Ok(field)
    }
}

impl Plan {
    /// The column with this name or position, or the member of nested values with this path.
    pub fn find(&self, name: &str) -> Result<Operand> {
        let known = self.columns(false)?;
        let is_known = |name: &str| known.iter().any(|column| column.name == name);
        let is_sure = is_known(name) || name.rmatch_indices('.').any(|(dot, _)| is_known(&name[..dot]));
        // Only a name that the first rows do not show is worth the pass that finds all keys of JSON Lines.
        self.find_among(name, !is_sure).or_else(|error| if is_sure { self.find_among(name, true) } else { Err(error) })
    }

    fn find_among(&self, name: &str, all: bool) -> Result<Operand> {
        let columns = self.columns(all)?;
        columns.find(name).map(|index| Operand::new(&columns, index)).or_else(|unknown| {
            // An empty file has no rows either, so any column is as good as there.
            let is_empty = |scan: &Scan| scan.columns(false).is_ok_and(|columns| columns.is_empty());
            if all && self.scans().next().is_some() && self.scans().all(is_empty) {
                return Ok(Operand::new(&Default::default(), 0).member(name, Default::default()));
            }
            for (dot, _) in name.rmatch_indices('.') {
                let [index] = columns.named(&name[..dot])[..] else { continue };
                let path = name[dot + 1..].split('.').map(Into::into).collect();
                let member = Operand::new(&columns, index).member(name, path);
                let is_in_sample = self.sample(&member)?.cells().any(|cell| cell.kind != Kind::Absent);
                if is_in_sample || all && !columns[index].is_text && self.has(&member)? {
                    return Ok(member);
                }
            }
            Err(unknown)
        })
    }

    /// Looks for a row that has a member.
    fn has(&self, member: &Operand) -> Result<bool> {
        self.scans().try_for_each(Scan::prepare_to_repeat)?;
        let batches = self.batches([member])?;
        let place = batches.places[0].clone();
        let has = move |batch: &_| {
            let cells = Cells::of(batch, &place);
            (0..batch.len).any(|row| cells.get(row).kind != Kind::Absent).then_some(true)
        };
        Ok(!batches.rdd().filter_map(has).take(1)?.is_empty())
    }

    /// A column, and the modifiers such as `:desc` after its name.
    pub fn find_modified(&self, spec: &str) -> Result<(Operand, Modifiers)> {
        let columns = self.columns(false)?;
        let (mut name, mut modifiers) = (spec, Modifiers::default());
        while columns.named(name).is_empty()
            && let Some((before, last)) = name.rsplit_once(':')
        {
            if modifiers.add(last) {
                name = before;
            } else if columns.find(before).is_ok() && self.find(name).is_err() {
                return Err(Error::setting(format!("{last:?} in {spec:?} is none of {}", Modifiers::NAMES)));
            } else {
                break;
            }
        }
        Ok((self.find(name)?, modifiers))
    }

    pub fn field(&self, spec: &str, purpose: Purpose) -> Result<Field> {
        let (operand, modifiers) = self.find_modified(spec)?;
        Field::new(self, operand, modifiers, purpose)
    }

    pub fn fields(&self, lists: &[impl AsRef<str>], purpose: Purpose) -> Result<Vec<Field>> {
        parse_list(lists, |spec| self.field(spec, purpose))
    }

    /// The fields that `lists` name, or else all columns.
    pub fn fields_or_all(&self, lists: &[impl AsRef<str>], purpose: Purpose) -> Result<Vec<Field>> {
        if !lists.is_empty() {
            return self.fields(lists, purpose);
        }
        self.operands()?.into_iter().map(|operand| Field::new(self, operand, Modifiers::default(), purpose)).collect()
    }
}
