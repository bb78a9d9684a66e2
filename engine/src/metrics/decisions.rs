//! The choices of adaptive execution, in words.

use brimful_memory::ByteSize;

use crate::event::Decision;

pub(super) fn describe(decision: &Decision) -> String {
    let some = |count: usize, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    match *decision {
        Decision::Coalesced { bytes, runs, partitions } => {
            format!(
                "Read a shuffle of {} in {} as {}.",
                ByteSize(bytes),
                some(runs, "run"),
                some(partitions, "partition")
            )
        }
        Decision::SplitSkew { pieces } => format!("Split a hot key of a join into {pieces} pieces."),
        Decision::BroadcastJoin { bytes } => {
            format!("Hash join: a side of {} fitted in a table, so the other was not shuffled.", ByteSize(bytes))
        }
        Decision::HybridJoin { bytes, table_bytes, limit } => {
            let [bytes, table, limit] = [bytes, table_bytes, limit].map(ByteSize);
            format!(
                "Hybrid hash join: a side of {bytes} did not fit in {limit}, so a table held {table} and the rest was merged."
            )
        }
        Decision::CopartitionedJoin { bytes } => {
            format!("Merge join: one side was cached by key, so only the other was shuffled, of {}.", ByteSize(bytes))
        }
        Decision::PartitionedJoin { left_bytes, right_bytes } => {
            let [left, right] = [left_bytes, right_bytes].map(ByteSize);
            format!("Merge join: there was no room for a table, so both sides were shuffled, of {left} and {right}.")
        }
    }
}
