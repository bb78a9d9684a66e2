//! The merge join, for what no table holds. Both sides arrive in bucket order, so the build side is held one key at a time.

use brimful_memory::Result;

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
