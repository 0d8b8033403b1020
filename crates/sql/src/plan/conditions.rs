//! The parts of a condition, and which of them may be tested early.

use arrow::datatypes::DataType;
use datafusion_common::DFSchema;
use datafusion_common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion_expr::utils::{split_binary, split_conjunction};
use datafusion_expr::{Expr, ExprSchemable, Operator, lit};

use crate::function::structure::GET_FIELD;
use crate::function::user::is_random;
use crate::rewrite::constant;
use crate::types::digits;

/// What a condition is made of between its `and`s, after any part that all branches of an `or` share.
pub(super) fn parts(condition: Option<&Expr>, schema: &DFSchema) -> Vec<Expr> {
    let mut parts = Vec::new();
    for part in condition.into_iter().flat_map(split_conjunction).filter(|part| **part != lit(true)) {
        let branches = Vec::from_iter(split_binary(part, Operator::Or).into_iter().map(split_conjunction));
        let is_shared =
            |own: &&Expr| branches[1..].iter().all(|branch| branch.contains(own)) && is_infallible(own, schema);
        parts.extend(branches[0].iter().copied().filter(|own| branches.len() > 1 && is_shared(own)).cloned());
        parts.push(part.clone());
    }
    parts
}

/// Whether the rows of a relation with these columns decide `expr`.
pub(super) fn is_of(expr: &Expr, schema: &DFSchema) -> bool {
    !is_random(expr) && expr.column_refs().into_iter().all(|column| schema.has_column(column))
}

/// Whether a condition is never true where all the columns of a relation are null.
pub(super) fn rejects_nulls(condition: &Expr, schema: &DFSchema) -> bool {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    fn is_null(value: &Expr, schema: &DFSchema) -> bool {
        match value {
            Expr::Column(column) => schema.has_column(column),
            Expr::Cast(cast) => is_null(&cast.expr, schema),
            Expr::ScalarFunction(call) => {
                matches!(call.name(), "+" | "-" | "*" | "/") && call.args.iter().any(|arg| is_null(arg, schema))
            }
            _ => false,
        }
    }
    match condition {
        Expr::BinaryExpr(test) if matches!(test.op, Eq | NotEq | Lt | LtEq | Gt | GtEq) => {
            is_null(&test.left, schema) || is_null(&test.right, schema)
        }
        Expr::IsNotNull(value) => is_null(value, schema),
        _ => false,
    }
}

/// Whether `expr` fails for no row, and so needs no guard.
pub(super) fn is_infallible(expr: &Expr, schema: &DFSchema) -> bool {
    let visit = expr.apply(|part| {
        let is_safe = match part {
            Expr::Column(_) | Expr::OuterReferenceColumn(..) | Expr::Literal(..) => true,
            _ if constant(part.clone()).is_some() => return Ok(TreeNodeRecursion::Jump),
            Expr::BinaryExpr(binary) => !binary.op.is_numerical_operators(),
            Expr::Between(_) | Expr::InList(_) | Expr::Not(_) | Expr::IsNull(_) | Expr::IsNotNull(_) => true,
            Expr::IsTrue(_) | Expr::IsNotTrue(_) | Expr::IsFalse(_) | Expr::IsNotFalse(_) | Expr::Case(_) => true,
            Expr::Cast(cast) => is_widening(&cast.expr.get_type(schema)?, cast.field.data_type()),
            Expr::ScalarFunction(call) => match call.name() {
                "like" | "ilike" => call.args[1..].iter().all(|arg| constant(arg.clone()).is_some()),
                name => matches!(name, GET_FIELD | "coalesce" | "lower" | "upper"),
            },
            _ => false,
        };
        Ok(if is_safe { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Stop })
    });
    visit.is_ok_and(|visit| visit != TreeNodeRecursion::Stop)
}

fn is_widening(from: &DataType, to: &DataType) -> bool {
    match (digits(from), digits(to)) {
        (Some(from), Some(to)) => from.0 <= to.0 && from.1 <= to.1,
        _ => from.is_numeric() && *to == DataType::Float64,
    }
}
