//! A dataset's lineage, without its types.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{Canceller, StackSafe};

pub(crate) struct Step {
    pub id: u64,
    pub name: String,
    pub kind: StepKind,
    pub parents: StackSafe<Vec<Arc<Step>>>,
    /// The size of the sources beneath it, which decides the side of a join to measure first.
    pub source_bytes: u64,
    /// Its own and those of all steps beneath it, also where a cache stands between.
    pub cancellers: Vec<Canceller>,
}

pub(crate) enum StepKind {
    /// A source of about this size.
    Source(u64),
    /// It runs in its parents' tasks.
    Narrow,
    /// It ends its parents' stages.
    Shuffle,
    /// Narrow, and while the flag is up it does not need its parent prepared.
    Persist(Arc<AtomicBool>),
    /// Narrow, and the jobs that run it can be cancelled.
    Cancel(Canceller),
}

impl Step {
    pub fn new(id: u64, name: impl Into<String>, kind: StepKind, parents: &[&Arc<Self>]) -> Arc<Self> {
        let own = if let StepKind::Source(bytes) = kind { bytes } else { 0 };
        let source_bytes = parents.iter().fold(own, |sum, parent| sum.saturating_add(parent.source_bytes));
        let mut cancellers = if let StepKind::Cancel(own) = &kind { vec![own.clone()] } else { Vec::new() };
        for canceller in parents.iter().flat_map(|parent| &parent.cancellers) {
            if !cancellers.iter().any(|other| other.is_same(canceller)) {
                cancellers.push(canceller.clone());
            }
        }
        let parents = parents.iter().copied().cloned().collect::<Vec<_>>().into();
        Arc::new(Self { id, name: name.into(), kind, parents, source_bytes, cancellers })
    }

    fn needed_parents(&self) -> &[Arc<Self>] {
        match &self.kind {
            StepKind::Persist(prepared) if prepared.load(Relaxed) => &[],
            _ => &self.parents,
        }
    }

    /// The steps that a job for this one runs, parents first, each with its number of readers.
    pub fn lineage(&self) -> BTreeMap<u64, (&Self, usize)> {
        let mut steps = BTreeMap::new();
        let mut unvisited = vec![self];
        while let Some(step) = unvisited.pop() {
            let (_, readers) = steps.entry(step.id).or_insert((step, 0));
            *readers += 1;
            if *readers == 1 {
                unvisited.extend(step.needed_parents().iter().map(|parent| &**parent));
            }
        }
        steps
    }

    /// The stages, a line for each, in an order in which they can run.
    pub fn explain(&self) -> String {
        let mut pipelines: BTreeMap<u64, (String, usize)> = BTreeMap::new();
        let mut text = String::new();
        let mut stages = 0;
        let mut end_stage = |pipeline: &str, end: &str| {
            stages += 1;
            _ = writeln!(text, "stage {stages}: {pipeline} -> {end}");
            format!("stage {stages}")
        };
        for (step, readers) in self.lineage().into_values() {
            let mut inputs: Vec<String> = Vec::new();
            for parent in step.needed_parents() {
                let Some((pipeline, readers)) = pipelines.get_mut(&parent.id) else { continue };
                *readers -= 1;
                inputs.push(if *readers == 0 { std::mem::take(pipeline) } else { pipeline.clone() });
            }
            if let StepKind::Shuffle = step.kind {
                for input in &mut inputs {
                    *input = end_stage(input, "shuffle");
                }
            }
            let mut pipeline = match (&step.kind, &mut inputs[..]) {
                (_, []) => step.name.clone(),
                (StepKind::Shuffle, _) | (_, [_, _, ..]) => format!("{}({})", step.name, inputs.join(", ")),
                (_, [only]) => std::mem::take(only) + " -> " + &step.name,
            };
            // A pipeline that is read twice at every step would double in length at every step.
            if readers > 1 && pipeline.len() > 200 {
                pipeline = format!("... -> {}", step.name);
            }
            pipelines.insert(step.id, (pipeline, readers));
        }
        end_stage(&pipelines[&self.id].0, "result");
        text
    }
}
