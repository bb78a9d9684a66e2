//! A layout as bars. Each part stands under the stretch of its parent that it takes.

use std::fmt::Write;

use brimful::memory::{ByteSize, Layout, Policy, Regions, Sizing};

const WIDTH: u64 = 40;

struct Drawing {
    text: String,
    whole: u64,
}

impl Drawing {
    /// Draws `bytes` from `start`, and returns where they end.
    fn bar(&mut self, label: &str, start: u64, bytes: u64, meaning: &str) -> u64 {
        let column =
            |offset: u64| ((u128::from(offset * 2) * u128::from(WIDTH) / u128::from(self.whole)) as usize).div_ceil(2);
        let from = column(start).min(WIDTH as usize - 1);
        let len = if bytes == 0 { 0 } else { (column(start + bytes).saturating_sub(from)).max(1) };
        let bar = "·".repeat(from) + &"█".repeat(len) + &"·".repeat(WIDTH as usize - from - len);
        _ = writeln!(self.text, "{label:<15}{:>10}  {bar}  {meaning}", ByteSize(bytes));
        start + bytes
    }

    fn pools(&mut self, indent: &str, start: u64, pools: Regions, policy: Policy) {
        let (storage, execution) = match policy {
            Policy::Unified => ("cached blocks are safe here", "and all the cache leaves free"),
            Policy::Static => ("for the cache alone", "for tasks alone"),
        };
        let boundary = self.bar(&format!("{indent}storage"), start, pools.storage, storage);
        self.bar(&format!("{indent}execution"), boundary, pools.unified - pools.storage, execution);
    }
}

pub fn draw(layout: &Layout, slots: usize) -> String {
    let mut drawing = Drawing { text: String::new(), whole: layout.budget + layout.overhead + layout.python };
    let is_spark =
        layout.overhead > 0 || layout.reserved != Layout::from_budget(layout.budget).map_or(0, |it| it.reserved);
    let mut start = 0;
    if is_spark {
        drawing.bar("container", 0, layout.container(), "what the cluster sets aside");
        start = drawing.bar("  overhead", start, layout.overhead, "the JVM itself");
        start = drawing.bar("  Python", start, layout.python, "PySpark's workers");
        let end = drawing.bar("  off-heap", start, layout.off_heap.unified, "a second pair of pools");
        if layout.off_heap.unified > 0 {
            drawing.pools("    ", start, layout.off_heap, layout.policy);
        }
        start = end;
        drawing.bar("  heap", start, layout.budget - layout.off_heap.unified, "spark.executor.memory");
    } else {
        drawing.bar("budget", 0, layout.budget, "the limit on peak RSS");
    }
    let indent = if is_spark { "    " } else { "  " };
    start = drawing.bar(&format!("{indent}reserved"), start, layout.reserved, "code, stacks and slack");
    start = drawing.bar(&format!("{indent}user"), start, layout.user, "what closures allocate");
    drawing.pools(indent, start, layout.pools, layout.policy);

    let tasks = if is_spark { slots } else { layout.usable_slots(slots) } as u64;
    let (pools, most) = (layout.regions(layout.page_kind), layout.execution_limit());
    let pool = if layout.off_heap.unified > 0 { "off-heap " } else { "" };
    _ = writeln!(drawing.text, "\nEach task's share of {pool}execution memory, with {tasks} running:");
    for (cache, reach) in [("empty", most), ("full", pools.unified - pools.storage)] {
        _ = writeln!(drawing.text, "{cache} cache");
        drawing.bar("  least", 0, reach / tasks / 2, "below this it waits");
        drawing.bar("  greatest", 0, reach / tasks, "above this it spills");
    }
    if tasks < slots as u64 {
        _ = writeln!(
            drawing.text,
            "\nThis budget runs {tasks} of the {slots} slots, since a task is given {} at least.",
            ByteSize(Sizing::WORTHWHILE_SHARE)
        );
    }
    drawing.text
}
