//! What each column holds.
//!
//! One grouping counts every value of every column, and spills like any other. The rest looks at each distinct value once.

use std::sync::Arc;

use brimful::batch::Class;
use brimful::batch::value::{CellRules, CellType, Date, DateOrder, Survey, infinity};
use brimful::table::{Cell, Column, Format, Kind, RowBuf, RowBuilder, Table};
use brimful::{Key, Result};
use serde::{Deserialize, Serialize};

use crate::value::{Field, Modifiers, Purpose};
use crate::{DataFrame, type_name};

/// Longer extremes are cut.
const LONGEST: usize = 200;
/// The column under which rows are counted.
const ROWS: u16 = u16::MAX;

/// The least and the greatest of some cells, each as its key and its text.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Extremes(Option<[(Vec<u8>, Vec<u8>); 2]>);

impl Extremes {
    fn add(&mut self, key: &[u8], text: &[u8]) {
        // One byte more shows that a text was cut.
        let [key, text] = [key, text].map(|bytes| &bytes[..bytes.len().min(LONGEST + 1)]);
        let own = || (key.to_vec(), text.to_vec());
        match &mut self.0 {
            None => self.0 = Some([own(), own()]),
            Some([least, _]) if (key, text) < (&least.0, &least.1) => *least = own(),
            Some([_, greatest]) if (key, text) > (&greatest.0, &greatest.1) => *greatest = own(),
            Some(_) => {}
        }
    }

    fn merge(&mut self, other: Self) {
        other.0.iter().flatten().for_each(|(key, text)| self.add(key, text));
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Summary {
    present: u64,
    distinct: u64,
    survey: Survey,
    /// Which of these counts is known only once the type is.
    by_text: Extremes,
    by_value: Extremes,
}

struct Described {
    column: Column,
    rules: CellRules,
}

impl Described {
    fn class(&self) -> Option<Class> {
        self.column.value_type().map(|own| own.class())
    }

    /// Adds a distinct value.
    fn add(&self, summary: &mut Summary, cell: Cell<'_>) {
        summary.by_text.add(cell.text, cell.text);
        if self.class().is_none() {
            summary.survey.add(cell, &self.rules);
        }
        if self.class() == Some(Class::Text) || summary.survey.is_settled(&self.rules) {
            return;
        }
        let mut key = Vec::new();
        if let Some(number) = self.rules.digits(cell) {
            (1u8, number).write_key(&mut key, true);
        } else if let Some(sign) = infinity(cell.text.trim_ascii()) {
            key.push(if sign < 0.0 { 0 } else { 2 });
        } else if let Some(date) = Date::parse(cell.text.trim_ascii(), DateOrder::Ymd) {
            (1u8, date.instant).write_key(&mut key, true);
        } else {
            return;
        }
        summary.by_value.add(&key, cell.text);
    }

    fn row(&self, summary: &Summary, rows: u64) -> RowBuf {
        let typed = match self.class() {
            Some(_) => self.column.clone(),
            None => summary.survey.ignoring_offsets().cell_type(&self.rules).column(""),
        };
        let field = typed.field().expect("it has a type");
        let class = typed.value_type().map_or(Class::Other, |own| own.class());
        let extremes = match class {
            _ if class == Class::Json || field.data_type().is_nested() => &None,
            Class::Instant(_) => &summary.by_value.0,
            _ if field.data_type().is_numeric() => &summary.by_value.0,
            _ => &summary.by_text.0,
        };
        let mut row = RowBuilder::default();
        row.push(Cell::text(&self.column.name));
        row.push(Cell::text(&if class == Class::Json { "json".into() } else { type_name(field.data_type()) }));
        for count in [rows, rows - summary.present, summary.distinct] {
            row.push(Cell::number(&count.to_string()));
        }
        for end in [0, 1] {
            match extremes.as_ref().map(|ends| &ends[end].1) {
                None => row.push(Cell::NULL),
                Some(text) if text.len() <= LONGEST => row.push(Cell::text(text)),
                Some(text) => {
                    let whole = text[..LONGEST].utf8_chunks().next().map_or("", |chunk| chunk.valid());
                    row.push(Cell::text(&format!("{whole}…")));
                }
            }
        }
        row.finish().to_owned()
    }
}

impl DataFrame {
    /// Reads the table, and gives a row for each of its columns: `column`, `type`, `rows`, `missing`, `distinct`, `least`
    /// and `greatest`. All are exact, but a value of over 200 bytes is cut. Nested values have no least or greatest.
    ///
    /// ```
    /// # let (ctx, folder) = (brimful::Context::builder().memory("32m").build()?, tempfile::tempdir().unwrap());
    /// # let (path, out) = (folder.path().join("in.csv"), folder.path().join("out.csv"));
    /// # std::fs::write(&path, "shop,price\na,9\nb,10\nc,\n").unwrap();
    /// brimful_table::DataFrame::read(&ctx, &path)?.describe()?.save(&out)?;
    /// assert!(std::fs::read_to_string(out).unwrap().ends_with("price,bigint,3,1,2,9,10\n"));
    /// # Ok::<(), brimful::Error>(())
    /// ```
    pub fn describe(&self) -> Result<Self> {
        let reads_words = self.plan.scans().all(|scan| !scan.keeps_text);
        let described = |operand| {
            let field = Field::new(&self.plan, operand, Modifiers::default(), Purpose::Equality)?;
            let mark = field.notation.sure_mark().filter(|_| field.rules.is_text);
            let stays_text = field.rules.is_text && !reads_words;
            let column = if stays_text { CellType::Text.column(field.name()) } else { field.column().clone() };
            Ok(Described { column, rules: CellRules { mark, reads_words, ..field.rules } })
        };
        let columns: Arc<[Described]> = self.plan.operands()?.into_iter().map(described).collect::<Result<_>>()?;
        let rows = self.to_rows()?.rows;

        // A key is the number of a column, the kind of a cell and its text.
        let own = columns.clone();
        let keys = rows.flat_map_with::<_, [u8]>(Vec::new, move |key, row, out| {
            let [high, low] = ROWS.to_be_bytes();
            out.push(&[high, low, Kind::Null as u8]);
            row.each_cell(|column, cell| {
                if !own[column].rules.is_missing(cell) {
                    let [high, low] = (column as u16).to_be_bytes();
                    key.clear();
                    key.extend_from_slice(&[high, low, cell.kind as u8]);
                    key.extend_from_slice(cell.text);
                    out.push(key);
                }
            });
            Ok(())
        });
        let counted = keys.count_by_value().flat_map_to_pairs::<_, u16, [u8]>(Vec::new, |entry, key, count, out| {
            entry.clear();
            entry.extend_from_slice(&count.to_le_bytes());
            entry.extend_from_slice(key);
            out.push_pair(&u16::from_be_bytes([key[0], key[1]]), entry);
            Ok(())
        });
        let own = columns.clone();
        let add = move |summary: &mut Summary, entry: &[u8]| {
            let Some((count, &[high, low, kind, ref text @ ..])) = entry.split_first_chunk() else { return };
            summary.present += u64::from_le_bytes(*count);
            summary.distinct += 1;
            if let Some(column) = own.get(usize::from(u16::from_be_bytes([high, low]))) {
                column.add(summary, Cell { kind: Kind::from_byte(kind), text });
            }
        };
        let merge = |summary: &mut Summary, other: Summary| {
            summary.present += other.present;
            summary.distinct += other.distinct;
            summary.survey.merge(&other.survey);
            summary.by_text.merge(other.by_text);
            summary.by_value.merge(other.by_value);
        };
        let mut summaries = counted.aggregate_by_key_mut(Summary::default(), add, merge).sort_by_key().collect()?;

        let count = summaries.pop_if(|(column, _)| *column == ROWS).map_or(0, |(_, rows)| rows.present);
        let mut summaries = summaries.into_iter().peekable();
        let row = |(number, column): (u16, &Described)| {
            column.row(&summaries.next_if(|(own, _)| *own == number).unwrap_or_default().1, count)
        };
        let rows =
            rows.context().parallelize_in(Vec::from_iter((0..).zip(&*columns).map(row)), 1).map_ref(|row| &**row);
        let names = ["column", "type", "rows", "missing", "distinct", "least", "greatest"];
        let types =
            |(i, name): (usize, &str)| if (2..5).contains(&i) { Column::typed(name) } else { Column::text(name) };
        let table = Table { columns: names.into_iter().enumerate().map(types).collect(), rows };
        Ok(Self::of_rows(&table, Format::Csv.into()))
    }
}
