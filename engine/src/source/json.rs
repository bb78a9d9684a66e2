//! JSON Lines as a table.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use brimful_formats::{
    Column, Format, JsonParser, MOST_COLUMNS, for_each_line, json_check, json_keys, too_many_columns,
};
use brimful_memory::Result;

use super::Source;
use super::arrangement::Arrangement;
use super::files::File;
use super::opened::{FIRST_BYTES, FIRST_ROWS, Opened, Wanted};
use super::text::Text;
use crate::Position;

/// Any line may bring a new key, so finding `all_keys` takes a pass. Without it, the columns are the first lines' keys.
pub(super) fn open(source: &Source, files: &[&File], all_keys: bool) -> Result<Opened> {
    let texts = source.checked_lines(files, |lines| for_each_line(lines, b'\n', &mut 0, json_check))?;
    let head = texts[0].input.head(FIRST_BYTES)?;
    let is_kept = |line: &&[u8]| !source.options.skip_bad_rows || json_check(line).is_ok();
    let first_lines = || head.split(|&byte| byte == b'\n').skip(source.options.skip).take(FIRST_ROWS).filter(is_kept);
    let keys = if all_keys && !source.presumes_keys {
        let name = format!("keys of {} files from {}", texts.len(), texts[0].input.name());
        source
            .ctx
            .find_once(&name, || find_keys(&Source { ctx: source.ctx.local(), ..source.clone() }, texts.clone()))?
    } else {
        first_keys(first_lines())
    };
    let columns: Arc<[Column]> = keys.into_iter().map(Column::typed).collect();

    let mut parser = JsonParser::new(&columns);
    let first_rows = first_lines().filter_map(|line| Some((0, parser.parse(line).ok()??.to_owned()))).collect();
    let (source, own) = (source.clone(), columns.clone());
    let scan = move |arrangements: Arc<[Arrangement]>, wanted: &Arc<Wanted>| {
        let mut is_wanted = vec![false; own.len()];
        wanted.cells.iter().filter_map(|&column| arrangements[0].own(column)).for_each(|own| is_wanted[own] = true);
        let parser = JsonParser::only(&own, is_wanted).refusing_other_keys(source.presumes_keys);
        let (wanted, sizing) = (wanted.clone(), *source.ctx.sizing());
        source.texts_of("jsonl", &texts, wanted.files(&arrangements), move |file, bytes, at, sink| {
            let mut parser = parser.clone();
            wanted.read_piece((&sizing, &arrangements[file]), at, sink, |at, rows| parser.parse_into(bytes, at, rows))
        })
    };
    Ok(Opened {
        columns: vec![columns; files.len()],
        first_rows,
        style: Format::Jsonl.into(),
        rows: None,
        scan: Box::new(scan),
    })
}

/// The keys up to the first line that is not valid, which the job reports, or that the sample cuts short.
fn first_keys<'a>(mut lines: impl Iterator<Item = &'a [u8]>) -> Vec<String> {
    let mut seen = HashSet::new();
    let mut keys = Vec::new();
    _ = lines.try_for_each(|line| json_keys(line, |key| keys.extend(seen.insert(key.to_owned()).then(|| key.into()))));
    keys.truncate(MOST_COLUMNS);
    keys
}

/// The keys of all lines, in the order in which they first appear.
fn find_keys(source: &Source, texts: Vec<Arc<Text>>) -> Result<Vec<String>> {
    let new_in_piece = source.texts::<str>("jsonl", texts, |_, bytes, at, sink| {
        let (mut seen, mut new) = (HashSet::<String, ahash::RandomState>::default(), Vec::new());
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
