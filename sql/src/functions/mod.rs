//! The functions and operators of the language. Most are DataFusion's. Ours stand where its answer would surprise.

mod aggregates;
mod arithmetic;
mod guards;
mod json;
pub mod kernel;
mod operators;
pub mod time;

use std::sync::Arc;

pub use aggregates::{aggregates, any_value};
pub use arithmetic::checked;
use brimful_table::relation::Files;
use datafusion_expr::ScalarUDF;
use datafusion_expr::planner::ExprPlanner;
pub use guards::{SEVERAL_ROWS, only, opaque};
pub use json::JSON_SOURCE;

/// The functions whose arguments get one type.
pub const UNIFYING: [&str; 7] = ["coalesce", "nullif", "nvl", "nvl2", "greatest", "least", "make_array"];

pub fn scalars() -> Vec<Arc<ScalarUDF>> {
    let mut all = datafusion_functions::all_default_functions();
    all.extend(datafusion_functions_nested::all_default_nested_functions());
    all.push(json::items().into());
    all
}

/// What plans operators and special syntax, in the order in which they are asked. `files` are the query's tables.
pub fn planners(files: Vec<Files>) -> Vec<Arc<dyn ExprPlanner>> {
    vec![
        Arc::new(time::Times),
        Arc::new(operators::Operators),
        Arc::new(json::Members(files)),
        Arc::new(datafusion_functions::core::planner::CoreFunctionPlanner::default()),
        Arc::new(datafusion_functions_nested::planner::NestedFunctionPlanner),
        Arc::new(datafusion_functions_nested::planner::FieldAccessPlanner),
        Arc::new(datafusion_functions::datetime::planner::DatetimeFunctionPlanner),
        Arc::new(datafusion_functions::unicode::planner::UnicodeFunctionPlanner),
        Arc::new(datafusion_functions_aggregate::planner::AggregateFunctionPlanner),
        Arc::new(datafusion_functions_window::planner::WindowFunctionPlanner),
    ]
}
