//! Random pipelines, each with the answer that plain collections give.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use brimful::{Context, JoinKind, PairRdd, StorageLevel};
use fastrand::Rng;

use crate::scatter;

pub type Pair = (u64, String);
/// Called for each record at the source, and so a place for faults.
pub type Hook = Arc<dyn Fn() + Send + Sync>;

#[derive(Clone)]
pub struct Pipeline {
    pub rdd: PairRdd<u64, String>,
    pub model: Vec<Pair>,
    /// Whether the model knows the order. After a shuffle by hash it does not.
    pub is_ordered: bool,
    pub is_repeatable: bool,
}

fn digest(text: &str) -> u64 {
    text.bytes().step_by(1 + text.len() / 40).fold(text.len() as u64, |sum, byte| scatter(sum) ^ u64::from(byte))
}

fn groups(pairs: &[Pair]) -> BTreeMap<u64, Vec<&str>> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    pairs.iter().for_each(|(key, value)| groups.entry(*key).or_default().push(&value[..]));
    groups
}

/// A digest of a group that depends on its order only if that is known.
fn summary(values: impl Iterator<Item = impl AsRef<str>>, is_ordered: bool) -> String {
    values
        .fold(0u64, |sum, value| if is_ordered { scatter(sum) } else { sum }.wrapping_add(digest(value.as_ref())))
        .to_string()
}

fn joined(left: Option<&String>, right: Option<&String>) -> String {
    format!("{:?}{:?}", left.map(|it| digest(it)), right.map(|it| digest(it)))
}

impl Pipeline {
    pub fn source(ctx: &Context, random: &mut Rng, bytes: u64, hook: &Hook) -> Self {
        let (salt, width) = (random.u64(..), random.choice([0, 12, 60, 60, 300, 3000]).unwrap());
        let len = if random.u32(..12) == 0 { random.u64(..3) } else { random.u64(..bytes / (width + 60)) };
        let keys = random.choice([1, 30, len / 3 + 1, u64::MAX]).unwrap();
        let (is_skewed, has_giants) = (random.bool(), random.u32(..5) == 0);
        let make = move |n: u64| {
            let draw = scatter(n ^ salt);
            let width = if has_giants && n % (len / 4 + 1) == 1 { 140_000 + draw % 200_000 } else { width };
            (
                if is_skewed && n.is_multiple_of(2) { 7 } else { draw % keys },
                "x".repeat(width as usize) + &(draw % 5000).to_string(),
            )
        };
        let is_stream = random.u32(..4) == 0;
        let numbers = if is_stream { ctx.stream(0..len) } else { ctx.range_in(0..len, random.usize(1..12)) };
        let hook = hook.clone();
        let rdd = numbers.map(move |&n| (hook(), make(n)).1).pairs();
        Self { rdd, model: (0..len).map(make).collect(), is_ordered: true, is_repeatable: !is_stream }
    }

    pub fn random(ctx: &Context, random: &mut Rng, bytes: u64, hook: &Hook) -> Self {
        let mut pipeline = Self::source(ctx, random, bytes, hook);
        for _ in 0..random.usize(1..5) {
            pipeline = if random.u32(..3) > 0 {
                pipeline.step(random)
            } else if random.bool() {
                let other = Self::source(ctx, random, bytes, hook);
                pipeline.meet(other, random)
            } else {
                if !pipeline.is_repeatable {
                    pipeline.rdd = pipeline.rdd.cache();
                }
                let other = pipeline.clone().step(random);
                pipeline.meet(other, random)
            };
        }
        pipeline
    }

    fn step(self, random: &mut Rng) -> Self {
        let Self { rdd, mut model, mut is_ordered, is_repeatable } = self;
        let by_key = |model: &mut Vec<Pair>, fold: &dyn Fn(Vec<&str>) -> String| {
            *model = groups(model).into_iter().map(|(key, values)| (key, fold(values))).collect();
        };
        let (choice, was_ordered) = (random.u32(..13), is_ordered);
        is_ordered &= choice > 4;
        let rdd = match choice {
            0 => {
                by_key(&mut model, &|values| values.into_iter().max().unwrap().into());
                rdd.reduce_by_key(Ord::max)
            }
            1 => {
                by_key(&mut model, &|values| {
                    summary(BTreeSet::from_iter(values.into_iter().map(digest)).iter().map(u64::to_string), true)
                });
                let add = |mut set: BTreeSet<u64>, value: &String| (set.insert(digest(value)), set).1;
                let sets = rdd.aggregate_by_key(BTreeSet::new(), add, |a, b| &a | &b);
                sets.map_values(|set| summary(set.iter().map(u64::to_string), true))
            }
            2 => {
                by_key(&mut model, &|values| values.len().to_string());
                rdd.count_by_key().map_values(u64::to_string)
            }
            3 => {
                by_key(&mut model, &|values| summary(values.into_iter(), was_ordered));
                rdd.group_by_key().map_values(move |values| summary(values.iter(), was_ordered))
            }
            4 => {
                model = BTreeSet::from_iter(model).into_iter().collect();
                rdd.map(|key, value| (*key, value.clone())).distinct().pairs()
            }
            5 => {
                model.sort_by_key(|(key, _)| *key);
                rdd.sort_by_key()
            }
            6 => {
                model.sort_by(|a, b| (&b.1, a.0).cmp(&(&a.1, b.0)));
                is_ordered = true;
                rdd.sort_by(|key, value| (std::cmp::Reverse(value.clone()), *key))
            }
            7 => {
                let count = random.usize(..=model.len());
                model.sort();
                model.truncate(count);
                is_ordered = true;
                rdd.map(|key, value| (*key, value.clone())).least(count as u64).pairs()
            }
            8 => {
                let spread = |key: u64, value: &String| {
                    Vec::from_iter((0..digest(value) % 3).map(|i| (key % 1000 + i, value.clone())))
                };
                model = model.iter().flat_map(|(key, value)| spread(*key, value)).collect();
                rdd.flat_map(move |key, value, out| out.extend(&spread(*key, value))).pairs()
            }
            9 => rdd.repartition(random.usize(1..20)),
            10 => rdd.coalesce(random.usize(1..4)),
            _ => {
                use StorageLevel::*;
                rdd.persist(random.choice([MemoryOnly, MemoryAndDisk, DiskOnly, OffHeap]).unwrap())
            }
        };
        Self { rdd, model, is_ordered, is_repeatable }
    }

    fn meet(self, other: Self, random: &mut Rng) -> Self {
        let (left, right) = (groups(&self.model), groups(&other.model));
        let matches: usize = left.iter().map(|(key, values)| values.len() * right.get(key).map_or(0, Vec::len)).sum();
        let (is_ordered, is_repeatable) =
            (self.is_ordered && other.is_ordered, self.is_repeatable && other.is_repeatable);
        let keys = BTreeSet::from_iter(left.keys().chain(right.keys()).copied());
        let side = |groups: &BTreeMap<u64, Vec<&str>>, key| {
            Vec::from_iter(groups.get(&key).into_iter().flatten().map(|it| it.to_string()))
        };
        let kind = match random.usize(..if matches < 30_000 { 8 } else { 4 }) {
            0 => {
                return Self {
                    rdd: self.rdd.union(&other.rdd),
                    model: [self.model, other.model].concat(),
                    is_ordered,
                    is_repeatable,
                };
            }
            1 => {
                let rdd = self
                    .rdd
                    .cogroup(&other.rdd)
                    .map_values(move |(a, b)| summary(a.iter(), is_ordered) + &summary(b.iter(), is_ordered));
                let both = |key| {
                    (key, summary(side(&left, key).iter(), is_ordered) + &summary(side(&right, key).iter(), is_ordered))
                };
                return Self { rdd, model: keys.into_iter().map(both).collect(), is_ordered: false, is_repeatable };
            }
            choice => {
                [JoinKind::Semi, JoinKind::Anti, JoinKind::Inner, JoinKind::Left, JoinKind::Right, JoinKind::Full]
                    [choice - 2]
            }
        };
        let mut model = Vec::new();
        for key in keys {
            let (a, b) = (side(&left, key), side(&right, key));
            let values: Vec<String> = match (kind, a.is_empty(), b.is_empty()) {
                (JoinKind::Semi, _, false) | (JoinKind::Anti, _, true) => a,
                (JoinKind::Semi | JoinKind::Anti, ..) => Vec::new(),
                (JoinKind::Left | JoinKind::Full, _, true) => a.iter().map(|a| joined(Some(a), None)).collect(),
                (JoinKind::Right | JoinKind::Full, true, _) => b.iter().map(|b| joined(None, Some(b))).collect(),
                _ => a.iter().flat_map(|a| b.iter().map(move |b| joined(Some(a), Some(b)))).collect(),
            };
            model.extend(values.into_iter().map(|value| (key, value)));
        }
        let (a, b) = (&self.rdd, &other.rdd);
        let rdd = match kind {
            JoinKind::Semi => a.semi_join(b),
            JoinKind::Anti => a.anti_join(b),
            JoinKind::Inner => a.join(b).map_values(|(a, b)| joined(Some(a), Some(b))),
            JoinKind::Left => a.left_outer_join(b).map_values(|(a, b)| joined(Some(a), b.as_ref())),
            JoinKind::Right => a.right_outer_join(b).map_values(|(a, b)| joined(a.as_ref(), Some(b))),
            JoinKind::Full => a.full_outer_join(b).map_values(|(a, b)| joined(a.as_ref(), b.as_ref())),
        };
        Self { rdd, model, is_ordered: false, is_repeatable }
    }

    pub fn agrees(&self, mut result: Vec<Pair>) -> bool {
        let mut model = self.model.clone();
        if !self.is_ordered {
            model.sort();
            result.sort();
        }
        result == model
    }
}
