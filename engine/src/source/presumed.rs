//! Tables in `key=value` folders, of which only two files are opened before it is known which folders a job wants.
//!
//! The columns of the first and the last file are presumed to be the table's. A scan opens the files that its tests leave,
//! and if those bring another column or a wider type, the whole job is planned again with every file opened.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use brimful_formats::{Batch, Format, Found, ReadOptions};
use brimful_memory::{Error, ErrorKind, Result};

use super::bookkeeping::Bookkeeping;
use super::strays::is_note;
use super::{ColumnTest, Pruning, Source, TableSource};
use crate::context::Presumption;
use crate::dataset::Dataset;
use crate::event::Event;
use crate::exec::StepKind;
use crate::{Context, Rdd};

/// The files of a table, each with its size.
pub(super) struct Listing {
    pub files: Vec<(Found, u64)>,
    _bookkeeping: Arc<Bookkeeping>,
}

impl Listing {
    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|(_, size)| size).sum()
    }
}

impl Context {
    /// Runs `job` with a context that does not open the `key=value` folders which a test or a join rules out, apart from
    /// the first and the last file of each table. So a column that only ruled-out files have is not among the table's.
    ///
    /// `job` runs a second time, with every file opened, if it names a column that those two files lack or meets a file
    /// that has another. That happens before its first output. It must open all its sources before it makes any a table.
    pub fn presuming_columns<T>(&self, job: impl Fn(&Self) -> Result<T>) -> Result<T> {
        if self.deployment.require_all_data("").is_err() {
            return job(self);
        }
        let presumption = Arc::new(Presumption::default());
        let outcome = job(&Self { presumption: Some(presumption.clone()), ..self.clone() });
        let is_in_doubt = |error: &Error| {
            presumption.is_refuted.load(Relaxed)
                || presumption.is_used.load(Relaxed) && error.kind() == ErrorKind::Setting
        };
        if outcome.as_ref().is_err_and(is_in_doubt) { job(self) } else { outcome }
    }

    pub(super) fn note_pipes(&self, source: &Source) {
        if let Some(presumption) = &self.presumption {
            presumption.has_pipe.fetch_or(!source.is_repeatable(), Relaxed);
        }
    }

    /// The source of the first and the last file that can be read, if the columns of the others may be presumed.
    pub(super) fn open_samples(&self, found: &[Found], options: &ReadOptions) -> Result<Option<Source>> {
        if self.presumption.is_none() || options.format == Some(Format::Lines) {
            return Ok(None);
        }
        let (notes, tables): (Vec<_>, Vec<_>) = found.iter().partition(|it| it.is_from_folder && is_note(&it.path));
        let format = tables.first().and_then(|first| Format::of_path(&first.path));
        let is_alike = |file: &&Found| !file.partition.is_empty() && Format::of_path(&file.path) == format;
        if format.is_none() || tables.len() <= 2 || !tables.iter().all(is_alike) {
            return Ok(None);
        }
        let size = |path: &Path| path.metadata().ok().filter(|it| it.is_file()).map(|it| it.len());
        let sized = tables.iter().map(|&file| Some((file.clone(), size(&file.path)?)));
        let Some(files) = sized.collect::<Option<Vec<_>>>() else { return Ok(None) };

        let has_columns = |&(file, _): &&(Found, u64)| {
            let table = self.open_found(vec![file.clone()], options).and_then(|source| source.table_of_files(false));
            table.is_ok_and(|table| table.columns().len() > file.partition.len())
        };
        let mut unseen = files.iter();
        let samples = Vec::from_iter([unseen.find(has_columns), unseen.rfind(has_columns)].into_iter().flatten());
        if samples.is_empty() {
            return Ok(None);
        }
        let opened = samples.into_iter().map(|(file, _)| file).chain(notes).cloned().collect();
        let source = self.open_found(opened, options)?;
        /// What a listed file takes besides its path, which is there again in the values of its folders.
        const PER_FILE: usize = 250;
        let _bookkeeping = Bookkeeping::new(&self.runtime);
        _bookkeeping.add(files.iter().map(|(file, _)| PER_FILE + 2 * file.path.as_os_str().len()).sum())?;
        Ok(Some(Source { listing: Some(Listing { files, _bookkeeping }.into()), ..source }))
    }
}

impl Source {
    /// The same with all its files opened.
    pub(super) fn whole(&self) -> Result<Self> {
        let Some(listing) = &self.listing else { return Ok(self.clone()) };
        self.ctx.open_found(listing.files.iter().map(|(file, _)| file.clone()).collect(), &self.options)
    }

    /// The source that a table is made of: this one, unless its columns may not be presumed after all.
    pub(super) fn for_table(&self) -> Result<Self> {
        let Some(presumption) = self.ctx.presumption.as_ref().filter(|_| self.listing.is_some()) else {
            return Ok(self.clone());
        };
        if presumption.has_pipe.load(Relaxed) || self.options.format == Some(Format::Lines) {
            return self.whole();
        }
        presumption.is_used.store(true, Relaxed);
        Ok(self.clone())
    }
}

impl TableSource {
    /// The batches of the listed files whose folders pass the tests. Those are opened when a job prepares the scan.
    pub(super) fn listed_batches(&self, listing: &Arc<Listing>, needed: &[usize], pruning: Pruning) -> Rdd<Batch> {
        let Self { source, columns, notes, .. } = self;
        let (source, columns, notes, listing) = (source.clone(), columns.clone(), notes.clone(), listing.clone());
        let folder_columns = self.folder_columns();
        let needed = needed.to_vec();
        let name = format!("folders({})", source.name());
        Rdd(Dataset::new(&self.source.ctx, name, StepKind::Source(listing.bytes()), &[], move |job, reads| {
            let mut tests = pruning();
            tests.retain(|test| folder_columns.contains(&test.column()));
            let passes = |file: &Found, test: &dyn ColumnTest| {
                let folder = file.partition.iter().find(|(key, _)| *key == columns[test.column()].name);
                folder.is_none_or(|(_, value)| test.passes_folder(value))
            };
            let (wanted, skipped): (Vec<_>, Vec<_>) =
                listing.files.iter().partition(|(file, _)| tests.iter().all(|test| passes(file, &**test)));

            let ctx = &source.ctx;
            let opened = ctx.open_found(wanted.into_iter().map(|(file, _)| file.clone()).collect(), &source.options)?;
            // The titles of these files are counted again.
            *notes.titles.lock() = Default::default();
            let table = Source { listing: source.listing.clone(), ..opened }.table_after(&columns, &notes, true)?;
            if table.columns != columns {
                ctx.presumption.iter().for_each(|presumption| presumption.is_refuted.store(true, Relaxed));
                return Err(Error::data(format!("{} have other columns than were presumed", table.source.name())));
            }
            if !skipped.is_empty() {
                let bytes = skipped.iter().map(|(_, size)| size).sum();
                ctx.runtime.events.emit(Event::Skipped { files: skipped.len() as u64, row_groups: 0, bytes });
            }
            table.opened_batches(&needed, pruning.clone()).rdd().0.prepare(job, reads)
        }))
    }
}
