//! The figures of a query's operators.
//!
//! Operators hand batches to each other inside one task. So each thread notes which of them is at work, and what happens
//! on that thread is counted for that one.

use std::cell::Cell;

use serde::Serialize;

use crate::event::Event;

const MOST_OPERATORS: usize = 2048;

thread_local!(static ACTIVE: Cell<Option<u64>> = const { Cell::new(None) });

/// One operator's figures.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Operator {
    /// Its number in the context.
    pub id: u64,
    /// What it does, as `EXPLAIN` says it.
    pub name: String,
    /// How many operators stand above it. Its inputs follow it, one level deeper.
    pub depth: usize,
    /// The rows that it gave.
    pub rows: u64,
    /// Its own time without that of its inputs, added up over all slots.
    pub seconds: f64,
    /// The most execution memory in use during a stage that it ends. If it ends none, what it reserves in its tasks.
    pub peak_execution: u64,
    /// How often it spilled.
    pub spills: u64,
    /// What it gave up, as it was held.
    pub spilled_memory: u64,
    /// What was written to spill files while it worked.
    pub spilled_disk: u64,
}

/// While this lives, its thread works for one operator, or for none.
pub(crate) struct ActiveOperator {
    outer: Option<u64>,
}

impl ActiveOperator {
    pub fn enter(operator: Option<u64>) -> Self {
        Self { outer: ACTIVE.replace(operator) }
    }

    pub fn current() -> Option<u64> {
        ACTIVE.get()
    }
}

impl Drop for ActiveOperator {
    fn drop(&mut self) {
        ACTIVE.set(self.outer);
    }
}

pub(super) fn find(operators: &mut [Operator], id: Option<u64>) -> Option<&mut Operator> {
    let place = operators.binary_search_by_key(&id?, |operator| operator.id).ok()?;
    Some(&mut operators[place])
}

/// Counts an event of a thread whose stage runs so many `tasks` at once.
pub(super) fn record(operators: &mut Vec<Operator>, event: &Event, tasks: usize) {
    let active = find(operators, ActiveOperator::current());
    match (event, active) {
        (Event::OperatorStarted { operator, name }, consumer) => {
            let depth = consumer.map_or(0, |consumer| consumer.depth + 1);
            if operators.len() == MOST_OPERATORS {
                operators.remove(0);
            }
            let place = operators.partition_point(|other| other.id < *operator);
            operators.insert(place, Operator { id: *operator, name: name.clone(), depth, ..Operator::default() });
        }
        (&Event::OperatorRan { operator, rows, time, need }, consumer) => {
            if let Some(consumer) = consumer {
                consumer.seconds -= time.as_secs_f64();
            }
            if let Some(own) = find(operators, Some(operator)) {
                own.rows += rows;
                own.seconds += time.as_secs_f64();
                own.peak_execution = own.peak_execution.max(need * tasks as u64);
            }
        }
        (Event::Spilled { bytes, .. }, Some(active)) => {
            active.spills += 1;
            active.spilled_memory += bytes;
        }
        (Event::WroteToDisk { bytes }, Some(active)) => active.spilled_disk += bytes,
        _ => {}
    }
}
