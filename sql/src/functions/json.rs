//! The members of nested JSON, as in `route.origin`, and its arrays. Each gets the type that the commands would give it.

use std::any::Any;
use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use arrow::array::{AsArray, ListBuilder, StringViewBuilder};
use arrow::datatypes::{DataType, Field};
use brimful::table::{Cell, Kind, RowBuilder, json_items, json_member};
use brimful_table::relation::Files;
use datafusion_common::{Column, DFSchema, ExprSchema, Result, TableReference, plan_err};
use datafusion_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr, RawFieldAccessExpr, RawScalarExpr};
use datafusion_expr::{
    ColumnarValue, Expr, ExprSchemable, GetFieldAccess, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility, cast,
};
use datafusion_sql::sqlparser::ast::BinaryOperator;

use super::kernel;
use crate::error::external;

/// Marks a column of JSON with the number of its table and its own.
pub const JSON_SOURCE: &str = "brimful.json";

/// With the files of each table.
pub struct Members(pub Vec<Files>);

impl fmt::Debug for Members {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Members")
    }
}

/// A value in a column of JSON.
struct Place {
    /// The numbers of the table and of the column.
    source: (usize, usize),
    column: Expr,
    path: Vec<String>,
}

impl Place {
    fn of_column(field: &Field, column: Expr) -> Option<Self> {
        let (table, number) = field.metadata().get(JSON_SOURCE)?.split_once(' ')?;
        Some(Self { source: (table.parse().ok()?, number.parse().ok()?), column, path: Vec::new() })
    }

    /// That of a column of JSON, or of a member that is text or nested.
    fn of(expr: &Expr, schema: &DFSchema) -> Option<Self> {
        match expr {
            Expr::Column(column) => Self::of_column(schema.field_from_column(column).ok()?, expr.clone()),
            Expr::OuterReferenceColumn(field, _) => Self::of_column(field, expr.clone()),
            Expr::ScalarFunction(call) => {
                let member: &Member = (&**call.func.inner() as &dyn Any).downcast_ref()?;
                Some(Self::of(&call.args[0], schema)?.down(&member.path))
            }
            _ => None,
        }
    }

    fn down(mut self, path: &[String]) -> Self {
        self.path.extend_from_slice(path);
        self
    }
}

fn member_text(document: Expr, path: Vec<String>) -> Expr {
    ScalarUDF::from(Member { path, signature: Signature::any(1, Volatility::Immutable) }).call(vec![document])
}

/// A key or a position that is written out.
fn written_step(expr: &Expr) -> Option<String> {
    expr.as_literal().filter(|step| !step.is_null()).map(ToString::to_string).filter(|step| !step.starts_with('-'))
}

fn text_of(cell: Cell<'_>) -> Option<Cow<'_, str>> {
    (!matches!(cell.kind, Kind::Null | Kind::Absent)).then(|| String::from_utf8_lossy(cell.text))
}

fn list_of(item: DataType) -> DataType {
    DataType::new_list(item, true)
}

/// `json_items`, which gives the items of a JSON array as a list of text, and any other list as it is.
pub fn items() -> ScalarUDF {
    kernel::function("json_items", list_of(DataType::Utf8View), |args| {
        let mut lists = ListBuilder::new(StringViewBuilder::new());
        let mut builder = RowBuilder::default();
        for array in arrow::compute::cast(&args[0], &DataType::Utf8View)?.as_string_view() {
            json_items(array.unwrap_or("[]"), &mut builder).map_err(external)?;
            let row = builder.finish();
            lists.values().extend((0..row.len()).map(|item| text_of(row.cell(item))));
            lists.append(array.is_some());
        }
        Ok(Arc::new(lists.finish()))
    })
}

impl Members {
    fn type_at(&self, place: &Place) -> Result<DataType> {
        self.0[place.source.0].member_type(place.source.1, &place.path).map_err(external)
    }

    fn value_at(&self, place: Place) -> Result<Expr> {
        let data_type = self.type_at(&place)?;
        let text = member_text(place.column, place.path);
        Ok(if data_type.is_string() { text } else { cast(text, data_type) })
    }

    /// An array as a list. The items get the type of the first ones, where a cast to it fails and never rounds.
    fn list_at(&self, array: Expr, place: Place) -> Result<Expr> {
        let texts = items().call(vec![array]);
        Ok(match self.type_at(&place.down(&["1".into()]))? {
            item @ (DataType::Boolean | DataType::Int64 | DataType::Float64) => cast(texts, list_of(item)),
            _ => texts,
        })
    }
}

impl ExprPlanner for Members {
    fn plan_compound_identifier(
        &self,
        field: &Field,
        qualifier: Option<&TableReference>,
        path: &[String],
    ) -> Result<PlannerResult<Vec<Expr>>> {
        Ok(match Place::of_column(field, Expr::Column(Column::from((qualifier, field)))) {
            Some(place) => PlannerResult::Planned(self.value_at(place.down(path))?),
            None => PlannerResult::Original(Vec::new()),
        })
    }

    fn plan_field_access(
        &self,
        mut raw: RawFieldAccessExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawFieldAccessExpr>> {
        let Some(place) = Place::of(&raw.expr, schema) else { return Ok(PlannerResult::Original(raw)) };
        let step = match &raw.field_access {
            GetFieldAccess::NamedStructField { name } => Some(name.to_string()),
            GetFieldAccess::ListIndex { key } => written_step(key),
            GetFieldAccess::ListRange { .. } => None,
        };
        if let Some(step) = step {
            return Ok(PlannerResult::Planned(self.value_at(place.down(&[step]))?));
        }
        raw.expr = self.list_at(raw.expr, place)?;
        Ok(PlannerResult::Original(raw))
    }

    /// `document ->> 'key'` is the text of a member, in any text that is JSON.
    fn plan_binary_op(&self, raw: RawBinaryExpr, _: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        let Some(step) = written_step(&raw.right).filter(|_| raw.op == BinaryOperator::LongArrow) else {
            return Ok(PlannerResult::Original(raw));
        };
        let path = match step.strip_prefix("$.") {
            Some(path) if path.contains(['[', '*', '"']) => return plan_err!("a path after ->> may have only keys"),
            Some(path) => path.split('.').map(String::from).collect(),
            None if raw.right.as_literal().is_some_and(|step| step.data_type().is_integer()) => {
                return plan_err!("->> takes a key; for an item of an array, write json_items(array)[position]");
            }
            None => vec![step],
        };
        Ok(PlannerResult::Planned(member_text(cast(raw.left, DataType::Utf8View), path)))
    }

    /// A function of lists takes an array of JSON too.
    fn plan_scalar(&self, mut raw: RawScalarExpr, schema: &DFSchema) -> Result<PlannerResult<RawScalarExpr>> {
        let name = raw.func.name();
        let takes_list = name.starts_with("array_") && name != "array_repeat" && name != "array_prepend";
        let Some(first) = raw.args.first_mut() else { return Ok(PlannerResult::Original(raw)) };
        if (takes_list || ["json_items", "cardinality"].contains(&name))
            && let Some(place) = Place::of(first, schema)
        {
            *first = self.list_at(std::mem::take(first), place)?;
        }
        if name == "json_items" && !first.get_type(schema)?.is_string() {
            return Ok(PlannerResult::Planned(std::mem::take(first)));
        }
        Ok(PlannerResult::Original(raw))
    }
}

/// The text of what a path leads to.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Member {
    path: Vec<String>,
    signature: Signature,
}

impl ScalarUDFImpl for Member {
    fn name(&self) -> &str {
        "member"
    }

    /// As the binder names a member of a struct.
    fn schema_name(&self, args: &[Expr]) -> Result<String> {
        Ok(self.path.iter().fold(args[0].schema_name().to_string(), |name, member| format!("{name}[{member}]")))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Utf8View)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let documents = call.args[0].to_array(call.number_rows)?;
        let mut members = StringViewBuilder::new();
        let mut row = RowBuilder::default();
        for document in documents.as_string_view() {
            let whole = document.map_or(Cell::NULL, |text| Cell { kind: Kind::Json, text: text.as_bytes() });
            json_member(whole, &self.path, &mut row).map_err(external)?;
            members.append_option(text_of(row.finish().cell(0)));
        }
        Ok(ColumnarValue::Array(Arc::new(members.finish())))
    }
}
