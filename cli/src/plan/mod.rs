//! `plan`: how a budget, or Spark's settings, divide memory.

mod drawing;
mod lint;
mod settings;

use brimful::memory::{ByteSize, Layout};
use brimful::{Builder, Error, Result};
pub use settings::builder;

use crate::args::PlanArgs;

const MIB: u64 = 1 << 20;
/// The least heap that Spark accepts by default.
const LEAST_HEAP_MIB: u64 = 450;

pub fn plan(args: &PlanArgs) -> Result<String> {
    let (memory, sizes_heap) = (&args.memory, args.container.is_some());
    let mut builder = builder(memory, sizes_heap || !memory.conf.is_empty() || memory.properties_file.is_some())?;
    let mut text = String::new();
    if let Some(container) = args.container {
        let heap = largest_heap(&builder, container)?;
        builder = with_heap(&builder, heap);
        text = format!("The most that fits in {} is spark.executor.memory={heap}m.\n\n", ByteSize(container));
    }
    let layout = builder.layout()?;
    Ok(if args.json { json(&layout) } else { text + &drawing::draw(&layout, builder.slot_count()?) })
}

fn with_heap(builder: &Builder, mib: u64) -> Builder {
    builder.clone().conf("spark.executor.memory", format!("{mib}m"))
}

/// In MiB. A heap that Spark rejects counts as fitting, since it is only rejected for being too small.
fn largest_heap(builder: &Builder, container: u64) -> Result<u64> {
    let (mut fits, mut too_large) = (0, container.min(1 << 59) / MIB + 1);
    while too_large - fits > 1 {
        let heap = fits.midpoint(too_large);
        match with_heap(builder, heap).layout() {
            Ok(layout) if layout.container() > container => too_large = heap,
            _ => fits = heap,
        }
    }
    if with_heap(builder, fits).layout().is_ok() {
        return Ok(fits);
    }
    let least = with_heap(builder, too_large).layout().or_else(|_| with_heap(builder, LEAST_HEAP_MIB).layout())?;
    let [container, heap, needed] = [container, least.budget - least.off_heap.unified, least.container()].map(ByteSize);
    Err(Error::setting(format!("no executor fits in {container}: the least, with a heap of {heap}, needs {needed}")))
}

fn json(layout: &Layout) -> String {
    let sizes = serde_json::json!({
        "budget": layout.budget,
        "executor_memory": layout.budget - layout.off_heap.unified,
        "unified": layout.pools.unified,
        "storage_region": layout.pools.storage,
        "off_heap": layout.off_heap.unified,
        "reserved": layout.reserved,
        "user": layout.user,
        "overhead": layout.overhead,
        "python": layout.python,
        "container": layout.container(),
    });
    format!("{sizes:#}\n")
}
