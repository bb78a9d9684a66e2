//! Giving columns of cells a type.

use brimful_formats::value::{CellRules, CellType, Survey};
use brimful_formats::{Batch, Cells, Column, Place};
use brimful_memory::Result;

use super::Batches;

impl Batches {
    /// Looks at every cell of the columns, which all have cells and each its rules.
    pub(crate) fn survey(&self, rules: &[CellRules]) -> Result<Vec<Survey>> {
        let nothing = || vec![Survey::default(); rules.len()];
        let look = |surveys: &mut Vec<Survey>, batch: &Batch, (): &()| {
            for ((survey, place), rules) in surveys.iter_mut().zip(&self.places).zip(rules) {
                survey.add_all(Cells::of(batch, place), batch.len, rules);
            }
            Ok(())
        };
        let merge = |mut surveys: Vec<Survey>, others: Vec<Survey>| {
            surveys.iter_mut().zip(&others).for_each(|(survey, other)| survey.merge(other));
            surveys
        };
        Ok(self.rdd().0.fold("find types", |_| nothing(), look, merge)?.unwrap_or_else(nothing))
    }

    /// Reads the cells at `place` as values. Returns their column, which has this `name`, and their place.
    pub fn parse(&mut self, place: &Place, name: &str, cell_type: CellType, rules: CellRules) -> (Column, Place) {
        let column = cell_type.column(name);
        let value_type = column.value_type().expect("the column has a type").clone();
        let (own, place) = (column.clone(), place.clone());
        (
            column,
            self.derive_values(value_type, move |batch| cell_type.parse(batch, Cells::of(batch, &place), &own, &rules)),
        )
    }

    /// Gives each of the first `columns` that has cells the narrowest type for them. Finding that runs the job, whose
    /// result is kept for the next action. Text stays text, unless `reads_words` and it is all dates.
    pub fn typed(&self, columns: &[Column], reads_words: bool) -> Result<(Self, Vec<Column>)> {
        let has_cells = |i: &usize| matches!(self.places[*i], Place::Cell { .. });
        let (texts, others): (Vec<usize>, Vec<usize>) =
            (0..columns.len()).filter(has_cells).partition(|&i| columns[i].is_text);
        let rules = CellRules { reads_words, ..CellRules::default() };
        let mut types = Vec::from_iter(texts.into_iter().map(|i| (i, CellType::Text)));
        let mut batches = self.clone();
        if !others.is_empty() {
            let what = "typed output of computed columns, whose types take a pass over all rows,";
            self.context().deployment.require_all_data(what)?;
            batches = self.persisted();
            let unknown = batches.clone().with_places(others.iter().map(|&i| batches.places[i].clone()).collect());
            let surveys = unknown.survey(&vec![rules.clone(); others.len()])?;
            types.extend(others.into_iter().zip(surveys.iter().map(|survey| survey.cell_type(&rules))));
        }
        let mut columns = columns.to_vec();
        for (i, cell_type) in types {
            let place = batches.places[i].clone();
            (columns[i], batches.places[i]) = batches.parse(&place, &columns[i].name, cell_type, rules.clone());
        }
        Ok((batches, columns))
    }

    /// Turns the spellings of typed `columns`, as a [`Table`](crate::table::Table) has them, back into values.
    pub(crate) fn restore_types(&mut self, columns: &[Column]) {
        for (i, column) in columns.iter().enumerate() {
            if let Some(value_type) = column.value_type().cloned() {
                let place = self.places[i].clone();
                self.places[i] = self.derive_values(value_type.clone(), move |batch| {
                    value_type.read_spellings(batch, Cells::of(batch, &place))
                });
            }
        }
    }
}
