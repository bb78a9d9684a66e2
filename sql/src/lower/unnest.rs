//! `unnest`, which makes rows of a list and columns of a struct.

use arrow::datatypes::DataType;
use datafusion_common::NullHandling;
use datafusion_expr::{Expr, Unnest};
use datafusion_functions::core::expr_ext::FieldAccessor;

use super::{Lowered, Lowering};
use crate::error::{Result, unsupported};

impl Lowering {
    pub(super) fn unnest(&mut self, input: &Lowered, plan: &Unnest) -> Result<Lowered> {
        /// A guess at the length of a list.
        const ITEMS: f64 = 5.0;
        let mut rows = input.clone();
        let mut items = Vec::from_iter(plan.list_type_columns.iter().map(|(column, _)| *column));
        let deepest = plan.list_type_columns.iter().map(|(_, list)| list.depth).max().unwrap_or(0);
        if plan.list_type_columns.iter().any(|(_, list)| list.depth != deepest) {
            return unsupported("unnesting lists to different depths at once", "unnest");
        }
        let fewest = match plan.options.null_handling {
            NullHandling::Drop => 0,
            NullHandling::PreserveAndExpandEmpty => 1,
            NullHandling::Preserve => return unsupported("an unnest that keeps null lists alone", "unnest"),
        };
        for _ in 0..deepest {
            let item_type = |&list: &usize| match rows.schema.field(list).data_type() {
                DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
                    item.data_type().clone()
                }
                other => other.clone(),
            };
            let types = items.iter().map(item_type).collect();
            let relation = rows.relation.unnest(&items, fewest)?;
            items = self.widen(&mut rows, relation, types)?;
            rows.estimate.rows *= ITEMS;
        }
        let mut exprs: Vec<Expr> = Vec::new();
        for (column, field) in input.schema.fields().iter().enumerate() {
            let own = plan.list_type_columns.iter().zip(&items).filter(|((list, _), _)| *list == column);
            let own = Vec::from_iter(own.map(|(_, &item)| rows.column(item)));
            match field.data_type() {
                DataType::Struct(members) if plan.struct_type_columns.contains(&column) => {
                    exprs.extend(members.iter().map(|member| input.column(column).field(member.name())));
                }
                _ if own.is_empty() => exprs.push(input.column(column)),
                _ => exprs.extend(own),
            }
        }
        self.project(&rows, &exprs, &plan.schema)
    }
}
