//! From a typed expression to one that runs, and gives the exact answer or fails.
//!
//! DataFusion's arithmetic wraps, its casts cut, and its `and` and `or` guard only when that is faster. Each is
//! swapped for one of ours.

mod arithmetic;
mod cast;
mod functions;
mod guard;
mod kernel;

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Schema, TimeUnit};
use datafusion_common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion_common::{DFSchema, DFSchemaRef, Result, ScalarValue, plan_err};
use datafusion_expr::execution_props::ExecutionProps;
use datafusion_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion_expr::{Expr, ExprSchemable, Operator, binary_expr};
use datafusion_optimizer::analyzer::type_coercion::TypeCoercionRewriter;
use datafusion_physical_expr::expressions::Literal;
use datafusion_physical_expr::{PhysicalExpr, create_physical_expr};
use tailrace_core::schema::timestamp;

pub(crate) use self::cast::check_cast;
pub(crate) use self::functions::own_functions;
pub(crate) use self::kernel::{Kernel, Suspects};

/// Functions that have no kernel, and stand for a `case` or a cast.
const SHORTHANDS: [&str; 7] =
    ["coalesce", "nvl", "nvl2", "arrow_cast", "arrow_try_cast", "cast_to_type", "try_cast_to_type"];
const COMPARISONS: [Operator; 6] =
    [Operator::Eq, Operator::NotEq, Operator::Lt, Operator::LtEq, Operator::Gt, Operator::GtEq];
/// `coalesce` repeats its arguments when written out, so nesting it doubles its size each time.
const MAX_SHORTHAND_SIZE: usize = 20_000;

/// An expression whose value is wanted.
pub(crate) fn value(expr: Expr, schema: &DFSchemaRef) -> Result<Arc<dyn PhysicalExpr>> {
    guard::value(exact(expr, schema)?)
}

/// An expression of which it only matters whether it is true.
pub(crate) fn condition(expr: Expr, schema: &DFSchemaRef) -> Result<Arc<dyn PhysicalExpr>> {
    guard::condition(exact(expr, schema)?)
}

/// The value of an expression that has the same one for every row.
pub(crate) fn constant(expr: Expr) -> Option<ScalarValue> {
    let no_columns = DFSchema::empty().into();
    let expr = expr.rewrite(&mut TypeCoercionRewriter::new(&DFSchema::empty())).ok()?.data;
    exact(expr, &no_columns).ok()?.downcast_ref::<Literal>().map(|literal| literal.value().clone())
}

fn exact(expr: Expr, schema: &DFSchemaRef) -> Result<Arc<dyn PhysicalExpr>> {
    let expr = expr.transform_up(|expr| write_out(expr, schema).map(Transformed::yes))?.data;
    let expr = expr.transform_up(|expr| Ok(Transformed::yes(fold(checked(expr, schema)?))))?.data;
    physical(&expr, schema)
}

fn physical(expr: &Expr, schema: &DFSchema) -> Result<Arc<dyn PhysicalExpr>> {
    create_physical_expr(expr, schema, &ExecutionProps::new(), &Default::default())
}

fn write_out(expr: Expr, schema: &DFSchemaRef) -> Result<Expr> {
    match expr {
        Expr::Alias(alias) => Ok(*alias.expr),
        Expr::BinaryExpr(binary) if COMPARISONS.contains(&binary.op) => {
            Ok(compare(*binary.left, binary.op, *binary.right, schema))
        }
        Expr::Between(between) => {
            let low = compare(*between.expr.clone(), Operator::GtEq, *between.low, schema);
            let both = low.and(compare(*between.expr, Operator::LtEq, *between.high, schema));
            bounded(if between.negated { !both } else { both })
        }
        Expr::ScalarFunction(call) if SHORTHANDS.contains(&call.name()) => {
            let context = SimplifyContext::builder().with_schema(schema.clone()).build();
            match call.func.simplify(call.args, &context)? {
                ExprSimplifyResult::Simplified(expr) => bounded(expr),
                ExprSimplifyResult::Original(args) => Ok(call.func.call(args)),
            }
        }
        other => Ok(other),
    }
}

/// DataFusion compares a date with a timestamp in nanoseconds, which end in 2262, well before the usual 9999-12-31.
fn compare(left: Expr, op: Operator, right: Expr, schema: &DFSchema) -> Expr {
    let in_micros = |side: &Expr| match side {
        Expr::Cast(cast) if matches!(cast.field.data_type(), DataType::Timestamp(TimeUnit::Nanosecond, _)) => {
            let from = cast.expr.get_type(schema).ok()?;
            (from == DataType::Date32 || from == timestamp())
                .then(|| datafusion_expr::cast(*cast.expr.clone(), timestamp()))
        }
        _ => None,
    };
    let (left, right) = in_micros(&left).zip(in_micros(&right)).unwrap_or((left, right));
    binary_expr(left, op, right)
}

fn bounded(expr: Expr) -> Result<Expr> {
    let mut size = 0;
    expr.apply(|_| {
        size += 1;
        Ok(TreeNodeRecursion::Continue)
    })?;
    if size > MAX_SHORTHAND_SIZE {
        return plan_err!("`coalesce` or `between` is nested too deep; write `coalesce(a, b, c)`, or use a CTE");
    }
    Ok(expr)
}

fn checked(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    use Operator::{Divide, Minus, Modulo, Multiply, Plus};
    let is_number = |expr: &Expr| expr.get_type(schema).map(|kind| kind.is_numeric());
    Ok(match expr {
        Expr::BinaryExpr(ref binary)
            if matches!(binary.op, Plus | Minus | Multiply | Divide | Modulo)
                && is_number(&binary.left)?
                && is_number(&binary.right)? =>
        {
            let kind = expr.get_type(schema)?;
            Kernel::Arithmetic(binary.op).call(kind, vec![*binary.left.clone(), *binary.right.clone()])
        }
        Expr::Negative(inner) if is_number(&inner)? => Kernel::Negate.call(inner.get_type(schema)?, vec![*inner]),
        Expr::Cast(cast) => Kernel::Cast.call(cast.field.data_type().clone(), vec![*cast.expr]),
        Expr::TryCast(cast) => Kernel::TryCast.call(cast.field.data_type().clone(), vec![*cast.expr]),
        other => other,
    })
}

/// Computes a constant once. One that fails is left in place, to fail only the rows that reach it.
fn fold(expr: Expr) -> Expr {
    let compute = || {
        let mut constant = !matches!(expr, Expr::Column(_) | Expr::Literal(..)) && !expr.is_volatile_node();
        expr.apply_children(|child| {
            constant &= matches!(child, Expr::Literal(..));
            Ok(TreeNodeRecursion::Continue)
        })
        .ok()?;
        constant.then_some(())?;
        let options = RecordBatchOptions::new().with_row_count(Some(1));
        let one_row = RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &options).ok()?;
        let value = physical(&expr, &DFSchema::empty()).ok()?.evaluate(&one_row).ok()?;
        ScalarValue::try_from_array(&value.into_array(1).ok()?, 0).ok()
    };
    compute().map_or(expr, |value| Expr::Literal(value, None))
}
