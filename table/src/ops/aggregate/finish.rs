//! Merged states and their lists to rows.

use std::sync::Arc;

use arrow_array::types::{ArrowPrimitiveType, Float16Type};
use arrow_schema::DataType;
use brimful::batch::value::write_decimal;
use brimful::batch::{Assembler, Batch, take_value};
use brimful::table::{Cell, Kind};
use brimful::{Error, Result};

use super::measure::{Aggregation, Formula, SumForm, WHOLE};
use super::ranks::Ranks;
use super::state::Fold;
use super::terms::Word;
use crate::ops::assembly::Assembly;
use crate::value::{Exact, KeyForm, ordered_bits};

pub struct Finisher {
    aggregation: Arc<Aggregation>,
    rows: Assembly,
    /// The key and the state of the group whose lists are being read.
    open: Option<(Vec<u8>, Vec<u8>)>,
    ranks: Ranks,
}

impl Finisher {
    pub fn new(aggregation: &Arc<Aggregation>, rows: Assembly) -> Self {
        Self { aggregation: aggregation.clone(), rows, open: None, ranks: Ranks::default() }
    }

    #[inline]
    fn push_group(&mut self, mut key: &[u8], state: &[u8]) -> Result<()> {
        let Aggregation { keys, spellings, layout, measures, .. } = &*self.aggregation;
        let row = &mut self.rows;
        let picked = |pick: usize| layout.parts(state).nth(pick).flatten();
        for (field, spelling) in keys.iter().zip(spellings) {
            let value = take_value(&mut key);
            match (spelling.map(|pick| (pick, picked(pick))), field.column().value_type()) {
                (Some((_, None)), None) => row.cells.push(Cell::text(KeyForm::text_of(value.unwrap_or_default()))),
                (Some((pick, spelling)), _) => layout.picks[pick].push(spelling, row),
                (None, None) => row.cells.push(Cell::text(value.unwrap_or_default())),
                (None, Some(_)) => row.push_value(value),
            }
        }
        let (sum, count) = (|total| layout.sum(state, total), |total| layout.count(state, total));
        for (number, measure) in measures.iter().enumerate() {
            match measure.formula {
                Formula::Count(total) => row.push_count(count(total)),
                Formula::Distinct { list } => row.push_count(self.ranks.distinct(list)),
                Formula::Sum { total, form: SumForm::Double } => row.push_double(sum(total).map(|sum| sum.over(1))),
                Formula::Sum { total, form: SumForm::Decimal(scale) } => {
                    row.push_bits(sum(total).map(|sum| sum.units_at(scale)).transpose()?);
                }
                Formula::Sum { total, .. } if let Some((units, decimals)) = layout.short_sum(state, total) => {
                    row.cells.push_with(Kind::Number, |out| write_decimal(units, decimals as usize, out));
                }
                Formula::Sum { total, .. } => match sum(total) {
                    Some(sum) if let Some(infinity) = sum.infinity() => {
                        row.cells.push(Cell::text(&infinity.to_string()))
                    }
                    Some(sum) => row.cells.push_with(Kind::Number, |out| sum.write(out)),
                    None => row.cells.push(Cell::NULL),
                },
                Formula::Mean { count: numbers, sum: total } => {
                    push_computed(sum(total), |sum| sum.over(count(numbers)), row)?
                }
                Formula::Deviation { count: numbers, sum: total, squares, spread } => {
                    let n = count(numbers);
                    let moments = sum(total).zip(sum(squares));
                    let scaled = moments.and_then(|(sum, squares)| spread.scaled(n, sum, squares));
                    push_computed(scaled, |scaled| spread.unscaled(n, scaled), row)?;
                }
                Formula::Quantile { .. } => push_computed(self.ranks.take_quantile(number), |it| it.over(WHOLE), row)?,
                Formula::Extreme(total, ref data_type) => {
                    let total = layout.totals[total];
                    let rank = Some(total.load(state)).filter(|&rank| rank != Word::MISSING);
                    row.push_bits(
                        rank.map(|Word(rank)| bits(if total.fold == Fold::Least { !rank } else { rank }, data_type)),
                    );
                }
                Formula::Picked(pick) => layout.picks[pick].push(picked(pick), row),
            }
        }
        row.end_row();
        Ok(())
    }
}

fn push_computed(exact: Option<Exact>, to_double: impl FnOnce(Exact) -> f64, row: &mut Assembly) -> Result<()> {
    let is_finite = exact.as_ref().is_some_and(|exact| exact.infinity().is_none());
    let double = exact.map(to_double);
    if is_finite && double.is_some_and(|double| !double.is_finite()) {
        return Err(Error::data("a mean, deviation or quantile is too large for a double"));
    }
    row.push_double(double);
    Ok(())
}

/// The bits of the value that has this rank.
fn bits(rank: i128, data_type: &DataType) -> i128 {
    let double = || f64::from_bits(ordered_bits(rank as i64) as u64);
    match data_type {
        DataType::Float64 => double().to_bits().into(),
        DataType::Float32 => (double() as f32).to_bits().into(),
        DataType::Float16 => <Float16Type as ArrowPrimitiveType>::Native::from_f64(double()).to_bits().into(),
        _ => rank,
    }
}

impl Assembler for Finisher {
    #[inline(always)]
    fn push(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        if self.aggregation.lists.is_empty() {
            return self.push_group(key, value);
        }
        if let Some(entry) = self.open.as_ref().and_then(|(group, _)| key.strip_prefix(&group[..])) {
            return self.ranks.read(entry, value);
        }
        self.end()?;
        self.ranks.start(&self.aggregation, value);
        self.open = Some((key.into(), value.into()));
        Ok(())
    }

    fn end(&mut self) -> Result<()> {
        self.ranks.end_list()?;
        self.open.take().map_or(Ok(()), |(key, state)| self.push_group(&key, &state))
    }

    #[inline(always)]
    fn is_full(&self) -> bool {
        self.rows.is_full()
    }

    fn take_batch(&mut self) -> Result<Batch> {
        self.rows.take_batch()
    }
}
