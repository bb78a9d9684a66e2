//! The subqueries that the optimiser has not turned into joins. One that stands for a single value runs first, as a
//! job of its own, and becomes a constant by which scans can pass over rows.

use datafusion_common::ScalarValue;
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_expr::expr::{Exists, InSubquery};
use datafusion_expr::{Expr, Subquery};

use super::Lowering;
use crate::error::{QueryError, Result};
use crate::functions::SEVERAL_ROWS;

impl Lowering {
    /// From now on subqueries run, where they were taken as nulls. Returns whether there were any.
    pub fn start_running_subqueries(&mut self) -> bool {
        self.runs_subqueries = true;
        self.repeated.values_mut().for_each(|kept| *kept = None);
        !std::mem::take(&mut self.values).is_empty()
    }

    pub(super) fn without_subqueries(&mut self, expr: Expr) -> Result<Expr> {
        let mut failure = None;
        let replaced = expr.transform_up(|expr| {
            let value = match &expr {
                Expr::ScalarSubquery(subquery) if subquery.outer_ref_columns.is_empty() => self.value(subquery),
                Expr::ScalarSubquery(Subquery { spans, .. })
                | Expr::Exists(Exists { subquery: Subquery { spans, .. }, .. })
                | Expr::InSubquery(InSubquery { subquery: Subquery { spans, .. }, .. }) => {
                    let error = QueryError::new("a subquery of this form is not supported here; write it as a join");
                    let place = spans.first().map(|span| (span.start.line, span.start.column)).unwrap_or_default();
                    Err(error.at(place.0, place.1).into())
                }
                Expr::OuterReferenceColumn(_, column) => {
                    let message =
                        format!("a subquery that refers to {column} in this way is not supported; write it as a join");
                    Err(QueryError::new(message).near(&column.name).into())
                }
                _ => return Ok(Transformed::no(expr)),
            };
            Ok(match value {
                Ok(value) => Transformed::yes(Expr::Literal(value, None)),
                Err(error) => {
                    failure.get_or_insert(error);
                    Transformed::no(expr)
                }
            })
        })?;
        failure.map_or(Ok(replaced.data), Err)
    }

    fn value(&mut self, Subquery { subquery, .. }: &Subquery) -> Result<ScalarValue> {
        if let Some(value) = self.values.get(subquery) {
            return Ok(value.clone());
        }
        if brimful::cluster::is_member() {
            return Err(QueryError::new("a subquery that stands for one value cannot run on a cluster; join it").into());
        }
        let lowered = self.lower(subquery)?;
        let data_type = subquery.schema().field(0).data_type();
        let mut value = ScalarValue::try_from(data_type)?;
        if self.runs_subqueries {
            let batches = lowered.relation.limit(0, 2).named(&[""]).batches()?.collect::<brimful::Result<Vec<_>>>()?;
            match &batches[..] {
                [] => {}
                [batch] if batch.num_rows() == 1 => {
                    value = ScalarValue::try_from_array(batch.column(0), 0)?.cast_to(data_type)?;
                }
                _ => {
                    return Err(brimful::Error::data(SEVERAL_ROWS).into());
                }
            }
        }
        self.subqueries.push(lowered.clone().explained("Subquery", &[&lowered]).step);
        self.values.insert(subquery.clone(), value.clone());
        Ok(value)
    }
}
