//! The parts of a join's condition.

use datafusion_common::{DFSchema, ScalarValue};
use datafusion_expr::utils::split_conjunction;
use datafusion_expr::{Expr, Join, Operator, lit};

use super::sides::{LEFT, RIGHT};
use crate::function::user::is_random;
use crate::rewrite::constant;

/// What a join's condition is made of, between its `and`s.
pub(super) fn parts(join: &Join) -> impl Iterator<Item = &Expr> {
    join.filter.iter().flat_map(split_conjunction).filter(|part| **part != lit(true))
}

/// The one side whose row decides the value of `expr`.
pub(super) fn side_of(expr: &Expr, join: &Join) -> Option<usize> {
    let side = |column| if join.left.schema().has_column(column) { LEFT } else { RIGHT };
    let mut sides = expr.column_refs().into_iter().map(side);
    sides.next().filter(|first| sides.all(|other| other == *first) && !is_random(expr))
}

/// The left and the right of a condition that equates a value of each side, and whether a null equals a null in it.
pub(crate) fn equality<'a>(condition: &'a Expr, left: &DFSchema, right: &DFSchema) -> Option<([&'a Expr; 2], bool)> {
    let (pair, op) = compared(condition, left, right)?;
    matches!(op, Operator::Eq | Operator::IsNotDistinctFrom).then_some((pair, op != Operator::Eq))
}

/// The left and the right of a condition that compares a value of each side, and its operator for them in that order.
pub(crate) fn compared<'a>(
    condition: &'a Expr,
    left: &DFSchema,
    right: &DFSchema,
) -> Option<([&'a Expr; 2], Operator)> {
    let Expr::BinaryExpr(test) = condition else { return None };
    let is_of = |expr: &Expr, side: &DFSchema| {
        expr.any_column_refs() && !is_random(expr) && expr.column_refs().into_iter().all(|it| side.has_column(it))
    };
    let pairs = [([&*test.left, &*test.right], test.op), ([&*test.right, &*test.left], test.op.swap()?)];
    pairs.into_iter().find(|([one, other], _)| is_of(one, left) && is_of(other, right))
}

/// What is left of `expr` without the fixed lengths of time that it adds, and their sum.
pub(super) fn shifted(expr: &Expr) -> (&Expr, i64) {
    let length = |expr: &Expr| match constant(expr.clone())? {
        ScalarValue::IntervalMonthDayNano(Some(length)) if length.months == 0 && length.nanoseconds % 1000 == 0 => {
            i64::from(length.days).checked_mul(DAY_MICROS)?.checked_add(length.nanoseconds / 1000)
        }
        _ => None,
    };
    let Expr::ScalarFunction(call) = expr else { return (expr, 0) };
    let (time, added) = match (call.name(), &call.args[..]) {
        ("+", [left, right]) if right.any_column_refs() => (right, length(left)),
        ("+", [left, right]) => (left, length(right)),
        ("-", [left, right]) => (left, length(right).map(i64::saturating_neg)),
        _ => return (expr, 0),
    };
    let sum = added.map(|added| (shifted(time), added)).map(|((time, sum), added)| (time, sum.saturating_add(added)));
    sum.filter(|(_, sum)| (-MAX_MICROS..=MAX_MICROS).contains(sum)).unwrap_or((expr, 0))
}

pub(super) const DAY_MICROS: i64 = 86_400_000_000;

/// A thousand years, which no sum of a time and its lags can overflow with.
pub(super) const MAX_MICROS: i64 = 365_250 * DAY_MICROS;
