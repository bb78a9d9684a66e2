//! The budget that would have avoided spilling. Each stage is replayed on paper at larger and larger budgets, with the
//! sizes that the engine would choose there, until every task's share covers what its consumers wanted.

use brimful_memory::Sizing;
use brimful_operators::Sorter;

use super::{Metrics, Stage};

const MIB: u64 = 1 << 20;

/// What a stage's tasks would have held had they never spilled.
#[derive(Clone, Debug, Default)]
pub(crate) struct Demand {
    /// What all tasks together wanted for data that more tasks would share out.
    pub shared: u64,
    /// The most that one task wanted for data that any task would hold, such as keys that keep coming back.
    pub own: u64,
    /// The most that one task wanted for both.
    pub hungriest: u64,
    pub first_grant: u64,
    pub overhead: Overhead,
}

/// See [`Event::StageOverhead`](crate::Event::StageOverhead).
#[derive(Clone, Debug, Default)]
pub(crate) struct Overhead {
    pub merges: u64,
    pub retained: u64,
    pub tables: Vec<u64>,
    pub unsettled: Option<f64>,
}

impl Overhead {
    /// The memory that joins' tables take during the stage, and the share of its rows that then reach its consumers.
    fn joins(&self, sizing: &Sizing) -> (f64, f64) {
        let room = sizing.join_tables() as f64;
        let mut held = 0.0;
        for (number, &table) in self.tables.iter().enumerate() {
            let uncovered = 1.0 - (room - held) / table.max(1) as f64;
            match self.unsettled.filter(|_| number + 1 == self.tables.len()) {
                Some(unsettled) => return (room, uncovered.max(0.0) / unsettled),
                // A join that does not stream ends its stage, and with it all tables so far.
                None if uncovered > 0.0 => held = 0.0,
                None => held += table as f64,
            }
        }
        (held, 1.0)
    }
}

impl Stage {
    /// What the consumers of the hungriest task want when so many `tasks` run at once.
    fn data_for_each(&self, tasks: usize) -> f64 {
        /// Tasks take partitions as they go, so one whose core is quicker gets more.
        const UNEVENNESS: f64 = 1.1;
        let Demand { shared, own, hungriest, .. } = self.demand;
        let has_task_for_each_partition = self.task_count > 2 * self.tasks_at_once as u64;
        if has_task_for_each_partition || self.work.partitions <= 1 {
            return hungriest as f64;
        }
        let last_partition = self.largest_partition as f64 / self.work.records.max(1) as f64;
        let share = (UNEVENNESS / tasks as f64 + last_partition / 2.0).max(last_partition).min(1.0);
        let expected = own as f64 + shared as f64 * share;
        if tasks == self.tasks_at_once { expected.max(hungriest as f64) } else { expected }
    }
}

impl Metrics {
    /// The budget whose execution memory is larger by `bytes`.
    fn budget_with(&self, bytes: f64) -> u64 {
        /// The reserve takes this much of what a budget gains.
        const RESERVE: f64 = 1.045;
        self.budget + (bytes * (self.budget - self.reserved) as f64 / self.execution_limit as f64 * RESERVE) as u64
    }

    /// The same, rounded up to a number that people would type.
    pub(super) fn round_budget_with(&self, bytes: f64) -> u64 {
        let budget = self.budget_with(bytes);
        budget.next_multiple_of((budget.next_power_of_two() / 64).max(MIB))
    }

    /// Whether no task of a `stage` would spill with so much `execution` memory.
    fn would_fit(&self, stage: &Stage, execution: f64, present: &Sizing) -> bool {
        /// About so many ordinary records make up the part of a first grant that grows with the budget.
        const BUFFERS: usize = 6;
        /// For the errors of the estimates.
        const MARGIN: f64 = 1.04;
        let budget = self.budget_with(execution - self.execution_limit as f64);
        let sizing = Sizing::new(budget, execution as u64, self.slots);
        let Demand { first_grant, ref overhead, .. } = stage.demand;
        let tasks = sizing.slots.min(stage.work.partitions as usize).max(1);

        let buffers = BUFFERS as f64 * (sizing.ordinary_record as f64 - present.ordinary_record as f64);
        let merges = if overhead.merges == 0 { 0 } else { Sorter::SLICES * sizing.slots * sizing.page };
        let idle = first_grant.saturating_sub(overhead.merges) as f64 + merges as f64 + buffers
            - present.ordinary_record as f64;
        let (tables, rows) = overhead.joins(&sizing);
        let filters =
            (overhead.tables.len() * (sizing.join_filter() - present.join_filter())).min(sizing.join_filters());
        let cached = stage.peak_storage.min((execution * self.storage_region as f64 / self.unified as f64) as u64);
        let outside = tables + (overhead.retained + filters as u64 + cached + self.peak_unmanaged) as f64;
        let data = stage.data_for_each(tasks) * rows;
        data == 0.0 || (data * MARGIN + idle) * tasks as f64 + outside <= execution
    }

    /// About the least budget at which no task would have spilled, if one did.
    pub(super) fn advise_budget(&self) -> Option<u64> {
        const STEP: f64 = 1.015;
        if self.stages.iter().all(|stage| stage.work.spills == 0) {
            return None;
        }
        let present = Sizing::new(self.budget, self.execution_limit, self.slots);
        let mut execution = self.execution_limit as f64 * 1.1;
        while !self.stages.iter().all(|stage| self.would_fit(stage, execution, &present)) {
            execution *= STEP;
        }
        Some(self.round_budget_with(execution - self.execution_limit as f64))
    }
}
