//! Grouping. Most aggregates fold a group into a few bytes, its [`state`]. Quantiles and distinct counts need all
//! values, so those go to the group's [`list`], which is read in order afterwards. Both ways spill.

mod finish;
mod fold;
mod insert;
mod kinds;
mod list;
mod measure;
mod pick;
mod ranks;
mod state;
mod subtotals;
mod terms;

use std::sync::Arc;

use brimful::Result;
use brimful::batch::{Batch, Batches, Grouping, Groups};
use brimful::table::{Format, WriteOptions};

use self::finish::Finisher;
use self::insert::{Inserter, Places};
pub use self::kinds::{Aggregate, Spread};
pub use self::measure::{Aggregation, SumForm};
pub use self::terms::{Input, Reading, Terms, Word};
use super::assembly::Assembly;
use crate::DataFrame;
use crate::names::parse_list;
use crate::operand::Operand;
use crate::plan::Plan;
use crate::value::{Field, Modifiers, Purpose};

/// Groups whose order is yet to be chosen.
#[derive(Debug)]
pub struct Grouped {
    groups: DataFrame,
    keys: Vec<Modifiers>,
}

impl DataFrame {
    /// One row for each value of the keys, or for the whole table if there are none: the keys, and then the aggregates.
    ///
    /// An aggregate is `count`, or `NAME:COL`, whose column is `NAME_COL`. The names are `count`, `count-distinct`,
    /// `sum`, `mean`, `stddev`, `median`, `p1` to `p99`, `min`, `max`, `first` and `last`. Sums are exact.
    pub fn group_by(&self, by: &[impl AsRef<str>], aggregates: &[impl AsRef<str>]) -> Result<Grouped> {
        let mut aggregation = Aggregation::new(self.plan.fields(by, Purpose::Equality)?);
        parse_list(aggregates, |spec| aggregation.parse(spec, &self.plan))?;
        aggregation.keep_rows_whole();
        let keys = aggregation.keys.iter().map(|key| key.modifiers).collect();
        let columns = aggregation.columns();
        let (input, aggregation) = (self.plan.clone(), Arc::new(aggregation));
        let plan = Plan::new(&[&self.plan], columns, move |needed: &[usize]| {
            Ok(aggregate(&input, &aggregation)?.select(needed))
        });
        let style = match self.style.format {
            Format::Lines => Format::Csv.into(),
            _ => WriteOptions { header: true, ..self.style },
        };
        Ok(Grouped { groups: Self { plan, style }, keys })
    }
}

pub fn aggregate(input: &Plan, aggregation: &Arc<Aggregation>) -> Result<Batches> {
    let (mut batches, places) = Places::prepare(input, aggregation)?;
    if aggregation.keys.is_empty() {
        batches = batches.never_empty();
    }
    let (shared, places) = (aggregation.clone(), Arc::new(places));
    let grouping =
        Grouping { has_lists: !aggregation.lists.is_empty(), heap: batches.context().sizing().cached_groups() };
    let states = batches.group(Arc::new(aggregation.layout.clone()), grouping, move |sizing| {
        let mut inserter = Inserter::new(&shared, &places, sizing);
        move |batch: &Batch, groups: &mut Groups<'_, _>| inserter.insert(batch, groups)
    });
    let columns = Vec::from_iter(aggregation.columns().into_iter().map(|(column, _)| column));
    let (arrays, places) = Assembly::places(&columns);
    let aggregation = aggregation.clone();
    Ok(Batches::assemble(&states, arrays, places, move |sizing| {
        Ok(Finisher::new(&aggregation, Assembly::new(&columns, sizing)?))
    }))
}

impl Grouped {
    /// The groups in any order, which saves a sort.
    pub fn unordered(self) -> DataFrame {
        self.groups
    }

    /// The groups in the order of their keys.
    pub fn in_key_order(self) -> Result<DataFrame> {
        self.sorted(&[] as &[&str], None)
    }

    /// The groups by some of their columns, such as `count:desc`, and then by their keys; or only the `top` ones.
    pub fn sorted(self, by: &[impl AsRef<str>], top: Option<u64>) -> Result<DataFrame> {
        let plan = &self.groups.plan;
        let mut order = plan.fields(by, Purpose::Order)?;
        order.iter().try_for_each(Field::check_order)?;
        let mut note = None;
        let columns = plan.columns(true)?;
        for (index, &modifiers) in self.keys.iter().enumerate() {
            let modifiers = Modifiers { by_spelling: true, ..modifiers };
            let mut key = Field::new(plan, Operand::new(&columns, index), modifiers, Purpose::Order)?;
            note = note.or(key.settle_order().filter(|_| by.is_empty()));
            order.push(key);
        }
        Ok(if order.is_empty() && top.is_none() { self.groups } else { self.groups.sorted(order, top, note) })
    }
}
