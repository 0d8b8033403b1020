//! `union`, `intersect` and `except`. The last two count each row's copies on each side.

use datafusion_expr::sqlparser::ast::{SetOperator, SetQuantifier};
use datafusion_expr::{LogicalPlan, lit};
use tailrace_core::PlanError;

use crate::bind::column;
use crate::function::call;
use crate::node;
use crate::types::Typed;
use crate::words::free_name;

pub(super) fn plan(sides: [LogicalPlan; 2], op: SetOperator, how: SetQuantifier) -> Result<LogicalPlan, PlanError> {
    use SetQuantifier::{All, AllByName, ByName, DistinctByName};
    let (is_all, by_name) = (matches!(how, All | AllByName), matches!(how, ByName | AllByName | DistinctByName));
    let both = node::union(sides, by_name)?;
    if op == SetOperator::Union {
        return if is_all { Ok(both) } else { node::distinct(both) };
    }
    let columns = node::columns(&both);
    let name = free_name("side", &mut columns.iter().map(|(_, name, _)| name.clone()).collect());
    let marked = |side: usize| {
        let (input, mark) = (both.inputs()[side], (None, name.clone(), Typed::of_scalar(side == 0)));
        node::project(input.clone(), [node::columns(input), vec![mark]].concat())
    };
    let marked = node::union([marked(0)?, marked(1)?], false)?;
    let is_left = column(marked.schema(), columns.len());
    let is_right = Typed { expr: !is_left.expr.clone(), ..is_left.clone() };
    let counts = vec![call("count_if", [is_left])?.expr, call("count_if", [is_right])?.expr];
    let counted = node::aggregate(marked, columns.iter().map(|(.., value)| value.expr.clone()).collect(), counts)?;
    let [left, right] = [0, 1].map(|side| column(counted.schema(), columns.len() + side));
    let kept = match (op == SetOperator::Intersect, is_all) {
        (true, false) => node::filter(counted, Some(left.expr.gt(lit(0_i64)).and(right.expr.gt(lit(0_i64)))))?,
        (false, false) => node::filter(counted, Some(right.expr.eq(lit(0_i64))))?,
        (intersects, true) => {
            let copies = call(if intersects { "least" } else { "-" }, [left, right])?;
            node::unnest(counted, vec![(None, name, call("generate_series", [Typed::of_scalar(1_i64), copies])?)])?
        }
    };
    node::project(kept, columns)
}
