//! The heap that a source takes to remember its files.

use std::sync::Arc;

use brimful_memory::{Charge, Need, Result};
use parking_lot::Mutex;

use crate::exec::Runtime;

/// It is charged in steps of this size.
const STEP: usize = 64 << 10;

/// Pays for what is added to it, until it is dropped.
pub(super) struct Bookkeeping {
    runtime: Arc<Runtime>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    used: usize,
    charged: usize,
    charges: Vec<Charge>,
}

impl Bookkeeping {
    pub fn new(runtime: &Arc<Runtime>) -> Arc<Self> {
        Arc::new(Self { runtime: runtime.clone(), state: Mutex::default() })
    }

    pub fn add(&self, bytes: usize) -> Result<()> {
        const NAME: &str = "the list of files and their columns";
        let sizing = self.runtime.sizing();
        let state = &mut *self.state.lock();
        state.used += bytes;
        if state.used > sizing.bookkeeping() {
            return Err(sizing.too_small(NAME, state.used, sizing.bookkeeping() / 2));
        }
        if state.used > state.charged {
            let more = (state.used - state.charged).next_multiple_of(STEP);
            state.charges.extend(self.runtime.retain(Need::new(NAME, more))?);
            state.charged += more;
        }
        Ok(())
    }
}
