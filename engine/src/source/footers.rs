//! The footers of a source's Parquet files. Planning a job and running it read each several times.

use std::sync::Arc;

use brimful_formats::Input;
use brimful_formats::parquet::ParquetFile;
use brimful_memory::{Charge, Need, Reservation, Result};
use parking_lot::Mutex;

use crate::exec::Runtime;

/// A smaller footer is decoded again in less time than it takes to notice.
const SMALLEST_KEPT: usize = 256 << 10;

/// Those that are slow to decode, as far as there is room to keep them. They have their statistics.
#[derive(Default)]
pub(super) struct Footers(Mutex<Vec<Kept>>);

struct Kept {
    input: Arc<Input>,
    file: Arc<ParquetFile>,
    _charge: Option<Charge>,
}

impl Footers {
    fn kept(&self, input: &Arc<Input>) -> Option<Arc<ParquetFile>> {
        self.0.lock().iter().find(|kept| Arc::ptr_eq(&kept.input, input)).map(|kept| kept.file.clone())
    }

    /// Lends a file's footer to a caller that is no task.
    pub fn lend<T>(
        &self,
        runtime: &Runtime,
        input: &Arc<Input>,
        with_statistics: bool,
        look: impl FnOnce(&ParquetFile, &Reservation) -> Result<T>,
    ) -> Result<T> {
        let need = ParquetFile::footer_need(input, runtime.sizing())?;
        let room = runtime.sizing().kept_footers().saturating_sub(runtime.manager.retained_beside_tables() as usize);
        if self.kept(input).is_none() && (SMALLEST_KEPT..=room).contains(&need.bytes) {
            let mut charge = runtime.retain(need)?;
            // Damage to its statistics is no error for a caller that does without them.
            if let Ok(file) = ParquetFile::open(input, true) {
                charge.iter_mut().for_each(|charge| charge.shrink_to(file.memory()));
                self.0.lock().push(Kept { input: input.clone(), file: file.into(), _charge: charge });
            }
        }
        match self.kept(input) {
            Some(file) => runtime.with_heap(Need { bytes: 0, ..need }, |memory| look(&file, memory)),
            None => runtime.with_heap(need, |memory| look(&ParquetFile::open(input, with_statistics)?, memory)),
        }
    }
}

/// The footer that a job's tasks last used. Each of them pays for it while it reads.
#[derive(Default)]
pub(super) struct LastFooter(Mutex<Option<(Arc<Input>, Arc<ParquetFile>)>>);

impl LastFooter {
    pub fn get(&self, footers: &Footers, input: &Arc<Input>) -> Result<Arc<ParquetFile>> {
        let mut last = self.0.lock();
        let known = last.take().filter(|(own, _)| Arc::ptr_eq(own, input)).map(|(_, file)| file);
        let file = match known.or_else(|| footers.kept(input)) {
            Some(file) => file,
            None => Arc::new(ParquetFile::open(input, false)?),
        };
        *last = Some((input.clone(), file.clone()));
        Ok(file)
    }
}
