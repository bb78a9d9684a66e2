//! The members of nested JSON, as in `route.origin`. Each gets the type that the commands would give it.

use std::fmt;
use std::sync::Arc;

use arrow::array::{AsArray, StringViewBuilder};
use arrow::datatypes::{DataType, Field};
use brimful::table::{Cell, Kind, RowBuilder, json_member};
use brimful_table::relation::Files;
use datafusion_common::{Column, DataFusionError, Result, TableReference};
use datafusion_expr::planner::{ExprPlanner, PlannerResult};
use datafusion_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, cast};

use crate::tables::JSON_SOURCE;

/// With the files of each table.
pub struct Members(pub Vec<Files>);

impl fmt::Debug for Members {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Members")
    }
}

fn external(error: brimful::Error) -> DataFusionError {
    DataFusionError::External(error.into())
}

impl ExprPlanner for Members {
    fn plan_compound_identifier(
        &self,
        field: &Field,
        qualifier: Option<&TableReference>,
        path: &[String],
    ) -> Result<PlannerResult<Vec<Expr>>> {
        let source = field.metadata().get(JSON_SOURCE).and_then(|source| source.split_once(' '));
        let numbers = source.and_then(|(table, column)| table.parse::<usize>().ok().zip(column.parse().ok()));
        let Some((table, column)) = numbers else { return Ok(PlannerResult::Original(Vec::new())) };
        let data_type = self.0[table].member_type(column, path).map_err(external)?;
        let member = Member { path: path.into(), signature: Signature::any(1, Volatility::Immutable) };
        let text = ScalarUDF::from(member).call(vec![Expr::Column(Column::from((qualifier, field)))]);
        Ok(PlannerResult::Planned(if data_type.is_string() { text } else { cast(text, data_type) }))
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
            let member = Some(row.finish().cell(0)).filter(|cell| !matches!(cell.kind, Kind::Null | Kind::Absent));
            members.append_option(member.map(|cell| String::from_utf8_lossy(cell.text)));
        }
        Ok(ColumnarValue::Array(Arc::new(members.finish())))
    }
}
