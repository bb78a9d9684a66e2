//! Joining two tables on equal keys. A missing key matches nothing, unless that is asked for.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use brimful::batch::value::DateOrder;
use brimful::batch::{Batch, Batches, Cells, Class, JoinSide, Place, arrow_error, take_value};
use brimful::table::{Cell, Column, Columns, Kind};
use brimful::{Error, JoinKind, Result};

use crate::DataFrame;
use crate::join_keys::JoinKeys;
use crate::names::parse_list;
use crate::operand::Operand;
use crate::plan::{Lineage, Operator, Plan, derive_cell};
use crate::pruning::Hint;
use crate::scan::Scan;
use crate::value::{Equality, Field, KeyForm, Keys, Modifiers, Purpose};

/// The fields of both sides that must be equal.
#[derive(Clone)]
struct KeyPair {
    fields: [Field; 2],
    form: KeyForm,
    /// A column of the type that both are given, if they are compared as typed values.
    common: Option<Column>,
    nulls_match: bool,
}

#[derive(Clone)]
struct Join {
    inputs: [Plan; 2],
    keys: Vec<KeyPair>,
    kind: JoinKind,
    /// The side that is read first and held, unless the sizes of the files decide.
    held: Option<usize>,
    columns: Arc<Columns>,
    /// A key is copied from both sides, where an unmatched right row puts its own there.
    lineage: Arc<[Lineage]>,
    counts: Arc<Counts>,
    /// Whether tests may have been applied to its sides, so that it says little if no rows match.
    is_filtered: bool,
}

/// The left rows that went in, and the rows that came out with a match and without.
type Counts = [AtomicU64; 3];

impl DataFrame {
    /// The left columns, and then the right ones without its keys, for rows whose keys are equal. Each of `on` is
    /// `COL` or `LEFT=RIGHT`, and with `:nullsafe` after it missing values match each other. A clashing name gains
    /// `_right`, and rows come in any order.
    ///
    /// ```
    /// # let (ctx, folder) = (brimful::Context::builder().memory("32m").build()?, tempfile::tempdir().unwrap());
    /// # let [flights, airports, out] = ["f.csv", "a.jsonl", "out.csv"].map(|name| folder.path().join(name));
    /// # std::fs::write(&flights, "id,dest\n1,JFK\n").unwrap();
    /// # std::fs::write(&airports, r#"{"faa":"JFK","alt":13}"#).unwrap();
    /// use brimful_table::DataFrame;
    ///
    /// let (flights, airports) = (DataFrame::read(&ctx, &flights)?, DataFrame::read(&ctx, &airports)?);
    /// flights.join(&airports, &["dest=faa"], brimful::JoinKind::Left)?.save(&out)?;
    /// assert_eq!(std::fs::read_to_string(out).unwrap(), "id,dest,alt\n1,JFK,13\n");
    /// # Ok::<(), brimful::Error>(())
    /// ```
    pub fn join(&self, right: &Self, on: &[impl AsRef<str>], kind: JoinKind) -> Result<Self> {
        let inputs = [self.plan.clone(), right.plan.clone()];
        let keys = parse_list(on, |spec| KeyPair::parse(spec, &inputs))?;
        let (columns, lineage) = lay_out(&inputs, &keys, kind)?;
        let (columns, lineage) = (columns.into(), lineage.into());
        let counts = Arc::default();
        Ok(self.with(Join { inputs, keys, kind, held: None, columns, lineage, counts, is_filtered: false }.plan()))
    }
}

/// Two columns that must be equal.
#[derive(Clone, Copy, Debug)]
pub struct JoinKey {
    /// That of the left side, and that of the right.
    pub columns: [usize; 2],
    /// Whether a null matches a null.
    pub nulls_match: bool,
}

/// The join of typed columns, with all columns of the left and then, unless it only filters, all of the right.
pub fn typed_join(inputs: [Plan; 2], on: &[JoinKey], kind: JoinKind, held: usize) -> Result<Plan> {
    let operands = [inputs[0].operands()?, inputs[1].operands()?];
    let pair = |key: &JoinKey| {
        let fields = [0, 1].map(|side| Field::stored(operands[side][key.columns[side]].clone(), Purpose::Equality));
        let common = fields[0].column().widened(fields[1].column());
        if common.value_type().is_none() {
            return Err(Error::misuse("the keys of a join have no type in common"));
        }
        Ok(KeyPair { fields, form: KeyForm::Packed, common: Some(common), nulls_match: key.nulls_match })
    };
    let keys = on.iter().map(pair).collect::<Result<_>>()?;
    let [lefts, rights] = &operands;
    let rights = if kind.is_filter() { &[] } else { &rights[..] };
    let columns = Arc::new(lefts.iter().chain(rights).map(|operand| operand.column().clone()).collect());
    let right_lineage = rights.iter().map(|right| Lineage::Copied([None, Some(right.clone())]));
    let lineage = lefts.iter().map(|left| left.passed_on().1).chain(right_lineage).collect();
    let counts = Arc::default();
    Ok(Join { inputs, keys, kind, held: Some(held), columns, lineage, counts, is_filtered: true }.plan())
}

impl KeyPair {
    /// Reads `COL` or `LEFT=RIGHT`. What loosens one side loosens both.
    fn parse(spec: &str, [left, right]: &[Plan; 2]) -> Result<Self> {
        let both = |a, b| Ok::<_, Error>([left.field(a, Purpose::Equality)?, right.field(b, Purpose::Equality)?]);
        let mut fields = match spec.split_once('=') {
            Some((a, b)) => both(a, b).or_else(|error| both(spec, spec).or(Err(error))),
            None => both(spec, spec),
        }?;
        let any = |has: fn(&Field) -> bool| fields.iter().any(has);
        let stated = Modifiers {
            as_text: any(|key| key.modifiers.as_text),
            as_number: any(|key| key.modifiers.as_number),
            any_case: any(|key| key.modifiers.any_case),
            dates: fields.iter().find_map(|key| key.modifiers.dates),
            ..Modifiers::default()
        };
        let nulls_match = any(|key| key.modifiers.nulls_match);
        let as_number = stated.as_number || !stated.as_text && any(|key| key.has_typed_numbers);
        let has_instants = !stated.as_text && any(|key| matches!(key.class(), Some(Class::Instant(_))));
        let meets_text = any(|key| key.rules.is_text);
        let is_text = !any(|key| !key.rules.is_text && key.class() != Some(Class::Text)) && !stated.loosens();
        for key in &mut fields {
            key.modifiers = Modifiers { dates: key.modifiers.dates.or(stated.dates), ..stated };
        }
        let common = Self::common_type(&fields);
        for (key, input) in fields.iter_mut().zip([left, right]).filter(|_| common.is_none()) {
            let modifiers = Modifiers { as_number, ..key.modifiers };
            *key = Field::new(input, key.operand.clone(), modifiers, Purpose::Equality)?;
            key.is_spelled = true;
            key.found_dates = has_instants.then_some(DateOrder::Ymd);
        }
        let form = match common {
            Some(_) => KeyForm::Packed,
            None if stated.as_text && !stated.loosens() => KeyForm::Text,
            None => KeyForm::Joined { is_text, meets_text },
        };
        Ok(Self { fields, form, common, nulls_match })
    }

    /// A column of a type that holds the values of both sides exactly, unless they are to be compared as cells.
    fn common_type([left, right]: &[Field; 2]) -> Option<Column> {
        let is_exact = match (left.class()?, right.class()?) {
            (Class::Text, Class::Text) => false,
            (Class::Float, _) | (_, Class::Float) => left.column().value_type() == right.column().value_type(),
            _ => true,
        };
        let common = left.column().widened(right.column());
        (is_exact && left.is_packed() && right.is_packed() && common.value_type().is_some()).then_some(common)
    }
}

/// The place of a column with the type of `common`, or as cells if that has none.
fn widen(batches: &mut Batches, place: &Place, common: &Column) -> Place {
    match (place, common.value_type().cloned()) {
        (&Place::Values(array, ref own), Some(wider)) if *own != wider => {
            batches.derive_values(wider.clone(), move |batch| wider.adopt(&batch.arrays[array]))
        }
        (_, Some(_)) => place.clone(),
        (_, None) => batches.spelled(place),
    }
}

/// The left value of each row, or the right one where that is null.
fn coalesce(batches: &mut Batches, places: [Place; 2], common: &Column) -> Place {
    let [left, right] = places.map(|place| widen(batches, &place, common));
    let Some(value_type) = common.value_type().cloned() else {
        return derive_cell(batches, move |batch, row, builder| {
            let own = Some(Cells::of(batch, &left).get(row)).filter(|cell| !matches!(cell.kind, Kind::Null));
            builder.push(own.unwrap_or_else(|| Cells::of(batch, &right).get(row)));
            Ok(())
        });
    };
    batches.derive_values(value_type, move |batch| {
        let [left, right] = [&left, &right].map(|place| &batch.arrays[place.array()]);
        let Some(valid) = left.logical_nulls() else { return Ok(left.clone()) };
        arrow_select::zip::zip(&valid.into_inner().into(), left, right).map_err(arrow_error)
    })
}

/// The left columns, then the right ones without its keys.
fn lay_out([left, right]: &[Plan; 2], keys: &[KeyPair], kind: JoinKind) -> Result<(Columns, Vec<Lineage>)> {
    let keys = || keys.iter().map(|pair| pair.fields.each_ref().map(|field| &field.operand));
    let lefts = left.operands()?;
    let rights = if kind.is_filter() { Vec::new() } else { right.operands()? };
    let mut columns = Vec::with_capacity(lefts.len() + rights.len());
    let mut lineage = Vec::with_capacity(columns.capacity());
    for left in &lefts {
        let twin = keys().find(|[key, _]| key.is_same(left) && kind.keeps_lone(1)).map(|[_, twin]| twin.clone());
        columns.push(twin.as_ref().map_or(left.column().clone(), |twin| left.column().widened(twin.column())));
        lineage.push(Lineage::Copied([Some(left.clone()), twin]));
    }
    let right_names: HashSet<&str> = rights.iter().map(|right| &*right.column().name).collect();
    let mut taken: HashSet<Cow<'_, str>> = lefts.iter().map(|left| Cow::from(&left.column().name)).collect();
    // A key that has no column of its own on the left must stay on the right.
    let has_twin = |right: &Operand| keys().any(|[key, twin]| twin.is_same(right) && key.path().is_none());
    for right in rights.iter().filter(|right| !has_twin(right)) {
        let own = &right.column().name;
        let mut name = Cow::from(own);
        while taken.contains(&name) || name != *own && right_names.contains(&*name) {
            name = format!("{name}_right").into();
        }
        columns.push(right.column().renamed(&*name));
        lineage.push(Lineage::Copied([None, Some(right.clone())]));
        taken.insert(name);
    }
    Ok((columns.into_iter().collect(), lineage))
}

impl Join {
    fn plan(self) -> Plan {
        let (inputs, columns, lineage) = (self.inputs.clone().into(), self.columns.clone(), self.lineage.clone());
        Plan::Columns { inputs, columns, lineage, operator: Arc::new(self) }
    }

    fn held(&self) -> usize {
        let bytes = |input: &Plan| input.scans().map(Scan::bytes).fold(0, u64::saturating_add) as f64;
        self.held.unwrap_or_else(|| self.kind.side_to_hold(self.inputs.each_ref().map(bytes)))
    }

    /// For each key, where those of the `held` side are gathered if they may prune the other.
    fn pruners(&self, held: usize) -> Vec<Option<Arc<JoinKeys>>> {
        let pruner = |pair: &KeyPair| {
            let keys = JoinKeys::new(&pair.fields[held], &pair.fields[1 - held]);
            keys.filter(|_| !self.kind.keeps_lone(1 - held) && !pair.nulls_match).map(Arc::new)
        };
        self.keys.iter().map(pruner).collect()
    }

    /// What an output column holds of one side.
    fn source(&self, column: usize, side: usize) -> Option<&Operand> {
        if let Lineage::Copied(sources) = &self.lineage[column] { sources[side].as_ref() } else { None }
    }

    /// One side, with the `needed` output columns that it has a part in.
    fn side(
        &self,
        side: usize,
        needed: &[usize],
        is_held: bool,
        pruners: &[Option<Arc<JoinKeys>>],
    ) -> Result<JoinSide> {
        let carried = Vec::from_iter(needed.iter().filter_map(|&column| self.source(column, side)));
        let fields = self.keys.iter().map(|pair| &pair.fields[side]);
        let mut input = self.inputs[side].clone();
        for (field, keys) in fields.clone().zip(pruners).filter(|_| !is_held) {
            if let Some(keys) = keys {
                input = input.hinted(&Hint::Keys(field.clone().into(), keys.clone()));
            }
        }
        let mut batches = input.batches(carried.iter().copied().chain(fields.map(|field| &field.operand)))?;
        let mut fields = Vec::new();
        let mut gathered = Vec::new();
        for ((pair, place), pruner) in self.keys.iter().zip(batches.places.split_off(carried.len())).zip(pruners) {
            if let Some(pruner) = pruner.clone().filter(|_| is_held) {
                gathered.push((pruner.clone(), pair.fields[side].clone(), place.clone()));
                batches.on_begin(move |filter| pruner.begin(filter));
            }
            let place = pair.fields[side].prepare(&mut batches, &place);
            let place = pair.common.as_ref().map_or(place.clone(), |common| widen(&mut batches, &place, common));
            fields.push((pair.fields[side].clone(), place, pair.form));
        }
        let nulls_match = Vec::from_iter(self.keys.iter().map(|pair| pair.nulls_match));
        let counts = self.counts.clone();
        let keys = move |batch: &Batch, visit: &mut dyn FnMut(&[&[u8]]) -> Result<()>| {
            counts[0].fetch_add(if side == 0 { batch.len as u64 } else { 0 }, Relaxed);
            gathered.iter().for_each(|(pruner, field, place)| pruner.add(batch, field, place));
            let mut equality = Equality::new(batch, &fields)?;
            let mut keys = Keys::default();
            equality.fill(batch, &mut keys)?;
            let mut keys = keys.all();
            let unsure = if equality.may_have_nulls() { &mut keys[..] } else { &mut [] };
            for key in unsure {
                let mut values = *key;
                if !nulls_match.iter().all(|nulls_match| take_value(&mut values).is_some() || *nulls_match) {
                    *key = JoinSide::NO_KEY[side];
                }
            }
            visit(&keys)
        };
        Ok(JoinSide { batches, keys: Arc::new(keys) })
    }

    fn example_key(&self, side: usize) -> Option<String> {
        let samples = self.keys.iter().map(|pair| self.inputs[side].sample(&pair.fields[side].operand));
        let samples = samples.collect::<Result<Vec<_>>>().ok()?;
        let key = |row: usize| {
            let cells =
                samples.iter().map(|sample| Some(sample.rows.get(row)?.cell(0)).filter(|cell| !cell.text.is_empty()));
            cells
                .map(|cell| cell.map(|Cell { text, .. }| format!("{:?}", crate::error::shown(text))))
                .collect::<Option<Vec<_>>>()
        };
        (0..samples.first()?.rows.len()).find_map(key).map(|cells| format!("keys such as {}", cells.join(", ")))
    }
}

impl Operator for Join {
    fn batches(&self, needed: &[usize]) -> Result<Batches> {
        let held = self.held();
        let pruners = self.pruners(held);
        let sides = [self.side(0, needed, held == 0, &pruners)?, self.side(1, needed, held == 1, &pruners)?];
        let lefts = sides[0].batches.places.len();
        let counts = self.counts.clone();
        let mut batches = Batches::join(sides, self.kind, held, move |matched, lone| {
            counts[1].fetch_add(matched as u64, Relaxed);
            counts[2].fetch_add(lone as u64, Relaxed);
        });
        let joined = std::mem::replace(&mut batches.places, Vec::with_capacity(needed.len()));
        let mut sides = [&joined[..lefts], &joined[lefts..]].map(|places| places.iter().cloned());
        for &column in needed {
            let [left, right] = [0, 1].map(|side| self.source(column, side).and_then(|_| sides[side].next()));
            let place = match (left, right) {
                (Some(left), Some(right)) => coalesce(&mut batches, [left, right], &self.columns[column]),
                (left, right) => left.or(right).expect("a column has a source"),
            };
            batches.places.push(place);
        }
        Ok(batches)
    }

    /// Without some rows of a side, the other may have more that are unmatched. Those have nulls for this side.
    fn hinted(&self, hint: &Hint) -> Option<Plan> {
        let (side, source) = match [0, 1].map(|side| self.source(hint.operand().index()?, side)) {
            [Some(left), None] => (0, left),
            [None, Some(right)] => (1, right),
            _ => return None,
        };
        if hint.wants_nulls() && self.kind.keeps_lone(1 - side) {
            return None;
        }
        let mut join = Self { is_filtered: true, ..self.clone() };
        join.inputs[side] = self.inputs[side].filtered_early(&hint.clone().of(source));
        // Rows of the other side whose key fails the test can only match rows that are not wanted.
        let is_alike = |pair: &&KeyPair| pair.fields[0].class() == pair.fields[1].class() && pair.common.is_some();
        for pair in self.keys.iter().filter(is_alike).filter(|pair| pair.fields[side].operand.is_same(source)) {
            if matches!(hint, Hint::Keys(..)) {
                join.inputs[1 - side] = join.inputs[1 - side].hinted(&hint.clone().of(&pair.fields[1 - side].operand));
            }
        }
        Some(join.plan())
    }

    fn note(&self) -> Option<String> {
        let [went_in, matched, unmatched] = self.counts.each_ref().map(|count| count.load(Relaxed));
        let none_matched = if self.kind == JoinKind::Anti { unmatched == went_in } else { matched == 0 };
        // A member of a cluster has seen only a part of the rows.
        (none_matched && !self.is_filtered && !brimful::cluster::is_member()).then(|| {
            let [left, right] = [0, 1].map(|side| self.example_key(side).unwrap_or("no keys".into()));
            let remedy = "if such keys should match, add :num, :nocase, :dmy or :mdy to the column";
            format!("no rows matched: the left has {left} and the right has {right}; {remedy}")
        })
    }
}
