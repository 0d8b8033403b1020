//! One `select` over its input: `where`, the groups, `having`, each `over`, `qualify`, `unnest`, `distinct`, and its list.

use datafusion_expr::sqlparser::ast::{self, Distinct, OrderBy, Select};
use datafusion_expr::sqlparser::tokenizer::Span;
use datafusion_expr::{Expr, ExprSchemable, LogicalPlan};
use tailrace_core::PlanError;

use super::clauses::{self, Clauses, has};
use super::order_by::{self, Limit};
use super::{group_by, select_list};
use crate::bind::UNNEST_IN_FROM;
use crate::bind::binder::Binder;
use crate::message::mistake;
use crate::subquery::is_subquery;
use crate::types::Typed;
use crate::words::free_name;
use crate::{node, running, window};

/// `binder` sees the columns of `input`. With an `order`, the last column is its sort key.
pub(super) fn plan(
    binder: &mut Binder<'_>,
    select: &Select,
    order: Option<&OrderBy>,
    input: LogicalPlan,
) -> Result<LogicalPlan, PlanError> {
    let text = binder.text;
    let condition = select.selection.as_ref().map(|condition| binder.condition("where", condition)).transpose()?;
    binder.refuse_aggregates("where")?;
    binder.mentions.clear();
    let mut plan = clauses::filter(input, condition)?;

    let items = select_list::bind(binder, &select.projection)?;
    let (keys, sets) = group_by::bind(binder, &select.group_by, &items)?;
    (binder.aliases, binder.keys) = (items.clone(), keys.clone());
    let mut clauses = Clauses { keys, ..Clauses::default() };
    clauses.order = order.map(|order| order_by::bind(binder, order, &items)).transpose()?;
    if let Some(Distinct::On(keys)) = &select.distinct {
        let keys = keys.iter().map(|key| order_by::item_or_bound(binder, key, &items));
        clauses.distinct_keys = keys.collect::<Result<_, _>>()?;
    }
    let opened = binder.unnest.take();
    let mut condition =
        |name, clause: &Option<ast::Expr>| clause.as_ref().map(|it| binder.condition(name, it)).transpose();
    (clauses.items, clauses.having) = (items, condition("having", &select.having)?);
    clauses.qualify = condition("qualify", &select.qualify)?;
    if let Some(span) = binder.unnest {
        return Err(text.error(span, "`unnest` cannot be used in a condition").hint(UNNEST_IN_FROM));
    }
    if let Some((name, span)) = binder.over.as_ref().filter(|_| clauses.having.iter().any(|it| has(it, is_over))) {
        return Err(text.error(*span, format_args!("`{name}` cannot be used in `having`")).hint("write `qualify`"));
    }

    let has_group_by = matches!(&select.group_by, ast::GroupByExpr::Expressions(keys, _) if !keys.is_empty());
    if has_group_by || !clauses.keys.is_empty() || binder.aggregate.is_some() || clauses.having.is_some() {
        plan = clauses.join_subqueries(plan, |clauses| {
            let keys = [clauses.keys.clone(), clauses.find(is_aggregate)].concat();
            Clauses { keys, ..Clauses::default() }.find(is_subquery)
        })?;
        plan = group_by::plan(plan, &sets, &mut clauses)?;
        if let Some((name, span)) = loose_column(&plan, &mut clauses, binder) {
            let error =
                PlanError::new(format_args!("`{name}` is not in `group by`, so a group has no one value of it"));
            return Err(
                text.locate(error.hint(format_args!("add it there, or aggregate it, as in `max({name})`")), span)
            );
        }
    }
    plan = clauses::filter(plan, clauses.having.take())?;
    let is_due = |expr: &Expr| is_subquery(expr) && !has(expr, |part| is_over(part) || is_unnest(part));
    plan = over(clauses.join_subqueries(plan, |clauses| clauses.find(is_due))?, &mut clauses)?;
    plan = clauses::filter(plan, clauses.qualify.take())?;
    if opened.is_some() {
        plan = open_arrays(plan, &mut clauses)?;
    }
    plan = clauses.join_subqueries(plan, |clauses| clauses.find(is_subquery))?;
    match &select.distinct {
        Some(Distinct::On(_)) => plan = Limit::first().keep(plan, clauses.distinct_keys, clauses.order.clone())?,
        Some(Distinct::Distinct) => plan = distinct(plan, &mut clauses, binder)?,
        _ => {}
    }
    let mut columns = Vec::from_iter(clauses.items.into_iter().map(|(name, item)| (None, name, item)));
    columns.extend(clauses.order.map(|key| order_by::key_column(key, &columns)));
    node::project(plan, columns)
}

pub(super) fn is_aggregate(expr: &Expr) -> bool {
    matches!(expr, Expr::AggregateFunction(_))
}

pub(super) fn is_over(expr: &Expr) -> bool {
    matches!(expr, Expr::WindowFunction(_))
}

pub(super) fn is_unnest(expr: &Expr) -> bool {
    matches!(expr, Expr::Unnest(_))
}

/// A column that is still read, but that the groups of `plan` lack, and where it is mentioned.
fn loose_column(plan: &LogicalPlan, clauses: &mut Clauses, binder: &Binder<'_>) -> Option<(String, Span)> {
    let read = clauses.find(|part| matches!(part, Expr::Column(_)));
    let loose = read.iter().filter_map(Expr::try_as_col).find(|column| !plan.schema().has_column(column))?;
    let mention = binder.mentions.iter().find(|(column, _)| column == loose);
    Some((loose.name.clone(), mention.map_or(Span::empty(), |(_, span)| *span)))
}

fn distinct(input: LogicalPlan, clauses: &mut Clauses, binder: &Binder<'_>) -> Result<LogicalPlan, PlanError> {
    let mut keys = Vec::new();
    for (_, item) in &clauses.items {
        keys.extend((!keys.contains(&item.expr)).then(|| item.expr.clone()));
    }
    let plan = node::aggregate(input, keys.clone(), Vec::new())?;
    clauses.rebase(&keys, &plan, 0)?;
    let Some((name, span)) = loose_column(&plan, clauses, binder) else { return Ok(plan) };
    Err(binder.text.error(span, format_args!("`order by` reads `{name}`, which `select distinct` does not give")))
}

/// The calls with one partition and order share a node. A node that leaves its rows no event time comes after those that
/// may need one.
fn over(mut plan: LogicalPlan, clauses: &mut Clauses) -> Result<LogicalPlan, PlanError> {
    let window = |call: &Expr| match call {
        Expr::WindowFunction(call) => Some((call.params.partition_by.clone(), call.params.order_by.clone())),
        _ => None,
    };
    loop {
        let (mut windows, mut nodes) = (Vec::new(), Vec::new());
        for own in clauses.find(is_over).iter().map(window) {
            if !windows.contains(&own) {
                let calls = clauses.find(|call| window(call) == own);
                nodes.push((node::over(plan.clone(), calls.clone())?, calls));
                windows.push(own);
            }
        }
        let lateness = |node: &LogicalPlan| match node {
            LogicalPlan::Window(_) if window::closes(node) => 1,
            LogicalPlan::Window(over) => running::Over::of(over).map_or(3, |over| 2 * u8::from(over.waits())),
            _ => 3,
        };
        let Some((node, calls)) = nodes.into_iter().min_by_key(|(node, _)| lateness(node)) else { return Ok(plan) };
        clauses.rebase(&calls, &node, plan.schema().fields().len())?;
        plan = node;
    }
}

/// Those at one depth are opened side by side, the innermost first.
fn open_arrays(mut plan: LogicalPlan, clauses: &mut Clauses) -> Result<LogicalPlan, PlanError> {
    loop {
        let (items, first) = (clauses.find(is_unnest), plan.schema().fields().len());
        if items.is_empty() {
            return Ok(plan);
        }
        let (mut taken, mut arrays) = (plan.schema().fields().iter().map(|it| it.name().clone()).collect(), Vec::new());
        for item in &items {
            if let Expr::Unnest(unnest) = item {
                let array = Typed::new(*unnest.expr.clone(), unnest.expr.get_type(plan.schema()).map_err(mistake)?);
                arrays.push((None, free_name(UNNESTED, &mut taken), array));
            }
        }
        plan = node::unnest(plan, arrays)?;
        clauses.rebase(&items, &plan, first)?;
    }
}

/// How the name of a column begins that holds the items of an `unnest` in the select list.
pub(crate) const UNNESTED: &str = "__unnest";
