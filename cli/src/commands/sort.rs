//! `sort`.

use std::cmp::Reverse;

use brimful::table::{Format, Row};
use brimful::{BoxError, Key, Rdd, Record, Result, SortKey};

use crate::args::Sort;
use crate::parts::{parts, push_part};
use crate::session::Session;
use crate::sheet::parse_list;
use crate::value::{Field, Order, equality_key};

pub fn sort(session: &Session<'_>, args: &Sort) -> Result<()> {
    let source = session.open(&args.files, !args.by.is_empty() || !args.per.is_empty())?;
    if let Some(lines) = session.plain_lines(&source)?.filter(|_| args.by.is_empty() && args.per.is_empty()) {
        let reversed = |line: &[u8], key: &mut SortKey<'_>| {
            key.push(Reverse(line));
            Ok(())
        };
        let sorted = match (args.reverse, args.top) {
            (false, None) => lines.sort(),
            (false, Some(top)) => lines.least(top),
            (true, None) => lines.sort_with(reversed),
            (true, Some(top)) => lines.least_with(top, reversed),
        };
        return sorted.save_lines(session.path());
    }

    let sheet = session.sheet(&source)?.filtered(&session.args.input.tests)?;
    let mut keys = sheet.fields_or_all(&args.by)?;
    for key in &mut keys {
        key.modifiers.as_text |= args.by.is_empty() && sheet.style.format == Format::Lines;
        key.modifiers.descending ^= args.reverse;
        key.check_order()?;
    }
    let (key_count, groups) = (keys.len(), parse_list(&args.per, |spec| sheet.field(spec))?);
    let table =
        sheet.through(&sheet.selection(&session.args.output.select)?, [keys, groups].concat(), |rows, mut keys| {
            let groups = keys.split_off(key_count);
            match args.top {
                Some(top) if !groups.is_empty() => top_of_each(&rows, groups, keys, top),
                top => sorted(&rows, keys, top),
            }
        });
    session.save(table, sheet.style)
}

#[inline(always)]
fn write_order(keys: &[Field], row: &Row, order: &mut SortKey<'_>) -> Result<(), BoxError> {
    let mut has_ties = false;
    for key in keys {
        let value = key.order_of(row.cell(key.index))?;
        has_ties |= key.modifiers.by_spelling && !matches!(value, Order::Text(_));
        order.push_with(|out| key.write_order(&value, out));
    }
    for key in keys.iter().filter(|key| has_ties && key.modifiers.by_spelling) {
        order.push(row.cell(key.index).text);
    }
    Ok(())
}

/// The rows in order, or the `top` ones.
pub fn sorted(rows: &Rdd<Row>, keys: Vec<Field>, top: Option<u64>) -> Rdd<Row> {
    let order = move |row: &Row, order: &mut SortKey<'_>| write_order(&keys, row, order);
    match top {
        Some(top) => rows.least_with(top, order),
        None => rows.sort_with(order),
    }
}

/// The rows of the whole sort that are among the `top` of their group. A row travels after its place in that sort.
fn top_of_each(rows: &Rdd<Row>, groups: Vec<Field>, keys: Vec<Field>, top: u64) -> Rdd<Row> {
    let placed =
        rows.with_positions().flat_map_to_pairs(<[Vec<u8>; 2]>::default, move |[group, placed], position, row, out| {
            let (group, _) = equality_key(&groups, row, group)?;
            placed.clear();
            push_part(placed, |place| {
                keys.iter().try_for_each(|key| {
                    key.order_of(row.cell(key.index)).map(|value| key.write_order(&value, place))
                })?;
                position.write_key(place, false);
                Ok::<_, brimful::Error>(())
            })?;
            let row = row.as_bytes();
            push_part(placed, |out| out.extend_from_slice(row));
            out.push_pair(group, &placed[..]);
            Ok(())
        });
    let by_place = |placed: &[u8], order: &mut SortKey<'_>| {
        order.push_with(|out| out.extend_from_slice(parts(placed).next().unwrap_or_default()));
        Ok(())
    };
    let kept = placed.group_by_key_sorted(by_place).flat_map_with(
        || (),
        move |(), _, placed, out| {
            let mut rank = 0;
            Ok(placed.try_for_each(|placed| {
                rank += 1;
                if rank <= top {
                    out.push(placed);
                }
                Ok(())
            })?)
        },
    );
    kept.sort_with(by_place).try_flat_map(|placed, out| {
        out.push(Row::decode(parts(placed).nth(1).unwrap_or_default())?);
        Ok(())
    })
}
