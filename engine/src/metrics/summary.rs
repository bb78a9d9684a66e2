//! The figures as a few lines of text.

use std::fmt;

use brimful_memory::ByteSize;

use super::Metrics;

impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [rss, budget, execution, storage] =
            [self.peak_rss, self.budget, self.peak_execution, self.peak_storage].map(ByteSize);
        writeln!(f, "time      {:.2} s", self.seconds)?;
        writeln!(f, "peak RSS  {rss} of {budget} (execution {execution}, storage {storage})")?;
        let (held, written) = (ByteSize(self.spilled_memory), ByteSize(self.spilled_disk));
        writeln!(f, "spills    {} ({held} as held, {written} written to disk)", self.spills)?;
        if self.skipped_bytes > 0 {
            let Self { skipped_files, skipped_row_groups, .. } = self;
            writeln!(
                f,
                "skipped   {skipped_files} files and {skipped_row_groups} row groups ({})",
                ByteSize(self.skipped_bytes)
            )?;
        }
        if self.skipped_page_rows > 0 {
            writeln!(f, "skipped   the pages of {} rows", self.skipped_page_rows)?;
        }
        for join in &self.joins {
            writeln!(f, "join      {join}")?;
        }
        if self.cache_hits + self.cache_misses > 0 {
            let Self { cache_hits, cache_misses, recomputes, evictions, .. } = self;
            writeln!(
                f,
                "cache     {cache_hits} hits, {cache_misses} misses, {recomputes} recomputed, {evictions} evicted"
            )?;
        }
        writeln!(
            f,
            "{:>5} {:>7} {:>5} {:>12} {:>6} {:>10} {:>10}",
            "stage", "seconds", "tasks", "records", "spills", "to disk", "peak"
        )?;
        self.stages.iter().try_for_each(|stage| {
            let (id, work, name) = (stage.id + 1, &stage.work, stage.name.escape_debug());
            write!(
                f,
                "{id:>5} {:>7.2} {:>5} {:>12} {:>6}",
                stage.seconds, stage.task_count, work.records, work.spills
            )?;
            writeln!(f, " {:>10} {:>10}  {name}", ByteSize(work.spilled_disk), ByteSize(stage.peak_execution))
        })
    }
}
