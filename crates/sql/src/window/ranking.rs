//! `row_number()` over the rows of each window. Under a filter on the number, only so many rows are kept.

use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, UInt32Array};
use arrow::compute::{SortOptions, take};
use arrow::datatypes::{Field, Fields, Schema, SchemaRef};
use datafusion_common::{Result, ScalarValue, internal_err};
use datafusion_expr::expr::WindowFunctionParams;
use datafusion_expr::utils::split_conjunction;
use datafusion_expr::{Expr, ExprSchemable, Filter, LogicalPlan, Operator, Window, lit};
use tailrace_core::schema::describe;

use super::Analytic;
use super::fold::Fold;
use super::grouping::Grouping;
use super::stages::{self, Grouped};
use super::top::{Ranks, Top, items};
use crate::lower::{Lowering, Needed, only};
use crate::rewrite::{constant, normalized};
use crate::step::{Call, Rows, Step, Transform, assemble};
use crate::timing::{Timing, path_of};
use crate::words::{order_words, words};

/// The `over` of a node whose only function is `row_number()`.
fn over(ranking: &Window) -> Option<WindowFunctionParams> {
    let [Expr::WindowFunction(call)] = &ranking.window_expr[..] else { return None };
    (call.fun.name() == Analytic::ROW_NUMBER).then(|| call.params.clone())
}

fn column(plan: &LogicalPlan, index: usize) -> Expr {
    Expr::Column(plan.schema().qualified_field(index).into())
}

pub(super) fn grouping(ranking: &Window) -> Option<Grouping<'_>> {
    let (WindowFunctionParams { partition_by: mut keys, order_by, .. }, input) = (over(ranking)?, &*ranking.input);
    // One edge of a window says what the other is. As a key, that one gets its value when the window closes.
    let timing = Timing::of(input);
    let edges = Vec::from_iter(timing.0.iter().filter(|it| it.is_fresh).map(|it| column(input, it.path[0])));
    if edges.iter().any(|edge| keys.contains(edge)) {
        keys.retain(|key| !edges.contains(key));
        keys.extend(edges);
    }
    Grouping::of(input, &keys, order_by.iter().map(|by| &by.expr))
}

pub(crate) fn timing(ranking: &Window) -> Timing {
    grouping(ranking).map(|grouping| grouping.timing).unwrap_or_default()
}

/// The highest number that a filter lets through, if it reads a rank with nothing but projections between.
pub(crate) fn last_rank(filter: &Filter) -> Option<usize> {
    let limits = split_conjunction(&filter.predicate).into_iter().filter_map(|part| rank_limit(part, &filter.input));
    usize::try_from(limits.min()?.max(1)).ok()
}

/// The same for one condition on the rows of `input`.
pub(crate) fn rank_limit(condition: &Expr, input: &LogicalPlan) -> Option<i64> {
    let (rank, op, limit) = match condition {
        Expr::BinaryExpr(it) if it.left.any_column_refs() => (&it.left, it.op, &it.right),
        Expr::BinaryExpr(it) => (&it.right, it.op.swap()?, &it.left),
        Expr::Between(it) if !it.negated => (&it.expr, Operator::LtEq, &it.high),
        _ => return None,
    };
    is_rank(rank, input).then_some(())?;
    match (op, constant(*limit.clone())?) {
        (Operator::LtEq | Operator::Eq, ScalarValue::Int64(limit)) => limit,
        (Operator::Lt, ScalarValue::Int64(limit)) => limit?.checked_sub(1),
        _ => None,
    }
}

fn is_rank(expr: &Expr, plan: &LogicalPlan) -> bool {
    let Some(&[index]) = path_of(expr, plan.schema()).as_deref() else { return false };
    match plan {
        LogicalPlan::SubqueryAlias(alias) => is_rank(&column(&alias.input, index), &alias.input),
        LogicalPlan::Projection(projection) => is_rank(&projection.expr[index], &projection.input),
        LogicalPlan::Window(ranking) => {
            let is_rank =
                |call: &Expr| matches!(call, Expr::WindowFunction(it) if Analytic::RANKS.contains(&it.fun.name()));
            index == ranking.input.schema().fields().len()
                && matches!(&ranking.window_expr[..], [call] if is_rank(call))
        }
        _ => false,
    }
}

pub(crate) fn lower(lowering: &mut Lowering, ranking: &Window, needed: &Needed) -> Result<Step> {
    let Some((grouping, over)) = grouping(ranking).zip(over(ranking)) else {
        return internal_err!("no time closes these partitions");
    };
    let (order, input, limit) = (over.order_by, &*ranking.input, lowering.last_rank.take());
    // A float that is ranked by is also given back, so `Top` evens out its zeros itself.
    let by = |by: &Expr| {
        if by.get_type(input.schema())?.is_floating() { Ok(by.clone()) } else { normalized(by.clone(), input.schema()) }
    };
    let mut args = order.iter().map(|sort| by(&sort.expr)).collect::<Result<Vec<_>>>()?;
    let (mut sources, width) = (Vec::new(), input.schema().fields().len());
    for own in needed.range(..width).map(|&index| column(input, index)) {
        let key = grouping.keys.iter().position(|(key, _)| *key == own).map(Source::Key);
        sources.push(key.or(args.iter().position(|arg| *arg == own).map(Source::Item)).unwrap_or_else(|| {
            args.push(own);
            Source::Item(args.len() - 1)
        }));
    }
    if args.is_empty() {
        args.push(lit(true));
    }
    let field = |arg: &Expr| Ok(Field::new(words(arg), arg.get_type(input.schema())?, true));
    let fields = args.iter().map(field).collect::<Result<Fields>>()?;
    let rows = limit.map_or_else(|| "all rows".to_owned(), |limit| format!("the first {limit} rows"));
    let words = format!("{rows} of ({}){}", describe(&fields), order_words(&order));
    let order = Vec::from_iter(order.iter().map(|by| SortOptions { descending: !by.asc, nulls_first: by.nulls_first }));
    let ranks = Arc::new(Ranks::new(fields, &order, limit.unwrap_or(usize::MAX))?);
    let (state, result) = (vec![ranks.list_type()], Field::new("row_number()", ranks.list_type(), true));
    let start = Box::new(move || Ok(Box::new(Top::new(ranks.clone())) as _));
    let fold = Fold { words, args, filter: None, state, result, start, needs_order: true };
    let Grouped { step, keys, folds } = stages::lower(lowering, &grouping, vec![fold])?;

    let fields = Vec::from_iter(ranking.schema.fields().iter().map(|field| field.as_ref().clone()));
    let fields = fields.into_iter().enumerate().map(|(index, field)| {
        let is_key =
            |source: &Source| matches!(source, Source::Key(key) if !step.schema().field(keys[*key]).is_nullable());
        let source = needed.iter().position(|own| *own == index).and_then(|place| sources.get(place));
        field.with_nullable(index < width && !source.is_some_and(is_key))
    });
    let schema = only(&Schema::new(Vec::from_iter(fields)), needed);
    let sources = needed.iter().copied().zip(sources).collect();
    Ok(step.then(schema.clone(), Numbered { schema, sources, keys, lists: folds[0] }))
}

/// Where a column is kept: as the key, or as the field of each group's rows, that has this index.
enum Source {
    Key(usize),
    Item(usize),
}

/// Opens each group's list of rows, and numbers them.
struct Numbered {
    schema: SchemaRef,
    /// For each column that is needed, but the number.
    sources: Vec<(usize, Source)>,
    /// The columns of its input that have the keys and the lists.
    keys: Vec<usize>,
    lists: usize,
}

impl Transform for Numbered {
    fn apply(&self, rows: Rows, _call: &mut Call<'_>) -> tailrace_core::Result<Rows> {
        let lists = rows.batch.column(self.lists).as_list::<i32>();
        let places = lists
            .offsets()
            .lengths()
            .zip(0_u32..)
            .flat_map(|(rows, group)| (1..=rows as i64).map(move |it| (group, it)));
        let (groups, numbers): (Vec<u32>, Vec<i64>) = places.unzip();
        let (groups, numbers, items) = (UInt32Array::from(groups), Int64Array::from(numbers), items(lists));
        let batch = assemble(&self.schema, groups.len(), |index| {
            Ok(match self.sources.iter().find(|(own, _)| *own == index) {
                Some((_, Source::Key(key))) => take(rows.batch.column(self.keys[*key]), &groups, None)?,
                Some((_, Source::Item(field))) => items.column(*field).clone(),
                None => Arc::new(numbers.clone()),
            })
        })?;
        Ok(Rows { batch, parents: Some(groups.values().iter().map(|&group| rows.parent(group as usize)).collect()) })
    }
}
