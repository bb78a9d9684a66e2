//! Files as the start of a plan.

use std::collections::HashMap;
use std::sync::Arc;

use brimful::batch::value::CellType;
use brimful::table::{ReadOptions, Source, TableSource, WriteOptions};
use brimful::{Context, Error, IntoPaths, Result};

use crate::DataFrame;
use crate::names::parse_list;
use crate::plan::Plan;
use crate::scan::Scan;

/// What the text of cells means. By default, all is taken from the cells.
#[derive(Clone, Debug, Default)]
pub struct ScanOptions {
    /// The decimal mark, `.` or `,`.
    pub decimal: Option<u8>,
    /// Lists of `COL:TYPE`, where a [`CellType`] is named as in `price:decimal(12,2)`. A plain `text` keeps all other
    /// text from getting a type on its way to Parquet or JSON.
    pub types: Vec<String>,
}

impl DataFrame {
    /// The table in CSV, TSV, JSON, Parquet or Arrow IPC files. A folder means the files below it.
    pub fn read(ctx: &Context, paths: impl IntoPaths) -> Result<Self> {
        Self::scan(&ctx.open(paths, &ReadOptions::default())?, &ScanOptions::default())
    }

    /// The same with options: those that [`Context::open`] took for the files, and these for their cells.
    ///
    /// ```
    /// # let (ctx, folder) = (brimful::Context::builder().memory("32m").build()?, tempfile::tempdir().unwrap());
    /// # let path = folder.path().join("codes.csv");
    /// # std::fs::write(&path, "code\n007\n-\n").unwrap();
    /// use brimful::table::ReadOptions;
    /// use brimful_table::{DataFrame, ScanOptions};
    ///
    /// let files = ctx.open(&path, &ReadOptions { nulls: vec!["-".into()], ..Default::default() })?;
    /// let codes = DataFrame::scan(&files, &ScanOptions { types: vec!["code:integer".into()], decimal: None })?;
    /// assert_eq!(codes.batches()?.next().unwrap()?.column(0).null_count(), 1);
    /// # Ok::<(), brimful::Error>(())
    /// ```
    pub fn scan(source: &Source, options: &ScanOptions) -> Result<Self> {
        Ok(Self::scan_each(std::slice::from_ref(source), options)?.remove(0))
    }

    /// The same for several tables, such as the sides of a join. A type goes to each that has the column.
    pub fn scan_each(sources: &[Source], options: &ScanOptions) -> Result<Vec<Self>> {
        let names_columns = options.types.iter().any(|list| list.contains(':'));
        let tables =
            sources.iter().map(|source| if names_columns { source.table() } else { source.table_from_start() });
        let tables = tables.collect::<Result<Vec<_>>>()?;
        let mut keeps_text = false;
        let mut declared = vec![HashMap::new(); tables.len()];
        parse_list(&options.types, |spec| {
            let Some((name, cell_type)) = spec.rsplit_once(':') else {
                let is_text = spec.trim().eq_ignore_ascii_case("text");
                keeps_text |= is_text;
                let forms = "COL:TYPE, or as text for all columns";
                return if is_text {
                    Ok(())
                } else {
                    Err(Error::setting(format!("a type is given as {forms}; not {spec:?}")))
                };
            };
            let cell_type: CellType = cell_type.parse()?;
            let found = Vec::from_iter(tables.iter().map(|table| table.columns().find(name)));
            for (declared, column) in declared.iter_mut().zip(&found) {
                declared.extend(column.iter().map(|&column| (column, cell_type)));
            }
            let is_excused = tables.iter().any(|table| table.columns().is_empty());
            found.into_iter().reduce(Result::or).filter(|_| !is_excused).transpose().map(drop)
        })?;
        let frame = |(table, declared): (TableSource, _)| {
            let style = table.style();
            let scan = Scan::new(table, options.decimal, declared, keeps_text)?;
            let style = WriteOptions { decimal: scan.conventions.usual_mark(), ..style };
            Ok(Self { plan: Plan::Scan(scan.into(), Arc::default()), style })
        };
        tables.into_iter().zip(declared).map(frame).collect()
    }
}
