//! The two sides of a join.

use datafusion_expr::{Join, JoinType, LogicalPlan};

pub(super) const LEFT: usize = 0;

pub(super) const RIGHT: usize = 1;

pub(super) fn sides(join: &Join) -> [&LogicalPlan; 2] {
    [&join.left, &join.right]
}

/// For each side, whether its rows are results even if they have no match.
pub(super) fn preserved(join: &Join) -> [bool; 2] {
    [JoinType::Left, JoinType::Right].map(|own| join.join_type == own || join.join_type == JoinType::Full)
}

/// Where a side's columns begin among the join's.
pub(super) fn first_column(join: &Join, side: usize) -> usize {
    if side == LEFT { 0 } else { join.left.schema().fields().len() }
}
