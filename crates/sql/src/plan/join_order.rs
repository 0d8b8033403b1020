//! Arranges the joins whose results are updating, so that each is on equalities alone, or else on one range.
//!
//! Inner joins are taken in the order in which they are written, except that a relation waits until an equality connects
//! it. A condition that cannot fail is tested as early as it can be. The others are tested last, in their order.

use std::collections::HashMap;

use datafusion_common::JoinType;
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_expr::utils::conjunction;
use datafusion_expr::{Expr, LogicalPlan, Operator, binary_expr};
use tailrace_core::PlanError;

use super::conditions::{is_infallible, is_of, parts};
use super::outer_join;
use crate::join::{compared, equality};
use crate::message::{mistake, refusal};
use crate::node;
use crate::properties::Properties;
use crate::shared::Shared;

#[derive(Default)]
pub(super) struct JoinOrder {
    /// What each shared plan has become. The plan itself is kept, so that no other gets its id.
    shared: HashMap<usize, (Shared, LogicalPlan)>,
}

impl JoinOrder {
    /// The rows of `plan` that meet `conditions`.
    pub(super) fn arrange(&mut self, plan: LogicalPlan, conditions: Vec<Expr>) -> Result<LogicalPlan, PlanError> {
        let plan = match &plan {
            _ if !Properties::of(&plan).is_updating => plan,
            LogicalPlan::Filter(filter) => {
                let own = parts(Some(&filter.predicate), plan.schema());
                return self.arrange(filter.input.as_ref().clone(), [own, conditions].concat());
            }
            LogicalPlan::Join(join) if join.join_type == JoinType::Inner => return self.inner(plan, conditions),
            LogicalPlan::Join(join) => return outer_join::plan(self, join, conditions),
            _ => match Shared::of(&plan) {
                Some(shared) => self.shared(shared)?,
                None => {
                    let arranged = |input| self.arrange(input, Vec::new()).map(Transformed::yes).map_err(refusal);
                    plan.map_children(arranged).map_err(mistake)?.data
                }
            },
        };
        node::filter(plan, conjunction(conditions))
    }

    fn shared(&mut self, shared: &Shared) -> Result<LogicalPlan, PlanError> {
        if !self.shared.contains_key(&shared.id()) {
            let own = Shared::plan(self.arrange(shared.input.as_ref().clone(), Vec::new())?);
            self.shared.insert(shared.id(), (shared.clone(), own));
        }
        Ok(self.shared[&shared.id()].1.clone())
    }

    fn inner(&mut self, plan: LogicalPlan, conditions: Vec<Expr>) -> Result<LogicalPlan, PlanError> {
        let (mut relations, mut own) = (Vec::new(), Vec::new());
        flatten(&plan, &mut relations, &mut own);
        let (schema, conditions) = (plan.schema(), [own, conditions].concat());
        // A key is computed for every row of its side, so whatever guards one that can fail must be tested before that.
        let is_single = |condition: &Expr| relations.iter().any(|it: &LogicalPlan| is_of(condition, it.schema()));
        let is_equality = |it: &Expr| equality(it, schema, schema).is_some() && !is_single(it);
        let last_key = conditions.iter().rposition(|it| is_equality(it) && !is_infallible(it, schema));
        let is_early = |(index, it): (usize, Expr)| {
            let is_early = is_infallible(&it, schema) || (Some(index) < last_key && is_single(&it));
            (it, is_early)
        };
        let mut conditions = Vec::from_iter(conditions.into_iter().enumerate().map(is_early));
        let early = |conditions: &mut Vec<(Expr, bool)>, plan: &LogicalPlan| {
            let own = conditions.extract_if(.., |(it, is_early)| *is_early && is_of(it, plan.schema()));
            Vec::from_iter(own.map(|(condition, _)| condition))
        };

        let mut waiting = Vec::new();
        for relation in relations {
            let own = early(&mut conditions, &relation);
            waiting.push(self.arrange(relation, own)?);
        }
        let mut joined = waiting.remove(0);
        while !waiting.is_empty() {
            let connects = |it: &Expr, next: &LogicalPlan| equality(it, joined.schema(), next.schema()).is_some();
            let next = waiting.iter().position(|next| conditions.iter().any(|(it, _)| connects(it, next)));
            let next = waiting.remove(next.unwrap_or(0));
            let keys = Vec::from_iter(conditions.extract_if(.., |(it, _)| connects(it, &next)).map(|(it, _)| it));
            let mut keys = outer_join::oriented(&keys, joined.schema(), next.schema());
            if keys.is_empty() {
                keys.extend(take_range(&mut conditions, &joined, &next));
            }
            joined = node::join([joined, next], JoinType::Inner, keys)?;
            let own = early(&mut conditions, &joined);
            joined = node::filter(joined, conjunction(own))?;
        }
        let joined = node::filter(joined, conjunction(conditions.into_iter().map(|(condition, _)| condition)))?;
        if joined.schema().columns() == schema.columns() {
            Ok(joined)
        } else {
            node::project(joined, node::columns(&plan))
        }
    }
}

/// Takes out a condition by which one side's value is below the other's, if nothing must guard it. Each of `conditions`
/// says whether it may be tested early.
fn take_range(conditions: &mut Vec<(Expr, bool)>, left: &LogicalPlan, right: &LogicalPlan) -> Option<Expr> {
    let (index, range) = conditions.iter().enumerate().find_map(|(index, (condition, is_early))| {
        let ([left, right], op) = compared(condition, left.schema(), right.schema())?;
        let is_range = matches!(op, Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq);
        (is_range && (*is_early || index == 0)).then(|| (index, binary_expr(left.clone(), op, right.clone())))
    })?;
    conditions.remove(index);
    Some(range)
}

/// Adds the relations of some inner joins, and their conditions.
fn flatten(plan: &LogicalPlan, relations: &mut Vec<LogicalPlan>, conditions: &mut Vec<Expr>) {
    let is_inner = |plan: &LogicalPlan| matches!(plan, LogicalPlan::Join(join) if join.join_type == JoinType::Inner);
    let condition = match plan {
        LogicalPlan::Join(join) if is_inner(plan) && Properties::of(plan).is_updating => join.filter.as_ref(),
        LogicalPlan::Filter(filter) if is_inner(&filter.input) => Some(&filter.predicate),
        _ => return relations.push(plan.clone()),
    };
    plan.inputs().into_iter().for_each(|input| flatten(input, relations, conditions));
    conditions.extend(parts(condition, plan.schema()));
}
