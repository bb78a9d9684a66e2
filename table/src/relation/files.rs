//! Files as a relation, and what is known of them before they are read.

use std::collections::HashSet;
use std::sync::Arc;

use arrow_schema::DataType;
use brimful::batch::value::{CellRules, CellType, Survey};
use brimful::batch::{Batches, Class, Place};
use brimful::table::{Column, Columns};
use brimful::{Error, Result};

use super::Relation;
use super::presumed::Presumed;
use crate::DataFrame;
use crate::operand::Operand;
use crate::plan::{Operator, Plan};
use crate::pruning::Hint;
use crate::scan::Scan;
use crate::value::{Field, Modifiers, Purpose, Sample};

/// The files of a table, with all their columns.
#[derive(Clone)]
pub struct Files {
    scan: Arc<Scan>,
    columns: Arc<Columns>,
    presumed: Option<Arc<Presumed>>,
}

/// A scan whose cells are parsed.
#[derive(Clone)]
struct Typed {
    input: Plan,
    presumed: Option<Arc<Presumed>>,
    own: Arc<Columns>,
    columns: Arc<Columns>,
    /// For each column that has cells, how they are read.
    types: Arc<[Option<(CellType, CellRules)>]>,
}

impl Files {
    /// Those of a table that [`DataFrame::scan`] has made. A pipe is copied, since a query may read it more than once.
    pub fn of(table: &DataFrame) -> Result<Self> {
        Self::new(table, |_| Ok(None))
    }

    /// The same, whose columns and types are presumed to be those of their first rows where that saves a pass. This
    /// happens only inside [`brimful::Context::presuming_columns`]. The result must be [`Relation::proving`] them.
    pub fn presumed(table: &DataFrame) -> Result<Self> {
        Self::new(table, Presumed::of)
    }

    fn new(table: &DataFrame, presume: fn(&Arc<Scan>) -> Result<Option<Arc<Presumed>>>) -> Result<Self> {
        let Plan::Scan(scan, _) = &table.plan else { return Err(Error::misuse("the table is not a plain scan")) };
        scan.prepare_to_repeat()?;
        let presumed = presume(scan)?;
        Ok(Self { scan: scan.clone(), columns: scan.columns(true)?, presumed })
    }

    /// Their columns.
    pub fn columns(&self) -> &Columns {
        &self.columns
    }

    /// How many rows they have, or for text a guess.
    pub fn estimated_rows(&self) -> u64 {
        self.scan.table().estimated_rows()
    }

    /// For each of some columns, the least and the greatest value in a sample, in its units, if the files tell them.
    #[cfg(feature = "parquet")]
    pub fn sampled_ranges(&self, columns: &[usize]) -> Result<Vec<Option<(i64, i64)>>> {
        use brimful::batch::{Bounds, Numbers};

        let ends = |bounds: Bounds| match Numbers::of(&bounds.range?)? {
            Numbers::Narrow(ends) => Some((ends[0], ends[1])),
            _ => None,
        };
        let hull = |all: Vec<Bounds>| all.into_iter().filter_map(ends).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        Ok(self.scan.table().sampled_bounds(columns)?.into_iter().map(hull).collect())
    }

    /// For each of some columns, how many different values it has, if the first rows show that they are few.
    pub fn few_values(&self, columns: &[usize]) -> Result<Vec<Option<usize>>> {
        let rows = if columns.is_empty() { Vec::new() } else { self.scan.table().first_rows(columns)? };
        let is_whole = rows.len() as u64 >= self.estimated_rows();
        let count = |&column: &usize| {
            let values = HashSet::<&[u8]>::from_iter(rows.iter().map(|row| row.cell(column).text)).len();
            // One value all through the first rows says more of their order than of the column.
            (is_whole || (2..rows.len() / 4).contains(&values)).then_some(values)
        };
        Ok(columns.iter().map(count).collect())
    }

    /// The type that holds all that a `path` leads to in a column of JSON. Finding it may read the files.
    pub fn member_type(&self, column: usize, path: &[String]) -> Result<DataType> {
        let member = Operand::new(&self.columns, column).member("", path.into());
        let rules = CellRules { reads_words: !self.scan.keeps_text, ..CellRules::default() };
        let presumed = self.presumed.as_ref().filter(|_| self.scan.finds_type_of(column));
        let typed = match presumed.map(|it| it.claim_member(&member, &rules)).transpose()?.flatten() {
            Some(cell_type) => cell_type.column(""),
            None => Plan::Scan(self.scan.clone(), Arc::default()).typed_batches(&[member], &[])?.1.remove(0),
        };
        Ok(typed.field().map_or(DataType::Utf8, |field| field.data_type().clone()))
    }

    /// What the cells of some columns are, or are presumed to be. A column that starts empty will hardly stay so.
    fn surveys(&self, columns: &[usize]) -> Result<Vec<(Survey, CellRules)>> {
        let Some(presumed) = &self.presumed else { return self.scan.survey(columns) };
        let surveys = self.scan.first_surveys(columns)?;
        if surveys.iter().any(|(survey, _)| survey.is_empty()) {
            return self.scan.survey(columns);
        }
        for (&column, (survey, rules)) in columns.iter().zip(&surveys) {
            presumed.claim(Operand::new(&self.columns, column), *survey, rules);
        }
        Ok(surveys)
    }

    /// Their rows. A column of cells that `is_used` gets the narrowest type that loses no value of any of them, which
    /// may take a pass over the files. Any other is text. Also gives the columns in which the pass found no value.
    pub fn relation(&self, is_used: impl Fn(usize) -> bool) -> Result<(Relation, Vec<usize>)> {
        let own = self.columns.clone();
        let as_text = |column: &Column| {
            (CellType::Text, CellRules { is_text: column.is_text, nulls: self.scan.nulls(), ..CellRules::default() })
        };
        let mut types = Vec::from_iter(own.iter().map(|column| column.value_type().is_none().then(|| as_text(column))));
        let open = Vec::from_iter((0..own.len()).filter(|&column| self.scan.finds_type_of(column) && is_used(column)));
        let mut empty = Vec::new();
        for (&column, (survey, rules)) in open.iter().zip(self.surveys(&open)?) {
            empty.extend(survey.is_empty().then_some(column));
            types[column] = Some((survey.ignoring_offsets().cell_type(&rules), rules));
        }
        let typed = |(column, found): (&Column, &Option<(CellType, _)>)| match found {
            Some((cell_type, _)) => cell_type.column(&column.name),
            None => column.clone(),
        };
        let columns = Arc::new(own.iter().zip(&types).map(typed).collect());
        let input = Plan::Scan(self.scan.clone(), Arc::default());
        let typed = Typed { input, presumed: self.presumed.clone(), own, columns, types: types.into() };
        Ok((Relation::of_plan(typed.plan())?, empty))
    }
}

impl Relation {
    /// The same rows, of which none is seen before all that is [presumed](Files::presumed) of the `files` is proved.
    pub fn proving(&self, files: &[Files]) -> Self {
        let presumed: Arc<[_]> = files.iter().filter_map(|files| files.presumed.clone()).collect();
        self.step(self.passed_on(), move |input, needed| {
            let (mut batches, presumed) = (input.batches(needed.iter().copied())?, presumed.clone());
            batches.after_proof(move || presumed.iter().try_for_each(|table| table.prove()));
            Ok(batches)
        })
    }
}

impl Typed {
    fn plan(self) -> Plan {
        Plan::computed(&[&self.input.clone()], self.columns.clone(), self)
    }
}

impl Operator for Typed {
    fn batches(&self, needed: &[usize]) -> Result<Batches> {
        let mut distinct = needed.to_vec();
        distinct.sort_unstable();
        distinct.dedup();
        let operands = Vec::from_iter(distinct.iter().map(|&column| Operand::new(&self.own, column)));
        let mut batches = match &self.presumed {
            Some(presumed) => presumed.batches(&operands)?,
            None => self.input.batches(&operands)?,
        };
        let sample = Sample::new(Vec::new(), self.input.conventions());
        let mut places: Vec<Place> = Vec::new();
        for ((operand, place), &column) in operands.into_iter().zip(batches.places.clone()).zip(&distinct) {
            places.push(match &self.types[column] {
                Some((cell_type, rules)) => batches.parse(&place, &self.own[column].name, *cell_type, rules.clone()).1,
                None => Field::of_sample(operand, Modifiers::default(), Purpose::Test, &sample)
                    .without_listed(&mut batches, &place),
            });
        }
        let place = |column: &usize| places[distinct.partition_point(|other| other < column)].clone();
        Ok(batches.with_places(needed.iter().map(place).collect()))
    }

    /// The hint keeps its type, by which the name of a folder is read. Other types than these have several spellings.
    fn hinted(&self, hint: &Hint) -> Option<Plan> {
        let column = hint.operand().index()?;
        let class = self.columns[column].value_type()?.class();
        let is_plain = matches!(self.types[column], None | Some((CellType::Integer, _))) || class == Class::Text;
        is_plain.then(|| Self { input: self.input.hinted(hint), ..self.clone() }.plan())
    }
}
