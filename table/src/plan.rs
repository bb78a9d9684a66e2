//! The nodes of a plan. Each knows its columns and where they come from, and has an operator that makes its batches.

use std::sync::Arc;

use brimful::Result;
use brimful::batch::value::CellType;
use brimful::batch::{Batch, Batches, Cells, Place, RowsBuilder};
use brimful::table::{Cell, Column, Columns, Note, RowBuilder, json_member};

use crate::operand::Operand;
use crate::pruning::Hint;
use crate::scan::Scan;
use crate::value::{Conventions, Field, Sample};

pub trait Operator: Send + Sync + 'static {
    /// Its batches, with a place for each of the `needed` columns. It asks its inputs for no more than those take.
    fn batches(&self, needed: &[usize]) -> Result<Batches>;

    /// Its plan with a hint passed on to its inputs, if it can do that. See [`Plan::hinted`].
    fn hinted(&self, _: &Hint) -> Option<Plan> {
        None
    }

    /// What it has to say once its job has run.
    fn note(&self) -> Option<String> {
        None
    }
}

#[derive(Clone)]
pub enum Plan {
    /// Files, and what the rows that are wanted of them pass.
    Scan(Arc<Scan>, Arc<[Hint]>),
    /// Rows of the `input`, in any order. Of its first rows, some may be known not to be `kept`.
    Rows { input: Arc<Plan>, kept: Option<Arc<[bool]>>, operator: Arc<dyn Operator> },
    /// New columns, each with its lineage.
    Columns { inputs: Arc<[Plan]>, columns: Arc<Columns>, lineage: Arc<[Lineage]>, operator: Arc<dyn Operator> },
}

/// Where the cells of a column come from.
#[derive(Clone)]
pub enum Lineage {
    /// They are cells of an operand of the first input, of the second, or of either.
    Copied([Option<Operand>; 2]),
    /// They are the least or the greatest of a field of the first input.
    Extreme(Box<Field>),
    /// They are computed, and of this type if that is known.
    Computed(Option<CellType>),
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

    /// The same for columns that are all computed.
    pub fn computed(inputs: &[&Self], columns: Arc<Columns>, operator: impl Operator) -> Self {
        let lineage = columns.iter().map(|_| Lineage::Computed(None)).collect();
        Self::Columns {
            inputs: inputs.iter().copied().cloned().collect(),
            columns,
            lineage,
            operator: Arc::new(operator),
        }
    }

    /// The columns that are known without a pass over the input, or else `all`. The former are the first of the latter.
    pub fn columns(&self, all: bool) -> Result<Arc<Columns>> {
        match self {
            Self::Scan(scan, _) => scan.columns(all),
            Self::Rows { input, .. } => input.columns(all),
            Self::Columns { columns, .. } => Ok(columns.clone()),
        }
    }

    /// Every column.
    pub fn operands(&self) -> Result<Vec<Operand>> {
        let columns = self.columns(true)?;
        Ok((0..columns.len()).map(|index| Operand::new(&columns, index)).collect())
    }

    /// This node and all below it, inputs first.
    fn nodes(&self) -> Vec<&Self> {
        let inputs = match self {
            Self::Scan(..) => &[],
            Self::Rows { input, .. } => std::slice::from_ref(&**input),
            Self::Columns { inputs, .. } => inputs,
        };
        inputs.iter().flat_map(Self::nodes).chain([self]).collect()
    }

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

    pub fn scans(&self) -> impl Iterator<Item = &Scan> {
        self.nodes().into_iter().filter_map(|node| if let Self::Scan(scan, _) = node { Some(&**scan) } else { None })
    }

    /// Those of its first input.
    pub fn conventions(&self) -> Arc<Conventions> {
        self.scans().next().map(|scan| scan.conventions.clone()).unwrap_or_default()
    }

    pub fn notes(&self) -> Vec<Note> {
        let notes = |node: &Self| match node {
            Self::Scan(scan, _) => scan.notes(),
            Self::Rows { operator, .. } | Self::Columns { operator, .. } => {
                Vec::from_iter(operator.note().map(Note::Remark))
            }
        };
        self.nodes().into_iter().flat_map(notes).collect()
    }

    pub fn sample(&self, operand: &Operand) -> Result<Sample> {
        let Some(index) = operand.index() else { return Ok(Sample::default()) };
        let mut sample = match self {
            Self::Scan(scan, _) => scan.sample(index)?,
            Self::Rows { input, kept, .. } => {
                let mut sample = input.sample(&operand.whole())?;
                sample.kept = match (sample.kept, kept) {
                    (Some(earlier), Some(kept)) => Some(earlier.iter().zip(&**kept).map(|(a, b)| a & b).collect()),
                    (earlier, kept) => earlier.or(kept.clone()),
                };
                sample
            }
            Self::Columns { inputs, lineage, .. } => match &lineage[index] {
                Lineage::Copied([Some(first), _]) => inputs[0].sample(first)?,
                Lineage::Copied([_, Some(second)]) => inputs[1].sample(second)?,
                Lineage::Extreme(field) => inputs[0].sample(&field.operand)?,
                Lineage::Copied(_) | Lineage::Computed(_) => Sample::default(),
            },
        };
        let Some(path) = operand.path() else { return Ok(sample) };
        let mut builder = RowBuilder::default();
        for row in &mut sample.rows {
            _ = json_member(row.cell(0), path, &mut builder);
            *row = builder.finish().to_owned();
        }
        Ok(sample)
    }

    /// The batches, with a place for each of `operands`.
    pub fn batches<'a>(&self, operands: impl IntoIterator<Item = &'a Operand>) -> Result<Batches> {
        let operands = Vec::from_iter(operands);
        let needed = Vec::from_iter(operands.iter().filter_map(|operand| operand.index()));
        let mut batches = match self {
            Self::Scan(scan, hints) => scan.batches(&needed, hints)?,
            Self::Rows { operator, .. } | Self::Columns { operator, .. } => operator.batches(&needed)?,
        };
        // Columns, operands and places, with what each operator makes of them.
        const PER_OPERAND: usize = 200;
        batches.count_plan(operands.len() * PER_OPERAND);
        let mut own = std::mem::replace(&mut batches.places, Vec::with_capacity(operands.len())).into_iter();
        for operand in operands {
            let place = match operand.index().and_then(|_| own.next()) {
                Some(place) if let Some(path) = operand.path() => member(&mut batches, &place, path.clone()),
                Some(place) => place,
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
        let mut operands = Vec::from_iter(needed.iter().map(|&index| Operand::new(&columns, index)));
        operands.extend(more.into_iter().cloned());
        let mut batches = self.batches(&operands)?;
        let more = batches.places.split_off(needed.len());
        Ok((batches, more))
    }
}

impl Operand {
    /// The column of a result that passes it on from the first input.
    pub fn passed_on(&self) -> (Column, Lineage) {
        (self.column().clone(), Lineage::Copied([Some(self.clone()), None]))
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

impl<F: Fn(&[usize]) -> Result<Batches> + brimful::Shared> Operator for F {
    fn batches(&self, needed: &[usize]) -> Result<Batches> {
        self(needed)
    }
}
