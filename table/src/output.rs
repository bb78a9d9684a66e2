//! The ends of a plan. Cells get their types here, and only if the destination has types.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::{Schema, SchemaRef};
use brimful::batch::value::{CellRules, CellType, Survey};
use brimful::batch::{Batch, Batches, Cells, Packing, Place, RowsBuilder, Unpacker, arrow_error};
use brimful::table::{Column, Format, Kind, RowBuilder, WriteOptions};
use brimful::{Error, Iter, Rdd, Result};

use crate::DataFrame;
use crate::names::parse_list;
use crate::operand::Operand;
use crate::plan::{Lineage, Plan, derive_cell};
use crate::scan::Scan;
use crate::value::{Field, Order};

/// What decides the type of a column's cells.
#[derive(Default)]
struct Origin {
    /// The columns of files that they are copied from.
    files: Vec<(Arc<Scan>, usize)>,
    /// Whether there are others.
    is_computed: bool,
    declared: Option<CellType>,
    extreme_of: Option<Box<Field>>,
}

impl Origin {
    fn of(plan: &Plan, operand: &Operand) -> Self {
        let mut origin = Self::default();
        origin.add(plan, operand);
        origin
    }

    fn add(&mut self, plan: &Plan, operand: &Operand) {
        let Some(index) = operand.index().filter(|_| operand.path().is_none()) else { return self.is_computed = true };
        match plan {
            Plan::Scan(scan, _) if scan.finds_type_of(index) => self.files.push((scan.clone(), index)),
            Plan::Scan(..) => self.is_computed = true,
            Plan::Rows { input, .. } => self.add(input, operand),
            Plan::Columns { inputs, lineage, .. } => match &lineage[index] {
                Lineage::Copied(sources) => inputs
                    .iter()
                    .zip(sources)
                    .for_each(|(input, operand)| operand.iter().for_each(|it| self.add(input, it))),
                Lineage::Extreme(field) => (self.is_computed, self.extreme_of) = (true, Some(field.clone())),
                &Lineage::Computed(declared) => (self.is_computed, self.declared) = (true, declared),
            },
        }
    }
}

/// The types of the columns that are `chosen` and come from files, with one pass over each input that has such.
fn survey(origins: &[Origin], chosen: impl Fn(usize) -> bool) -> Result<Vec<Option<(CellType, CellRules)>>> {
    // For each scan, the output columns and the columns of its own that they are.
    let mut wanted: Vec<(&Arc<Scan>, Vec<_>)> = Vec::new();
    for (output, origin) in origins.iter().enumerate().filter(|(i, origin)| !origin.is_computed && chosen(*i)) {
        for (scan, column) in &origin.files {
            match wanted.iter_mut().find(|(other, _)| Arc::ptr_eq(other, scan)) {
                Some((_, columns)) => columns.push((output, *column)),
                None => wanted.push((scan, vec![(output, *column)])),
            }
        }
    }
    let mut found: Vec<Option<(Survey, CellRules)>> = vec![None; origins.len()];
    for (scan, columns) in wanted {
        let surveys = scan.survey(&Vec::from_iter(columns.iter().map(|(_, column)| *column)))?;
        for ((output, _), (mut survey, rules)) in columns.into_iter().zip(surveys) {
            if let Some((other, other_rules)) = &found[output] {
                survey.merge(other);
                if (rules.is_text, rules.mark) != (other_rules.is_text, other_rules.mark) {
                    survey.merge(&Survey::of_text());
                }
            }
            found[output] = Some((survey, rules));
        }
    }
    Ok(found.into_iter().map(|found| found.map(|(survey, rules)| (survey.cell_type(&rules), rules))).collect())
}

/// The least or the greatest of a column of text is written as a number, if it is one.
fn retype_extremes(batches: &mut Batches, origins: &[Origin]) {
    for (i, origin) in origins.iter().enumerate() {
        let (Some(field), place @ Place::Cell { .. }) = (origin.extreme_of.clone(), batches.places[i].clone()) else {
            continue;
        };
        batches.places[i] = derive_cell(batches, move |batch, row, builder| {
            let cell = Cells::of(batch, &place).get(row);
            match field.order_of(cell)? {
                Order::Number(number) if cell.kind == Kind::Text && !field.notation.has_units => {
                    builder.push_with(Kind::Number, |out| number.write_json(out));
                }
                _ => builder.push(cell),
            }
            Ok(())
        });
    }
}

impl Plan {
    /// The batches with `typed`, which all have values, and then `others` as they are. Returns the columns of the former.
    pub fn typed_batches(&self, typed: &[Operand], others: &[Operand]) -> Result<(Batches, Vec<Column>)> {
        let origins = Vec::from_iter(typed.iter().map(|operand| Origin::of(self, operand)));
        let types = survey(&origins, |i| typed[i].column().value_type().is_none())?;
        let mut batches = self.batches(typed.iter().chain(others))?;
        retype_extremes(&mut batches, &origins);
        let mut columns = Vec::from_iter(typed.iter().map(|operand| operand.column().clone()));
        for (i, (found, origin)) in types.into_iter().zip(&origins).enumerate() {
            if let Some((cell_type, rules)) = found.or(origin.declared.map(|declared| (declared, CellRules::default())))
            {
                let place = batches.places[i].clone();
                (columns[i], batches.places[i]) = batches.parse(&place, &columns[i].name, cell_type, rules);
            }
        }
        batches.typed(&columns, self.scans().all(|scan| !scan.keeps_text))
    }

    /// The batches, in which the cells of files have the kinds of JSON that their columns' types call for. The `others`
    /// follow as they are.
    fn json_batches(&self, operands: &[Operand], others: &[Operand]) -> Result<Batches> {
        let origins = Vec::from_iter(operands.iter().map(|operand| Origin::of(self, operand)));
        let mut types = survey(&origins, |i| operands[i].column().is_text)?;
        for (found, origin) in types.iter_mut().zip(&origins).filter(|(found, _)| found.is_none()) {
            let nulls = origin.files.first().map(|(scan, _)| scan.nulls()).filter(|nulls| !nulls.is_empty());
            *found = nulls.map(|nulls| (CellType::Json, CellRules { nulls, ..CellRules::default() }));
        }
        let mut batches = self.batches(operands.iter().chain(others))?;
        retype_extremes(&mut batches, &origins);
        let cells = types.into_iter().zip(batches.places.clone()).enumerate();
        let cells = cells.filter_map(|(i, (found, place))| {
            Some((i, (found?, place))).filter(|it| matches!(it.1.1, Place::Cell { .. }))
        });
        let (outputs, columns): (Vec<usize>, Vec<_>) = cells.unzip();
        if outputs.is_empty() {
            return Ok(batches);
        }
        let places = batches.derive_cells(outputs.len(), move |batch| {
            let cells = Vec::from_iter(columns.iter().map(|(found, place)| (found, Cells::of(batch, place))));
            let (mut rows, mut builder) = (RowsBuilder::default(), RowBuilder::default());
            for row in 0..batch.len {
                for (column, ((cell_type, rules), cells)) in cells.iter().enumerate() {
                    let cell = cells.get(row);
                    if cell.kind != Kind::Absent {
                        builder.skip_to(column);
                        cell_type.push_json(cell, rules, &mut builder);
                    }
                }
                builder.skip_to(cells.len());
                rows.push(builder.finish().as_bytes());
            }
            Ok(rows.finish())
        });
        outputs.into_iter().zip(places).for_each(|(output, place)| batches.places[output] = place);
        Ok(batches)
    }
}

/// Makes Arrow's record batches of some columns, which all have values.
pub struct Export {
    pub schema: SchemaRef,
    columns: Vec<(Column, usize)>,
}

impl Export {
    pub fn new(columns: Vec<Column>, places: &[Place]) -> Self {
        let schema = Schema::new(Vec::from_iter(columns.iter().filter_map(Column::field))).into();
        Self { schema, columns: columns.into_iter().zip(places.iter().map(Place::array)).collect() }
    }

    pub fn of(&self, batch: &Batch) -> Result<RecordBatch> {
        let arrays =
            self.columns.iter().map(|(column, array)| column.export(&batch.arrays[*array])).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(batch.len));
        RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options).map_err(arrow_error)
    }
}

/// A table's rows in order, as Arrow batches. They are computed as they are asked for, and dropping this ends the job.
pub struct RecordBatches {
    rows: Iter<Vec<u8>>,
    unpacker: Unpacker,
    export: Export,
}

impl RecordBatches {
    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.export.schema.clone()
    }

    fn try_next(&mut self) -> Result<Option<RecordBatch>> {
        while !self.unpacker.is_full()
            && let Some(row) = self.rows.next()
        {
            self.unpacker.push(&row?);
        }
        let batch = self.unpacker.finish()?;
        (batch.len > 0).then(|| self.export.of(&batch)).transpose()
    }
}

impl fmt::Debug for RecordBatches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RecordBatches").field("schema", &self.export.schema).finish_non_exhaustive()
    }
}

impl Iterator for RecordBatches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.try_next().transpose()
    }
}

impl DataFrame {
    /// Writes the file at `path` in the format of its extension, or else as CSV. It appears whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_as(&path, Format::of_path(path.as_ref()).unwrap_or(Format::Csv).into())
    }

    /// The same in any format. The path `-` is standard output.
    ///
    /// For Parquet, Arrow IPC and JSON, a column of text gets the narrowest type that loses no value of any of its cells. That
    /// takes a pass over the input, for which a pipe is copied.
    pub fn save_as(&self, path: impl AsRef<Path>, options: WriteOptions) -> Result<()> {
        let (batches, columns) = self.output(&self.plan.operands()?, &[], options)?;
        batches.save(&columns, path.as_ref(), options)
    }

    /// Writes a folder at `path` with a `key=value` folder for each value of the columns `by`, as Spark's `partitionBy`
    /// does. It appears whole or not at all, and replaces only a folder that was written so and has not changed since.
    ///
    /// ```
    /// # let (ctx, folder) = (brimful::Context::builder().memory("32m").build()?, tempfile::tempdir().unwrap());
    /// # let (path, out) = (folder.path().join("in.csv"), folder.path().join("out"));
    /// # std::fs::write(&path, "shop,price\na,9\nb,3\n").unwrap();
    /// let sales = brimful_table::DataFrame::read(&ctx, &path)?;
    /// sales.save_partitioned(&out, &["shop"], sales.style())?;
    /// assert_eq!(std::fs::read_to_string(out.join("shop=b/part-00000.csv")).unwrap(), "price\n3\n");
    /// # Ok::<(), brimful::Error>(())
    /// ```
    pub fn save_partitioned(
        &self,
        path: impl AsRef<Path>,
        by: &[impl AsRef<str>],
        options: WriteOptions,
    ) -> Result<()> {
        let keys = parse_list(by, |name| self.plan.find(name))?;
        let mut operands = self.plan.operands()?;
        let has_columns = !operands.is_empty();
        operands.retain(|operand| !keys.iter().any(|key| key.is_same(operand)));
        if has_columns && operands.is_empty() {
            return Err(Error::setting("all columns would be folders; leave one for the files"));
        }
        if keys.iter().enumerate().any(|(i, key)| keys[..i].iter().any(|other| other.is_same(key))) {
            return Err(Error::setting("a column can make folders only once"));
        }
        let (mut batches, columns) = self.output(&operands, &keys, options)?;
        let names = keys.iter().map(|key| key.column().name.clone());
        let keys = Vec::from_iter(names.zip(batches.places.split_off(operands.len())));
        batches.save_partitioned(&columns, &keys, path.as_ref(), options)
    }

    /// The batches with the `written` operands as a format takes them, and then `others`. Returns the columns of the former.
    fn output(&self, written: &[Operand], others: &[Operand], options: WriteOptions) -> Result<(Batches, Vec<Column>)> {
        let batches = match options.format {
            Format::Parquet | Format::Arrow => return self.plan.typed_batches(written, others),
            Format::Jsonl => self.plan.json_batches(written, others)?,
            _ => {
                let mut batches = self.plan.batches(written.iter().chain(others))?;
                if options.format == Format::Lines || options.decimal != self.style.decimal {
                    retype_extremes(&mut batches, &Vec::from_iter(written.iter().map(|it| Origin::of(&self.plan, it))));
                }
                batches
            }
        };
        Ok((batches, written.iter().map(|operand| operand.column().clone()).collect()))
    }

    /// The rows in order, with the types that Parquet would get.
    ///
    /// ```
    /// # let (ctx, folder) = (brimful::Context::builder().memory("32m").build()?, tempfile::tempdir().unwrap());
    /// # let path = folder.path().join("days.csv");
    /// # std::fs::write(&path, "day,visits\n2024-01-31,7\n").unwrap();
    /// use brimful_table::{DataFrame, arrow_schema::DataType};
    ///
    /// let batch = DataFrame::read(&ctx, &path)?.batches()?.next().unwrap()?;
    /// assert_eq!(batch.column(0).data_type(), &DataType::Date32);
    /// # Ok::<(), brimful::Error>(())
    /// ```
    pub fn batches(&self) -> Result<RecordBatches> {
        let (batches, columns) = self.plan.typed_batches(&self.plan.operands()?, &[])?;
        let packing = Packing::new(&batches.places);
        let export = Export::new(columns, &packing.places);
        let unpacker = packing.unpacker(batches.context().sizing())?;
        Ok(RecordBatches { rows: batches.pack(&packing).values().iter()?, unpacker, export })
    }

    /// The same as a dataset, whose batches are lent to your closures on the engine's threads.
    pub fn to_rdd(&self) -> Result<(SchemaRef, Rdd<RecordBatch>)> {
        let (batches, columns) = self.plan.typed_batches(&self.plan.operands()?, &[])?;
        let export = Export::new(columns, &batches.places);
        Ok((export.schema.clone(), batches.rdd().try_map(move |batch| export.of(batch))))
    }
}
