//! The figures as one web page, which needs no network and no script.

mod charts;

use brimful_memory::{ByteSize, Error};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{Metrics, Operator, Stage};

/// With a thin space between thousands.
fn count(number: u64) -> String {
    let digits = number.to_string();
    Vec::from_iter(digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy)).join("\u{202F}")
}

/// A chart is drawn once for wide screens and once for narrow ones, so that its text keeps its size.
fn figure(draw: impl Fn(u32) -> String) -> Markup {
    html! {
        div.wide { (PreEscaped(draw(960))) }
        div.narrow { (PreEscaped(draw(380))) }
    }
}

fn key(shape: &str, colour: plotters::style::RGBColor, label: &str) -> Markup {
    html! { span { i class=(shape) style={ "color:rgb(" (colour.0) "," (colour.1) "," (colour.2) ")" } {} (label) } }
}

/// A table whose rows start with a heading of their own.
fn table<const N: usize>(
    first: &str,
    headings: [&str; N],
    rows: impl Iterator<Item = (Markup, [String; N])>,
) -> Markup {
    html! {
        table {
            thead { tr { th { (first) } @for heading in headings { th { (heading) } } } }
            tbody {
                @for (name, cells) in rows {
                    tr {
                        th { (name) }
                        @for (heading, cell) in headings.iter().zip(cells) { td data-label=(heading) { (cell) } }
                    }
                }
            }
        }
    }
}

impl Stage {
    /// How many times the mean the largest partition is.
    fn skew(&self) -> f64 {
        if self.work.records == 0 {
            1.0
        } else {
            (self.largest_partition * self.work.partitions) as f64 / self.work.records as f64
        }
    }
}

impl Metrics {
    /// A page that opens with the [`diagnosis`](Self::diagnosis), and shows memory over time, tasks on their slots, and
    /// each stage. Give it the job's error, if it failed, and it opens with that instead.
    ///
    /// ```
    /// let ctx = brimful::Context::builder().memory("32m").build()?;
    /// let outcome = ctx.range(0..1000).sort().count();
    /// assert!(ctx.metrics().to_html(outcome.as_ref().err()).contains("It fit in memory"));
    /// # Ok::<(), brimful::Error>(())
    /// ```
    pub fn to_html(&self, failure: Option<&Error>) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    link rel="icon" href="data:,";
                    title { "Brimful report" }
                    style { (PreEscaped(include_str!("style.css"))) }
                }
                body {
                    h1 { "Where the memory went" }
                    @if let Some(failure) = failure {
                        section.finding.failure {
                            h2 { "The job failed" }
                            p { (failure) }
                            p.note { "The figures below end where it stopped, so they give no advice." }
                        }
                    } @else {
                        @for finding in self.diagnosis() {
                            section.finding { h2 { (finding.title) } p { (finding.text) } }
                        }
                    }
                    @if let Some(command) = &self.command { pre.command { (command) } }
                    (self.totals()) (self.plan_table()) (self.charts()) (self.stage_table()) (self.cache_and_decisions())
                }
            }
        };
        page.into_string()
    }

    fn totals(&self) -> Markup {
        let sizes = [
            ("Budget", self.budget),
            ("Peak RSS", self.peak_rss),
            ("Peak execution", self.peak_execution),
            ("Peak storage", self.peak_storage),
            ("Written to disk", self.spilled_disk),
        ];
        html! {
            dl {
                div { dt { "Time" } dd { (format!("{:.2} s", self.seconds)) } }
                @for (label, bytes) in sizes { div { dt { (label) } dd { (ByteSize(bytes)) } } }
                @if self.skipped_bytes > 0 {
                    div {
                        dt { "Skipped: " (self.skipped_files) " files, " (self.skipped_row_groups) " row groups" }
                        dd { (ByteSize(self.skipped_bytes)) }
                    }
                }
            }
        }
    }

    fn charts(&self) -> Markup {
        html! {
            h2 { "Memory over time" }
            p.legend {
                (key("area", charts::EXECUTION, "execution")) (key("area", charts::STORAGE, "storage"))
                (key("line", charts::RSS, "RSS")) (key("dashed", charts::BUDGET, "budget"))
                (key("dashed", charts::STORAGE, "storage boundary"))
                (key("dot", charts::SPILL, "spill")) (key("triangle", charts::EVICTION, "eviction"))
            }
            (figure(|width| charts::memory(self, width)))
            p.note {
                "Execution is stacked on storage, and both are what was granted. RSS stays up after a spill, because "
                "shuffle output waits in free memory and pages are kept for reuse."
            }
            h2 { "Tasks on their slots" }
            (figure(|width| charts::tasks(self, width)))
            p.note { "Each bar is a task, with the colour and the number of its stage." }
        }
    }

    fn plan_table(&self) -> Markup {
        let headings = ["Rows", "Time", "Peak memory", "Spills", "Spill in memory", "Spill on disk"];
        let row = |operator: &Operator| {
            let [peak, held, written] = [operator.peak_execution, operator.spilled_memory, operator.spilled_disk]
                .map(|bytes| ByteSize(bytes).to_string());
            let time = format!("{:.2} s", operator.seconds.max(0.0));
            let name = html! { div.operator style={ "--depth:" (operator.depth) } { (operator.name) } };
            (name, [count(operator.rows), time, peak, count(operator.spills), held, written])
        };
        html! {
            @if !self.operators.is_empty() {
                h2 { "The query's plan" }
                (table("Operator", headings, self.operators.iter().map(row)))
                p.note {
                    "An operator takes its rows from those indented below it. Its time leaves theirs out, and is added "
                    "up over all slots. For a sort, a grouping or a join, the peak is all execution memory in use "
                    "while it takes in its rows."
                }
            }
        }
    }

    fn stage_table(&self) -> Markup {
        let headings = [
            "Time",
            "Tasks",
            "Records",
            "Spills",
            "Spill in memory",
            "Spill on disk",
            "Peak execution",
            "Waits",
            "Skew",
        ];
        let cells = |stage: &Stage| {
            let work = &stage.work;
            let waits =
                if work.waits == 0 { "0".into() } else { format!("{} ({:.2} s)", work.waits, work.wait_seconds) };
            let [held, written, peak] =
                [work.spilled_memory, work.spilled_disk, stage.peak_execution].map(|bytes| ByteSize(bytes).to_string());
            let [tasks, records, spills] = [stage.task_count, work.records, work.spills].map(count);
            [
                format!("{:.2} s", stage.seconds),
                tasks,
                records,
                spills,
                held,
                written,
                peak,
                waits,
                format!("{:.1}×", stage.skew()),
            ]
        };
        let name = |stage: &Stage| {
            key(
                "area",
                charts::stage_colour(stage),
                &format!("{}. {}", stage.id + 1, stage.name.replace(" -> ", " → ")),
            )
        };
        html! {
            h2 { "Stages" }
            (table("Stage", headings, self.stages.iter().map(|stage| (name(stage), cells(stage)))))
            p.note { "Skew is the records of the largest partition over those of the mean one." }
        }
    }

    fn cache_and_decisions(&self) -> Markup {
        let counts = [
            ("Hits", self.cache_hits),
            ("Misses", self.cache_misses),
            ("Evictions", self.evictions),
            ("Recomputes", self.recomputes),
        ];
        html! {
            @if counts.iter().any(|(_, number)| *number > 0) {
                h2 { "Cache" }
                dl { @for (label, number) in counts { div { dt { (label) } dd { (count(number)) } } } }
            }
            @if !self.decisions.is_empty() {
                h2 { "Adaptive decisions" }
                ol { @for decision in &self.decisions { li { (decision) } } }
            }
        }
    }
}
