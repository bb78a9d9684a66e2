//! What the figures mean, in plain words.

use brimful_memory::{ByteSize, Sizing};

use super::{Metrics, Stage};

/// Something that a run's figures show.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finding {
    /// What it is, in a few words.
    pub title: &'static str,
    /// The figures, and what to do.
    pub text: String,
}

impl Metrics {
    /// What stands out, most important first. There is always something.
    ///
    /// ```
    /// let ctx = brimful::Context::builder().memory("32m").slots(1).build()?;
    /// ctx.range(0..100).sort().count()?;
    /// assert_eq!(ctx.metrics().diagnosis()[0].title, "It fit in memory");
    /// # Ok::<(), brimful::Error>(())
    /// ```
    pub fn diagnosis(&self) -> Vec<Finding> {
        [self.overrun(), self.thrash(), self.skew(), Some(self.spilling()), self.crowding()]
            .into_iter()
            .flatten()
            .collect()
    }

    fn overrun(&self) -> Option<Finding> {
        let [rss, budget, pools] = [self.peak_rss, self.budget, self.unified].map(ByteSize);
        let text = format!(
            "The process peaked at {rss}, over the budget of {budget}. The pools hold {pools} at most, so the rest is \
            what closures or the host allocated. Register that as unmanaged memory, and the engine gives way."
        );
        (self.peak_rss > self.budget).then_some(Finding { title: "Memory outside the pools", text })
    }

    fn thrash(&self) -> Option<Finding> {
        let Self { recomputes, evictions, cache_hits, .. } = *self;
        let text = format!(
            "{recomputes} cached partitions had to be computed again, against {cache_hits} hits and {evictions} \
            evictions. The cache peaked at {}, and only {} is safe from execution. Persist with MemoryAndDisk, \
            cache less, or raise the budget or the storage fraction.",
            ByteSize(self.peak_storage),
            ByteSize(self.storage_region)
        );
        (recomputes > 0).then_some(Finding { title: "Cache thrash", text })
    }

    fn skew(&self) -> Option<Finding> {
        let is_skewed = |stage: &&Stage| {
            let others = stage.tasks.iter().map(|task| task.seconds).sum::<f64>() - stage.slowest_partition;
            let outweighs_others = stage.slowest_partition > 1.5 * others / (self.usable_slots - 1) as f64;
            outweighs_others && stage.slowest_partition > (0.1 * self.seconds).max(0.1)
        };
        let skewed = self.stages.iter().filter(|_| self.usable_slots > 1).filter(is_skewed);
        let stage = skewed.max_by(|a, b| a.slowest_partition.total_cmp(&b.slowest_partition))?;
        let text = format!(
            "In stage {}, one partition of {} took {:.2} of its {:.2} seconds, while other slots stood idle. The usual \
            cause is one hot key in a grouping, or an input that cannot be split. More memory will not help: reduce \
            by key where you group, or repartition.",
            stage.id + 1,
            stage.work.partitions,
            stage.slowest_partition,
            stage.seconds
        );
        Some(Finding { title: "Skew", text })
    }

    fn spilling(&self) -> Finding {
        let [held, written, budget] = [self.spilled_memory, self.spilled_disk, self.budget].map(ByteSize);
        let worst = self.stages.iter().max_by_key(|stage| stage.work.spilled_memory).map_or(0, |stage| stage.id + 1);
        let (title, text) = match self.advised_budget {
            Some(advised) => (
                "It spilled",
                format!(
                    "Tasks spilled {} times, most in stage {worst}: {held} as it was held, and {written} went to disk. \
                    A budget of about {} would have avoided spilling, in place of {budget}.",
                    self.spills,
                    ByteSize(advised)
                ),
            ),
            None if self.spilled_disk > 0 => (
                "No task spilled",
                format!(
                    "Every task got the memory that it asked for, but {written} of finished output and blocks waited on disk."
                ),
            ),
            None => (
                "It fit in memory",
                format!(
                    "Nothing spilled or went to disk. Tasks held {} at most, of a budget of {budget}.",
                    ByteSize(self.peak_execution)
                ),
            ),
        };
        Finding { title, text }
    }

    fn crowding(&self) -> Option<Finding> {
        let Self { slots, usable_slots, .. } = *self;
        let enough = self
            .round_budget_with((slots as u64 * Sizing::WORTHWHILE_SHARE).saturating_sub(self.execution_limit) as f64);
        let text = format!(
            "Only {usable_slots} of the {slots} slots could run, each with a share of {}. Smaller shares only make \
            more and shorter runs. All would run at a budget of {}.",
            ByteSize(self.execution_limit / usable_slots as u64),
            ByteSize(enough)
        );
        (usable_slots < slots).then_some(Finding { title: "Too many slots for the budget", text })
    }
}
