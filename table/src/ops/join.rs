//! Joining two tables on equal keys. A missing key matches nothing.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use brimful::batch::value::DateOrder;
use brimful::batch::{
    Assembler, Batch, Batches, Cells, Class, Packing, Place, Unpacker, arrow_error, put_value, take_value,
};
use brimful::table::{Cell, Column, Columns, Kind};
use brimful::{Error, JoinKind, PairRdd, Result};

use crate::DataFrame;
use crate::names::parse_list;
use crate::plan::{Lineage, Operand, Operator, Plan, derive_cell};
use crate::pruning::{Hint, JoinKeys};
use crate::value::{Equality, Field, KeyForm, Modifiers, Purpose};

/// The fields of both sides that must be equal.
#[derive(Clone)]
struct KeyPair {
    fields: [Field; 2],
    form: KeyForm,
    /// A column of the type that both are given, if they are compared as typed values.
    common: Option<Column>,
}

type KeyedRows = PairRdd<[u8], [u8]>;

#[derive(Clone)]
struct Join {
    inputs: [Plan; 2],
    keys: Vec<KeyPair>,
    kind: JoinKind,
    columns: Arc<Columns>,
    /// A key is copied from both sides, where an unmatched right row puts its own there.
    lineage: Arc<[Lineage]>,
    counts: Arc<Counts>,
    /// Whether a later test is applied to a side as well.
    is_filtered: bool,
}

/// The left rows that went in, and the rows that came out with a match and without.
type Counts = [AtomicU64; 3];

impl DataFrame {
    /// The left columns, and then the right ones without its keys, for rows whose keys are equal. Each of `on` is
    /// `COL` or `LEFT=RIGHT`. A clashing name gains `_right`, and rows come in any order.
    ///
    /// ```
    /// # let (ctx, folder) = (brimful::Context::builder().memory("32m").build()?, tempfile::tempdir().unwrap());
    /// # let [flights, airports, out] = ["f.csv", "a.jsonl", "out.csv"].map(|name| folder.path().join(name));
    /// # std::fs::write(&flights, "id,dest\n1,JFK\n").unwrap();
    /// # std::fs::write(&airports, r#"{"faa":"JFK","alt":13}"#).unwrap();
    /// use brimful_table::DataFrame;
    ///
    /// let (flights, airports) = (DataFrame::read(&ctx, &flights)?, DataFrame::read(&ctx, &airports)?);
    /// flights.join(&airports, &["dest=faa"], brimful::JoinKind::Left)?.save(&out)?;
    /// assert_eq!(std::fs::read_to_string(out).unwrap(), "id,dest,alt\n1,JFK,13\n");
    /// # Ok::<(), brimful::Error>(())
    /// ```
    pub fn join(&self, right: &Self, on: &[impl AsRef<str>], kind: JoinKind) -> Result<Self> {
        let inputs = [self.plan.clone(), right.plan.clone()];
        let keys = parse_list(on, |spec| KeyPair::parse(spec, &inputs))?;
        let (columns, lineage) = lay_out(&inputs, &keys, kind)?;
        let (columns, lineage) = (columns.into(), lineage.into());
        Ok(self.with(Join { inputs, keys, kind, columns, lineage, counts: Arc::default(), is_filtered: false }.plan()))
    }
}

impl KeyPair {
    /// Reads `COL` or `LEFT=RIGHT`. What loosens one side loosens both.
    fn parse(spec: &str, [left, right]: &[Plan; 2]) -> Result<Self> {
        let both = |a, b| Ok::<_, Error>([left.field(a, Purpose::Equality)?, right.field(b, Purpose::Equality)?]);
        let mut fields = match spec.split_once('=') {
            Some((a, b)) => both(a, b).or_else(|error| both(spec, spec).or(Err(error))),
            None => both(spec, spec),
        }?;
        let any = |has: fn(&Field) -> bool| fields.iter().any(has);
        let stated = Modifiers {
            as_text: any(|key| key.modifiers.as_text),
            as_number: any(|key| key.modifiers.as_number),
            any_case: any(|key| key.modifiers.any_case),
            dates: fields.iter().find_map(|key| key.modifiers.dates),
            ..Modifiers::default()
        };
        let as_number = stated.as_number || !stated.as_text && any(|key| key.has_typed_numbers);
        let has_instants = !stated.as_text && any(|key| matches!(key.class(), Some(Class::Instant(_))));
        let meets_text = any(|key| key.rules.is_text);
        let is_text = !any(|key| !key.rules.is_text && key.class() != Some(Class::Text)) && !stated.loosens();
        for key in &mut fields {
            key.modifiers = Modifiers { dates: key.modifiers.dates.or(stated.dates), ..stated };
        }
        let common = Self::common_type(&fields);
        for (key, input) in fields.iter_mut().zip([left, right]).filter(|_| common.is_none()) {
            let modifiers = Modifiers { as_number, ..key.modifiers };
            *key = Field::new(input, key.operand.clone(), modifiers, Purpose::Equality)?;
            key.is_spelled = true;
            key.found_dates = has_instants.then_some(DateOrder::Ymd);
        }
        let form = match common {
            Some(_) => KeyForm::Packed,
            None if stated.as_text && !stated.loosens() => KeyForm::Text,
            None => KeyForm::Joined { is_text, meets_text },
        };
        Ok(Self { fields, form, common })
    }

    /// A column of a type that holds the values of both sides exactly, unless they are to be compared as cells.
    fn common_type([left, right]: &[Field; 2]) -> Option<Column> {
        let is_exact = match (left.class()?, right.class()?) {
            (Class::Text, Class::Text) => false,
            (Class::Float, _) | (_, Class::Float) => left.column().value_type() == right.column().value_type(),
            _ => true,
        };
        let common = left.column().widened(right.column());
        (is_exact && left.is_packed() && right.is_packed() && common.value_type().is_some()).then_some(common)
    }
}

/// The place of a column with the type of `common`, or as cells if that has none.
fn widen(batches: &mut Batches, place: &Place, common: &Column) -> Place {
    match (place, common.value_type().cloned()) {
        (&Place::Values(array, ref own), Some(wider)) if *own != wider => {
            batches.derive_values(wider.clone(), move |batch| wider.adopt(&batch.arrays[array]))
        }
        (_, Some(_)) => place.clone(),
        (_, None) => batches.spelled(place),
    }
}

/// The left value of each row, or the right one where that is null.
fn coalesce(batches: &mut Batches, places: [Place; 2], common: &Column) -> Place {
    let [left, right] = places.map(|place| widen(batches, &place, common));
    let Some(value_type) = common.value_type().cloned() else {
        return derive_cell(batches, move |batch, row, builder| {
            let own = Some(Cells::of(batch, &left).get(row)).filter(|cell| !matches!(cell.kind, Kind::Null));
            builder.push(own.unwrap_or_else(|| Cells::of(batch, &right).get(row)));
            Ok(())
        });
    };
    batches.derive_values(value_type, move |batch| {
        let [left, right] = [&left, &right].map(|place| &batch.arrays[place.array()]);
        let Some(valid) = left.logical_nulls() else { return Ok(left.clone()) };
        arrow_select::zip::zip(&valid.into_inner().into(), left, right).map_err(arrow_error)
    })
}

fn keeps_lone(kind: JoinKind, side: usize) -> bool {
    kind == JoinKind::Full || [[JoinKind::Left, JoinKind::Anti], [JoinKind::Right; 2]][side].contains(&kind)
}

/// The left columns, then the right ones without its keys.
fn lay_out([left, right]: &[Plan; 2], keys: &[KeyPair], kind: JoinKind) -> Result<(Columns, Vec<Lineage>)> {
    let keys = || keys.iter().map(|pair| pair.fields.each_ref().map(|field| &field.operand));
    let lefts = left.operands()?;
    let rights = if kind.is_filter() { Vec::new() } else { right.operands()? };
    let mut columns = Vec::with_capacity(lefts.len() + rights.len());
    let mut lineage = Vec::with_capacity(columns.capacity());
    for left in &lefts {
        let twin = keys().find(|[key, _]| key.is_same(left) && keeps_lone(kind, 1)).map(|[_, twin]| twin.clone());
        columns.push(twin.as_ref().map_or(left.column().clone(), |twin| left.column().widened(twin.column())));
        lineage.push(Lineage::Copied([Some(left.clone()), twin]));
    }
    let right_names: HashSet<&str> = rights.iter().map(|right| &*right.column().name).collect();
    let mut taken: HashSet<Cow<'_, str>> = lefts.iter().map(|left| Cow::from(&left.column().name)).collect();
    // A key that has no column of its own on the left must stay on the right.
    let has_twin = |right: &Operand| keys().any(|[key, twin]| twin.is_same(right) && key.path().is_none());
    for right in rights.iter().filter(|right| !has_twin(right)) {
        let own = &right.column().name;
        let mut name = Cow::from(own);
        while taken.contains(&name) || name != *own && right_names.contains(&*name) {
            name = format!("{name}_right").into();
        }
        columns.push(right.column().renamed(&*name));
        lineage.push(Lineage::Copied([None, Some(right.clone())]));
        taken.insert(name);
    }
    Ok((columns.into_iter().collect(), lineage))
}

impl Join {
    fn plan(self) -> Plan {
        let (inputs, columns, lineage) = (self.inputs.clone().into(), self.columns.clone(), self.lineage.clone());
        Plan::Columns { inputs, columns, lineage, operator: Arc::new(self) }
    }

    /// For each key, where the keys of this side are gathered if they may prune the other.
    fn pruners(&self, side: usize) -> Vec<Option<Arc<JoinKeys>>> {
        let can_prune = |pair: &KeyPair| JoinKeys::can_prune(&pair.fields[side], &pair.fields[1 - side]);
        self.keys.iter().map(|pair| (!keeps_lone(self.kind, 1 - side) && can_prune(pair)).then(Arc::default)).collect()
    }

    /// What an output column holds of one side.
    fn source(&self, column: usize, side: usize) -> Option<&Operand> {
        if let Lineage::Copied(sources) = &self.lineage[column] { sources[side].as_ref() } else { None }
    }

    /// One side's rows under their keys, with the `needed` output columns that it has a part in.
    fn keyed(
        &self,
        side: usize,
        needed: &[usize],
        pruners: &[Vec<Option<Arc<JoinKeys>>>; 2],
    ) -> Result<(KeyedRows, Packing)> {
        let carried = Vec::from_iter(needed.iter().filter_map(|&column| self.source(column, side)));
        let fields = self.keys.iter().map(|pair| &pair.fields[side]);
        let mut input = self.inputs[side].clone();
        for (field, keys) in
            fields.clone().zip(&pruners[1 - side]).filter_map(|(field, keys)| Some((field, keys.clone()?)))
        {
            input = input.hinted(&Hint::Keys(field.clone().into(), keys));
        }
        let mut batches = input.batches(carried.iter().copied().chain(fields.map(|field| &field.operand)))?;
        let mut keys = Vec::new();
        let mut gathered = Vec::new();
        for ((pair, place), own) in self.keys.iter().zip(batches.places.split_off(carried.len())).zip(&pruners[side]) {
            if let Some(own) = own.clone() {
                gathered.push((own.clone(), pair.fields[side].clone(), place.clone()));
                batches.on_begin(move || own.begin());
            }
            let place = pair.fields[side].prepare(&mut batches, &place);
            let place = pair.common.as_ref().map_or(place.clone(), |common| widen(&mut batches, &place, common));
            keys.push((pair.fields[side].clone(), place, pair.form));
        }
        let packing = Packing::new(&batches.places);
        let (rows, keeps_lone, counts) = (packing.clone(), keeps_lone(self.kind, side), self.counts.clone());
        let pairs = batches.rdd().flat_map_to_pairs(Vec::new, move |key, batch, out| {
            counts[0].fetch_add(if side == 0 { batch.len as u64 } else { 0 }, Relaxed);
            gathered.iter().for_each(|(own, field, place)| own.add(batch, field, place));
            let mut equality = Equality::new(batch, &keys)?;
            let mut packer = rows.packer(batch)?;
            Ok(batch.each_row(|row| {
                key.clear();
                if equality.write(row, key)? {
                    out.push_pair(&key[..], packer.row(row));
                } else if keeps_lone {
                    // No whole key starts with a null, and the sides' differ.
                    out.push_pair(&[0, side as u8][..], packer.row(row));
                }
                Ok(())
            })?)
        });
        Ok((pairs, packing))
    }

    fn example_key(&self, side: usize) -> Option<String> {
        let samples = self.keys.iter().map(|pair| self.inputs[side].sample(&pair.fields[side].operand));
        let samples = samples.collect::<Result<Vec<_>>>().ok()?;
        let key = |row: usize| {
            let cells =
                samples.iter().map(|sample| Some(sample.rows.get(row)?.cell(0)).filter(|cell| !cell.text.is_empty()));
            cells
                .map(|cell| cell.map(|Cell { text, .. }| format!("{:?}", crate::error::shown(text))))
                .collect::<Option<Vec<_>>>()
        };
        (0..samples.first()?.rows.len()).find_map(key).map(|cells| format!("keys such as {}", cells.join(", ")))
    }
}

impl Operator for Join {
    fn batches(&self, needed: &[usize]) -> Result<Batches> {
        let pruners = [0, 1].map(|side| self.pruners(side));
        let (left, left_packing) = self.keyed(0, needed, &pruners)?;
        let (right, right_packing) = self.keyed(1, needed, &pruners)?;
        let rows = left.join_with(&right, self.kind, Vec::new, |both, left, right, out| {
            both.clear();
            put_value(left, both);
            both.extend_from_slice(right.unwrap_or_default());
            out.push(&both[..]);
            Ok(())
        });
        let pairs = rows.flat_map_to_pairs(
            || (),
            |(), mut both: &[u8], out| {
                let left = take_value(&mut both);
                out.push_pair(left.unwrap_or_default(), both);
                Ok(())
            },
        );
        let unpacked = [&left_packing, &right_packing].map(|packing| packing.places.clone());
        let mut sides = unpacked.each_ref().map(|places| places.iter().cloned());
        let (left_arrays, counts, is_semi) = (left_packing.arrays(), self.counts.clone(), self.kind == JoinKind::Semi);
        let mut batches = Batches::assemble(&pairs, left_arrays + right_packing.arrays(), Vec::new(), move |sizing| {
            let sides = [left_packing.unpacker(sizing)?, right_packing.unpacker(sizing)?];
            Ok(Pairs { sides, is_semi, matched: 0, counts: counts.clone() })
        });
        batches.places.reserve_exact(needed.len());
        for &column in needed {
            let [left, right] = [0, 1].map(|side| self.source(column, side).and_then(|_| sides[side].next()));
            let place = match (left, right.map(|place| place.after(left_arrays))) {
                (Some(left), Some(right)) => coalesce(&mut batches, [left, right], &self.columns[column]),
                (left, right) => left.or(right).expect("a column has a source"),
            };
            batches.places.push(place);
        }
        Ok(batches)
    }

    /// Without some rows of a side, the other may have more that are unmatched. Those have nulls for this side.
    fn hinted(&self, hint: &Hint) -> Option<Plan> {
        let (side, source) = match [0, 1].map(|side| self.source(hint.operand().index()?, side)) {
            [Some(left), None] => (0, left),
            [None, Some(right)] => (1, right),
            _ => return None,
        };
        if hint.wants_nulls() && keeps_lone(self.kind, 1 - side) {
            return None;
        }
        let mut join = Self { is_filtered: true, ..self.clone() };
        join.inputs[side] = self.inputs[side].filtered_early(&hint.clone().of(source));
        Some(join.plan())
    }

    fn note(&self) -> Option<String> {
        let [went_in, matched, unmatched] = self.counts.each_ref().map(|count| count.load(Relaxed));
        let none_matched = if self.kind == JoinKind::Anti { unmatched == went_in } else { matched == 0 };
        // A member of a cluster has seen only a part of the rows.
        (none_matched && !self.is_filtered && !brimful::cluster::is_member()).then(|| {
            let [left, right] = [0, 1].map(|side| self.example_key(side).unwrap_or("no keys".into()));
            let remedy = "if such keys should match, add :num, :nocase, :dmy or :mdy to the column";
            format!("no rows matched: the left has {left} and the right has {right}; {remedy}")
        })
    }
}

/// Makes batches of the left arrays and then the right ones. A side that is empty is all nulls.
struct Pairs {
    sides: [Unpacker; 2],
    is_semi: bool,
    matched: u64,
    counts: Arc<Counts>,
}

impl Assembler for Pairs {
    #[inline(always)]
    fn push(&mut self, left: &[u8], right: &[u8]) -> Result<()> {
        self.matched += u64::from(self.is_semi || !left.is_empty() && !right.is_empty());
        self.sides[0].push(left);
        self.sides[1].push(right);
        Ok(())
    }

    #[inline(always)]
    fn is_full(&self) -> bool {
        self.sides.iter().any(Unpacker::is_full)
    }

    fn take_batch(&mut self) -> Result<Batch> {
        let mut batch = self.sides[0].finish()?;
        batch.arrays.extend(self.sides[1].finish()?.arrays);
        let matched = std::mem::take(&mut self.matched);
        self.counts[1].fetch_add(matched, Relaxed);
        self.counts[2].fetch_add(batch.len as u64 - matched, Relaxed);
        Ok(batch)
    }
}
