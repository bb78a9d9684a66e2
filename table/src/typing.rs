//! Finding the types of cells, from the files that they come from.

use std::sync::Arc;

use brimful::Result;
use brimful::batch::value::{CellRules, CellType, Survey};
use brimful::batch::{Batches, Cells, Place, RowsBuilder};
use brimful::table::{Column, Kind, RowBuilder};

use crate::operand::Operand;
use crate::plan::{Lineage, Plan, derive_cell};
use crate::scan::Scan;
use crate::value::{Field, Order};

/// What decides the type of a column's cells.
#[derive(Default)]
struct Origin {
    /// The columns of files that they are copied from.
    files: Vec<(Arc<Scan>, usize)>,
    /// Whether there are others.
    is_computed: bool,
    declared: Option<CellType>,
    extreme_of: Option<Box<Field>>,
}

impl Origin {
    fn of(plan: &Plan, operand: &Operand) -> Self {
        let mut origin = Self::default();
        origin.add(plan, operand);
        origin
    }

    fn add(&mut self, plan: &Plan, operand: &Operand) {
        let Some(index) = operand.index().filter(|_| operand.path().is_none()) else { return self.is_computed = true };
        match plan {
            Plan::Scan(scan, _) if scan.finds_type_of(index) => self.files.push((scan.clone(), index)),
            Plan::Scan(..) => self.is_computed = true,
            Plan::Rows { input, .. } => self.add(input, operand),
            Plan::Columns { inputs, lineage, .. } => match &lineage[index] {
                Lineage::Copied(sources) => inputs
                    .iter()
                    .zip(sources)
                    .for_each(|(input, operand)| operand.iter().for_each(|it| self.add(input, it))),
                Lineage::Extreme(field) => (self.is_computed, self.extreme_of) = (true, Some(field.clone())),
                &Lineage::Computed(declared) => (self.is_computed, self.declared) = (true, declared),
            },
        }
    }
}

/// The types of the columns that are `chosen` and come from files, with one pass over each input that has such.
fn survey(origins: &[Origin], chosen: impl Fn(usize) -> bool) -> Result<Vec<Option<(CellType, CellRules)>>> {
    // For each scan, the output columns and the columns of its own that they are.
    let mut wanted: Vec<(&Arc<Scan>, Vec<_>)> = Vec::new();
    for (output, origin) in origins.iter().enumerate().filter(|(i, origin)| !origin.is_computed && chosen(*i)) {
        for (scan, column) in &origin.files {
            match wanted.iter_mut().find(|(other, _)| Arc::ptr_eq(other, scan)) {
                Some((_, columns)) => columns.push((output, *column)),
                None => wanted.push((scan, vec![(output, *column)])),
            }
        }
    }
    let mut found: Vec<Option<(Survey, CellRules)>> = vec![None; origins.len()];
    for (scan, columns) in wanted {
        let surveys = scan.survey(&Vec::from_iter(columns.iter().map(|(_, column)| *column)))?;
        for ((output, _), (mut survey, rules)) in columns.into_iter().zip(surveys) {
            if let Some((other, other_rules)) = &found[output] {
                survey.merge(other);
                if (rules.is_text, rules.mark) != (other_rules.is_text, other_rules.mark) {
                    survey.merge(&Survey::of_text());
                }
            }
            found[output] = Some((survey, rules));
        }
    }
    Ok(found.into_iter().map(|found| found.map(|(survey, rules)| (survey.cell_type(&rules), rules))).collect())
}

/// The least or the greatest of a column of text is written as a number, if it is one.
fn retype_extremes(batches: &mut Batches, origins: &[Origin]) {
    for (i, origin) in origins.iter().enumerate() {
        let (Some(field), place @ Place::Cell { .. }) = (origin.extreme_of.clone(), batches.places[i].clone()) else {
            continue;
        };
        batches.places[i] = derive_cell(batches, move |batch, row, builder| {
            let cell = Cells::of(batch, &place).get(row);
            match field.order_of(cell)? {
                Order::Number(number) if cell.kind == Kind::Text && !field.notation.has_units => {
                    builder.push_with(Kind::Number, |out| number.write_json(out));
                }
                _ => builder.push(cell),
            }
            Ok(())
        });
    }
}

impl Plan {
    /// The batches of some operands, with [`retype_extremes`] done to the `written` ones.
    pub fn retyped_batches(&self, written: &[Operand], others: &[Operand]) -> Result<Batches> {
        let mut batches = self.batches(written.iter().chain(others))?;
        retype_extremes(&mut batches, &Vec::from_iter(written.iter().map(|operand| Origin::of(self, operand))));
        Ok(batches)
    }

    /// The batches with `typed`, which all have values, and then `others` as they are. Returns the columns of the former.
    pub fn typed_batches(&self, typed: &[Operand], others: &[Operand]) -> Result<(Batches, Vec<Column>)> {
        let origins = Vec::from_iter(typed.iter().map(|operand| Origin::of(self, operand)));
        let types = survey(&origins, |i| typed[i].column().value_type().is_none())?;
        let mut batches = self.batches(typed.iter().chain(others))?;
        retype_extremes(&mut batches, &origins);
        let mut columns = Vec::from_iter(typed.iter().map(|operand| operand.column().clone()));
        for (i, (found, origin)) in types.into_iter().zip(&origins).enumerate() {
            if let Some((cell_type, rules)) = found.or(origin.declared.map(|declared| (declared, CellRules::default())))
            {
                let place = batches.places[i].clone();
                (columns[i], batches.places[i]) = batches.parse(&place, &columns[i].name, cell_type, rules);
            }
        }
        batches.typed(&columns, self.scans().all(|scan| !scan.keeps_text))
    }

    /// The batches, in which the cells of files have the kinds of JSON that their columns' types call for. The `others`
    /// follow as they are.
    pub fn json_batches(&self, operands: &[Operand], others: &[Operand]) -> Result<Batches> {
        let origins = Vec::from_iter(operands.iter().map(|operand| Origin::of(self, operand)));
        let mut types = survey(&origins, |i| operands[i].column().is_text)?;
        for (found, origin) in types.iter_mut().zip(&origins).filter(|(found, _)| found.is_none()) {
            let nulls = origin.files.first().map(|(scan, _)| scan.nulls()).filter(|nulls| !nulls.is_empty());
            *found = nulls.map(|nulls| (CellType::Json, CellRules { nulls, ..CellRules::default() }));
        }
        let mut batches = self.batches(operands.iter().chain(others))?;
        retype_extremes(&mut batches, &origins);
        let cells = types.into_iter().zip(batches.places.clone()).enumerate();
        let cells = cells.filter_map(|(i, (found, place))| {
            Some((i, (found?, place))).filter(|it| matches!(it.1.1, Place::Cell { .. }))
        });
        let (outputs, columns): (Vec<usize>, Vec<_>) = cells.unzip();
        if outputs.is_empty() {
            return Ok(batches);
        }
        let places = batches.derive_cells(outputs.len(), move |batch| {
            let cells = Vec::from_iter(columns.iter().map(|(found, place)| (found, Cells::of(batch, place))));
            let (mut rows, mut builder) = (RowsBuilder::default(), RowBuilder::default());
            for row in 0..batch.len {
                for (column, ((cell_type, rules), cells)) in cells.iter().enumerate() {
                    let cell = cells.get(row);
                    if cell.kind != Kind::Absent {
                        builder.skip_to(column);
                        cell_type.push_json(cell, rules, &mut builder);
                    }
                }
                builder.skip_to(cells.len());
                rows.push(builder.finish().as_bytes());
            }
            Ok(rows.finish())
        });
        outputs.into_iter().zip(places).for_each(|(output, place)| batches.places[output] = place);
        Ok(batches)
    }
}
