//! `join`.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use brimful::table::{Cell, Column, Columns, Row, RowBuf, RowBuilder};
use brimful::{Error, JoinKind, PairRdd, Rdd, Result};

use crate::args::{How, Join};
use crate::projection::{Needed, Projection};
use crate::session::Session;
use crate::sheet::{Sheet, parse_list};
use crate::value::{Field, equality_key};

/// Where an output column comes from: its place on the left, and on the right if it is a key or only there.
#[derive(Clone, Copy)]
struct Origin {
    left: Option<usize>,
    right: Option<usize>,
}

struct TableJoin {
    sheets: [Sheet; 2],
    keys: [Vec<Field>; 2],
    kind: JoinKind,
    origins: Vec<Origin>,
    /// The left rows that went in, and the rows that came out with a match and without.
    counts: Arc<[AtomicU64; 3]>,
}

/// Counts in one partition, and adds to a shared count at its end.
struct Tally(Arc<[AtomicU64; 3]>, [u64; 3]);

impl Drop for Tally {
    fn drop(&mut self) {
        self.0.iter().zip(self.1).for_each(|(total, own)| _ = total.fetch_add(own, Relaxed));
    }
}

pub fn join(session: &Session<'_>, args: &Join) -> Result<()> {
    if args.left == *"-" && args.right == *"-" {
        return Err(Error::setting("only one side of a join can be standard input"));
    }
    let encodings = session.args.input.encoding.as_deref().map(|both| both.split_once(',').unwrap_or((both, both)));
    let (left_encoding, right_encoding) = encodings.unzip();
    let sheet = |path, encoding| session.sheet(&session.open_in(encoding, std::slice::from_ref(path), true)?);
    let sheets = [sheet(&args.left, left_encoding)?, sheet(&args.right, right_encoding)?];
    let (left_keys, right_keys) = parse_list(&args.on, |spec| key_pair(spec, &sheets))?.into_iter().unzip();
    let kind = match args.how {
        How::Inner => JoinKind::Inner,
        How::Left => JoinKind::Left,
        How::Right => JoinKind::Right,
        How::Full => JoinKind::Full,
        How::Semi => JoinKind::Semi,
        How::Anti => JoinKind::Anti,
    };
    let mut join =
        TableJoin { sheets, keys: [left_keys, right_keys], kind, origins: Vec::new(), counts: Arc::default() };
    let columns = join.lay_out();
    let join = Rc::new(join);

    let (left, maker, sampler) = (&join.sheets[0], join.clone(), join.clone());
    let first_rows = move |needed: &[usize]| sampler.first_rows(needed);
    let joined =
        Sheet::new(columns, first_rows, left.conventions.clone(), left.style, move |needed| maker.rows(needed));
    session.save(joined.filtered(&session.args.input.tests)?.select(&session.args.output.select)?, left.style)?;

    let [went_in, matched, unmatched] = join.counts.each_ref().map(|count| count.load(Relaxed));
    let none_matched = if kind == JoinKind::Anti { unmatched == went_in } else { matched == 0 };
    // A member of a cluster has seen only a part of the rows.
    if none_matched && !brimful::cluster::is_member() {
        let (left, right) = (join.example_key(0)?, join.example_key(1)?);
        let remedy = "if such keys should match, add :num, :nocase, :dmy or :mdy to the column";
        session.note(format!("no rows matched: the left has {left} and the right has {right}; {remedy}"));
    }
    Ok(())
}

/// Reads `COL` or `LEFT=RIGHT`. What loosens one side loosens both.
fn key_pair(spec: &str, [left, right]: &[Sheet; 2]) -> Result<(Field, Field)> {
    let both = |a, b| Ok::<_, Error>([left.field(a)?, right.field(b)?]);
    let mut pair = both(spec, spec).or_else(|error| spec.split_once('=').map_or(Err(error), |(a, b)| both(a, b)))?;
    let as_text = pair.iter().any(|key| key.modifiers.as_text);
    let as_number =
        pair.iter().any(|key| key.modifiers.as_number) || !as_text && pair.iter().any(|key| key.has_typed_numbers);
    let (any_case, is_text) =
        (pair.iter().any(|key| key.modifiers.any_case), pair.iter().all(|key| key.column.is_text));
    let dates = pair.iter().find_map(|key| key.modifiers.dates);
    for key in &mut pair {
        key.modifiers.dates = key.modifiers.dates.or(dates);
        (key.modifiers.as_number, key.modifiers.as_text, key.modifiers.any_case) = (as_number, as_text, any_case);
        key.column.is_text = is_text;
        if as_number {
            key.check_numbers()?;
        }
    }
    Ok(pair.into())
}

impl TableJoin {
    fn keeps_lone(&self, side: usize) -> bool {
        [[JoinKind::Left, JoinKind::Anti], [JoinKind::Right; 2]][side].contains(&self.kind)
            || self.kind == JoinKind::Full
    }

    /// The left columns, then the right ones without its keys.
    fn lay_out(&mut self) -> Columns {
        let ([left, right], mut columns) = (&self.sheets, Columns::default());
        for (index, column) in left.columns.iter().enumerate() {
            let key = self.keys[0].iter().position(|key| key.index == index).filter(|_| self.keeps_lone(1));
            let twin = key.map(|key| self.keys[1][key].index);
            let is_alike = twin.is_none_or(|twin| right.column(twin).renamed(&column.name) == *column);
            columns.push(if is_alike { column.clone() } else { Column::typed(&column.name) });
            self.origins.push(Origin { left: Some(index), right: twin });
        }
        // A key that has no column of its own on the left must stay on the right.
        let has_twin = |index| {
            self.keys[0].iter().zip(&self.keys[1]).any(|(a, b)| b.index == index && a.index < left.columns.len())
        };
        for (index, column) in
            right.columns.iter().enumerate().filter(|&(index, _)| !has_twin(index) && !self.kind.is_filter())
        {
            let mut name = column.name.clone();
            let is_taken = |name: &String, others: &[Column]| others.iter().any(|other| other.name == *name);
            while is_taken(&name, &columns) || name != column.name && is_taken(&name, &right.columns) {
                name += "_right";
            }
            columns.push(column.renamed(name));
            self.origins.push(Origin { left: None, right: Some(index) });
        }
        columns
    }

    /// The first rows of both sides, side by side.
    fn first_rows(&self, needed: &[usize]) -> Result<Vec<RowBuf>> {
        let origins =
            || self.origins.iter().enumerate().map(|(i, origin)| Some(origin).filter(|_| needed.contains(&i)));
        let left = self.sheets[0].first_rows(&Vec::from_iter(origins().map(|origin| origin?.left)))?;
        let right = self.sheets[1].first_rows(&Vec::from_iter(origins().map(|origin| origin?.right)))?;
        let mut builder = RowBuilder::default();
        let both = |row: usize| {
            for (column, origin) in self.origins.iter().enumerate() {
                let side = if origin.left.is_some() { &left } else { &right };
                builder.push(side.get(row).map_or(Cell::NULL, |row| row.cell(column)));
            }
            builder.finish().to_owned()
        };
        Ok((0..left.len().max(right.len())).map(both).collect())
    }

    fn example_key(&self, side: usize) -> Result<String> {
        let rows = self.sheets[side].first_rows(&Vec::from_iter(self.keys[side].iter().map(|key| Some(key.index))))?;
        let example = rows.iter().find(|row| row.cells().all(|cell| !cell.text.is_empty()));
        Ok(example
            .map_or("no keys".into(), |row| format!("keys such as {}", format!("{row:?}").trim_matches(['[', ']']))))
    }

    /// One side's rows under their keys, with only the `carried` columns.
    fn keyed(&self, side: usize, carried: &Needed) -> PairRdd<[u8], Row> {
        let (keys, projection, keeps_lone) =
            (self.keys[side].clone(), Projection::new(carried.0.iter().copied()), self.keeps_lone(side));
        let rows = self.sheets[side].rows(carried.0.iter().copied().chain(keys.iter().map(|key| key.index)));
        let counts = self.counts.clone();
        let start = move || (Vec::new(), RowBuilder::default(), Tally(counts.clone(), [0; 3]));
        rows.flat_map_to_pairs(start, move |(key, builder, tally), row, out| {
            tally.1[0] += u64::from(side == 0);
            let key = match equality_key(&keys, row, key)? {
                (key, true) => key,
                // No other key starts with these bytes, so an empty key matches nothing.
                _ if keeps_lone => &[0xFE + side as u8],
                _ => return Ok(()),
            };
            out.push_pair(key, projection.of(row, builder));
            Ok(())
        })
    }

    /// The joined rows, in which only the `needed` columns are filled.
    fn rows(&self, needed: &[usize]) -> Rdd<Row> {
        let mut carried = [Needed::default(), Needed::default()];
        let mut place = |side: usize, column: Option<usize>| column.map(|column| carried[side].place(column));
        let places =
            Vec::from_iter(self.origins.iter().enumerate().map(|(column, origin)| match needed.contains(&column) {
                true => Origin { left: place(0, origin.left), right: place(1, origin.right) },
                false => Origin { left: None, right: None },
            }));
        // When all are needed and both sides are there, a row is two copies.
        let width = self.sheets[0].columns.len();
        let whole = places.iter().all(|place| place.left.or(place.right).is_some());
        let right_part = Projection::new(places[width..].iter().filter_map(|place| place.right));
        let (counts, is_semi) = (self.counts.clone(), self.kind == JoinKind::Semi);
        let start = move || (RowBuilder::default(), Tally(counts.clone(), [0; 3]));
        self.keyed(0, &carried[0]).join_with(
            &self.keyed(1, &carried[1]),
            self.kind,
            start,
            move |(builder, tally), left, right, out| {
                tally.1[if is_semi || left.is_some() && right.is_some() { 1 } else { 2 }] += 1;
                if let Some(left) = left.filter(|_| whole) {
                    builder.extend_from(left, 0..width);
                    right_part.append(right, builder);
                } else {
                    for place in &places {
                        let from = left.zip(place.left).or(right.zip(place.right));
                        builder.push(from.map_or(Cell::NULL, |(row, column)| row.cell(column)));
                    }
                }
                out.push(builder.finish());
                Ok(())
            },
        )
    }
}
