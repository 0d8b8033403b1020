//! `group by`, with `rollup`, `cube` and `grouping sets`. Each set of keys is a grouping of its own.

use datafusion_common::ScalarValue;
use datafusion_expr::sqlparser::ast::{self, GroupByExpr, GroupByWithModifier, Spanned};
use datafusion_expr::{Expr, LogicalPlan, Union, lit};
use tailrace_core::PlanError;

use super::clauses::{Clauses, has};
use super::select::{is_aggregate, is_over, is_unnest};
use super::select_list::item_named;
use crate::bind::GROUPING;
use crate::bind::binder::Binder;
use crate::limits::too_big;
use crate::message::mistake;
use crate::node;
use crate::shared::Shared;
use crate::types::Typed;
use crate::window;

const MAX_SETS: usize = 256;

/// Each set has the indexes of its keys.
pub(super) type Sets = Vec<Vec<usize>>;

/// Gives each different key, and the sets of them. A key may be the name or the place of one of `items`.
pub(super) fn bind(
    binder: &mut Binder<'_>,
    group_by: &GroupByExpr,
    items: &[(String, Typed)],
) -> Result<(Vec<Expr>, Sets), PlanError> {
    let each = |written: &[ast::Expr]| Vec::from_iter(written.iter().map(|key| vec![key.clone()]));
    let mut keys = Keys { binder, items, keys: Vec::new() };
    let elements = match group_by {
        GroupByExpr::All(more) if more.is_empty() => {
            let set =
                items.iter().filter(|(_, item)| is_of_one_row(&item.expr)).map(|(_, it)| keys.add(it.expr.clone()));
            let sets = vec![set.collect()];
            return Ok((keys.keys, sets));
        }
        GroupByExpr::Expressions(written, more) => match &more[..] {
            [] => written.clone(),
            [GroupByWithModifier::Rollup] => vec![ast::Expr::Rollup(each(written))],
            [GroupByWithModifier::Cube] => vec![ast::Expr::Cube(each(written))],
            [GroupByWithModifier::GroupingSets(sets)] => vec![sets.clone()],
            _ => return Err(PlanError::new("`group by` takes one of `rollup`, `cube` and `grouping sets` after it")),
        },
        GroupByExpr::All(_) => return Err(PlanError::new("`group by all` takes nothing after it")),
    };
    let sets = keys.product(&elements)?;
    Ok((keys.keys, sets))
}

fn is_of_one_row(expr: &Expr) -> bool {
    !has(expr, |part| is_aggregate(part) || is_over(part) || is_unnest(part))
}

fn too_many() -> PlanError {
    too_big(format_args!("`group by` has more than {MAX_SETS} sets of keys"))
}

struct Keys<'a, 'b> {
    binder: &'a mut Binder<'b>,
    items: &'a [(String, Typed)],
    keys: Vec<Expr>,
}

impl Keys<'_, '_> {
    fn add(&mut self, key: Expr) -> usize {
        self.keys.iter().position(|own| *own == key).unwrap_or_else(|| {
            self.keys.push(key);
            self.keys.len() - 1
        })
    }

    /// Each way to take one set from each element.
    fn product(&mut self, elements: &[ast::Expr]) -> Result<Sets, PlanError> {
        elements.iter().try_fold(vec![Vec::new()], |sets: Sets, element| {
            let own =
                Some(self.sets(element)?).filter(|own| own.len() * sets.len() <= MAX_SETS).ok_or_else(too_many)?;
            Ok(sets.iter().flat_map(|set| own.iter().map(|more| [&set[..], more].concat())).collect())
        })
    }

    fn sets(&mut self, element: &ast::Expr) -> Result<Sets, PlanError> {
        let (ast::Expr::Rollup(lists) | ast::Expr::Cube(lists) | ast::Expr::GroupingSets(lists)) = element else {
            return match element {
                ast::Expr::Tuple(keys) => self.product(keys),
                key => Ok(vec![vec![self.key(key)?]]),
            };
        };
        let lists = lists.iter().map(|list| self.product(list)).collect::<Result<Vec<_>, _>>()?.concat();
        let chosen = |bits: usize| lists.iter().enumerate().filter(move |(index, _)| bits >> index & 1 == 1);
        Ok(match element {
            ast::Expr::Rollup(_) => (0..=lists.len()).rev().map(|count| lists[..count].concat()).collect(),
            ast::Expr::Cube(_) if lists.len() > MAX_SETS.ilog2() as usize => return Err(too_many()),
            ast::Expr::Cube(_) => {
                (0..1 << lists.len()).map(|bits| chosen(bits).flat_map(|(_, it)| it.clone()).collect()).collect()
            }
            _ => lists,
        })
    }

    fn key(&mut self, written: &ast::Expr) -> Result<usize, PlanError> {
        let is_column = matches!(written, ast::Expr::Identifier(word) if self.binder.is_column(None, word));
        let item = item_named(self.binder.text, written, self.items)?.filter(|_| !is_column);
        let mentions = self.binder.mentions.len();
        let key = item.map_or_else(|| self.binder.bind(written), Ok)?.expr;
        self.binder.mentions.truncate(mentions);
        if !is_of_one_row(&key) {
            let message = "an aggregate, a function with `over` or `unnest` cannot be used in `group by`";
            return Err(self.binder.text.error(written.span(), message));
        }
        Ok(self.add(key))
    }
}

/// A row for each group of each set, with the keys and then the aggregates of `clauses`, which go on from those.
pub(super) fn plan(input: LogicalPlan, sets: &Sets, clauses: &mut Clauses) -> Result<LogicalPlan, PlanError> {
    let (keys, calls) = (std::mem::take(&mut clauses.keys), clauses.find(is_aggregate));
    let parts = [keys.clone(), calls.clone()].concat();
    let plan = if sets.len() == 1 && !calls.iter().any(|call| grouping_args(call).is_some()) {
        node::aggregate(input, keys, calls)?
    } else {
        let branches = |input: &LogicalPlan| {
            sets.iter().map(|set| branch(input, set, &keys, &calls)).collect::<Result<Vec<_>, _>>()
        };
        // Only a grouping right after its window function can be closed by it.
        let mut inputs = branches(&input)?;
        if !inputs.iter().all(|branch| window::closes(branch.inputs()[0])) {
            inputs = branches(&Shared::plan(input))?;
        }
        LogicalPlan::Union(Union {
            schema: inputs[0].schema().clone(),
            inputs: inputs.into_iter().map(Into::into).collect(),
        })
    };
    clauses.rebase(&parts, &plan, 0).map(|()| plan)
}

fn grouping_args(call: &Expr) -> Option<&[Expr]> {
    let Expr::AggregateFunction(call) = call else { return None };
    (call.func.name() == GROUPING).then_some(&call.params.args)
}

/// The groups of one set, with nulls for the other keys.
fn branch(input: &LogicalPlan, set: &[usize], keys: &[Expr], calls: &[Expr]) -> Result<LogicalPlan, PlanError> {
    let own_keys = keys.iter().enumerate().filter(|(index, _)| set.contains(index)).map(|(_, key)| key.clone());
    let (own_keys, own_calls) = (Vec::from_iter(own_keys), calls.iter().filter(|call| grouping_args(call).is_none()));
    let grouped = node::aggregate(input.clone(), own_keys.clone(), own_calls.clone().cloned().collect())?;
    let mut columns = node::named(&[keys, calls].concat(), input.schema())?;
    for (.., value) in &mut columns {
        let index = own_keys.iter().chain(own_calls.clone()).position(|own| *own == value.expr);
        value.expr = match (index, grouping_args(&value.expr)) {
            (Some(index), _) => crate::bind::column(grouped.schema(), index).expr,
            (None, None) => lit(ScalarValue::try_from(&value.kind).map_err(mistake)?),
            (None, Some(args)) if (1..32).contains(&args.len()) && args.iter().all(|arg| keys.contains(arg)) => {
                lit(args.iter().fold(0_i32, |bits, arg| bits << 1 | i32::from(!own_keys.contains(arg))))
            }
            _ => return Err(PlanError::new("`grouping` takes from 1 to 31 keys of `group by`")),
        };
    }
    node::project(grouped, columns)
}
