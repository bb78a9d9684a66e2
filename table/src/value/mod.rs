//! How values compare and add. Typed values go by their types. A cell keeps its text, and is read as a number or a
//! date, by what its column's first rows show, only to compare or add it.

mod amount;
mod dates;
mod dictionary;
mod equality;
mod exact;
mod field;
mod literal;
mod notation;
mod order;
mod sample;

pub use dictionary::Dictionary;
pub use equality::{Equality, KeyForm, Keys};
pub use exact::Exact;
pub use field::{Field, Modifiers, Purpose};
pub use literal::{Literal, unquote};
pub use notation::{Conventions, Notation};
pub use order::{Order, OrderKeys, compare_short, infinity_of_key, key_of_infinity, ordered_bits};
pub use sample::Sample;
