//! Tests that travel down a plan, so that a scan can pass over files, row groups and rows. They never change a result,
//! since the step that they come from still does its work.

use std::cmp::Ordering::{self, Equal, Less};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, StringViewArray};
use arrow_buffer::BooleanBuffer;
use brimful::batch::{Batch, Bounds, Class, ColumnTest, Numbers, Place};
use brimful::table::Cell;

use crate::join_keys::JoinKeys;
use crate::operand::Operand;
use crate::predicate::{Condition, Test};
use crate::value::{Field, Literal, Purpose};

/// What the wanted rows of a plan are known to pass.
#[derive(Clone)]
pub enum Hint {
    Test(Box<Test>),
    /// The field has one of a join's keys.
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

    pub fn test(&self) -> Box<dyn ColumnTest> {
        match self {
            Self::Test(test) => test.clone(),
            Self::Keys(field, keys) => {
                let field = Field { purpose: Purpose::Test, is_spelled: false, ..Field::clone(field) };
                let tests = keys.conditions().into_iter().map(|condition| Test { field: field.clone(), condition });
                let column = field.operand.index().unwrap_or(usize::MAX);
                Box::new(KeyTest { column, tests: tests.collect(), keys: keys.clone() })
            }
        }
    }
}

/// That a column has one of a join's keys. Their list or their range judges folders and bounds, and their filter rows.
struct KeyTest {
    column: usize,
    tests: Vec<Test>,
    keys: Arc<JoinKeys>,
}

impl ColumnTest for KeyTest {
    fn column(&self) -> usize {
        self.column
    }

    fn passes_folder(&self, value: &str) -> bool {
        self.tests.iter().all(|test| test.passes_folder(value))
    }

    fn may_pass(&self, bounds: &Bounds) -> bool {
        self.tests.iter().all(|test| test.may_pass(bounds))
    }

    fn passing(&self, values: &ArrayRef) -> Option<BooleanBuffer> {
        self.keys.mask(values)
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

    fn passing(&self, values: &ArrayRef) -> Option<BooleanBuffer> {
        let own = self.field.column().value_type().filter(|own| own.array_type() == values.data_type())?;
        let is_read_as_stored = own.class() == Class::Text || self.field.is_numeric() && own.class() != Class::Interval;
        if !is_read_as_stored || !self.field.rules.nulls.is_empty() {
            return None;
        }
        self.mask(&Batch::new(values.len(), vec![values.clone()]), &Place::Values(0, own.clone())).ok()
    }
}
