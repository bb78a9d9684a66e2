//! The commands that read data. Each is a short way to write a plan.

use std::cmp::Reverse;
use std::slice::from_ref;

use brimful::table::Format;
use brimful::{Error, JoinKind, Result, SortKey};
use brimful_table::lines::{self, Words};

use crate::args::{Convert, Distinct, GroupBy, Head, How, Join, Sort, WordCount};
use crate::session::Session;

pub fn word_count(session: &Session<'_>, args: &WordCount) -> Result<()> {
    let lines = session.lines(&args.files)?;
    session.asked_rows.set(args.top.unwrap_or(0));
    let words = Words { letters: args.letters, ignore_case: args.ignore_case };
    // The top words of those that pass a test are not among the top ones of all.
    let (top_before, top_after) = if session.args.input.tests.is_empty() { (args.top, None) } else { (None, args.top) };
    let counts = session.filtered(lines::count_words(&lines, words, top_before))?;
    session.save(&top_after.map_or(counts.clone(), |top| counts.head(top)))
}

pub fn group_by(session: &Session<'_>, args: &GroupBy) -> Result<()> {
    let source = session.open(&args.files, !args.by.is_empty() || args.agg.iter().any(|spec| spec.contains(':')))?;
    session.asked_rows.set(args.top.unwrap_or(0));
    let groups = session.filtered(session.scan(&source)?)?.group_by(&args.by, &args.agg)?;
    session.save(&match (args.unordered, args.top) {
        (false, top) => groups.sorted(&args.sort, top)?,
        (true, Some(top)) => groups.unordered().head(top),
        (true, None) => groups.unordered(),
    })
}

pub fn sort(session: &Session<'_>, args: &Sort) -> Result<()> {
    let names_columns = !args.by.is_empty() || !args.per.is_empty();
    let source = session.open(&args.files, names_columns)?;
    if let Some(lines) = session.plain_lines(&source)?.filter(|_| !names_columns) {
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
        return session.save_lines(&sorted);
    }
    session.asked_rows.set(args.top.unwrap_or(0));
    let sort = brimful_table::Sort { by: args.by.clone(), reverse: args.reverse, top: args.top, per: args.per.clone() };
    session.save(&session.filtered(session.scan(&source)?)?.sort(&sort)?)
}

pub fn distinct(session: &Session<'_>, args: &Distinct) -> Result<()> {
    let source = session.open(&args.files, !args.by.is_empty())?;
    if let Some(lines) = session.plain_lines(&source)?.filter(|_| args.by.is_empty()) {
        return session.save_lines(&lines::distinct(&lines, args.count, args.unordered));
    }
    let firsts = session.filtered(session.scan(&source)?)?.distinct_with(&args.by, args.count, args.unordered)?;
    // `--select` may place the count, which comes last otherwise.
    let mut selection = session.args.output.select.clone();
    if let Some(count) = firsts.columns()?.last().filter(|_| args.count && !selection.is_empty())
        && !firsts.select(&selection)?.columns()?.contains(count)
    {
        selection.push(count.name.clone());
    }
    session.save_columns(&firsts, &selection)
}

pub fn join(session: &Session<'_>, args: &Join) -> Result<()> {
    if args.left == *"-" && args.right == *"-" {
        return Err(Error::setting("only one side of a join can be standard input"));
    }
    let kind = match args.how {
        How::Inner => JoinKind::Inner,
        How::Left => JoinKind::Left,
        How::Right => JoinKind::Right,
        How::Full => JoinKind::Full,
        How::Semi => JoinKind::Semi,
        How::Anti => JoinKind::Anti,
    };
    session.rehearse(&[from_ref(&args.left), from_ref(&args.right)], |sides| {
        let is_known = |key: &&str| sides[0].join(&sides[1], &[key], kind).is_ok();
        let keys = Vec::from_iter(args.on.iter().flat_map(|list| list.split(',')).filter(is_known));
        sides[0].join(&sides[1], &keys, kind)
    });
    let encodings = session.args.input.encoding.as_deref().map(|both| both.split_once(',').unwrap_or((both, both)));
    let (left_encoding, right_encoding) = encodings.unzip();
    let open = |path, encoding| session.open_in(encoding, from_ref(path), true);
    let [left, right] = session.scan_sides([open(&args.left, left_encoding)?, open(&args.right, right_encoding)?])?;
    session.save(&session.filtered(left.join(&right, &args.on, kind)?)?)
}

pub fn convert(session: &Session<'_>, args: &Convert) -> Result<()> {
    let wants_table = session.style(Format::Lines.into()).format != Format::Lines;
    let source = session.open(&args.files, wants_table)?;
    match session.plain_lines(&source)? {
        Some(lines) => session.save_lines(&lines),
        None => session.save(&session.filtered(session.scan(&source)?)?),
    }
}

pub fn head(session: &Session<'_>, args: &Head) -> Result<()> {
    let wants_table = session.style(Format::Lines.into()).format != Format::Lines;
    let mut source = session.open(&args.files, wants_table)?;
    // Nothing says how far the rows that pass a test, or are not bad, will reach.
    if args.common.input.tests.is_empty() && args.common.input.rejects.is_none() {
        source = source.start(args.rows)?;
        if let Some(lines) = session.plain_lines(&source)? {
            let are_wanted = args.rows > 0;
            return session.save_lines(&lines.filter(move |_| are_wanted));
        }
    }
    session.asked_rows.set(args.rows);
    session.save(&session.filtered(session.scan(&source)?)?.head(args.rows))
}

pub fn describe(session: &Session<'_>, args: &Convert) -> Result<()> {
    let mut table = session.filtered(session.scan(&session.open(&args.files, true)?)?)?;
    if !args.common.output.select.is_empty() {
        table = table.select(&args.common.output.select)?;
    }
    let description = table.describe()?;
    session.keep_notes(&table);
    session.asked_rows.set(u64::MAX);
    session.save_columns(&description, &[])
}
