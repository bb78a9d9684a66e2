//! What reading passed over or filled in.

use std::fmt;

use brimful_formats::Irregular;
use parking_lot::Mutex;

/// Something that the user may want to know about the input. It displays as a sentence.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum Note {
    /// This many titles above headers were skipped, and the `first` is at that file and line.
    Titles { first: String, count: u64 },
    /// Rows of the `input` had missing last cells.
    ShortRows { input: String, count: u64 },
    /// Rows had extra cells, which were dropped.
    LongRows { input: String, count: u64 },
    /// Lines of nothing but delimiters were skipped.
    EmptyRows { input: String, count: u64 },
    /// An operator has something to say of its result.
    Remark(String),
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = |&count: &u64| format!("{count} row{}", if count == 1 { "" } else { "s" });
        match self {
            Self::Remark(remark) => f.write_str(remark),
            Self::Titles { first, count: 1 } => write!(f, "{first}: skipped a title above the header"),
            Self::Titles { first, count } => {
                write!(f, "{first}: skipped a title above the header, and {} more", count - 1)
            }
            Self::ShortRows { input, count } => {
                write!(f, "{input}: {} had missing last cells, which were read as empty", rows(count))
            }
            Self::LongRows { input, count } => {
                write!(f, "{input}: {} had extra cells, which were dropped", rows(count))
            }
            Self::EmptyRows { input, count } => write!(f, "{input}: skipped {} of nothing but delimiters", rows(count)),
        }
    }
}

/// The counts so far.
#[derive(Default)]
pub(crate) struct Notes {
    /// Where the first title was, and how many there were.
    pub titles: Mutex<(String, u64)>,
    pub irregular: Mutex<Irregular>,
    remarks: Mutex<Vec<String>>,
}

impl Notes {
    /// Keeps the first few different ones.
    pub fn remark(&self, remark: String) {
        const MOST: usize = 5;
        let mut remarks = self.remarks.lock();
        if remarks.len() < MOST && !remarks.contains(&remark) {
            remarks.push(remark);
        }
    }

    pub fn list(&self, input: &str) -> Vec<Note> {
        let (first, titles) = self.titles.lock().clone();
        let Irregular { short, long, empty } = *self.irregular.lock();
        let notes = [
            (titles, Note::Titles { first, count: titles }),
            (short, Note::ShortRows { input: input.into(), count: short }),
            (long, Note::LongRows { input: input.into(), count: long }),
            (empty, Note::EmptyRows { input: input.into(), count: empty }),
        ];
        let counted = notes.into_iter().filter(|(count, _)| *count > 0).map(|(_, note)| note);
        self.remarks.lock().iter().cloned().map(Note::Remark).chain(counted).collect()
    }
}
