//! JSON Lines as a table.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use brimful_formats::{
    Column, Format, JsonParser, MOST_COLUMNS, RowBuilder, for_each_line, json_keys, too_many_columns,
};
use brimful_memory::Result;

use super::Source;
use super::files::File;
use super::opened::{Arrangement, FIRST_BYTES, FIRST_ROWS, Opened};
use super::text::Text;
use crate::Position;

pub(super) fn open(source: &Source, files: &[&File]) -> Result<Opened> {
    let text = |file: &&File| {
        let lines = file.lines(source)?;
        let input = if lines.input.size().is_some() { lines.input } else { source.spool(&lines.input)? };
        Ok(Arc::new(Text { input, ..lines }))
    };
    let texts = files.iter().map(text).collect::<Result<Vec<_>>>()?;
    let name = format!("keys of {} files from {}", texts.len(), texts[0].input.name());
    let local = Source { ctx: source.ctx.local(), ..source.clone() };
    let find = || find_keys(&local, texts.clone());
    let keys = match source.ctx.precompute(&name, find)? {
        Some(keys) => keys,
        None => find()?,
    };
    let columns: Arc<[Column]> = keys.into_iter().map(Column::typed).collect();

    let (mut parser, mut first_rows) = (JsonParser::new(&columns), Vec::new());
    let head = texts[0].input.head(FIRST_BYTES)?;
    let lines = head.split(|&byte| byte == b'\n').skip(source.options.skip);
    for line in lines.take(FIRST_ROWS.min(FIRST_BYTES / (columns.len() + 1))) {
        first_rows.extend(parser.parse(line).ok().flatten().map(|row| (0, row.to_owned())));
    }
    let (source, parser) = (source.clone(), JsonParser::new(&columns));
    let rows = move |arrangements: Arc<[Arrangement]>, _: &[bool]| {
        let parser = parser.clone();
        source.texts("jsonl", texts.clone(), move |file, bytes, at, sink| {
            let (mut parser, mut builder) = (parser.clone(), RowBuilder::default());
            for_each_line(bytes, b'\n', at, |line| match parser.parse(line)? {
                Some(row) => arrangements[file].pass(row, &mut builder, sink),
                None => Ok(()),
            })
        })
    };
    Ok(Opened { columns: vec![columns; files.len()], first_rows, style: Format::Jsonl.into(), rows: Box::new(rows) })
}

/// The keys of all lines, in the order in which they first appear.
fn find_keys(source: &Source, texts: Vec<Arc<Text>>) -> Result<Vec<String>> {
    let new_in_piece = source.texts::<str>("jsonl", texts, |_, bytes, at, sink| {
        let (mut seen, mut new) = (HashSet::<String>::new(), Vec::new());
        for_each_line(bytes, b'\n', at, |line| {
            json_keys(line, |key| {
                if !seen.contains(key) && seen.len() <= MOST_COLUMNS {
                    seen.insert(key.into());
                    new.push(key.to_owned());
                }
            })?;
            new.drain(..).try_for_each(|key| sink(&key, &()))
        })
    });
    let note = |firsts: &mut HashMap<String, Position>, key: String, position: Position| {
        firsts.entry(key).and_modify(|first| *first = position.min(*first)).or_insert(position);
    };
    let firsts = new_in_piece.with_positions().0.fold(
        "find keys",
        |_| HashMap::new(),
        |firsts, &position, key: &str| {
            note(firsts, key.into(), position);
            if firsts.len() > MOST_COLUMNS { Err(too_many_columns()) } else { Ok(()) }
        },
        |mut firsts, others| {
            others.into_iter().for_each(|(key, position)| note(&mut firsts, key, position));
            firsts
        },
    )?;
    let mut keys = Vec::from_iter(firsts.unwrap_or_default());
    keys.sort_by_key(|(_, position)| *position);
    Ok(keys.into_iter().map(|(key, _)| key).collect())
}
