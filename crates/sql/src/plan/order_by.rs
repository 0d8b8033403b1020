//! `order by` and `limit`. An order is a last column with a sort key, and a limit is a filter on a rank.

use arrow::datatypes::DataType;
use datafusion_common::{DFSchema, TableReference};
use datafusion_expr::sqlparser::ast::{self, LimitClause, OrderBy, OrderByKind, Query, Spanned};
use datafusion_expr::utils::conjunction;
use datafusion_expr::{Expr, LogicalPlan, lit};
use tailrace_core::PlanError;

use super::select_list::item_named;
use crate::bind::binder::Binder;
use crate::bind::{column, sorted};
use crate::node::{self, Named};
use crate::sort_key;
use crate::text::Text;
use crate::types::Typed;
use crate::value::Value;
use crate::window::Analytic;

/// The sort key. A name or a place of one of `items` outranks a column.
pub(super) fn bind(binder: &mut Binder<'_>, order: &OrderBy, items: &[(String, Typed)]) -> Result<Expr, PlanError> {
    let order: Result<Vec<_>, _> = match &order.kind {
        OrderByKind::All(options) => items.iter().map(|(_, item)| sorted(item.expr.clone(), options)).collect(),
        OrderByKind::Expressions(order) => {
            order.iter().map(|by| sorted(item_or_bound(binder, &by.expr, items)?, &by.options)).collect()
        }
    };
    Ok(sort_key::call(&order?))
}

pub(super) fn item_or_bound(
    binder: &mut Binder<'_>,
    written: &ast::Expr,
    items: &[(String, Typed)],
) -> Result<Expr, PlanError> {
    Ok(item_named(binder.text, written, items)?.map_or_else(|| binder.bind(written), Ok)?.expr)
}

/// The column that holds a sort key.
pub(super) fn key_column(key: Expr, others: &[Named]) -> Named {
    let mut taken = others.iter().map(|(_, name, _)| name.clone()).collect();
    (
        Some(TableReference::bare("order by")),
        crate::words::free_name("sort key", &mut taken),
        Typed::new(key, DataType::Binary),
    )
}

/// Adds the sort key to rows that come from no one `select`.
pub(super) fn add(text: &Text<'_>, plan: LogicalPlan, order: &OrderBy) -> Result<LogicalPlan, PlanError> {
    let mut columns = node::columns(&plan);
    let items = Vec::from_iter(columns.iter().map(|(_, name, value)| (name.clone(), value.clone())));
    let mut binder = Binder::new(text, plan.schema(), &[]);
    let key = bind(&mut binder, order, &items)?;
    binder.refuse_aggregates("order by")?;
    columns.push(key_column(key, &columns));
    node::project(plan, columns)
}

/// Which rows a query keeps.
#[derive(Default)]
pub(super) struct Limit {
    skipped: i64,
    rows: Option<i64>,
    has_ties: bool,
}

impl Limit {
    pub(super) fn of(text: &Text<'_>, query: &Query) -> Result<Option<Self>, PlanError> {
        let count = |written: Option<&ast::Expr>| {
            let Some(written) = written else { return Ok(None) };
            match Binder::new(text, &DFSchema::empty(), &[]).bind(written)?.constant() {
                Some(Value::Int(count @ 0..)) => Ok(Some(count)),
                Some(Value::Null) => Ok(None),
                _ => Err(text.error(written.span(), "expected a number of rows")),
            }
        };
        let (mut rows, skipped) = match &query.limit_clause {
            None => (None, None),
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => (count(Some(limit))?, count(Some(offset))?),
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) if limit_by.is_empty() => {
                (count(limit.as_ref())?, count(offset.as_ref().map(|offset| &offset.value))?)
            }
            Some(_) => return Err(PlanError::new("`limit by` is not supported").hint("write `qualify row_number() …`")),
        };
        if let Some(fetch) = &query.fetch {
            if fetch.percent || (fetch.with_ties && skipped.is_some()) {
                return Err(PlanError::new("`fetch` takes no `percent`, and no `with ties` after an `offset`"));
            }
            rows = count(fetch.quantity.as_ref())?.or(Some(1));
        }
        let has_ties = query.fetch.as_ref().is_some_and(|fetch| fetch.with_ties);
        Ok(rows.or(skipped).map(|_| Self { skipped: skipped.unwrap_or(0), rows, has_ties }))
    }

    /// One row.
    pub(super) fn first() -> Self {
        Self { rows: Some(1), ..Self::default() }
    }

    /// Those rows of each partition, with one more column.
    pub(super) fn keep(
        &self,
        plan: LogicalPlan,
        partition: Vec<Expr>,
        order: Option<Expr>,
    ) -> Result<LogicalPlan, PlanError> {
        let name = if self.has_ties { "rank" } else { Analytic::ROW_NUMBER };
        let mut rank = Analytic::call(name, Vec::new(), DataType::Int64);
        rank.params.partition_by = partition;
        rank.params.order_by.extend(order.map(|key| key.sort(true, false)));
        let ranked = node::over(plan, vec![rank.into()])?;
        let rank = column(ranked.schema(), ranked.schema().fields().len() - 1).expr;
        let last = self.rows.map(|rows| rank.clone().lt_eq(lit(rows.saturating_add(self.skipped))));
        node::filter(
            ranked,
            conjunction(last.into_iter().chain((self.skipped > 0).then(|| rank.gt(lit(self.skipped))))),
        )
    }
}
