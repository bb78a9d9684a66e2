//! `group-by`.

use std::sync::Arc;

use brimful::table::{Columns, Format, Row, RowBuilder, Table, WriteOptions};
use brimful::{Context, Rdd, Result};

use super::sort::sorted;
use crate::aggregate::Aggregation;
use crate::args::GroupBy;
use crate::parts::{parts, push_part};
use crate::session::Session;
use crate::sheet::{Sheet, parse_list};
use crate::value::Field;

pub fn group_by(session: &Session<'_>, args: &GroupBy) -> Result<()> {
    let source = session.open(&args.files, !args.by.is_empty() || args.agg.iter().any(|spec| spec.contains(':')))?;
    let input = session.sheet(&source)?.filtered(&session.args.input.tests)?;
    let keys = parse_list(&args.by, |spec| input.field(spec))?;
    keys.iter().filter(|key| key.modifiers.as_number).try_for_each(Field::check_numbers)?;

    let like = if input.style.format == Format::Lines {
        Format::Csv.into()
    } else {
        WriteOptions { header: true, ..input.style }
    };
    let style = session.style(like);
    let keeps_text = matches!(style.format, Format::Csv | Format::Tsv) && style.decimal == input.style.decimal;
    let mut aggregation = Aggregation::new(keys, !keeps_text);
    parse_list(&args.agg, |spec| aggregation.add(spec, &input))?;

    let keys = aggregation.keys.iter().map(|key| (key.column.clone(), Some(key.index)));
    let (columns, sources): (Vec<_>, Vec<_>) =
        keys.chain(aggregation.measures.iter().map(|it| (it.column.clone(), it.source))).unzip();
    let table = Table {
        columns: Columns::from_iter(columns),
        rows: aggregate(&session.ctx, &input, Arc::new(aggregation.clone())),
    };
    let groups = input.derived(table, sources);

    let mut order = parse_list(&args.sort, |spec| groups.field(spec))?;
    order.iter().try_for_each(Field::check_order)?;
    let keys = aggregation.keys.iter().enumerate().filter(|_| !args.unordered);
    for (index, key) in keys {
        let mut key = groups.field_at(index, key.modifiers)?;
        key.modifiers.by_spelling = true;
        key.settle_order().filter(|_| args.sort.is_empty()).into_iter().for_each(|note| session.note(note));
        order.push(key);
    }
    let table = groups.through(&groups.selection(&session.args.output.select)?, order, |rows, order| {
        if order.is_empty() && args.top.is_none() { rows } else { sorted(&rows, order, args.top) }
    });
    session.save(table, like)
}

fn aggregate(ctx: &Context, input: &Sheet, aggregation: Arc<Aggregation>) -> Rdd<Row> {
    let (starter, rows) = (aggregation.clone(), input.rows(aggregation.needed_columns()).with_positions());
    let mut states = rows.flat_map_to_pairs(Default::default, move |buffers, &position, row, out| {
        Ok(starter.start(row, position, buffers, out)?)
    });
    if aggregation.keys.is_empty() {
        let nothing = ctx.parallelize([aggregation.nothing()]).flat_map_to_pairs(
            || (),
            |(), [key, state], out| {
                out.push_pair(&key[..], &state[..]);
                Ok(())
            },
        );
        states = states.union(&nothing);
    }
    let states = states.combine_by_key(aggregation.layout.clone());
    if !aggregation.lists_values() {
        return states.flat_map_with(RowBuilder::default, move |row, key, state, out| {
            aggregation.finish(key, state, Default::default(), row)?;
            out.push(row.finish());
            Ok(())
        });
    }
    let entries = states.flat_map_to_pairs(Vec::new, |both, key, state, out| {
        let (group, entry) = Aggregation::split_entry(key);
        both.clear();
        [entry, state].iter().for_each(|half| push_part(both, |out| out.extend_from_slice(half)));
        out.push_pair(group, &both[..]);
        Ok(())
    });
    let groups = entries.group_by_key_sorted(|both, order| {
        order.push(parts(both).next().unwrap_or_default());
        Ok(())
    });
    groups.flat_map_with(RowBuilder::default, move |row, key, entries, out| {
        aggregation.finish_listed(key, entries, row)?;
        out.push(row.finish());
        Ok(())
    })
}
