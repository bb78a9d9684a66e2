//! Sorting, whole or as far as the first rows.

use brimful::batch::{Batches, Packing, RowSorter};
use brimful::table::Format;
use brimful::{Error, Key, Result};

use super::prepared;
use super::top_per::TopPer;
use crate::DataFrame;
use crate::plan::{Operator, Plan};
use crate::value::{Field, OrderKeys, Purpose};

/// How to sort. Ties keep their order, and missing values come last.
#[derive(Clone, Debug, Default)]
pub struct Sort {
    /// The keys, such as `price:desc`. Without any, they are all columns.
    pub by: Vec<String>,
    /// Whether every key is flipped.
    pub reverse: bool,
    /// Keeps only so many rows.
    pub top: Option<u64>,
    /// Keeps that many of each group of these columns.
    pub per: Vec<String>,
}

impl Sort {
    /// A whole sort by these keys.
    pub fn by(keys: &[impl AsRef<str>]) -> Self {
        Self { by: keys.iter().map(|key| key.as_ref().into()).collect(), ..Self::default() }
    }
}

impl DataFrame {
    /// The rows in order.
    ///
    /// ```
    /// # let (ctx, folder) = (brimful::Context::builder().memory("32m").build()?, tempfile::tempdir().unwrap());
    /// # let (path, out) = (folder.path().join("in.csv"), folder.path().join("out.csv"));
    /// # std::fs::write(&path, "shop,price\na,9\nb,3\na,10\n").unwrap();
    /// use brimful_table::{DataFrame, Sort};
    ///
    /// let dearest = Sort { top: Some(1), per: vec!["shop".into()], ..Sort::by(&["price:desc"]) };
    /// DataFrame::read(&ctx, &path)?.sort(&dearest)?.save(&out)?;
    /// assert_eq!(std::fs::read_to_string(out).unwrap(), "shop,price\na,10\nb,3\n");
    /// # Ok::<(), brimful::Error>(())
    /// ```
    pub fn sort(&self, sort: &Sort) -> Result<Self> {
        let mut keys = self.plan.fields_or_all(&sort.by, Purpose::Order)?;
        for key in &mut keys {
            key.modifiers.as_text |= sort.by.is_empty() && self.style.format == Format::Lines;
            key.modifiers.descending ^= sort.reverse;
            key.check_order()?;
        }
        let groups = self.plan.fields(&sort.per, Purpose::Equality)?;
        match sort.top {
            top if groups.is_empty() => Ok(self.sorted(keys, top, None)),
            Some(top) => Ok(self.with(self.plan.rows(None, TopPer { input: self.plan.clone(), keys, groups, top }))),
            None => Err(Error::setting("a sort for each group needs the number of top rows to keep")),
        }
    }

    /// The first `count` rows.
    pub fn head(&self, count: u64) -> Self {
        self.sorted(Vec::new(), Some(count), None)
    }

    pub(super) fn sorted(&self, keys: Vec<Field>, top: Option<u64>, note: Option<String>) -> Self {
        self.with(self.plan.rows(None, Sorting { input: self.plan.clone(), keys, top, note }))
    }
}

pub struct Sorting {
    pub input: Plan,
    pub keys: Vec<Field>,
    pub top: Option<u64>,
    pub note: Option<String>,
}

impl Operator for Sorting {
    fn batches(&self, needed: &[usize]) -> Result<Batches> {
        let (mut batches, own) = self.input.batches_and(needed, self.keys.iter().map(|key| &key.operand))?;
        if let (Some(top), []) = (self.top, &self.keys[..]) {
            return Ok(batches.limit(0, top));
        }
        let keys = prepared(&mut batches, &self.keys, &own);
        let packing = Packing::new(&batches.places);
        let rows = packing.clone();
        let has_limit = self.top.is_some();
        let sorted = batches.sort(self.top, move |batch, RowSorter { first, sorter }| {
            let keys = OrderKeys::new(batch, &keys);
            let mut packer = rows.packer(batch)?;
            let mut key = Vec::new();
            // The lowest rank of a row that its first field has ruled out.
            let mut bar = u64::MAX;
            batch.each_row(|row| {
                let rank = if has_limit { keys.rank(row) } else { None };
                if rank > Some(bar) {
                    return Ok(());
                }
                key.clear();
                if !keys.write(row, &mut key, |start| !sorter.is_past_limit(start))? {
                    bar = rank.unwrap_or(bar);
                    return Ok(());
                }
                first.plus(row).write_key(&mut key, true);
                sorter.insert(&key, packer.row(row))
            })
        });
        Ok(Batches::unpack(&sorted, &packing))
    }

    fn note(&self) -> Option<String> {
        self.note.clone()
    }
}
