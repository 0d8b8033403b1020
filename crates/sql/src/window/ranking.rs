//! Functions with `over` within a window. Under a filter on a lone `row_number()`, only so many rows are kept.

use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, UInt32Array};
use arrow::compute::{SortOptions, take};
use arrow::datatypes::{Field, Fields, Schema, SchemaRef};
use datafusion_common::{Result, ScalarValue, internal_err};
use datafusion_expr::expr::WindowFunctionParams;
use datafusion_expr::utils::split_conjunction;
use datafusion_expr::{Expr, ExprSchemable, Filter, LogicalPlan, Operator, Window, lit};
use tailrace_core::schema::describe;
use tailrace_core::{InputOrder, ProcessorPlan};

use super::Analytic;
use super::analyzed::Analyzed;
use super::fold::Fold;
use super::grouping::Grouping;
use super::stages::{self, Grouped};
use super::top::{Ranks, Top, items};
use crate::incremental::OverFunction;
use crate::lower::{Lowering, Needed, only};
use crate::rewrite::{constant, normalized};
use crate::step::{Call, Rows, Step, Transform, assemble};
use crate::timing::{Timing, path_of};
use crate::words::{order_words, words};

fn calls(ranking: &Window) -> impl Iterator<Item = &WindowFunctionParams> {
    ranking.window_expr.iter().filter_map(|call| match call {
        Expr::WindowFunction(call) => Some(&call.params),
        _ => None,
    })
}

fn only_numbers(ranking: &Window) -> bool {
    matches!(&ranking.window_expr[..], [Expr::WindowFunction(call)] if call.fun.name() == Analytic::ROW_NUMBER)
}

fn column(plan: &LogicalPlan, index: usize) -> Expr {
    Expr::Column(plan.schema().qualified_field(index).into())
}

pub(super) fn grouping(ranking: &Window) -> Option<Grouping<'_>> {
    grouping_by(ranking, Timing::of(&ranking.input))
}

/// `timing` is that of its input.
fn grouping_by(ranking: &Window, timing: Timing) -> Option<Grouping<'_>> {
    let (over, input) = (calls(ranking).next()?, &*ranking.input);
    let mut keys = over.partition_by.clone();
    // One edge of a window says what the other is. As a key, that one gets its value when the window closes.
    let fresh = || timing.0.iter().filter(|it| it.is_fresh);
    let edges = Vec::from_iter(fresh().map(|it| column(input, it.path[0])));
    let deciding = fresh().map(|it| it.bound.is_some_and(|(window, edge)| window.is_decided_by(edge)));
    if edges.iter().zip(deciding).any(|(edge, decides)| decides && keys.contains(edge)) {
        keys.retain(|key| !edges.contains(key));
        keys.extend(edges);
    }
    let args = calls(ranking).flat_map(|call| call.args.iter().chain(call.filter.as_deref()));
    Grouping::of(input, timing, &keys, over.order_by.iter().map(|by| &by.expr).chain(args))
}

pub(crate) fn timing(ranking: &Window, input: Timing) -> Option<Timing> {
    grouping_by(ranking, input).map(|grouping| grouping.timing)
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
    let Some((grouping, over)) = grouping(ranking).zip(calls(ranking).next()) else {
        return internal_err!("no time closes these partitions");
    };
    let (order, input, limit) = (&over.order_by, &*ranking.input, lowering.last_rank.take());
    let limit = limit.filter(|_| only_numbers(ranking));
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
    let mut functions = Vec::new();
    for &index in needed.range(width..).filter(|_| !only_numbers(ranking)) {
        let function = OverFunction::new(&ranking.window_expr[index - width], input.schema())?;
        let place = |own: &Expr| {
            args.iter().position(|arg| arg == own).unwrap_or_else(|| {
                args.push(own.clone());
                args.len() - 1
            })
        };
        let places = function.args.iter().map(place).collect();
        functions.push((index, function, places));
    }
    if args.is_empty() {
        args.push(lit(true));
    }
    let field = |arg: &Expr| Ok(Field::new(words(arg), arg.get_type(input.schema())?, true));
    let fields = args.iter().map(field).collect::<Result<Fields>>()?;
    let rows = limit.map_or_else(|| "all rows".to_owned(), |limit| format!("the first {limit} rows"));
    let words = format!("{rows} of ({}){}", describe(&fields), order_words(order));
    let order = Vec::from_iter(order.iter().map(|by| SortOptions { descending: !by.asc, nulls_first: by.nulls_first }));
    let ranks = Arc::new(Ranks::new(fields, &order, limit.unwrap_or(usize::MAX))?);
    let (state, result) = (vec![ranks.list_type()], Field::new("row_number()", ranks.list_type(), true));
    let start = Box::new(move || Ok(Box::new(Top::new(ranks.clone())) as _));
    let fold = Fold { words, args, filter: None, state, result, start, needs_order: only_numbers(ranking) };
    let Grouped { step, keys, folds } = stages::lower(lowering, &grouping, vec![fold])?;

    let fields = Vec::from_iter(ranking.schema.fields().iter().map(|field| field.as_ref().clone()));
    let fields = fields.into_iter().enumerate().map(|(index, field)| {
        let is_key =
            |source: &Source| matches!(source, Source::Key(key) if !step.schema().field(keys[*key]).is_nullable());
        let source = needed.iter().position(|own| *own == index).and_then(|place| sources.get(place));
        field.with_nullable(if index < width { !source.is_some_and(is_key) } else { !only_numbers(ranking) })
    });
    let schema = only(&Schema::new(Vec::from_iter(fields)), needed);
    let sources = needed.iter().copied().zip(sources).collect();
    if only_numbers(ranking) {
        return Ok(step.then(schema.clone(), Numbered { schema, sources, keys, lists: folds[0] }));
    }
    let (analyzed, partitions) =
        (Analyzed { schema, sources, keys, lists: folds[0], order, functions: functions.into() }, lowering.feed(step));
    let plan = ProcessorPlan::new(analyzed.schema.clone(), move || analyzed.clone());
    let steps =
        vec![format!("compute {}", Vec::from_iter(ranking.window_expr.iter().map(crate::words::words)).join(", "))];
    Ok(lowering.stage(plan.steps(steps).input_order(InputOrder::Passed).detaches(), vec![partitions]))
}

/// Where a column is kept: as the key, or as the field of each group's rows, that has this index.
#[derive(Clone)]
pub(super) enum Source {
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
