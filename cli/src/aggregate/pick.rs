//! Aggregates that pick one cell. Its bytes are a key, its text, its kind and its length, and none at all mean that
//! there has been no cell. The lowest key wins, and then the text decides.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use brimful::table::{Cell, Kind, Row, is_missing_word};
use brimful::{Position, Result};

use crate::value::{Field, Order};

#[derive(Clone)]
pub enum Pick {
    /// The least cell in the field's order, with whether the column has shown text (1) or numbers (2).
    Least(Field, Arc<AtomicU8>),
    /// The cell of the first row or of the last, of those where it is not missing unless `any`.
    End { field: Field, last: bool, any: bool },
}

fn push_cell(cell: Cell<'_>, out: &mut Vec<u8>) {
    out.extend_from_slice(cell.text);
    out.push(cell.kind as u8);
    out.extend_from_slice(&(cell.text.len() as u32).to_le_bytes());
}

impl Pick {
    pub fn least(field: Field) -> Self {
        let shown = field.starts_with_number.map_or(0, |is_number| 1 + u8::from(is_number));
        Self::Least(field, Arc::new(shown.into()))
    }

    pub fn field(&self) -> &Field {
        let (Self::Least(field, _) | Self::End { field, .. }) = self;
        field
    }

    /// The cell that was picked.
    pub fn cell(bytes: &[u8]) -> Cell<'_> {
        let Some((rest, &[kind, a, b, c, d])) = bytes.split_last_chunk() else { return Cell::NULL };
        Cell { kind: Kind::from_byte(kind), text: &rest[rest.len() - u32::from_le_bytes([a, b, c, d]) as usize..] }
    }

    /// Whether `new` takes the place of `kept`.
    pub fn wins(&self, new: &[u8], kept: &[u8]) -> bool {
        if new.is_empty() || kept.is_empty() {
            return !new.is_empty();
        }
        let [(new_key, new), (kept_key, kept)] = [new, kept].map(|bytes| {
            let text = Self::cell(bytes).text;
            (&bytes[..bytes.len() - text.len() - 5], text)
        });
        // Among dates, what is no date has no key, and comes last.
        let by_key = (new_key.is_empty(), new_key).cmp(&(kept_key.is_empty(), kept_key));
        by_key.then_with(|| if self.field().modifiers.descending { kept.cmp(new) } else { new.cmp(kept) }).is_lt()
    }

    /// Appends the bytes for one row.
    pub fn start(&self, row: &Row, position: Position, out: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::Least(field, shown) => {
                let Some(cell) = field.cell(row).filter(|cell| !is_missing_word(cell.text)) else { return Ok(()) };
                let order = field.order_of(cell)?;
                let class = 1 + u8::from(matches!(order, Order::Number(_)));
                if shown.load(Relaxed) != class
                    && shown.compare_exchange(0, class, Relaxed, Relaxed).is_err_and(|other| other != class)
                {
                    let why =
                        format!("but mixes numbers and text; compare all as text with {}:text", field.column.name);
                    return Err(field.unfit(cell, &why));
                }
                if field.modifiers.any_case || !matches!(order, Order::Text(_)) {
                    field.write_order(&order, out);
                }
                push_cell(cell, out);
            }
            &Self::End { ref field, last, any } => {
                if any || field.cell(row).is_some() {
                    out.extend_from_slice(&if last { !position.to_bits() } else { position.to_bits() }.to_be_bytes());
                    push_cell(row.cell(field.index), out);
                }
            }
        }
        Ok(())
    }
}
