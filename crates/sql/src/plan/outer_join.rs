//! Outer joins with any condition, in terms of joins on equalities alone.
//!
//! Where a condition compares both sides in another way, the matches are found by an inner join with the [`Domain`] of
//! the left side's values. Each left row then finds its matches, or none, by being equal to its values.

use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_common::{Column, DFSchema, JoinType, ScalarValue};
use datafusion_expr::utils::conjunction;
use datafusion_expr::{Expr, Join, LogicalPlan, Union, lit, when};
use tailrace_core::PlanError;

use super::conditions::{is_infallible, is_of, parts, rejects_nulls};
use super::decorrelate::Domain;
use super::join_order::JoinOrder;
use crate::join::equality;
use crate::message::mistake;
use crate::node;
use crate::shared::Shared;
use crate::types::Typed;

/// The rows of `join` that meet `conditions`.
pub(super) fn plan(order: &mut JoinOrder, join: &Join, conditions: Vec<Expr>) -> Result<LogicalPlan, PlanError> {
    let (kind, mut sides) = (join.join_type, [&join.left, &join.right].map(|side| side.as_ref().clone()));
    let padded = if kind == JoinType::Left { &join.right } else { &join.left };
    if kind != JoinType::Full && conditions.iter().any(|condition| rejects_nulls(condition, padded.schema())) {
        return order.arrange(node::join(sides, JoinType::Inner, join.filter.clone())?, conditions);
    }
    let is_preserved = [kind != JoinType::Right, kind != JoinType::Left];
    let (mut on, mut after) = (parts(join.filter.as_ref(), &join.schema), conditions);
    let (mut before, mut guards) = <([Vec<Expr>; 2], [Vec<Expr>; 2])>::default();
    for (side, schema) in [join.left.schema(), join.right.schema()].into_iter().enumerate() {
        let own = on
            .extract_if(.., |it| is_of(it, schema) && equality(it, join.left.schema(), join.right.schema()).is_none());
        if is_preserved[side] { &mut guards[side] } else { &mut before[side] }.extend(own);
        let is_early = |it: &mut Expr| !is_preserved[1 - side] && is_of(it, schema) && is_infallible(it, &join.schema);
        before[side].extend(after.extract_if(.., is_early));
    }
    if on.iter().all(|it| equality(it, join.left.schema(), join.right.schema()).is_some()) {
        let mut keys = oriented(&on, join.left.schema(), join.right.schema());
        for (side, guard) in guards.into_iter().enumerate() {
            if let Some(guard) = conjunction(guard) {
                keys = guarded(keys, side, guard)?;
            }
        }
        let ([left, right], [left_tests, right_tests]) = (sides, before);
        let sides = [order.arrange(left, left_tests)?, order.arrange(right, right_tests)?];
        return node::filter(node::join(sides, kind, keys)?, conjunction(after));
    }

    for (side, tests) in sides.iter_mut().zip(before) {
        *side = Shared::plan(node::filter(side.clone(), conjunction(tests))?);
    }
    sides.rotate_left(usize::from(kind == JoinType::Right));
    let ([left, right], on) = (sides, [guards.concat(), on].concat());
    let (domain, rewritten) = domain_of(&left, &right, &on)?;
    let matches = Shared::plan(node::join([domain.plan.clone(), right.clone()], JoinType::Inner, rewritten)?);
    let columns = node::columns(&LogicalPlan::Join(join.clone()));
    let mut rows = node::project(domain.join(left.clone(), JoinType::Left, matches.clone())?, columns.clone())?;
    if kind == JoinType::Full {
        let (matched, _) =
            domain_of(&matches, &left, &Vec::from_iter(columns_in(&right, &on).into_iter().map(Expr::Column)))?;
        let mark = (Some(node::free_relation("matched", &[&right])), "(matched)".to_owned(), Typed::of_scalar(true));
        let is_unmatched = Expr::Column(Column::new(mark.0.clone(), &mark.1)).is_null();
        let marked = node::project(matched.plan.clone(), [node::columns(&matched.plan), vec![mark]].concat())?;
        let unmatched = node::filter(matched.join(right, JoinType::Left, marked)?, Some(is_unmatched))?;
        let mut padded = columns;
        for (.., value) in &mut padded[..left.schema().fields().len()] {
            value.expr = lit(ScalarValue::try_from(&value.kind).map_err(mistake)?);
        }
        let (schema, inputs) = (rows.schema().clone(), vec![rows.into(), node::project(unmatched, padded)?.into()]);
        rows = LogicalPlan::Union(Union { schema, inputs });
    }
    order.arrange(rows, after)
}

/// Equalities with the left side's value first.
pub(super) fn oriented(equalities: &[Expr], left: &DFSchema, right: &DFSchema) -> Vec<Expr> {
    let own = |condition: &Expr| match equality(condition, left, right) {
        Some(([left, right], true)) => node::same(left.clone(), right.clone()),
        Some(([left, right], false)) => left.clone().eq(right.clone()),
        None => condition.clone(),
    };
    equalities.iter().map(own).collect()
}

/// Keys of which one is null for the rows of a side that do not meet `guard`, and none is computed for those.
fn guarded(mut keys: Vec<Expr>, side: usize, guard: Expr) -> Result<Vec<Expr>, PlanError> {
    keys.push(lit(true).eq(lit(true)));
    let last = keys.len() - 1;
    for (index, key) in keys.iter_mut().enumerate() {
        let Expr::BinaryExpr(key) = key else { continue };
        let own = if side == 0 { &mut key.left } else { &mut key.right };
        if index == last || own.try_as_col().is_none() {
            **own = when(guard.clone(), *own.clone()).end().map_err(mistake)?;
        }
    }
    Ok(keys)
}

/// The columns of `rows` that `conditions` read, in their order.
fn columns_in(rows: &LogicalPlan, conditions: &[Expr]) -> Vec<Column> {
    let is_read = |column: &Column| conditions.iter().any(|condition| condition.column_refs().contains(column));
    rows.schema().columns().into_iter().filter(is_read).collect()
}

/// The domain of what `conditions` read of `rows`, and those conditions on its columns. `other` has none of its names.
fn domain_of(rows: &LogicalPlan, other: &LogicalPlan, conditions: &[Expr]) -> Result<(Domain, Vec<Expr>), PlanError> {
    let read = columns_in(rows, conditions);
    let mut taken = rows.schema().iter().chain(other.schema().iter()).filter(|(relation, _)| relation.is_none());
    let mut taken = taken.by_ref().map(|(_, field)| field.name().clone()).collect();
    let values = read.iter().map(|column| (crate::words::free_name(&column.name, &mut taken), column.clone().into()));
    let domain = Domain::new(rows, node::free_relation("domain", &[rows, other]), values.collect())?;
    let own = domain.columns();
    let rewritten = conditions.iter().cloned().map(|condition| {
        let moved = condition.transform_up(|part| match read.iter().position(|it| Some(it) == part.try_as_col()) {
            Some(index) => Ok(Transformed::yes(own[index].clone())),
            None => Ok(Transformed::no(part)),
        });
        moved.map(|moved| moved.data).map_err(mistake)
    });
    Ok((domain.clone(), rewritten.collect::<Result<_, _>>()?))
}
