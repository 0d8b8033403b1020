//! The expressions of one `select` that are still to be computed.
//!
//! Every clause is bound to the input's columns. Each node that computes a part of them puts a column in its place.

use datafusion_common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion_common::{Column, JoinType, ScalarValue};
use datafusion_expr::utils::{conjunction, split_conjunction_owned};
use datafusion_expr::{BinaryExpr, Expr, LogicalPlan, Operator, lit};
use tailrace_core::PlanError;

use super::conditions::is_infallible;
use super::decorrelate::dependent_join;
use crate::message::mistake;
use crate::node;
use crate::shared::Shared;
use crate::subquery::{SubqueryCall, is_subquery};
use crate::types::Typed;

#[derive(Default)]
pub(super) struct Clauses {
    pub(super) items: Vec<(String, Typed)>,
    /// Those of `group by`.
    pub(super) keys: Vec<Expr>,
    pub(super) having: Option<Expr>,
    pub(super) qualify: Option<Expr>,
    /// Those of `distinct on`.
    pub(super) distinct_keys: Vec<Expr>,
    /// The sort key of `order by`.
    pub(super) order: Option<Expr>,
}

pub(super) fn has(expr: &Expr, wanted: impl Fn(&Expr) -> bool) -> bool {
    expr.exists(|part| Ok(wanted(part))).unwrap_or(false)
}

impl Clauses {
    fn exprs(&mut self) -> impl Iterator<Item = &mut Expr> {
        let Self { items, keys, having, qualify, distinct_keys, order } = self;
        items
            .iter_mut()
            .map(|(_, item)| &mut item.expr)
            .chain(keys)
            .chain(having)
            .chain(qualify)
            .chain(distinct_keys)
            .chain(order)
    }

    /// Each different part that is `wanted` and has no such part inside it.
    pub(super) fn find(&mut self, wanted: impl Fn(&Expr) -> bool) -> Vec<Expr> {
        let mut found = Vec::new();
        for expr in self.exprs() {
            let _ = expr.apply(|part| {
                let is_innermost = || part.apply_children(|child| Ok(stop_if(has(child, &wanted))));
                if wanted(part) && !found.contains(part) && is_innermost()? != TreeNodeRecursion::Stop {
                    found.push(part.clone());
                }
                Ok(TreeNodeRecursion::Continue)
            });
        }
        found
    }

    /// Puts the columns of `plan` from `first` on in the place of the parts that they hold.
    pub(super) fn rebase(&mut self, parts: &[Expr], plan: &LogicalPlan, first: usize) -> Result<(), PlanError> {
        self.exprs().try_for_each(|expr| {
            let replaced = std::mem::take(expr).transform_down(|part| {
                Ok(match parts.iter().position(|own| *own == part) {
                    Some(index) => {
                        let column = Column::from(plan.schema().qualified_field(first + index));
                        Transformed::new(column.into(), true, TreeNodeRecursion::Jump)
                    }
                    None => Transformed::no(part),
                })
            });
            replaced.map(|replaced| *expr = replaced.data).map_err(mistake)
        })
    }

    /// Adds a column to `plan` for each subquery that `due` chooses, the innermost first.
    pub(super) fn join_subqueries(
        &mut self,
        mut plan: LogicalPlan,
        due: impl Fn(&mut Self) -> Vec<Expr>,
    ) -> Result<LogicalPlan, PlanError> {
        loop {
            let (calls, first) = (due(self), plan.schema().fields().len());
            if calls.is_empty() {
                return Ok(plan);
            }
            let rows = Shared::plan(plan);
            plan = rows.clone();
            for (call, args) in calls.iter().filter_map(SubqueryCall::of) {
                let (.., value) = node::columns(&call.plan).swap_remove(0);
                let column = (Some(node::free_relation("subquery", &[&plan])), "(subquery)".to_owned(), value);
                let values = call.names.iter().cloned().zip(args.iter().cloned()).collect();
                let subquery = node::project(call.plan.as_ref().clone(), vec![column])?;
                plan = dependent_join(plan, (&rows, JoinType::Left), subquery, (call.relation.clone(), values))?;
            }
            self.rebase(&calls, &plan, first)?;
        }
    }
}

fn stop_if(is_found: bool) -> TreeNodeRecursion {
    if is_found { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue }
}

/// The rows of `plan` that meet a condition. If it has subqueries, they get further columns.
pub(super) fn filter(mut plan: LogicalPlan, condition: Option<Expr>) -> Result<LogicalPlan, PlanError> {
    if !condition.as_ref().is_some_and(|condition| has(condition, is_subquery)) {
        return node::filter(plan, condition);
    }
    // A subquery is answered only for the rows that pass what comes before it, and whatever needs no guard.
    let (mut early, mut late) = (Vec::new(), Vec::new());
    for part in condition.into_iter().flat_map(split_conjunction_owned).map(without_unknown) {
        let is_early = !has(&part, is_subquery) && (late.is_empty() || is_infallible(&part, plan.schema()));
        if is_early { &mut early } else { &mut late }.push(part);
    }
    plan = node::filter(plan, conjunction(early))?;
    for part in late {
        let mut own = Clauses { having: Some(part), ..Clauses::default() };
        plan = node::filter(own.join_subqueries(plan, |own| own.find(is_subquery))?, own.having)?;
    }
    Ok(plan)
}

/// A filter cannot tell null from false, so of `found or (unknown and null)`, which is what `in` gives, it needs only the
/// first.
fn without_unknown(condition: Expr) -> Expr {
    let is_never_true = |expr: &Expr| matches!(expr, Expr::BinaryExpr(it) if it.op == Operator::And && *it.right == lit(ScalarValue::Boolean(None)));
    match condition {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) if is_never_true(&right) => *left,
        other => other,
    }
}
