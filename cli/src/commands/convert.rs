//! `convert`.

use brimful::Result;
use brimful::table::Format;

use crate::args::Convert;
use crate::session::Session;

pub fn convert(session: &Session<'_>, args: &Convert) -> Result<()> {
    let wants_table = session.style(Format::Lines.into()).format != Format::Lines;
    let source = session.open(&args.files, wants_table)?;
    if let Some(lines) = session.plain_lines(&source)? {
        return lines.save_lines(session.path());
    }
    let sheet = session.sheet(&source)?.filtered(&session.args.input.tests)?;
    session.save(sheet.select(&session.args.output.select)?, sheet.style)
}
