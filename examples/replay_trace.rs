//! Replays a trace of memory operations on the manager and the store that jobs use, and prints Spark's answers.
//!
//! ```sh
//! sed 's/ =>.*//' memory/tests/spark/traces.txt | cargo run --release --example replay_trace
//! ```
//!
//! `memory/tests/spark/README.md` describes the format.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{self, BufRead, Write};
use std::rc::Rc;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use brimful_memory::{BlockId, BoxError, Cancel, ErrorKind, Events, Grant, Layout, MemoryEvent, MemoryManager};
use brimful_memory::{Need, Regions, Reservation, Spill, TaskMemory};
use brimful_storage::{Cache, CachedRun, Disk, StorageLevel};

type Log = Arc<Mutex<Vec<String>>>;

/// Told to spill, it releases all that it holds.
struct Consumer {
    name: String,
    reservation: Reservation,
    held: Grant,
    spilled: Log,
}

impl Spill for Consumer {
    fn spill(&mut self) -> brimful_memory::Result<()> {
        drop(self.held.split(usize::MAX));
        self.reservation.spilled();
        self.spilled.lock().unwrap().push(self.name.clone());
        Ok(())
    }
}

struct Task {
    memory: TaskMemory,
    consumers: BTreeMap<String, Rc<RefCell<Consumer>>>,
}

/// The state since the last `pool` line.
struct Replay {
    disk: Arc<Disk>,
    cancel: Cancel,
    tasks: BTreeMap<String, Task>,
    caches: BTreeMap<u64, Cache>,
    pins: BTreeMap<BlockId, Vec<CachedRun>>,
    spilled: Log,
    evicted: Log,
}

impl Replay {
    fn new(pools: Regions) -> Result<Self, BoxError> {
        if pools.storage > pools.unified {
            return Err("the storage region is larger than the pool".into());
        }
        let (cancel, evicted) = (Cancel::default(), Log::default());
        let this_manager = Arc::new(OnceLock::<Weak<MemoryManager>>::new());
        let mut events = Events::default();
        let listener = (cancel.clone(), evicted.clone(), this_manager.clone());
        events.listen(move |event| {
            let (cancel, evicted, manager) = &listener;
            match event {
                MemoryEvent::Evicted { block, .. } => {
                    evicted.lock().unwrap().push(format!("d{}.{}", block.dataset, block.partition));
                }
                // With one thread nobody would end the wait, so it is cancelled.
                MemoryEvent::Waiting { .. } => {
                    manager.get().and_then(Weak::upgrade).iter().for_each(|m| m.cancel(cancel))
                }
                _ => {}
            }
        });
        let manager = MemoryManager::new(Layout { pools, ..Layout::from_budget(Layout::MIN_BUDGET)? }, 1, events);
        this_manager.get_or_init(|| Arc::downgrade(&manager));
        let disk = Disk::new(&manager, std::env::temp_dir(), Default::default());
        let (tasks, caches, pins, spilled) = Default::default();
        Ok(Self { disk, cancel, tasks, caches, pins, spilled, evicted })
    }

    fn consumer(&mut self, name: &str) -> Result<Rc<RefCell<Consumer>>, BoxError> {
        let (task, _) = name.split_once('.').ok_or("a consumer is named like t1.a")?;
        let task = self.tasks.entry(task.into()).or_insert_with(|| Task {
            memory: TaskMemory::without_admission(self.disk.manager(), self.cancel.clone()),
            consumers: BTreeMap::new(),
        });
        if !task.consumers.contains_key(name) {
            let reservation = task.memory.reserve(Need::new("consumer", 0))?;
            let held = reservation.grant(0)?;
            let build = |reservation| Consumer { name: name.into(), reservation, held, spilled: self.spilled.clone() };
            task.consumers.insert(name.into(), reservation.into_consumer(build));
        }
        Ok(task.consumers[name].clone())
    }

    fn block(&mut self, name: &str) -> Result<(&Cache, BlockId), BoxError> {
        let parts = name.strip_prefix('d').and_then(|name| name.split_once('.'));
        let (dataset, partition) = parts.ok_or("a block is named like d2.5")?;
        let id = BlockId { dataset: dataset.parse()?, partition: partition.parse()? };
        let new = || Cache::new(&self.disk, id.dataset, StorageLevel::MemoryOnly);
        Ok((self.caches.entry(id.dataset).or_insert_with(new), id))
    }

    /// A short grant means "spill yourself", after which the consumer asks for the rest.
    fn acquire(consumer: &mut Consumer, bytes: usize) -> brimful_memory::Result<usize> {
        let mut grant = consumer.reservation.grant_up_to(bytes)?;
        if grant.bytes() < bytes && consumer.held.bytes() > 0 {
            consumer.spill()?;
            grant.merge(consumer.reservation.grant_up_to(bytes - grant.bytes())?);
        }
        let granted = grant.bytes();
        consumer.held.merge(grant);
        Ok(granted)
    }

    fn answer(&mut self, words: &[&str]) -> Result<String, BoxError> {
        let mut answer = String::from("ok");
        match *words {
            ["acquire", name, bytes] => match Self::acquire(&mut self.consumer(name)?.borrow_mut(), bytes.parse()?) {
                Err(error) if matches!(error.kind(), ErrorKind::Cancelled) => return Ok("waits".into()),
                granted => answer = format!("granted={}", granted?),
            },
            ["release", name, bytes] => drop(self.consumer(name)?.borrow_mut().held.split(bytes.parse()?)),
            ["finish", task] => drop(self.tasks.remove(task)),
            ["cache", name, bytes] => {
                let (cache, id) = self.block(name)?;
                answer = if cache.put(id.partition, bytes.parse()?, |_| Ok(()))? { "stored" } else { "refused" }.into();
            }
            [operation @ ("read" | "pin" | "unpin" | "drop"), name] => {
                let (cache, id) = self.block(name)?;
                match operation {
                    "read" => drop(cache.get(id.partition)),
                    "pin" => {
                        let pinned = cache.get(id.partition);
                        self.pins.entry(id).or_default().extend(pinned);
                    }
                    "unpin" => drop(self.pins.entry(id).or_default().pop()),
                    _ => cache.remove(id.partition),
                }
            }
            _ => return Err("unknown operation".into()),
        }
        for (label, log) in [("spilled", &self.spilled), ("evicted", &self.evicted)] {
            let names = std::mem::take(&mut *log.lock().unwrap());
            if !names.is_empty() {
                answer += &format!(" {label}={}", names.join(","));
            }
        }
        let usage = self.disk.manager().usage();
        Ok(format!("{answer} execution={} storage={}", usage.execution, usage.storage))
    }
}

fn step(state: &mut Option<Replay>, operation: &str) -> Result<String, BoxError> {
    match *operation.split_whitespace().collect::<Vec<_>>() {
        [] => {}
        ["pool", unified, storage] => {
            *state = Some(Replay::new(Regions { unified: unified.parse()?, storage: storage.parse()? })?);
        }
        ref words => {
            let answer = state.as_mut().ok_or("a trace starts with `pool M R`")?.answer(words)?;
            return Ok(format!("{operation} => {answer}"));
        }
    }
    Ok(operation.into())
}

fn replay(input: impl BufRead, mut output: impl Write) -> Result<(), BoxError> {
    let mut state = None;
    for (number, line) in (1..).zip(input.lines()) {
        let line = line?;
        let operation = line.split("=>").next().unwrap_or_default().trim();
        writeln!(output, "{}", step(&mut state, operation).map_err(|error| format!("line {number}: {error}"))?)?;
    }
    Ok(output.flush()?)
}

fn main() -> Result<(), BoxError> {
    replay(io::stdin().lock(), io::BufWriter::new(io::stdout().lock()))
}

#[test]
fn every_recorded_trace_gets_sparks_answers() {
    let recorded = include_str!("../memory/tests/spark/traces.txt");
    let questions: String = recorded.lines().map(|line| format!("{}\n", line.split(" =>").next().unwrap())).collect();
    let mut answers = Vec::new();
    replay(questions.as_bytes(), &mut answers).unwrap();
    let answers = String::from_utf8(answers).unwrap();
    for (number, (ours, sparks)) in (1..).zip(answers.lines().zip(recorded.lines())) {
        assert_eq!(ours, sparks, "line {number}");
    }
    assert_eq!(answers.lines().count(), recorded.lines().count());
}
