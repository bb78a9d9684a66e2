//! A table's columns, and finding them by name.

use std::collections::{HashMap, HashSet};
use std::ops::Deref;

use brimful_memory::{Error, Result};

use crate::FormatError;

/// The most columns that a table may have.
pub const MOST_COLUMNS: usize = 16_384;

/// A column of a table.
#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    /// Its name.
    pub name: String,
    /// Whether its cells are all text, as a CSV file's are.
    pub is_text: bool,
    /// Its type in the Parquet file that it is from.
    #[cfg(feature = "parquet")]
    pub(crate) stored: Option<std::sync::Arc<Stored>>,
}

/// A column's type in a file.
#[cfg(feature = "parquet")]
#[derive(Debug, PartialEq)]
pub(crate) struct Stored {
    /// As Parquet has it.
    pub plain: arrow_schema::Field,
    /// As the Arrow schema in the footer has it, with its time zone or its dictionary.
    pub hinted: arrow_schema::Field,
}

impl Column {
    /// A column of text cells.
    pub fn text(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            is_text: true,
            #[cfg(feature = "parquet")]
            stored: None,
        }
    }

    /// A column whose cells may be of any [`Kind`](crate::Kind).
    pub fn typed(name: impl Into<String>) -> Self {
        Self { is_text: false, ..Self::text(name) }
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
                let names: Vec<_> = self.iter().take(LISTED).map(|column| format!("{:.60?}", column.name)).collect();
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

    /// Adds those of another table's columns that are not here by name, and returns where each of them is.
    pub fn unite(&mut self, others: &[Column]) -> Result<Vec<usize>> {
        let mut places: Vec<Option<usize>> = vec![None; others.len()];
        let mut taken = vec![false; self.len()];
        for spell in [str::to_owned, folded] {
            let mut free: HashMap<String, Vec<usize>> = HashMap::new();
            (0..self.len())
                .rev()
                .filter(|&i| !taken[i])
                .for_each(|i| free.entry(spell(&self[i].name)).or_default().push(i));
            for (other, place) in others.iter().zip(&mut places).filter(|(_, place)| place.is_none()) {
                *place = free.get_mut(&spell(&other.name)).and_then(Vec::pop).inspect(|&i| taken[i] = true);
            }
        }
        let places = (others.iter().zip(places))
            .map(|(other, place)| {
                match place {
                    Some(i) if other.renamed(&self[i].name) != self[i] => self.0[i] = Column::typed(&self[i].name),
                    Some(_) => {}
                    None => self.push(other.clone()),
                }
                place.unwrap_or(self.len() - 1)
            })
            .collect();
        if self.len() > MOST_COLUMNS { Err(too_many_columns()) } else { Ok(places) }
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
