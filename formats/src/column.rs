//! A table's columns, and finding them by name.

use std::collections::{HashMap, HashSet};
use std::ops::Deref;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::{DataType, Field};
use brimful_memory::{Error, Result};

use crate::types::{COMPUTED, StoredType, cast};
use crate::{FormatError, ValueType};

/// The most columns that a table may have.
pub const MOST_COLUMNS: usize = 16_384;

/// A column of a table.
#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    /// Its name.
    pub name: String,
    /// Whether its cells are all text, as a CSV file's are.
    pub is_text: bool,
    /// Its type, if it has values and not cells.
    pub(crate) stored: Option<Arc<StoredType>>,
}

impl Column {
    /// A column of text cells.
    pub fn text(name: impl Into<String>) -> Self {
        Self { name: name.into(), is_text: true, stored: None }
    }

    /// A column whose cells may be of any [`Kind`](crate::Kind).
    pub fn typed(name: impl Into<String>) -> Self {
        Self { is_text: false, ..Self::text(name) }
    }

    /// A column of Arrow values.
    pub fn of_field(field: &Field) -> Self {
        Self { stored: Some(StoredType::of(field).into()), ..Self::typed(field.name()) }
    }

    /// The same of a plain type.
    pub fn of_type(name: impl Into<String>, data_type: DataType) -> Self {
        Self::of_field(&Field::new(name, data_type, true))
    }

    /// The type that its values have in a [`Batch`](crate::Batch). A column of cells has none.
    pub fn value_type(&self) -> Option<&ValueType> {
        self.stored.as_ref().map(|stored| &stored.value_type)
    }

    /// The column that holds the values of both. It has cells, unless they have a common type.
    pub fn widened(&self, other: &Self) -> Self {
        let stored = match (&self.stored, &other.stored) {
            (Some(own), Some(others)) if own == others => Some(own.clone()),
            (Some(own), Some(others)) => own.common(others).map(Arc::new),
            _ => None,
        };
        Self { name: self.name.clone(), is_text: self.is_text && other.is_text, stored }
    }

    /// Durations are held as counts of their unit, so two columns of them mix only if that is the same.
    fn check_units(&self, other: &Self) -> Result<()> {
        let [own, others] =
            [self, other].map(|column| column.stored.as_ref().map_or(Vec::new(), |it| it.duration_units()));
        if own.is_empty() || others.is_empty() || own == others {
            return Ok(());
        }
        let name = &self.name;
        Err(Error::data(format!("the files hold the durations of column {name:?} in different units; read them apart")))
    }

    /// The same column under another name.
    pub fn renamed(&self, name: impl Into<String>) -> Self {
        let mut column = self.clone();
        column.name = name.into();
        column
    }
}

/// A table's columns, in order.
///
/// ```
/// use brimful_formats::{Column, Columns};
///
/// let columns = Columns::from_iter(["id", " Unit Price"].map(Column::text));
/// assert_eq!((columns.find("unit price")?, columns.find("1")?), (1, 0));
/// # Ok::<(), brimful_memory::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Columns(Vec<Column>);

fn folded(name: &str) -> String {
    name.trim().to_lowercase()
}

impl Columns {
    /// The columns with this name; failing that, those that have it apart from case and outer spaces.
    pub fn named(&self, name: &str) -> Vec<usize> {
        let matching = |test: &dyn Fn(&str) -> bool| (0..self.len()).filter(|&i| test(&self[i].name)).collect();
        let (exact, loose): (Vec<usize>, _) = (matching(&|other| other == name), folded(name));
        if exact.is_empty() { matching(&|other| folded(other) == loose) } else { exact }
    }

    /// The one column that is [`named`](Self::named) so; failing that, the one at that position, counted from 1.
    pub fn find(&self, name: &str) -> Result<usize> {
        const LISTED: usize = 40;
        match (&self.named(name)[..], name.parse::<usize>()) {
            (&[only], _) => Ok(only),
            (&[first, second, ..], _) => Err(Error::setting(format!(
                "several columns are named {name:?}; give the position, such as {} or {}",
                first + 1,
                second + 1
            ))),
            (_, Ok(position)) if (1..=self.len()).contains(&position) => Ok(position - 1),
            _ => {
                let names: Vec<_> =
                    self.iter().take(LISTED).map(|column| format!("{:?}", format!("{:.60}", column.name))).collect();
                let more =
                    if self.len() > LISTED { format!(" and {} more", self.len() - LISTED) } else { String::new() };
                Err(Error::setting(format!("there is no column {name:?}; the columns are {}{more}", names.join(", "))))
            }
        }
    }

    /// Adds a column at the end.
    pub fn push(&mut self, column: Column) {
        self.0.push(column);
    }
}

/// The columns of several files, matched by name.
#[derive(Default)]
pub struct ColumnUnion {
    /// The columns so far.
    pub columns: Columns,
    /// The columns that have each name, apart from case and outer spaces.
    by_name: HashMap<String, Vec<usize>>,
}

impl ColumnUnion {
    /// Adds those of a file's columns that are not here by name, and returns where each of them is.
    pub fn add(&mut self, own: &[Column]) -> Result<Vec<usize>> {
        let mut found: Vec<Option<usize>> = vec![None; own.len()];
        let mut taken = HashSet::new();
        for must_be_exact in [true, false] {
            for (column, found) in own.iter().zip(&mut found).filter(|(_, found)| found.is_none()) {
                let mut namesakes = self.by_name.get(&folded(&column.name)).into_iter().flatten().copied();
                *found =
                    namesakes.find(|&i| (!must_be_exact || self.columns[i].name == column.name) && taken.insert(i));
            }
        }
        let mut places = Vec::with_capacity(own.len());
        for (column, found) in own.iter().zip(found) {
            places.push(found.unwrap_or(self.columns.len()));
            if let Some(i) = found {
                self.columns[i].check_units(column)?;
                self.columns.0[i] = self.columns[i].widened(column);
            } else {
                self.by_name.entry(folded(&column.name)).or_default().push(self.columns.len());
                self.columns.push(column.clone());
            }
        }
        if self.columns.len() > MOST_COLUMNS { Err(too_many_columns()) } else { Ok(places) }
    }
}

/// The error for a table with more than [`MOST_COLUMNS`].
pub fn too_many_columns() -> Error {
    FormatError::TooManyColumns { most: MOST_COLUMNS }.into()
}

impl Deref for Columns {
    type Target = [Column];

    fn deref(&self) -> &[Column] {
        &self.0
    }
}

impl FromIterator<Column> for Columns {
    fn from_iter<I: IntoIterator<Item = Column>>(columns: I) -> Self {
        Self(columns.into_iter().collect())
    }
}

/// The columns' names for a format in which no two may be the same: a repeat gains `_2`, `_3` and so on.
pub fn unique_names(columns: &[Column]) -> Vec<String> {
    let originals: HashSet<&str> = columns.iter().map(|column| &*column.name).collect();
    let mut uses: HashMap<&str, usize> = HashMap::new();
    (columns.iter().map(|Column { name, .. }| {
        let uses = uses.entry(name).or_default();
        loop {
            *uses += 1;
            let candidate = if *uses == 1 { name.clone() } else { format!("{name}_{uses}") };
            if *uses == 1 || !originals.contains(&*candidate) {
                return candidate;
            }
        }
    }))
    .collect()
}

impl Column {
    /// A column of computed doubles, which are spelt `5` and not `5.0`.
    pub fn of_computed_doubles(name: impl Into<String>) -> Self {
        let declared = Field::new("", DataType::Float64, true);
        let marked =
            declared.clone().with_metadata(std::collections::HashMap::from([(COMPUTED.to_owned(), String::new())]));
        Self { stored: Some(StoredType::held_as(&marked, Some(&declared)).into()), ..Self::typed(name) }
    }

    /// The field that Arrow programs see, if the column has values and not cells.
    pub fn field(&self) -> Option<Field> {
        Some(self.stored.as_ref()?.declared.clone().with_name(&self.name))
    }

    /// Gives an array of a batch the type of [`Column::field`].
    pub fn export(&self, array: &ArrayRef) -> Result<ArrayRef> {
        let Some(stored) = &self.stored else { return Ok(array.clone()) };
        cast(&cast(array, stored.value_type.field().data_type())?, stored.declared.data_type())
    }
}

#[test]
fn durations_in_different_units_do_not_mix() {
    use arrow_schema::TimeUnit::{Millisecond, Second};
    let column = |unit| [Column::of_type("wait", DataType::Duration(unit))];
    let mut union = ColumnUnion::default();
    assert!(union.add(&column(Second)).is_ok() && union.add(&column(Second)).is_ok());
    assert!(union.add(&column(Millisecond)).is_err());
}
