//! Tests by which a scan passes over files, row groups and rows. The rows that it does give must still be tested.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;
use brimful_formats::Bounds;

use super::arrangement::Arrangement;

/// A test of one column that every wanted row passes. Where it cannot tell, it answers `true`.
pub trait ColumnTest: Send + Sync {
    /// The column.
    fn column(&self) -> usize;

    /// Whether a `key=value` folder's value passes. It is empty for a null.
    fn passes_folder(&self, value: &str) -> bool;

    /// Whether a value within these bounds may pass.
    fn may_pass(&self, bounds: &Bounds) -> bool;

    /// Which of some values of the column may pass, unless it cannot tell.
    fn passing(&self, values: &ArrayRef) -> Option<BooleanBuffer>;
}

/// Gives the tests. A scan asks just before its stage, so they may come from an earlier stage of its job.
pub type Pruning = Arc<dyn Fn() -> Vec<Box<dyn ColumnTest>> + Send + Sync>;

impl Arrangement {
    /// Whether the folders of the file pass.
    pub fn passes(&self, tests: &[Box<dyn ColumnTest>]) -> bool {
        tests.iter().all(|test| self.constant(test.column()).is_none_or(|value| test.passes_folder(value)))
    }
}
