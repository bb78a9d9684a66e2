//! Tables in `key=value` folders, of which only two files are opened before a job runs.
//!
//! The columns of those two are presumed to be the table's. A scan opens the files that its tests leave, and if those bring
//! another column or a wider type, the whole job is planned again with every file opened. A rehearsal on the names of the
//! folders makes sure that the two are among the files that the job wants.

use std::path::{Path, PathBuf};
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

    /// The file that stands for the table. There is always one.
    pub fn first(&self) -> &Found {
        &self.files[0].0
    }
}

impl Context {
    /// Runs `job` with a context that does not open the `key=value` folders which a test or a join rules out. A table
    /// takes its columns from two files: the first and the last that a [rehearsal](Self::rehearse) has left, or else of
    /// all. So a column that only ruled-out files have may not be among the table's.
    ///
    /// `job` runs again, with every file opened, if it names a column that those two files lack or meets a file
    /// that has another. That happens before its first output. It must open all its sources before it makes any a table.
    ///
    /// A query in `job` also presumes that all rows of a text file have the keys and the types of its first rows. If
    /// one does not, or if `job` fails before that is known, it runs again too. So it must write its result itself, and
    /// not return it to be read later.
    pub fn presuming_columns<T>(&self, job: impl Fn(&Self) -> Result<T>) -> Result<T> {
        if self.deployment.require_all_data("").is_err() {
            return job(self);
        }
        // The second attempt presumes no types, and the third no columns either.
        for allows_premises in [true, false] {
            let presumption = Arc::new(Presumption { allows_premises, ..Presumption::default() });
            let error = match job(&Self { presumption: Some(presumption.clone()), ..self.clone() }) {
                Ok(done) => return Ok(done),
                Err(error) => error,
            };
            // With the wrong types a plan may fail in any way, even for lack of room, before a row refutes them.
            let may_come_of_types = !matches!(error.kind(), ErrorKind::Io | ErrorKind::Cancelled);
            if presumption.has_open_premises.load(Relaxed) && may_come_of_types {
                continue;
            }
            let may_come_of_columns = presumption.is_used.load(Relaxed) && error.kind() == ErrorKind::Setting;
            if presumption.is_refuted.load(Relaxed) || may_come_of_columns {
                break;
            }
            return Err(error);
        }
        job(self)
    }

    /// Learns which folders of some `tables` a job wants, before it opens any. This works only inside
    /// [`presuming_columns`](Self::presuming_columns), and never changes which rows the job reads.
    ///
    /// `rehearsal` gets a source for each table. One in `key=value` folders has no columns but those of its folders, so
    /// `rehearsal` runs as much of the job as needs no others. It is stopped when it is about to read such a table.
    pub fn rehearse(&self, tables: &[&[PathBuf]], options: &ReadOptions, rehearsal: impl Fn(&[Source]) -> Result<()>) {
        let Some(presumption) = &self.presumption else { return };
        // Each round learns of one table. Its errors are left for the job itself to meet.
        for _ in tables {
            let known = presumption.wanted.lock().len();
            if let Ok(Some(sources)) = self.open_for_rehearsal(tables, options) {
                _ = rehearsal(&sources);
            }
            if presumption.wanted.lock().len() == known {
                break;
            }
        }
    }

    /// There are no sources if there is nothing to learn, or if the rehearsal would use up a pipe.
    fn open_for_rehearsal(&self, tables: &[&[PathBuf]], options: &ReadOptions) -> Result<Option<Vec<Source>>> {
        let mut listings = Vec::new();
        for paths in tables {
            let found = self.find(paths, options)?;
            if found.iter().any(|file| file.path == Path::new("-") || !file.path.is_file()) {
                return Ok(None);
            }
            listings.push(self.list(&found, options)?.filter(|listing| self.wanted_files(listing).is_none()));
        }
        if listings.iter().all(Option::is_none) {
            return Ok(None);
        }
        let open = |(&paths, listing): (&&[PathBuf], Option<Listing>)| match listing {
            Some(listing) => Ok(Source { listing: Some(listing.into()), ..self.open_found(Vec::new(), options)? }),
            None => self.open(paths, options),
        };
        tables.iter().zip(listings).map(open).collect::<Result<_>>().map(Some)
    }

    fn wanted_files(&self, listing: &Listing) -> Option<Vec<usize>> {
        self.presumption.as_ref()?.wanted.lock().get(&listing.first().path).cloned()
    }

    pub(super) fn note_pipes(&self, source: &Source) {
        if let Some(presumption) = &self.presumption {
            presumption.has_pipe.fetch_or(!source.is_repeatable(), Relaxed);
        }
    }

    /// The files of a table, if its columns may be presumed.
    fn list(&self, found: &[Found], options: &ReadOptions) -> Result<Option<Listing>> {
        /// What a listed file takes besides its path, which is there again in the values of its folders.
        const PER_FILE: usize = 250;
        if self.presumption.is_none() || options.format == Some(Format::Lines) {
            return Ok(None);
        }
        let tables = Vec::from_iter(found.iter().filter(|file| !is_found_note(file)));
        let format = tables.first().and_then(|first| Format::of_path(&first.path));
        let is_alike = |file: &&Found| !file.partition.is_empty() && Format::of_path(&file.path) == format;
        if format.is_none() || tables.len() < 2 || !tables.iter().all(is_alike) {
            return Ok(None);
        }
        let size = |path: &Path| path.metadata().ok().filter(|it| it.is_file()).map(|it| it.len());
        let sized = tables.iter().map(|&file| Some((file.clone(), size(&file.path)?)));
        let Some(files) = sized.collect::<Option<Vec<_>>>() else { return Ok(None) };
        let _bookkeeping = Bookkeeping::new(&self.runtime);
        _bookkeeping.add(files.iter().map(|(file, _)| PER_FILE + 2 * file.path.as_os_str().len()).sum())?;
        Ok(Some(Listing { files, _bookkeeping }))
    }

    /// The source of the first and the last wanted file that can be read, if the columns of the others may be presumed.
    pub(super) fn open_samples(&self, found: &[Found], options: &ReadOptions) -> Result<Option<Source>> {
        let Some(listing) = self.list(found, options)? else { return Ok(None) };
        let has_columns = |&file: &&Found| {
            let table = self.open_found(vec![file.clone()], options).and_then(|source| source.table_of_files(false));
            table.is_ok_and(|table| table.columns().len() > file.partition.len())
        };
        let samples_of = |files: Vec<usize>| {
            let mut unseen = files.into_iter().map(|file| &listing.files[file].0);
            Vec::from_iter([unseen.find(has_columns), unseen.rfind(has_columns)].into_iter().flatten())
        };
        let mut samples = samples_of(self.wanted_files(&listing).unwrap_or_default());
        // A result without rows has columns too, and a wanted file that is damaged is left for the scan to name.
        if samples.is_empty() {
            samples = samples_of((0..listing.files.len()).collect());
        }
        if samples.is_empty() {
            return Ok(None);
        }
        let opened = samples.into_iter().chain(found.iter().filter(|file| is_found_note(file))).cloned().collect();
        Ok(Some(Source { listing: Some(listing.into()), ..self.open_found(opened, options)? }))
    }
}

fn is_found_note(file: &Found) -> bool {
    file.is_from_folder && is_note(&file.path)
}

impl Source {
    /// Its files, if it is the source of a rehearsal, which has opened none.
    pub(super) fn rehearsed(&self) -> Option<&Listing> {
        self.listing.as_deref().filter(|_| self.files.is_empty())
    }

    /// The same with all its files opened.
    pub(super) fn whole(&self) -> Result<Self> {
        let Some(listing) = &self.listing else { return Ok(self.clone()) };
        self.ctx.open_found(listing.files.iter().map(|(file, _)| file.clone()).collect(), &self.options)
    }

    /// The source that a table is made of: this one, unless its columns may not be presumed after all.
    pub(super) fn for_table(&self) -> Result<Self> {
        let is_presumed = self.listing.is_some() && self.rehearsed().is_none();
        let Some(presumption) = self.ctx.presumption.as_ref().filter(|_| is_presumed) else {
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
            let files = &listing.files;
            let (wanted, skipped): (Vec<_>, Vec<_>) =
                (0..files.len()).partition(|&file| tests.iter().all(|test| passes(&files[file].0, &**test)));

            let ctx = &source.ctx;
            if let Some(presumption) = ctx.presumption.as_ref().filter(|_| source.rehearsed().is_some()) {
                presumption.wanted.lock().insert(listing.first().path.clone(), wanted);
                return Err(Error::misuse("a rehearsal reads no rows of a table in folders"));
            }
            let opened = ctx.open_found(wanted.iter().map(|&file| files[file].0.clone()).collect(), &source.options)?;
            // The titles of these files are counted again.
            *notes.titles.lock() = Default::default();
            let table = Source { listing: source.listing.clone(), ..opened }.table_after(&columns, &notes, true)?;
            if table.columns != columns {
                ctx.presumption.iter().for_each(|presumption| presumption.is_refuted.store(true, Relaxed));
                return Err(Error::data(format!("{} have other columns than were presumed", table.source.name())));
            }
            if !skipped.is_empty() {
                let bytes = skipped.iter().map(|&file| files[file].1).sum();
                ctx.runtime.events.emit(Event::Skipped { files: skipped.len() as u64, row_groups: 0, bytes });
            }
            table.opened_batches(&needed, pruning.clone()).rdd().0.prepare(job, reads)
        }))
    }
}
