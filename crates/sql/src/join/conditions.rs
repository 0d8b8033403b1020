//! Where each condition of some joins, and of the `where` after them, is tested.
//!
//! One that looks at a single side is tested before the join, so fewer rows are looked up or held.

use std::ops::Range;

use arrow::datatypes::DataType;
use datafusion_common::DFSchema;
use datafusion_expr::utils::conjunction;
use datafusion_expr::{Expr, ExprSchemable, Join, LogicalPlan, Operator, lit};
use tailrace_core::PlanError;

use super::kind::Kind;
use super::parts::{parts, shifted, side_of};
use super::sides::{RIGHT, preserved};
use crate::function::structure::GET_FIELD;
use crate::node::filter;
use crate::rewrite::constant;

/// The rows of `plan` that meet `conditions`. `places` are those of its joins in the query, to refuse one at.
pub(crate) fn arrange(
    plan: LogicalPlan,
    conditions: Vec<Expr>,
    places: &[Option<Range<usize>>],
) -> Result<LogicalPlan, PlanError> {
    let (LogicalPlan::Join(join), Some((place, earlier))) = (&plan, places.split_last()) else {
        return filtered(plan, conditions);
    };
    let is_preserved = preserved(join);
    if is_preserved[RIGHT] && !matches!(Kind::of(join), Ok(Some(_))) {
        let left = arrange(join.left.as_ref().clone(), Vec::new(), earlier)?.into();
        return filtered(LogicalPlan::Join(Join { left, ..join.clone() }), conditions);
    }
    let (mut before, mut own, mut after) = ([Vec::new(), Vec::new()], Vec::new(), Vec::new());
    for part in parts(join) {
        match side_of(part, join) {
            Some(side) if !is_preserved[side] => before[side].push(part.clone()),
            _ => own.push(part.clone()),
        }
    }
    for condition in conditions {
        match side_of(&condition, join) {
            Some(side) if !is_preserved[1 - side] => before[side].push(condition),
            _ if is_preserved.contains(&true) => after.push(condition),
            _ => own.push(condition),
        }
    }
    let [left, right] = before;
    let join = Join {
        left: arrange(join.left.as_ref().clone(), left, earlier)?.into(),
        right: filtered(join.right.as_ref().clone(), right)?.into(),
        filter: conjunction(own).or(Some(lit(true))),
        ..join.clone()
    };
    Kind::of(&join).map_err(|error| place.iter().cloned().fold(error, PlanError::within))?;
    filtered(LogicalPlan::Join(join), after)
}

fn filtered(plan: LogicalPlan, conditions: Vec<Expr>) -> Result<LogicalPlan, PlanError> {
    filter(plan, conjunction(conditions))
}

/// Whether a condition only compares columns, constants and times, and so needs no guard.
pub(crate) fn cannot_fail(expr: &Expr, schema: &DFSchema) -> bool {
    use Operator::{And, Eq, Gt, GtEq, Lt, LtEq, NotEq, Or};
    let plain = |inner: &Expr| cannot_fail(inner, schema);
    match expr {
        Expr::Column(_) => true,
        _ if !expr.any_column_refs() => constant(expr.clone()).is_some(),
        Expr::BinaryExpr(binary) if matches!(binary.op, And | Or | Eq | NotEq | Lt | LtEq | Gt | GtEq) => {
            plain(&binary.left) && plain(&binary.right)
        }
        Expr::Between(between) => plain(&between.expr) && plain(&between.low) && plain(&between.high),
        Expr::InList(list) => plain(&list.expr) && list.list.iter().all(plain),
        Expr::Not(inner) | Expr::IsNull(inner) | Expr::IsNotNull(inner) => plain(inner),
        Expr::ScalarFunction(call) if call.name() == GET_FIELD => call.args.iter().all(plain),
        Expr::ScalarFunction(_) => Some(shifted(expr).0).is_some_and(|time| time != expr && plain(time)),
        Expr::Cast(cast) if *cast.field.data_type() == DataType::Int64 => {
            cast.expr.get_type(schema).is_ok_and(|from| from == DataType::Int32) && plain(&cast.expr)
        }
        _ => false,
    }
}
