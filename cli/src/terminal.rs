//! A result as a person reads it: aligned, cut to fit, and unable to send the terminal commands.

use brimful::Result;
use brimful_table::DataFrame;
use console::{Alignment, Term, measure_text_width, pad_str};

/// A result of so many rows is shown whole, since it is still near at hand once it has scrolled past.
const FEW_ROWS: u64 = 100;
const MOST_ROWS: u64 = 2000;
/// A column is not cut to less than this. Later columns are left out instead.
const NARROWEST: usize = 24;
const GAP: &str = "  ";

/// The text with its control characters, and those that turn its direction, written out.
fn harmless(text: impl Iterator<Item = char>) -> String {
    let mut shown = String::new();
    for letter in text {
        if letter.is_control() || matches!(letter, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}') {
            shown.extend(letter.escape_default());
        } else {
            shown.push(letter);
        }
    }
    shown
}

/// The same for a plain line, which keeps its tabs.
pub fn harmless_line(line: &[u8]) -> String {
    let line = String::from_utf8_lossy(line.strip_suffix(b"\r").unwrap_or(line));
    Vec::from_iter(line.split('\t').map(|part| harmless(part.chars()))).join("\t")
}

/// Narrows the widest columns, and then drops the last ones, until they fit in the `screen`.
fn fit(wanted: &[usize], screen: usize) -> Vec<usize> {
    let total = |widths: &[usize], most: usize| {
        widths.iter().map(|&width| width.min(most) + GAP.len()).sum::<usize>().saturating_sub(GAP.len())
    };
    let count = (2..=wanted.len()).rev().find(|&count| total(&wanted[..count], NARROWEST) <= screen).unwrap_or(1);
    let kept = &wanted[..count.min(wanted.len())];
    let most = (1..=screen).rev().find(|&most| total(kept, most) <= screen).unwrap_or(1);
    kept.iter().map(|&width| width.min(most)).collect()
}

/// Runs the table's job as far as its rows are shown, which is all of the `asked` ones.
pub fn render(table: &DataFrame, asked: u64) -> Result<String> {
    let (height, screen) = Term::stdout().size();
    let screen = usize::from(screen);
    let most_rows = asked.clamp(FEW_ROWS, MOST_ROWS);
    let first = table.head(most_rows + 1).to_rows()?;
    // No more of a row than this can be seen.
    let visible = move |cells: &mut dyn Iterator<Item = &[u8]>| {
        let mut narrowest = 0;
        let clipped = |cell| harmless(String::from_utf8_lossy(cell).chars().take(2 * screen));
        let has_room = |cell: &String| {
            let starts_inside = narrowest < screen;
            narrowest += measure_text_width(cell).min(NARROWEST) + GAP.len();
            starts_inside
        };
        Vec::from_iter(cells.map(clipped).take_while(has_room))
    };
    let header = visible(&mut first.columns.iter().map(|column| column.name.as_bytes()));
    let mut rows = first.rows.map(move |row| visible(&mut row.cells().map(|cell| cell.text))).collect()?;
    let has_more_rows = rows.len() as u64 > most_rows;
    if has_more_rows && asked < FEW_ROWS {
        rows.truncate(usize::from(height).saturating_sub(5).max(10));
    }
    rows.truncate(most_rows as usize);

    let known = rows.iter().map(Vec::len).fold(header.len(), usize::min);
    let cells = |column: usize| rows.iter().map(move |row| &row[column]);
    let widest = |column| cells(column).chain([&header[column]]).map(|cell| measure_text_width(cell)).max();
    let wanted = Vec::from_iter((0..known).map(|column| widest(column).unwrap_or(0).max(1)));
    let widths = fit(&wanted, screen);
    let is_number = |cell: &String| cell.is_empty() || cell.parse::<f64>().is_ok();
    let align = |column| if cells(column).all(is_number) { Alignment::Right } else { Alignment::Left };
    let alignments = Vec::from_iter((0..widths.len()).map(align));

    let rule = Vec::from_iter(widths.iter().map(|&width| "─".repeat(width)));
    let mut text = String::new();
    for row in [&header, &rule].into_iter().chain(&rows).filter(|_| !widths.is_empty()) {
        let padded = (0..widths.len()).map(|column| {
            let cut = (measure_text_width(&row[column]) > widths[column]).then_some("…");
            pad_str(&row[column], widths[column], alignments[column], cut)
        });
        text += Vec::from_iter(padded).join(GAP).trim_end();
        text.push('\n');
    }
    let cuts = [
        has_more_rows.then(|| format!("only the first {} rows", rows.len())),
        (widths.len() < first.columns.len())
            .then(|| format!("only {} of {} columns", widths.len(), first.columns.len())),
        widths.iter().zip(&wanted).any(|(width, wanted)| width < wanted).then(|| "long cells end in …".into()),
    ];
    let cuts = Vec::from_iter(cuts.into_iter().flatten());
    if !cuts.is_empty() {
        text += &format!("Cut to fit: {}.\nAdd --to csv to see all.\n", cuts.join(", "));
    }
    Ok(text)
}
