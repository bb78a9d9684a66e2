//! The merge join, for what no table holds. Both sides arrive in bucket order, so the build side is held one key at a time.

use brimful_memory::Result;

use crate::bucket::{BUCKET_BYTES, bucket, bucket_bytes};
use crate::ranges::hot_group;
use crate::{GroupedKey, KeyRange, Merge, Spool, short};

/// Which rows a join gives, in terms of the side that is held and the side that probes it.
#[derive(Clone, Copy, Debug)]
pub struct JoinRule {
    /// How many of its matches a probing row is given with: all, one for a semi join, none for an anti join.
    pub matches: u64,
    /// Whether a probing row without a match is given alone.
    pub lone_probe: bool,
    /// The same for a held row.
    pub lone_build: bool,
}

/// Joins `probe`, which reads `range`, with `build`, which reads the whole groups of that range.
/// `emit` is given a key, a probing value and a held value.
pub fn merge_join(
    rule: JoinRule,
    range: &KeyRange,
    mut probe: Merge,
    mut build: Merge,
    mut held: Spool,
    mut emit: impl FnMut(&[u8], Option<&[u8]>, Option<&[u8]>) -> Result<()>,
) -> Result<()> {
    // A group that is cut in two has probing rows, even if none of them is in this range.
    let cut_groups = [range.split_group(), range.end.as_deref().and_then(hot_group)];
    let mut group = Vec::new();
    loop {
        let next = probe.current().map(|(key, _)| GroupedKey::of(key).group);
        while let Some((key, value)) =
            build.current().filter(|(key, _)| next.is_none_or(|next| short::is_less(key, next)))
        {
            if rule.lone_build && !cut_groups.contains(&Some(GroupedKey::of(key).group)) {
                emit(GroupedKey::of(key).key, None, Some(value))?;
            }
            build.advance()?;
        }
        let Some(next) = next else { return Ok(()) };
        short::assign(&mut group, next);
        held.fill(&mut build, &group)?;
        let key = GroupedKey::of(&group).key;
        while let Some((_, value)) = probe.current().filter(|(key, _)| short::starts_with(key, &group)) {
            if held.is_empty() && rule.lone_probe {
                emit(key, Some(value), None)?;
            }
            let count = rule.matches.min(held.len());
            let mut matches = held.sole_reader();
            for _ in 0..count {
                emit(key, Some(value), matches.next_value()?)?;
            }
            probe.advance()?;
        }
    }
}

/// A join of a shuffle with rows that are pushed to it, and that are in bucket order already.
pub struct BucketJoin {
    rule: JoinRule,
    build: Merge,
    /// The build rows of the bucket in hand, which seldom has more than one key.
    held: Spool,
    bucket: Option<[u8; BUCKET_BYTES]>,
    /// Its keys that a probing row has had, if lone build rows are wanted.
    matched: Vec<Vec<u8>>,
}

/// Takes a build row: its key and its value.
type EmitLone<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> Result<()>;

impl BucketJoin {
    /// `build` reads the same range of buckets that the probing rows come from.
    pub fn new(rule: JoinRule, build: Merge, held: Spool) -> Self {
        Self { rule, build, held, bucket: None, matched: Vec::new() }
    }

    /// Passes the build rows before the bucket of `key`, or all without one, and gives those that are wanted alone.
    #[inline]
    pub fn advance(&mut self, key: Option<&[u8]>, lone: EmitLone<'_>) -> Result<()> {
        let next = key.map(|key| bucket_bytes(bucket(key)));
        if next == self.bucket && next.is_some() {
            return Ok(());
        }
        if self.rule.lone_build {
            let mut rows = self.held.sole_reader();
            while let Some((key, value)) = rows.next_frame()? {
                if !self.matched.iter().any(|matched| matched == key) {
                    lone(key, value)?;
                }
            }
            self.matched.clear();
        }
        let is_before = |(key, _): &(&[u8], &[u8])| next.is_none_or(|next| key[..BUCKET_BYTES] < next[..]);
        while let Some((key, value)) = self.build.current().filter(is_before) {
            if self.rule.lone_build {
                lone(GroupedKey::of(key).key, value)?;
            }
            self.build.advance()?;
        }
        self.bucket = next;
        self.held.fill_with(&mut self.build, &next.unwrap_or_default(), |key| GroupedKey::of(key).key)
    }

    /// Lends the values that a probing row is given with. The join must have advanced to its `key`.
    #[inline]
    pub fn probe(&mut self, key: &[u8], mut emit: impl FnMut(Option<&[u8]>) -> Result<()>) -> Result<()> {
        let mut matches = 0;
        let mut rows = self.held.sole_reader();
        while matches < self.rule.matches.max(1)
            && let Some((own, value)) = rows.next_frame()?
        {
            if short::equal(own, key) {
                matches += 1;
                if matches <= self.rule.matches {
                    emit(Some(value))?;
                }
            }
        }
        if matches > 0 && self.rule.lone_build && !self.matched.iter().any(|matched| matched == key) {
            self.matched.push(key.into());
        }
        if matches == 0 && self.rule.lone_probe { emit(None) } else { Ok(()) }
    }
}
