//! The types that a table of text is presumed to have, since its first rows have them.

use std::sync::Arc;

use brimful::Result;
use brimful::batch::value::{CellRules, CellType, Survey};
use brimful::batch::{Batch, Batches, Cells, Premise};
use parking_lot::Mutex;

use crate::operand::Operand;
use crate::plan::Plan;
use crate::scan::Scan;

/// What a plan presumes of one table. All its claims are made before its first scan.
pub struct Presumed {
    scan: Arc<Scan>,
    premise: Premise,
    /// Whether the table may have more columns than its first rows.
    presumes_columns: bool,
    claims: Mutex<Vec<Claim>>,
}

/// That no later cell of an operand changes its type.
#[derive(Clone)]
struct Claim {
    operand: Operand,
    rules: CellRules,
    first_cells: Survey,
}

impl Claim {
    /// Types only ever widen, so cells that change none by themselves change none together.
    fn holds_for(&self, cells: Cells<'_>, len: usize) -> bool {
        let types = |survey: Survey| [survey, survey.ignoring_offsets()].map(|it| it.cell_type(&self.rules));
        let mut survey = self.first_cells;
        survey.add_all(cells, len, &self.rules);
        types(survey) == types(self.first_cells)
    }
}

impl Presumed {
    /// There is none for a table whose premise the job could not test.
    pub fn of(scan: &Arc<Scan>) -> Result<Option<Arc<Self>>> {
        let Some(premise) = scan.table().premise() else { return Ok(None) };
        let presumes_columns = !scan.table().has_all_columns();
        scan.presume_columns()?;
        Ok(Some(Arc::new(Self { scan: scan.clone(), premise, presumes_columns, claims: Mutex::default() })))
    }

    /// It has no hints, since every row must be tested.
    fn input(&self) -> Plan {
        Plan::Scan(self.scan.clone(), Arc::default())
    }

    /// Takes the type of an operand's `first_cells` for that of all.
    pub fn claim(&self, operand: Operand, first_cells: Survey, rules: &CellRules) {
        debug_assert!(!self.premise.is_proved(), "a scan that has run did not test this claim");
        let mut claims = self.claims.lock();
        if !first_cells.is_settled(rules) && !claims.iter().any(|claim| claim.operand.is_same(&operand)) {
            claims.push(Claim { operand, rules: rules.clone(), first_cells });
        }
    }

    /// Claims the type that the first rows give to a `member`, unless none of them has it.
    pub fn claim_member(&self, member: &Operand, rules: &CellRules) -> Result<Option<CellType>> {
        let survey = self.input().sample(member)?.survey(rules);
        if survey.is_empty() {
            return Ok(None);
        }
        self.claim(member.clone(), survey, rules);
        Ok(Some(survey.cell_type(rules)))
    }

    /// The table's batches, with a place for each of `operands`. Reading them tests the claims.
    pub fn batches(&self, operands: &[Operand]) -> Result<Batches> {
        let claims = self.claims.lock().clone();
        let mut batches = self.input().batches(operands.iter().chain(claims.iter().map(|claim| &claim.operand)))?;
        let places = batches.places.split_off(operands.len());
        let hold = move |batch: &Batch| {
            claims.iter().zip(&places).all(|(claim, place)| claim.holds_for(Cells::of(batch, place), batch.len))
        };
        Ok(batches.testing(&self.premise, hold))
    }

    /// Reads the table to test the claims, unless the job has read all of it already.
    pub fn prove(&self) -> Result<()> {
        let presumes_nothing = !self.presumes_columns && self.claims.lock().is_empty();
        if presumes_nothing || self.premise.is_proved() {
            return Ok(());
        }
        self.scan.table().extra_pass(|| self.batches(&[])?.rdd().count().map(drop))
    }
}
