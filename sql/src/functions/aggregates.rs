//! The aggregates, as far as the binder has to know them. The table's own operators compute them.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion_common::{Result, ScalarValue, not_impl_err, plan_err};
use datafusion_expr::function::AccumulatorArgs;
use datafusion_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Expr, Signature, Volatility};

/// Those of DataFusion's whose types suit.
const ADOPTED: [&str; 11] = [
    "count",
    "min",
    "max",
    "first_value",
    "last_value",
    "bool_and",
    "bool_or",
    "grouping",
    "array_agg",
    "string_agg",
    "approx_distinct",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Form {
    /// Of numbers. That of integers or decimals has 38 digits.
    Sum,
    /// A double, of numbers.
    Statistic,
    /// The same with a share after the numbers.
    Quantile,
    /// How often a boolean is true.
    CountIf,
    /// One of the values of its first argument, of so many.
    Choice(usize),
}

const DECLARED: [(Form, &str, &[&str]); 13] = [
    (Form::Sum, "sum", &[]),
    (Form::Statistic, "avg", &["mean"]),
    (Form::Statistic, "median", &["approx_median"]),
    (Form::Statistic, "stddev", &["stddev_samp"]),
    (Form::Statistic, "stddev_pop", &[]),
    (Form::Statistic, "var_samp", &["variance", "var"]),
    (Form::Statistic, "var_pop", &[]),
    (Form::Quantile, "quantile_cont", &["percentile_cont", "percentile", "approx_percentile_cont"]),
    (Form::CountIf, "count_if", &["countif"]),
    (Form::Choice(1), "any_value", &["first"]),
    (Form::Choice(1), "last", &[]),
    (Form::Choice(2), "arg_min", &["min_by"]),
    (Form::Choice(2), "arg_max", &["max_by"]),
];

pub fn aggregates() -> Vec<Arc<AggregateUDF>> {
    let mut all = datafusion_functions_aggregate::all_default_aggregate_functions();
    all.retain(|function| ADOPTED.contains(&function.name()));
    for function in &mut all {
        let aliases: &[&str] = match function.name() {
            "array_agg" => &["list", "collect_list"],
            "string_agg" => &["listagg"],
            "approx_distinct" => &["approx_count_distinct"],
            _ => continue,
        };
        *function = Arc::new(AggregateUDF::clone(function).with_aliases(aliases.iter().copied()));
    }
    all.extend(DECLARED.map(|(form, name, aliases)| declared(form, name, aliases).into()));
    all
}

fn declared(form: Form, name: &'static str, aliases: &[&str]) -> AggregateUDF {
    let aliases = aliases.iter().map(ToString::to_string).collect();
    Declared { form, name, aliases, signature: Signature::user_defined(Volatility::Immutable) }.into()
}

/// The first value of a group that is not null.
pub fn any_value(value: Expr) -> Expr {
    declared(Form::Choice(1), "any_value", &[]).call(vec![value])
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Declared {
    form: Form,
    name: &'static str,
    aliases: Vec<String>,
    signature: Signature,
}

impl Declared {
    /// The type in which values of this one are added.
    fn number(&self, own: &DataType) -> Result<DataType> {
        match own {
            DataType::Null | DataType::Boolean => Ok(DataType::Int64),
            DataType::Decimal128(_, 0..) => Ok(own.clone()),
            _ if own.is_integer() => Ok(own.clone()),
            _ if own.is_numeric() => Ok(DataType::Float64),
            _ if own.is_string() => plan_err!(
                "'{}' needs numbers, and this is text; if some cells mean that there is no value, list them as missing, \
                or else use TRY_CAST",
                self.name
            ),
            _ => plan_err!("'{}' needs numbers, and not {own}", self.name),
        }
    }
}

impl AggregateUDFImpl for Declared {
    fn name(&self) -> &str {
        self.name
    }

    fn aliases(&self) -> &[String] {
        &self.aliases
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        match (self.form, types) {
            (Form::Sum | Form::Statistic, [own]) => Ok(vec![self.number(own)?]),
            (Form::Quantile, [own, _]) => Ok(vec![self.number(own)?, DataType::Float64]),
            (Form::CountIf, [DataType::Boolean | DataType::Null]) => Ok(vec![DataType::Boolean]),
            (Form::Choice(count), _) if types.len() == count => Ok(types.into()),
            _ => plan_err!("'{}' does not take these arguments", self.name),
        }
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(match (self.form, &self.coerce_types(types)?[0]) {
            (Form::Sum, &DataType::Decimal128(_, scale)) => DataType::Decimal128(38, scale),
            (Form::Sum, own) if own.is_integer() => DataType::Decimal128(38, 0),
            (Form::Sum | Form::Statistic | Form::Quantile, _) => DataType::Float64,
            (Form::CountIf, _) => DataType::Int64,
            (Form::Choice(_), own) => own.clone(),
        })
    }

    fn default_value(&self, data_type: &DataType) -> Result<ScalarValue> {
        if self.form == Form::CountIf { Ok(0i64.into()) } else { data_type.try_into() }
    }

    fn supports_within_group_clause(&self) -> bool {
        self.form == Form::Quantile
    }

    fn accumulator(&self, _: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        not_impl_err!("{} has no accumulator, since DataFusion does not run it", self.name)
    }
}
