//! Formats that we neither read nor write. They are refused by name, so that none is taken for text.

use std::io;
use std::path::Path;

struct Foreign {
    name: &'static str,
    extensions: &'static [&'static str],
    /// An offset, and the bytes that stand there.
    magic: Option<(usize, &'static [u8])>,
}

const fn foreign(name: &'static str, extensions: &'static [&'static str], at: usize, magic: &'static [u8]) -> Foreign {
    Foreign { name, extensions, magic: Some((at, magic)) }
}

const FORMATS: [Foreign; 16] = [
    foreign("a tar archive", &["tar", "tgz"], 257, b"ustar\0"),
    foreign("a tar archive", &[], 257, b"ustar  \0"),
    foreign("a zip archive", &["zip"], 0, b"PK\x03\x04"),
    foreign("a 7z archive", &["7z"], 0, b"7z\xBC\xAF\x27\x1C"),
    foreign("a RAR archive", &["rar"], 0, b"Rar!\x1A\x07"),
    foreign("compressed with LZ4", &["lz4"], 0, b"\x04\x22\x4D\x18"),
    foreign("compressed with Snappy", &["sz"], 0, b"\xFF\x06\0\0sNaPpY"),
    foreign("compressed with lzop", &["lzo"], 0, b"\x89LZO\0"),
    foreign("an Excel workbook", &["xls", "xlsx"], 0, b"\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1"),
    foreign("Avro", &["avro"], 0, b"Obj\x01"),
    foreign("Feather version 1", &[], 0, b"FEA1\0\0\0\0"),
    foreign("an SQLite database", &["sqlite"], 0, b"SQLite format 3\0"),
    foreign("a DuckDB database", &["duckdb"], 8, b"DUCK\x40\0"),
    foreign("HDF5", &["h5", "hdf5"], 0, b"\x89HDF\r\n"),
    Foreign { name: "ORC", extensions: &["orc"], magic: None },
    Foreign { name: "compressed with Brotli", extensions: &["br"], magic: None },
];

/// How many bytes [`check_input`] looks at.
pub(crate) const MAGIC: usize = 265;

impl Foreign {
    fn names(&self, path: &Path) -> bool {
        let mut own = [path.extension(), crate::format::inner_extension(path)].into_iter().flatten();
        own.any(|own| self.extensions.iter().any(|extension| own.eq_ignore_ascii_case(extension)))
    }
}

/// Refuses a file by the `start` of its content, or by its name where the format has no sure mark.
pub(crate) fn check_input(path: &Path, start: &[u8]) -> io::Result<()> {
    let is_such = |format: &&Foreign| match format.magic {
        Some((at, magic)) => start.get(at..).is_some_and(|rest| rest.starts_with(magic)),
        None => format.names(path) && start.utf8_chunks().any(|chunk| !chunk.invalid().is_empty()),
    };
    FORMATS.iter().find(is_such).map_or(Ok(()), |format| {
        Err(io::Error::other(format!("it is {}; unpack it, or convert it to CSV, JSON or Parquet", format.name)))
    })
}

/// Refuses a name that promises another format than the file would have.
pub(crate) fn check_output(path: &Path) -> io::Result<()> {
    FORMATS.iter().find(|format| format.names(path)).map_or(Ok(()), |format| {
        let ours = "CSV, TSV, JSON Lines, Parquet and Arrow IPC, also as .gz, .zst, .xz or .bz2";
        Err(io::Error::other(format!("its name says that it is {}, and Brimful writes {ours}", format.name)))
    })
}
