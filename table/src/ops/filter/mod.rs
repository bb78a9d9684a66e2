//! Keeping the rows that pass a test.

mod parse;

use std::sync::Arc;

use arrow_array::BooleanArray;
use arrow_buffer::BooleanBuffer;
use brimful::Result;
use brimful::batch::Batches;
use brimful::table::Cell;

use crate::DataFrame;
use crate::plan::{Operator, Plan};
use crate::predicate::Test;
use crate::pruning::Hint;

impl DataFrame {
    /// The rows that pass a test.
    ///
    /// A test is `COL OP VALUE` with `=`, `!=`, `<`, `<=`, `>` or `>=`; `COL is null`; `COL in (a, b)`; or
    /// `COL like PATTERN`, where `%` is any text and `_` is one character, and `ilike` ignores case. The words take
    /// a `not`. A value is read as its column's type, or else refused.
    pub fn filter(&self, test: &str) -> Result<Self> {
        let test = Test::parse(test, &self.plan)?;
        let sample = test.field.class().is_none().then(|| self.plan.sample(&test.field.operand)).transpose()?;
        let passes = |cell: Cell<'_>| test.passes(cell, &mut Vec::new()).unwrap_or(true);
        let kept = sample.map(|sample| sample.cells().map(passes).collect());
        let input = self.plan.hinted(&Hint::Test(test.clone().into()));
        Ok(self.with(Filter { input, test, kept, is_early: false }.plan()))
    }
}

#[derive(Clone)]
struct Filter {
    input: Plan,
    test: Test,
    kept: Option<Arc<[bool]>>,
    /// Whether the test comes again later. Its errors wait for that, since their rows may be gone by then.
    is_early: bool,
}

impl Filter {
    fn plan(self) -> Plan {
        self.input.clone().rows(self.kept.clone(), self)
    }
}

impl Plan {
    /// [`Plan::hinted`], where it is also worth testing each row.
    pub fn filtered_early(&self, hint: &Hint) -> Self {
        match (self.hinted(hint), hint) {
            (input, Hint::Test(test)) => Filter { input, test: Test::clone(test), kept: None, is_early: true }.plan(),
            (input, Hint::Keys(..)) => input,
        }
    }
}

impl Operator for Filter {
    fn batches(&self, needed: &[usize]) -> Result<Batches> {
        let (mut batches, own) = self.input.batches_and(needed, [&self.test.field.operand])?;
        let place = self.test.field.prepare(&mut batches, &own[0]);
        let (test, is_early) = (self.test.clone(), self.is_early);
        Ok(batches.filter(move |batch| match test.mask(batch, &place) {
            Err(_) if is_early => Ok(BooleanBuffer::new_set(batch.len).into()),
            mask => mask.map(BooleanArray::from),
        }))
    }

    fn hinted(&self, hint: &Hint) -> Option<Plan> {
        Some(Self { input: self.input.hinted(hint), ..self.clone() }.plan())
    }
}
