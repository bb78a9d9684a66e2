//! What DataFusion's binder may refer to.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use brimful::Context;
use brimful_table::relation::Files;
use datafusion_common::config::ConfigOptions;
use datafusion_common::{Result, ScalarValue, TableReference, plan_err};
use datafusion_expr::planner::{ContextProvider, ExprPlanner, TypePlanner};
use datafusion_expr::{AggregateUDF, Expr, HigherOrderUDF, LogicalPlan, ScalarUDF, TableSource, WindowUDF};
use datafusion_sql::planner::{NullOrdering, ParserOptions, SqlToRel};
use datafusion_sql::sqlparser::ast::Statement;

use crate::expression::constant;
use crate::functions;
use crate::tables::Table;

pub struct Provider {
    ctx: Context,
    tables: HashMap<String, Arc<Table>>,
    /// All names of the catalog, for a message.
    known: Vec<String>,
    config: Arc<ConfigOptions>,
    planners: Vec<Arc<dyn ExprPlanner>>,
    scalars: HashMap<String, Arc<ScalarUDF>>,
    aggregates: HashMap<String, Arc<AggregateUDF>>,
    windows: HashMap<String, Arc<WindowUDF>>,
}

/// Each function under its name and its aliases.
fn by_name<F>(all: Vec<Arc<F>>, names: fn(&F) -> (&str, &[String])) -> HashMap<String, Arc<F>> {
    let mut found = HashMap::new();
    for function in all {
        let (name, aliases) = names(&function);
        for name in aliases.iter().map(String::as_str).chain([name]) {
            found.insert(name.to_owned(), function.clone());
        }
    }
    found
}

impl Provider {
    /// The `files` are those of the tables, by their numbers.
    pub fn new(ctx: &Context, tables: HashMap<String, Arc<Table>>, files: Vec<Files>, known: Vec<String>) -> Self {
        let mut config = ConfigOptions::default();
        // It moves the members of structs toward scans that could read them alone.
        config.optimizer.enable_leaf_expression_pushdown = false;
        Self {
            ctx: ctx.clone(),
            tables,
            known,
            config: config.into(),
            planners: functions::planners(files),
            scalars: by_name(functions::scalars(), |it| (it.name(), it.aliases())),
            aggregates: by_name(functions::aggregates(), |it| (it.name(), it.aliases())),
            windows: by_name(datafusion_functions_window::all_default_window_functions(), |it| {
                (it.name(), it.aliases())
            }),
        }
    }

    pub fn config(&self) -> &Arc<ConfigOptions> {
        &self.config
    }

    pub fn bind(&self, statement: Statement) -> Result<LogicalPlan> {
        let options = ParserOptions::new()
            .with_parse_float_as_decimal(true)
            .with_enable_ident_normalization(false)
            .with_map_string_types_to_utf8view(true)
            .with_collect_spans(true)
            .with_default_null_ordering(NullOrdering::NullsLast);
        SqlToRel::new_with_options(self, options).sql_statement_to_plan(statement)
    }
}

impl ContextProvider for Provider {
    fn get_table_source(&self, name: TableReference) -> Result<Arc<dyn TableSource>> {
        match self.tables.get(name.table()).filter(|_| name.schema().is_none()) {
            Some(table) => Ok(table.clone()),
            None => {
                let named = if self.known.is_empty() {
                    String::new()
                } else {
                    format!("the tables are {}, and ", self.known.join(", "))
                };
                plan_err!("there is no table {name}; {named}a path goes in single quotes")
            }
        }
    }

    /// `range` stops before its end, and `generate_series` after it.
    fn get_table_function_source(&self, name: &str, args: Vec<Expr>) -> Result<Arc<dyn TableSource>> {
        let name = name.to_lowercase();
        if !["range", "generate_series"].contains(&&*name) {
            return plan_err!(
                "the table function '{name}' is not supported; a file is read by its path in single quotes"
            );
        }
        let integer = |arg: &Expr| match constant(arg)? {
            value
                if value.data_type().is_integer()
                    && let ScalarValue::Int64(Some(value)) = value.cast_to(&DataType::Int64)? =>
            {
                Ok(value)
            }
            _ => plan_err!("the arguments of '{name}' in FROM must be integers"),
        };
        let (first, end, step) = match args.iter().map(integer).collect::<Result<Vec<_>>>()?[..] {
            [end] => (0, end, 1),
            [first, end] => (first, end, 1),
            [first, end, step] if step != 0 => (first, end, step),
            _ => return plan_err!("'{name}' takes an end, or a start, an end and perhaps a step that is not 0"),
        };
        let span = (i128::from(end) - i128::from(first)) * i128::from(step.signum()) + i128::from(name != "range");
        let count = (span.max(0) as u128).div_ceil(step.unsigned_abs().into()).min(u64::MAX.into()) as u64;
        let table = Table::series(&self.ctx, &name, first, step, count);
        Ok(Arc::new(table.map_err(crate::error::external)?))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &self.planners
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(Arc::new(functions::time::Times))
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        self.scalars.get(&name.to_lowercase()).cloned()
    }

    fn get_higher_order_meta(&self, _: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        self.aggregates.get(&name.to_lowercase()).cloned()
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        self.windows.get(&name.to_lowercase()).cloned()
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        &self.config
    }

    fn udf_names(&self) -> Vec<String> {
        self.scalars.keys().cloned().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udaf_names(&self) -> Vec<String> {
        self.aggregates.keys().cloned().collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        self.windows.keys().cloned().collect()
    }
}
