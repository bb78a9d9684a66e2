//! The nodes of a plan. Each knows its columns and where they come from, and has an operator that makes its batches.

use std::sync::Arc;

use brimful::Result;
use brimful::batch::value::CellType;
use brimful::batch::{Batch, Batches, Cells, Place, RowsBuilder};
use brimful::table::{Cell, Column, Columns, Note, RowBuf, RowBuilder, json_member};

use crate::ops::Scan;
use crate::value::{Conventions, Field};

pub trait Operator: Send + Sync + 'static {
    /// Its batches, with a place for each of the `needed` columns. It asks its inputs for no more than those take.
    fn batches(&self, needed: &[usize]) -> Result<Batches>;

    /// What it has to say once its job has run.
    fn note(&self) -> Option<String> {
        None
    }
}

#[derive(Clone)]
pub enum Plan {
    Scan(Arc<Scan>),
    /// Rows of the `input`, in any order. Of its first rows, some may be known not to be `kept`.
    Rows {
        input: Arc<Plan>,
        kept: Option<Arc<[bool]>>,
        operator: Arc<dyn Operator>,
    },
    /// New columns, each with its lineage.
    Columns {
        inputs: Arc<[Plan]>,
        columns: Arc<Columns>,
        lineage: Arc<[Lineage]>,
        operator: Arc<dyn Operator>,
    },
}

/// Where the cells of a column come from.
#[derive(Clone)]
pub enum Lineage {
    /// They are cells of these operands, each of the input with that number.
    Copied(Vec<(usize, Operand)>),
    /// They are the least or the greatest of a field of the first input.
    Extreme(Box<Field>),
    /// They are computed, and of this type if that is known.
    Computed(Option<CellType>),
}

/// A column, or a member of the nested values in it.
#[derive(Clone)]
pub struct Operand {
    /// `None` in a table that has no columns, and so no rows either.
    pub index: Option<usize>,
    pub path: Arc<[String]>,
    pub column: Column,
}

/// The first cells of a column, by which its text is judged.
#[derive(Default)]
pub struct Sample {
    /// Rows of one cell.
    pub rows: Vec<RowBuf>,
    kept: Option<Arc<[bool]>>,
    pub conventions: Arc<Conventions>,
}

impl Sample {
    pub fn new(rows: Vec<RowBuf>, conventions: Arc<Conventions>) -> Self {
        Self { rows, kept: None, conventions }
    }

    pub fn cells(&self) -> impl Iterator<Item = Cell<'_>> + Clone {
        self.rows.iter().map(|row| row.cell(0))
    }

    /// Those of the rows that pass the plan's tests, or all if none does.
    pub fn kept_cells(&self) -> impl Iterator<Item = Cell<'_>> + Clone {
        let kept = self.kept.as_deref().filter(|kept| kept.contains(&true)).unwrap_or_default();
        self.cells().enumerate().filter(move |(row, _)| kept.get(*row) != Some(&false)).map(|(_, cell)| cell)
    }
}

impl Plan {
    pub fn rows(&self, kept: Option<Arc<[bool]>>, operator: impl Operator) -> Self {
        Self::Rows { input: self.clone().into(), kept, operator: Arc::new(operator) }
    }

    pub fn new(inputs: &[&Self], columns: Vec<(Column, Lineage)>, operator: impl Operator) -> Self {
        let (columns, lineage): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
        Self::Columns {
            inputs: inputs.iter().copied().cloned().collect(),
            columns: Arc::new(columns.into_iter().collect()),
            lineage: lineage.into(),
            operator: Arc::new(operator),
        }
    }

    /// The columns that are known without a pass over the input, or else `all`. The former are the first of the latter.
    pub fn columns(&self, all: bool) -> Result<Arc<Columns>> {
        match self {
            Self::Scan(scan) => scan.columns(all),
            Self::Rows { input, .. } => input.columns(all),
            Self::Columns { columns, .. } => Ok(columns.clone()),
        }
    }

    /// Every column.
    pub fn operands(&self) -> Result<Vec<Operand>> {
        Ok(self.columns(true)?.iter().enumerate().map(|(index, column)| Operand::new(index, column)).collect())
    }

    /// This node and all below it, inputs first.
    fn nodes(&self) -> Vec<&Self> {
        let inputs = match self {
            Self::Scan(_) => &[],
            Self::Rows { input, .. } => std::slice::from_ref(&**input),
            Self::Columns { inputs, .. } => inputs,
        };
        inputs.iter().flat_map(Self::nodes).chain([self]).collect()
    }

    pub fn scans(&self) -> impl Iterator<Item = &Scan> {
        self.nodes().into_iter().filter_map(|node| if let Self::Scan(scan) = node { Some(&**scan) } else { None })
    }

    /// Those of its first input.
    pub fn conventions(&self) -> Arc<Conventions> {
        self.scans().next().map(|scan| scan.conventions.clone()).unwrap_or_default()
    }

    pub fn notes(&self) -> Vec<Note> {
        let notes = |node: &Self| match node {
            Self::Scan(scan) => scan.notes(),
            Self::Rows { operator, .. } | Self::Columns { operator, .. } => {
                Vec::from_iter(operator.note().map(Note::Remark))
            }
        };
        self.nodes().into_iter().flat_map(notes).collect()
    }

    pub fn sample(&self, operand: &Operand) -> Result<Sample> {
        let Some(index) = operand.index else { return Ok(Sample::default()) };
        let mut sample = match self {
            Self::Scan(scan) => scan.sample(index)?,
            Self::Rows { input, kept, .. } => {
                let mut sample = input.sample(&Operand { path: Arc::default(), ..operand.clone() })?;
                sample.kept = match (sample.kept, kept) {
                    (Some(earlier), Some(kept)) => Some(earlier.iter().zip(&**kept).map(|(a, b)| a & b).collect()),
                    (earlier, kept) => earlier.or(kept.clone()),
                };
                sample
            }
            Self::Columns { inputs, lineage, .. } => match &lineage[index] {
                Lineage::Copied(sources) => inputs[sources[0].0].sample(&sources[0].1)?,
                Lineage::Extreme(field) => inputs[0].sample(&field.operand)?,
                Lineage::Computed(_) => Sample::default(),
            },
        };
        let mut builder = RowBuilder::default();
        for row in sample.rows.iter_mut().filter(|_| !operand.path.is_empty()) {
            _ = json_member(row.cell(0), &operand.path, &mut builder);
            *row = builder.finish().to_owned();
        }
        Ok(sample)
    }

    /// The batches, with a place for each of `operands`.
    pub fn batches<'a>(&self, operands: impl IntoIterator<Item = &'a Operand>) -> Result<Batches> {
        let operands = Vec::from_iter(operands);
        let needed = Vec::from_iter(operands.iter().filter_map(|operand| operand.index));
        let mut batches = match self {
            Self::Scan(scan) => scan.batches(&needed)?,
            Self::Rows { operator, .. } | Self::Columns { operator, .. } => operator.batches(&needed)?,
        };
        let mut own = std::mem::take(&mut batches.places).into_iter();
        for operand in operands {
            let place = match operand.index.and_then(|_| own.next()) {
                Some(place) if operand.path.is_empty() => place,
                Some(place) => member(&mut batches, &place, operand.path.clone()),
                None => derive_cell(&mut batches, |_, _, row| {
                    row.push(Cell::ABSENT);
                    Ok(())
                }),
            };
            batches.places.push(place);
        }
        Ok(batches)
    }

    /// The same for the `needed` columns and then `more`. Returns the places of those apart.
    pub fn batches_and<'a>(
        &self,
        needed: &[usize],
        more: impl IntoIterator<Item = &'a Operand>,
    ) -> Result<(Batches, Vec<Place>)> {
        let columns = self.columns(false)?;
        let mut operands = Vec::from_iter(needed.iter().map(|&index| Operand::new(index, &columns[index])));
        operands.extend(more.into_iter().cloned());
        let mut batches = self.batches(&operands)?;
        let more = batches.places.split_off(needed.len());
        Ok((batches, more))
    }
}

impl Operand {
    pub fn new(index: usize, column: &Column) -> Self {
        Self { index: Some(index), path: Arc::default(), column: column.clone() }
    }

    /// The column of a result that passes it on from the first input.
    pub fn passed_on(&self) -> (Column, Lineage) {
        (self.column.clone(), Lineage::Copied(vec![(0, self.clone())]))
    }

    pub fn is_same(&self, other: &Self) -> bool {
        (self.index, &self.path) == (other.index, &other.path)
    }
}

/// Adds a column, to which `push` adds the cell of each row.
pub fn derive_cell(
    batches: &mut Batches,
    push: impl Fn(&Batch, usize, &mut RowBuilder) -> Result<()> + brimful::Shared,
) -> Place {
    let derive = move |batch: &Batch| {
        let (mut rows, mut builder) = (RowsBuilder::default(), RowBuilder::default());
        batch.each_row(|row| {
            push(batch, row, &mut builder)?;
            rows.push(builder.finish().as_bytes());
            Ok(())
        })?;
        Ok(rows.finish())
    };
    batches.derive_cells(1, derive).remove(0)
}

fn member(batches: &mut Batches, place: &Place, path: Arc<[String]>) -> Place {
    let whole = batches.spelled(place);
    derive_cell(batches, move |batch, row, builder| {
        json_member(Cells::of(batch, &whole).get(row), &path, builder).map(drop)
    })
}
