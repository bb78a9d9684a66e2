//! The progress bar, drawn from the engine's events.

use std::sync::{Arc, Mutex};

use brimful::memory::{ByteSize, Event};
use indicatif::{ProgressBar, ProgressStyle};

/// It is drawn only if standard error is a terminal.
#[derive(Clone)]
pub struct Progress {
    bar: ProgressBar,
    figures: Arc<Mutex<Figures>>,
}

#[derive(Default)]
struct Figures {
    stage: u64,
    partitions: Option<u64>,
    done: u64,
    read: u64,
    memory: u64,
    spilled: u64,
}

impl Progress {
    pub fn new() -> Self {
        let style =
            ProgressStyle::with_template("{spinner} {prefix} {bar:20} {wide_msg}").expect("the template is valid");
        Self { bar: ProgressBar::no_length().with_style(style), figures: Arc::default() }
    }

    pub fn is_visible(&self) -> bool {
        !self.bar.is_hidden()
    }

    pub fn observe(&self, event: &Event) {
        /// A job that ends sooner shows no bar.
        const DELAY_SECONDS: f64 = 0.3;
        let Ok(mut figures) = self.figures.lock() else { return };
        match *event {
            Event::StageStarted { stage, partitions, .. } => {
                (figures.stage, figures.partitions, figures.done) = (stage, partitions, 0)
            }
            Event::PartitionEnded { .. } => figures.done += 1,
            Event::Read { bytes } => figures.read += bytes,
            Event::Usage(usage) => figures.memory = usage.execution + usage.storage,
            Event::WroteToDisk { bytes } => figures.spilled += bytes,
            Event::Tick if self.bar.elapsed().as_secs_f64() > DELAY_SECONDS && !self.bar.is_finished() => {
                let Figures { stage, partitions, done, read, memory, spilled } = *figures;
                drop(figures);
                self.bar.update(|bar| {
                    bar.set_len(partitions.unwrap_or(u64::MAX));
                    bar.set_pos(done);
                });
                self.bar.set_prefix(format!("stage {}", stage + 1));
                let [read, memory, spilled] = [read, memory, spilled].map(ByteSize);
                self.bar.set_message(format!("read {read}, memory {memory}, spilled {spilled}"));
            }
            _ => {}
        }
    }

    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }
}
