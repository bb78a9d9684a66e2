//! The command line's grammar and help.

use std::path::PathBuf;

use brimful::memory::parse_size;
use brimful::table::{Delimiter, Format};
use clap::builder::BoolishValueParser;
use clap::{Args, Parser, Subcommand, ValueEnum};

/// Sort, group, join and count files of any size inside a memory budget.
///
/// No file, or `-`, means standard input, and a folder means the files below it. Lines, CSV, TSV, JSON Lines, Parquet
/// and Arrow IPC are read and written, also through gzip, zstd, xz and bzip2.
#[derive(Parser)]
#[command(
    name = "brimful",
    version,
    after_help = "Example:\n  brimful group-by sales.csv --by region --agg sum:price -m 256m"
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Count words, most frequent first
    #[command(after_help = "Example:\n  brimful word-count books/ --letters --ignore-case --top 20")]
    WordCount(WordCount),
    /// Aggregate the rows of each key
    #[command(
        after_help = "Example:\n  brimful group-by flights.csv --by origin --agg count,median:delay --sort count:desc"
    )]
    GroupBy(GroupBy),
    /// Sort lines by their bytes, or a table by its columns
    #[command(after_help = "Example:\n  brimful sort sales.csv.gz --by region,price:desc -m 256m -o sorted.parquet")]
    Sort(Sort),
    /// Keep the first line or row of each kind
    #[command(after_help = "Example:\n  brimful distinct visits.jsonl --by user --count")]
    Distinct(Distinct),
    /// Join two tables
    #[command(after_help = "Example:\n  brimful join flights.csv airports.csv --on dest=faa --how left")]
    Join(Join),
    /// Copy a table's rows in their order: to another format, or with --where and --select
    #[command(after_help = "Example:\n  brimful convert events.parquet --where 'qty > 1' -o events.csv")]
    Convert(Convert),
    /// Show the first rows or lines, and read no more
    #[command(after_help = "Example:\n  brimful head events.parquet -n 5")]
    Head(Head),
    /// Show each column's type, its missing and distinct values, and its least and greatest
    #[command(after_help = "Example:\n  brimful describe flights.csv --null NA")]
    Describe(Convert),
    /// Run a query on files
    Sql(Sql),
    /// Show how a budget, or Spark's settings, divide memory
    #[command(after_help = "Example:\n  brimful plan --conf spark.executor.memory=4g --conf spark.executor.cores=4")]
    Plan(PlanArgs),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  brimful completions bash > ~/.local/share/bash-completion/completions/brimful")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct WordCount {
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Only the N most frequent words
    #[arg(long, value_name = "N")]
    pub top: Option<u64>,
    /// Count words in lower case
    #[arg(long)]
    pub ignore_case: bool,
    /// Take Unicode words without punctuation, and not all that lies between white space
    #[arg(long)]
    pub letters: bool,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub struct GroupBy {
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// The key columns; `:num`, `:nocase`, `:dmy` or `:mdy` after one loosens what is equal
    #[arg(long, value_name = "COLS")]
    pub by: Vec<String>,
    /// count, or NAME:COL with count, sum, mean, min, max, first, last, stddev, count-distinct, median, p1 to p99
    #[arg(long, value_name = "AGGS", default_value = "count")]
    pub agg: Vec<String>,
    /// Order by these output columns, as in `count:desc`, and not by key
    #[arg(long, value_name = "KEYS", conflicts_with = "unordered")]
    pub sort: Vec<String>,
    /// Give the groups in any order, which saves a sort
    #[arg(long)]
    pub unordered: bool,
    /// Only the first N groups
    #[arg(long, value_name = "N")]
    pub top: Option<u64>,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub struct Sort {
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// The columns to sort by, each with any of `:desc`, `:text`, `:nocase`, `:dmy` and `:mdy` [default: all]
    #[arg(long, value_name = "KEYS")]
    pub by: Vec<String>,
    /// Flip every key
    #[arg(short, long)]
    pub reverse: bool,
    /// Only the first N lines or rows
    #[arg(long, value_name = "N")]
    pub top: Option<u64>,
    /// Keep the top rows of each group of these columns
    #[arg(long, value_name = "COLS", requires = "top")]
    pub per: Vec<String>,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub struct Distinct {
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// The key columns; `:num`, `:nocase`, `:dmy` or `:mdy` after one loosens what is equal [default: all]
    #[arg(long, value_name = "COLS")]
    pub by: Vec<String>,
    /// Add how often each occurs
    #[arg(long)]
    pub count: bool,
    /// Give the rows in any order, which saves a sort
    #[arg(long)]
    pub unordered: bool,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub struct Join {
    pub left: PathBuf,
    pub right: PathBuf,
    /// The key columns, as COL or LEFT=RIGHT; `:num`, `:nocase`, `:nullsafe`, `:dmy` or `:mdy` after one loosens what is equal
    #[arg(long, value_name = "COL[=COL],...", required = true)]
    pub on: Vec<String>,
    /// Which rows to give
    #[arg(long, value_enum, default_value = "inner", ignore_case = true)]
    pub how: How,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub struct Convert {
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub struct Head {
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// How many rows or lines
    #[arg(short = 'n', long, visible_alias = "top", value_name = "N", default_value_t = 10)]
    pub rows: u64,
    #[command(flatten)]
    pub common: Common,
}

fn named_path(text: &str) -> Result<(String, PathBuf), &'static str> {
    let (name, path) = text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("it must be NAME=PATH")?;
    Ok((name.into(), path.into()))
}

/// Run a query on files
#[derive(Parser)]
#[command(
    name = "sql",
    version,
    after_help = "Example:\n  brimful sql \"SELECT region, sum(qty * price) FROM 'sales.csv' GROUP BY 1 ORDER BY 1\" -m 256m"
)]
pub struct Sql {
    /// A SELECT, EXPLAIN or DESCRIBE, in which a table is a path in single quotes, '-', or a name from --table
    #[arg(required_unless_present = "file", conflicts_with = "file")]
    pub query: Option<String>,
    /// Read the query from this file
    #[arg(short, long, value_name = "FILE")]
    pub file: Option<PathBuf>,
    /// Give a name to a file or a folder; repeat a name to add files to its table
    #[arg(short, long, value_name = "NAME=PATH", value_parser = named_path)]
    pub table: Vec<(String, PathBuf)>,
    /// For the Python module: first say which columns of the tables that it will send are needed
    #[arg(long, hide = true)]
    pub ask_columns: bool,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum How {
    Inner,
    Left,
    Right,
    #[value(alias = "outer")]
    Full,
    Semi,
    Anti,
}

#[derive(Args)]
pub struct PlanArgs {
    #[command(flatten)]
    pub memory: Memory,
    /// Find the largest spark.executor.memory that fits in a container of this size
    #[arg(long, value_name = "SIZE", value_parser = parse_size, conflicts_with = "memory")]
    pub container: Option<u64>,
    /// Print the sizes as JSON, in bytes
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Memory")]
pub struct Memory {
    /// The limit on peak RSS: 256m, 1.5GiB or 25% [default: a quarter of what is free]
    #[arg(short, long, value_name = "SIZE")]
    pub memory: Option<String>,
    /// A memory setting under Spark's name
    #[arg(long, value_name = "KEY=VALUE")]
    pub conf: Vec<String>,
    /// A file of Spark's settings, such as spark-defaults.conf
    #[arg(long, value_name = "FILE")]
    pub properties_file: Option<PathBuf>,
    /// How many tasks run at once, at most [default: the cores]
    #[arg(long, value_name = "N")]
    pub slots: Option<usize>,
}

#[derive(Args)]
pub struct Common {
    #[command(flatten)]
    pub memory: Memory,
    /// Where spill files go [default: the folder for temporary files, unless it is in RAM]
    #[arg(long, value_name = "DIR")]
    pub spill_dir: Option<PathBuf>,
    /// The most that spill files may hold
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub max_spill: Option<u64>,
    #[command(flatten)]
    pub input: Input,
    #[command(flatten)]
    pub output: Output,
}

fn ascii(text: &str) -> Result<u8, &'static str> {
    if let &[byte] = text.as_bytes() { Ok(byte) } else { Err("it must be one ASCII character") }
}

fn decimal_mark(text: &str) -> Result<u8, &'static str> {
    ascii(text).ok().filter(|mark| b".,".contains(mark)).ok_or("it must be . or ,")
}

#[derive(Args)]
#[command(next_help_heading = "Input")]
pub struct Input {
    /// lines, csv, tsv, jsonl, parquet or arrow [default: by the extension or the content]
    #[arg(long, value_name = "F")]
    pub format: Option<Format>,
    /// Keep the rows that pass a test: 'qty >= 2', 'x is not null', 'size in (S, M)', 'name like A%'; repeat it for "and"
    #[arg(long = "where", value_name = "TEST")]
    pub tests: Vec<String>,
    /// What separates cells: a character, `tab`, or `whitespace`, which knows no quotes [default: found in the file]
    #[arg(short, long, value_name = "C")]
    pub delimiter: Option<Delimiter>,
    /// Whether quotes enclose cells [default: yes, and for tabs as the first rows show]
    #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub quotes: Option<bool>,
    /// The first row is data; name columns by position, from 1
    #[arg(long)]
    pub no_header: bool,
    /// Pass over the first N lines of each file
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    pub skip: usize,
    /// Pass over lines that start with this character
    #[arg(long, value_name = "C", value_parser = ascii)]
    pub comment: Option<u8>,
    /// What hides a quote inside a quoted cell, such as a backslash
    #[arg(long, value_name = "C", value_parser = ascii)]
    pub escape: Option<u8>,
    /// Drop cells beyond the header's, and do not stop at them
    #[arg(long)]
    pub ragged: bool,
    /// Take a line of nothing but delimiters as a row
    #[arg(long)]
    pub keep_empty_rows: bool,
    /// Cells that count as missing, besides the empty one
    #[arg(long, value_name = "LIST", value_delimiter = ',', allow_hyphen_values = true)]
    pub null: Vec<String>,
    /// The decimal mark, . or , [default: as each column's first rows show]
    #[arg(long, value_name = "C", value_parser = decimal_mark)]
    pub decimal: Option<u8>,
    /// COL:TYPE with text, boolean, integer, decimal(P,S), double, date or timestamp; or `text`, to find no types
    #[arg(long, value_name = "LIST")]
    pub types: Vec<String>,
    /// The text encoding, such as windows-1252; for a join also LEFT,RIGHT [default: UTF-8, or by the byte order mark]
    #[arg(long, value_name = "NAME")]
    pub encoding: Option<String>,
    /// Add a column of this name with the path of each row's file
    #[arg(long, value_name = "NAME")]
    pub file_column: Option<String>,
    /// Go on past bad rows, and write each to this file with its file, line and reason
    #[arg(long, value_name = "FILE")]
    pub rejects: Option<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// Write to this file, which appears whole or not at all
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// lines, csv, tsv, jsonl, parquet or arrow [default: by the extension, or as the input; a table on a terminal]
    #[arg(long, value_name = "F")]
    pub to: Option<Format>,
    /// The columns to write
    #[arg(long, value_name = "COLS")]
    pub select: Vec<String>,
    /// Write --output as a folder, with a key=value folder for each value of these columns
    #[arg(long, value_name = "COLS", requires = "output")]
    pub partition_by: Vec<String>,
    /// Print a summary of time, memory and spills to standard error
    #[arg(long)]
    pub stats: bool,
    /// Write those figures, and more, as JSON
    #[arg(long, value_name = "FILE")]
    pub metrics: Option<PathBuf>,
    /// Write a web page that shows where the memory went
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    /// Show no progress bar
    #[arg(short, long)]
    pub quiet: bool,
}

impl Output {
    pub fn wants_figures(&self) -> bool {
        self.stats || self.metrics.is_some() || self.report.is_some()
    }
}
