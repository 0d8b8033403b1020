//! The event time after a full join. Either side's may be null, but `coalesce` of the two never is.

use datafusion_expr::{Expr, JoinType, LogicalPlan, Projection};

use super::kind::Kind;
use super::sides::{LEFT, RIGHT};
use crate::timing::{Timed, Timing, path_of};

/// The columns of a projection that are such a `coalesce`.
pub(crate) fn either_times(projection: &Projection) -> Vec<Timed> {
    let either = |(index, expr): (usize, &Expr)| {
        let Expr::ScalarFunction(call) = (if let Expr::Alias(alias) = expr { &*alias.expr } else { expr }) else {
            return None;
        };
        let ("coalesce", [one, other]) = (call.name(), &call.args[..]) else { return None };
        let (sides, schema) = (times_of_sides(&projection.input)?, projection.input.schema());
        let at = |side: usize, expr| {
            Some(Timing(vec![Timed { path: vec![index], ..sides[side].find(expr, schema)?.clone() }]))
        };
        let both = |left, right| at(LEFT, left)?.shared(at(RIGHT, right)?).0.pop();
        both(one, other).or_else(|| both(other, one))
    };
    projection.expr.iter().enumerate().filter_map(either).collect()
}

/// If the rows of `plan` are those of a full join of streams, the columns that hold the times of each side.
fn times_of_sides(plan: &LogicalPlan) -> Option<[Timing; 2]> {
    match plan {
        LogicalPlan::Filter(filter) => times_of_sides(&filter.input),
        LogicalPlan::SubqueryAlias(alias) => times_of_sides(&alias.input),
        LogicalPlan::Projection(Projection { expr, input, .. }) => {
            let sources = || expr.iter().map(|expr| path_of(expr, input.schema()));
            Some(times_of_sides(input)?.map(|timing| timing.moved(sources())))
        }
        LogicalPlan::Join(join) if join.join_type == JoinType::Full => match Kind::of(join) {
            Ok(Some(Kind::Streams(bounds))) => Some(bounds.outputs),
            _ => None,
        },
        _ => None,
    }
}
