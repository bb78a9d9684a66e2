//! Tests that travel down a plan, so that a scan can pass over files and row groups. They never change a result, since
//! the step that they come from still does its work.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, StringViewArray};
use brimful::batch::{Batch, Bounds, Cells, Class, ColumnTest, Numbers, Place};
use brimful::table::Cell;
use parking_lot::Mutex;

use crate::ops::{Condition, Test};
use crate::plan::{Operand, Plan};
use crate::value::{Field, Literal, Purpose};

/// What the wanted rows of a plan are known to pass.
#[derive(Clone)]
pub enum Hint {
    Test(Box<Test>),
    /// The field, which is typed, has one of a join's keys.
    Keys(Box<Field>, Arc<JoinKeys>),
}

impl Hint {
    pub fn operand(&self) -> &Operand {
        match self {
            Self::Test(test) => &test.field.operand,
            Self::Keys(field, _) => &field.operand,
        }
    }

    /// The same of the operand that its own is copied from.
    pub fn of(mut self, source: &Operand) -> Self {
        match &mut self {
            Self::Test(test) => test.field.operand = source.clone(),
            Self::Keys(field, _) => field.operand = source.clone(),
        }
        self
    }

    /// Whether a row whose operand is null may be wanted.
    pub fn wants_nulls(&self) -> bool {
        matches!(self, Self::Test(test) if matches!(test.condition, Condition::IsMissing { negated: false, .. }))
    }

    pub fn tests(&self) -> Vec<Test> {
        match self {
            Self::Test(test) => vec![Test::clone(test)],
            Self::Keys(field, keys) => {
                let field = Field { purpose: Purpose::Test, is_spelled: false, ..Field::clone(field) };
                keys.conditions().into_iter().map(|condition| Test { field: field.clone(), condition }).collect()
            }
        }
    }
}

impl Plan {
    /// The same plan, which may leave out rows that are not wanted.
    pub fn hinted(&self, hint: &Hint) -> Self {
        match self {
            _ if hint.operand().path().is_some() => self.clone(),
            Self::Scan(scan, hints) => Self::Scan(scan.clone(), hints.iter().chain([hint]).cloned().collect()),
            Self::Rows { operator, .. } | Self::Columns { operator, .. } => {
                operator.hinted(hint).unwrap_or(self.clone())
            }
        }
    }
}

/// The keys that one side of a join has had, in the units of the other side's column. This is Spark's dynamic partition
/// pruning: if that side's stage has run before the other's scan begins, the scan looks only for them.
#[derive(Default)]
pub struct JoinKeys(Mutex<Seen>);

#[derive(Default)]
struct Seen {
    has_begun: bool,
    /// Set if the scan came first, or a key was no plain integer.
    is_unknown: bool,
    range: Option<(i64, i64)>,
    /// Up to one more than [`JoinKeys::MOST`].
    keys: BTreeSet<i64>,
}

impl JoinKeys {
    const MOST: usize = 256;

    /// Whether the keys of `build` can be had in the units of `probe`.
    pub fn can_prune(build: &Field, probe: &Field) -> bool {
        let is_plain =
            |field: &Field| !field.modifiers.as_text && !field.modifiers.any_case && field.modifiers.dates.is_none();
        let are_alike = match (build.class(), probe.class()) {
            (None, Some(Class::Exact(0))) => build.sole_mark().is_some(),
            (own @ Some(Class::Exact(_) | Class::Instant(_)), other) => own == other,
            _ => false,
        };
        // A member of a cluster sees only a part of the keys.
        are_alike && is_plain(build) && is_plain(probe) && !brimful::cluster::is_member()
    }

    /// Says that the stage which has the keys is about to run. No other does until it has ended.
    pub fn begin(&self) {
        self.0.lock().has_begun = true;
    }

    /// Adds the keys of a batch, in which `field` is at `place`.
    pub fn add(&self, batch: &Batch, field: &Field, place: &Place) {
        if self.0.lock().is_unknown {
            return;
        }
        let array = &batch.arrays[place.array()];
        let keys: Option<Vec<i64>> = match (place, Numbers::of(array)) {
            (_, Some(Numbers::Narrow(values))) => {
                Some((0..batch.len).filter(|&row| array.is_valid(row)).map(|row| values[row]).collect())
            }
            (Place::Cell { .. }, _) => {
                let cells = Cells::of(batch, place);
                let whole =
                    |row| cells.decimal(row, field.notation.mark).filter(|&(_, decimals)| decimals == 0).map(|it| it.0);
                (0..batch.len).filter(|&row| !field.rules.is_missing(cells.get(row))).map(whole).collect()
            }
            _ => None,
        };
        let seen = &mut *self.0.lock();
        seen.is_unknown |= keys.is_none();
        for key in keys.unwrap_or_default() {
            seen.range = Some(seen.range.map_or((key, key), |(least, greatest)| (least.min(key), greatest.max(key))));
            if seen.keys.len() <= Self::MOST {
                seen.keys.insert(key);
            }
        }
    }

    fn conditions(&self) -> Vec<Condition> {
        let seen = &mut *self.0.lock();
        seen.is_unknown |= !seen.has_begun;
        let compares = |accepted, keys: &[i64]| {
            let literals = keys.iter().map(|&key| Literal::Units { floor: key.into(), is_exact: true }).collect();
            Condition::Compares { accepted, literals, negated: false }
        };
        match seen.range {
            _ if seen.is_unknown => Vec::new(),
            Some((least, greatest)) if seen.keys.len() > Self::MOST => {
                vec![compares(&[Greater, Equal], &[least]), compares(&[Less, Equal], &[greatest])]
            }
            _ => vec![compares(&[Equal], &Vec::from_iter(seen.keys.iter().copied()))],
        }
    }
}

/// How the least and the greatest value compare with a literal, if that is known.
fn compare_ends(range: &ArrayRef, literal: &Literal) -> Option<[Ordering; 2]> {
    let of_units = |ends: [i128; 2], floor: i128, is_exact: bool| {
        ends.map(|end| end.cmp(&floor).then(if is_exact { Equal } else { Less }))
    };
    match (Numbers::of(range), literal) {
        (Some(Numbers::Narrow(ends)), &Literal::Units { floor, is_exact }) => {
            Some(of_units([ends[0].into(), ends[1].into()], floor, is_exact))
        }
        (Some(Numbers::Wide(ends)), &Literal::Units { floor, is_exact }) => {
            Some(of_units([ends[0], ends[1]], floor, is_exact))
        }
        (Some(Numbers::Float(ends)), Literal::Float(other)) => {
            Some([ends[0].partial_cmp(other)?, ends[1].partial_cmp(other)?])
        }
        (None, Literal::Text(text)) => {
            range.as_binary_view_opt().map(|ends| [0, 1].map(|end| ends.value(end).cmp(text)))
        }
        _ => None,
    }
}

impl ColumnTest for Test {
    fn column(&self) -> usize {
        self.field.operand.index().unwrap_or(usize::MAX)
    }

    fn passes_folder(&self, value: &str) -> bool {
        let cell = if value.is_empty() { Cell::NULL } else { Cell::text(value) };
        let passes = match self.field.column().value_type() {
            Some(own) if self.field.is_numeric() && self.field.rules.nulls.is_empty() => {
                let text: ArrayRef =
                    Arc::new(StringViewArray::from(vec![Some(value).filter(|value| !value.is_empty())]));
                let mask = own
                    .adopt(&text)
                    .and_then(|one| self.mask(&Batch::new(1, vec![one]), &Place::Values(0, own.clone())));
                mask.map(|mask| mask.value(0))
            }
            Some(own) if own.class() != Class::Text => Ok(true),
            _ => self.passes(cell, &mut Vec::new()),
        };
        passes.unwrap_or(true)
    }

    fn may_pass(&self, bounds: &Bounds) -> bool {
        let field = &self.field;
        let is_ordered = field.is_numeric() || field.class() == Some(Class::Text) && !field.modifiers.any_case;
        match &self.condition {
            _ if !field.rules.nulls.is_empty() || !is_ordered => true,
            Condition::IsMissing { or_empty, negated: false } => bounds.has_nulls || *or_empty,
            _ if !bounds.has_values => false,
            Condition::Compares { accepted, literals, negated: false } => literals.iter().any(|literal| {
                let ends = bounds.range.as_ref().and_then(|range| compare_ends(range, literal));
                ends.is_none_or(|[least, greatest]| accepted.iter().any(|order| (least..=greatest).contains(order)))
            }),
            _ => true,
        }
    }
}
