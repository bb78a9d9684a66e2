//! From the aggregates that were asked for to the parts of a state.

use arrow_schema::DataType;
use brimful::batch::Class;
use brimful::batch::value::CellType;
use brimful::table::Column;
use brimful::{Error, Result};

use super::pick::{Choice, Pick};
use super::state::{Fold, Layout};
use super::terms::{Input, Reading};
use super::{Aggregate, Spread};
use crate::plan::{Lineage, Plan};
use crate::value::{Field, KeyForm};

/// An output column. The numbers are places among the totals, the picks or the lists.
pub enum Formula {
    Count(usize),
    Sum {
        total: usize,
        form: SumForm,
    },
    Mean {
        count: usize,
        sum: usize,
    },
    Deviation {
        count: usize,
        sum: usize,
        squares: usize,
        spread: Spread,
    },
    /// The least or the greatest of typed values, which are of this type.
    Extreme(usize, DataType),
    Picked(usize),
    Distinct {
        list: usize,
    },
    Quantile {
        list: usize,
        count: usize,
        /// In parts of [`WHOLE`].
        share: u64,
    },
}

/// What the shares of quantiles are parts of.
pub const WHOLE: u64 = 1_000_000;

#[derive(Clone, Copy)]
pub enum SumForm {
    /// It may be of any length, so it is a cell until it is written.
    Cell,
    Double,
    /// Of 38 digits, with this scale.
    Decimal(u32),
}

impl SumForm {
    /// That of a typed sum, and its column.
    pub fn typed(field: &Field) -> (Self, Column) {
        match field.class() {
            Some(Class::Exact(scale)) => {
                (Self::Decimal(scale as u32), Column::of_type("", DataType::Decimal128(38, scale)))
            }
            _ => (Self::Double, Column::of_type("", DataType::Float64)),
        }
    }
}

pub struct Measure {
    column: Column,
    lineage: Lineage,
    pub formula: Formula,
}

/// What a list holds of each row.
pub enum Listed {
    Values(Box<Field>),
    /// The numbers of an input.
    Numbers(usize),
}

/// All that a grouping computes.
pub struct Aggregation {
    pub keys: Vec<Field>,
    /// For each key that does not show its value, the pick that holds its first spelling.
    pub spellings: Vec<Option<usize>>,
    pub inputs: Vec<Input>,
    pub lists: Vec<Listed>,
    pub layout: Layout,
    pub measures: Vec<Measure>,
}

const NAMES: &str = "count, sum, mean, min, max, first, last, stddev, count-distinct, median, or p1 to p99";

/// The place of an item that `is_same`, or else of a new one.
fn place_among<T>(items: &mut Vec<T>, is_same: impl Fn(&T) -> bool, new: impl FnOnce() -> T) -> usize {
    items.iter().position(is_same).unwrap_or_else(|| {
        items.push(new());
        items.len() - 1
    })
}

impl Aggregation {
    pub fn new(keys: Vec<Field>) -> Self {
        let mut layout = Layout::default();
        let mut spelling = |key: &Field| layout.add_pick(Pick::new(key.clone(), Choice::Spelling));
        let spellings = keys.iter().map(|key| (KeyForm::of(key) == KeyForm::Loose).then(|| spelling(key))).collect();
        Self { keys, spellings, inputs: Vec::new(), lists: Vec::new(), layout, measures: Vec::new() }
    }

    /// Makes the counts cells if all else is, since a row in one piece is quicker to store and to write.
    pub fn keep_rows_whole(&mut self) {
        let is_count = |measure: &Measure| matches!(measure.formula, Formula::Count(_) | Formula::Distinct { .. });
        let others = self.measures.iter().filter(|measure| !is_count(measure)).map(|measure| &measure.column);
        if self.keys.iter().map(Field::column).chain(others).all(|column| column.value_type().is_none()) {
            for count in self.measures.iter_mut().filter(|measure| is_count(measure)) {
                count.column = Column::typed(&count.column.name);
                count.lineage = Lineage::Computed(Some(CellType::Integer));
            }
        }
    }

    pub fn columns(&self) -> Vec<(Column, Lineage)> {
        let measures = self.measures.iter().map(|measure| (measure.column.clone(), measure.lineage.clone()));
        self.keys.iter().map(|key| key.operand.passed_on()).chain(measures).collect()
    }

    fn input(&mut self, field: Field, reading: Reading) -> usize {
        let is_same = |other: &Input| other.reading == reading && other.field.operand.is_same(&field.operand);
        place_among(&mut self.inputs, is_same, || Input { field: field.clone(), reading })
    }

    /// Adds a measure written as `count` or `NAME:COL`.
    pub fn parse(&mut self, spec: &str, plan: &Plan) -> Result<()> {
        let (name, operand) = spec.split_once(':').map_or((spec, None), |(name, operand)| (name, Some(operand)));
        let name = name.trim().to_ascii_lowercase();
        let Some(operand) = operand else {
            if name != "count" {
                return Err(Error::setting(format!(
                    "an aggregate is count, or NAME:COL as in sum:price; not {spec:?}"
                )));
            }
            return self.add(name, Aggregate::Count, None);
        };
        let aggregate = match &*name {
            "count" => Aggregate::Count,
            "count-distinct" => Aggregate::CountDistinct,
            "first" => Aggregate::First,
            "last" => Aggregate::Last,
            "min" => Aggregate::Min,
            "max" => Aggregate::Max,
            "sum" => Aggregate::Sum,
            "mean" => Aggregate::Mean,
            "stddev" => Aggregate::Spread(Spread { is_sample: true, is_root: true }),
            "median" => Aggregate::Quantile(0.5),
            _ if let Some(Ok(percent @ 1..=99u8)) = name.strip_prefix('p').map(str::parse) => {
                Aggregate::Quantile(f64::from(percent) / 100.0)
            }
            _ => return Err(Error::setting(format!("{name:?} is no aggregate; use {NAMES}"))),
        };
        let field = plan.field(operand, aggregate.purpose())?;
        self.add(format!("{name}_{}", field.name()), aggregate, Some(field))
    }

    /// Adds a measure of a `field`. Without one, it counts the rows.
    pub fn add(&mut self, name: String, aggregate: Aggregate, field: Option<Field>) -> Result<()> {
        let count = |formula| (Column::of_type("", DataType::Int64), Lineage::Computed(None), formula);
        let (column, lineage, formula) = match (aggregate, field) {
            (_, None) => count(Formula::Count(self.layout.add_total(Fold::Count, None, false))),
            (Aggregate::Count, Some(field)) => {
                let input = self.input(field, Reading::Presence);
                count(Formula::Count(self.layout.add_total(Fold::Count, Some(input), false)))
            }
            (Aggregate::CountDistinct, Some(field)) => {
                self.lists.push(Listed::Values(field.into()));
                count(Formula::Distinct { list: self.lists.len() - 1 })
            }
            (Aggregate::First | Aggregate::Last, Some(field)) => {
                let (column, lineage) = field.operand.passed_on();
                let choice = if aggregate == Aggregate::First { Choice::First } else { Choice::Last };
                (column, lineage, Formula::Picked(self.layout.add_pick(Pick::new(field, choice))))
            }
            (Aggregate::Min | Aggregate::Max, Some(field)) => self.extreme(field, aggregate == Aggregate::Max)?,
            (_, Some(field)) => self.numeric(aggregate, field)?,
        };
        self.measures.push(Measure { column: column.renamed(name), lineage, formula });
        Ok(())
    }

    fn extreme(&mut self, mut field: Field, is_max: bool) -> Result<(Column, Lineage, Formula)> {
        field.check_order()?;
        field.modifiers.descending = is_max;
        let (column, mut lineage) = field.operand.passed_on();
        if let Some(own) = column.value_type().filter(|own| field.is_numeric() && own.class() != Class::Interval) {
            let input = self.input(field, Reading::Rank);
            let total = self.layout.add_total(if is_max { Fold::Greatest } else { Fold::Least }, Some(input), true);
            return Ok((column.clone(), lineage, Formula::Extreme(total, own.array_type().clone())));
        }
        // Text that is a number is written as one.
        let column = if column.is_text { Column::typed("") } else { column };
        if field.rules.is_text {
            lineage = Lineage::Extreme(field.clone().into());
        }
        Ok((column, lineage, Formula::Picked(self.layout.add_pick(Pick::new(field, Choice::Least)))))
    }

    fn numeric(&mut self, aggregate: Aggregate, field: Field) -> Result<(Column, Lineage, Formula)> {
        field.check_numbers()?;
        let class = field.class();
        let is_decimal = field.column().value_type().is_some_and(|own| own.array_type().is_decimal());
        let (form, sum_column) = match class == Some(Class::Float) || field.modifiers.as_stored {
            true => SumForm::typed(&field),
            false => (SumForm::Cell, Column::typed("")),
        };
        let input = self.input(field, Reading::Number);
        // The numbers of text are mostly short. Typed ones may be ids or doubles, which would overflow a narrow word.
        let mut total = |fold| self.layout.add_total(fold, Some(input), class.is_some() || fold == Fold::Squares);
        let formula = match aggregate {
            Aggregate::Quantile(share) => {
                let count = total(Fold::Count);
                let is_same = |other: &Listed| matches!(other, Listed::Numbers(other) if *other == input);
                let list = place_among(&mut self.lists, is_same, || Listed::Numbers(input));
                Formula::Quantile { count, list, share: (share.clamp(0.0, 1.0) * WHOLE as f64).round() as u64 }
            }
            Aggregate::Mean => Formula::Mean { count: total(Fold::Count), sum: total(Fold::Sum) },
            Aggregate::Spread(spread) => {
                let [count, sum, squares] = [Fold::Count, Fold::Sum, Fold::Squares].map(total);
                Formula::Deviation { count, sum, squares, spread }
            }
            _ => {
                let declared = match (class, form) {
                    (Some(Class::Exact(scale)), SumForm::Cell) if is_decimal => {
                        Some(CellType::Decimal { precision: 38, scale })
                    }
                    _ => None,
                };
                return Ok((sum_column, Lineage::Computed(declared), Formula::Sum { total: total(Fold::Sum), form }));
            }
        };
        Ok((Column::of_computed_doubles(""), Lineage::Computed(None), formula))
    }
}
