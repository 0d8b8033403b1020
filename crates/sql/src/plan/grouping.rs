//! The `group by`, `having` and `qualify` of a `select`, which may use the names and places of its columns.

use std::ops::ControlFlow;

use datafusion_expr::LogicalPlan;
use datafusion_expr::sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, GroupByExpr, Ident, Select, SelectItem, Spanned,
    Value, VisitMut, VisitorMut,
};
use tailrace_core::PlanError;

use super::catalog::CATALOG;
use super::columns::Columns;
use super::names::matches;
use super::refusals;
use crate::window;

pub(super) fn is_aggregate(call: &Function) -> bool {
    call.over.is_none() && CATALOG.aggregates.contains_key(&refusals::name_of(call))
}

/// Makes `count(*)` the `count(1)` that it stands for.
pub(super) fn write_out_star(call: &mut Function) {
    if refusals::name_of(call) == "count"
        && let FunctionArguments::List(list) = &mut call.args
        && list.duplicate_treatment.is_none()
        && matches!(list.args[..], [] | [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)])
    {
        list.args = vec![FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::value(Value::Number("1".into(), false))))];
    }
}

/// Writes the three clauses out in terms of the input's columns. The list of `select` is resolved already.
pub(super) fn resolve(columns: &mut Columns<'_>, select: &mut Select) -> Result<(), PlanError> {
    let (text, items, span) = (columns.text, items(&select.projection), select.group_by.span());
    let mut of_keys = Columns::new(text, columns.schema, columns.hidden);
    let keys = match &select.group_by {
        GroupByExpr::All(more) | GroupByExpr::Expressions(_, more) if !more.is_empty() => {
            return Err(refusals::grouping_sets(text, span));
        }
        GroupByExpr::All(_) => items.iter().map(|(expr, _)| (*expr).clone()).filter(|it| is_key(columns, it)).collect(),
        GroupByExpr::Expressions(keys, _) => {
            keys.iter().map(|written| key(&mut of_keys, &items, written)).collect::<Result<Vec<_>, _>>()?
        }
    };
    of_keys.refuse_aggregates("group by")?;
    columns.expressions += of_keys.expressions;

    let is_grouped = !keys.is_empty();
    for (clause, condition) in [("having", &mut select.having), ("qualify", &mut select.qualify)] {
        let Some(condition) = condition else { continue };
        outside_aggregates(condition, &[], |part| {
            let Expr::Identifier(word) = part else { return };
            // A column outranks an alias wherever it could be used.
            let column = columns.index(None, word).map(|index| columns.spelt(index, word.span));
            if !column.is_ok_and(|column| !is_grouped || keys.contains(&column))
                && let Some(expr) = named(&items, word)
            {
                *part = Expr::Nested(expr.clone().into());
            }
        });
        columns.condition(clause, condition)?;
    }
    if !is_grouped && (columns.aggregate.is_some() || select.having.is_some()) {
        let own = columns.aggregate.as_ref().map(|(name, span)| (name.as_str(), *span));
        let (word, span) = own.unwrap_or_else(|| ("having", text.keyword("having", select.span())));
        return Err(text.locate(window::endless(word, columns.schema), span));
    }
    select.group_by = GroupByExpr::Expressions(keys, Vec::new());
    Ok(())
}

fn items(list: &[SelectItem]) -> Vec<(&Expr, &Ident)> {
    let items = list.iter().filter_map(|item| match item {
        SelectItem::ExprWithAlias { expr, alias } => Some((expr, alias)),
        _ => None,
    });
    items.collect()
}

fn named<'a>(items: &[(&'a Expr, &Ident)], word: &Ident) -> Option<&'a Expr> {
    items.iter().find(|(_, alias)| matches(word, &alias.value)).map(|(expr, _)| *expr)
}

/// Whether `group by all` means this column of the `select`.
fn is_key(columns: &Columns<'_>, expr: &Expr) -> bool {
    let mut own = Columns::new(columns.text, columns.schema, columns.hidden);
    own.resolve(&mut expr.clone()).is_ok() && own.refuse_aggregates("group by").is_ok()
}

fn key(columns: &mut Columns<'_>, items: &[(&Expr, &Ident)], written: &Expr) -> Result<Expr, PlanError> {
    let mut key = match written {
        Expr::Value(place) if matches!(place.value, Value::Number(..)) => {
            let index = place.value.to_string().parse::<usize>().ok().and_then(|place| place.checked_sub(1));
            let missing = || columns.text.error(place.span, format_args!("the `select` has no column {place}"));
            index.and_then(|index| items.get(index)).ok_or_else(missing)?.0
        }
        Expr::Identifier(word) if !columns.is_column(word) => named(items, word).unwrap_or(written),
        _ => written,
    }
    .clone();
    columns.resolve(&mut key)?;
    // DataFusion would take a bare number for a place again.
    Ok(if matches!(key, Expr::Value(_)) { Expr::Nested(key.into()) } else { key })
}

/// Refuses a plan whose groups no time would ever close.
pub(super) fn check(columns: &Columns<'_>, select: &Select, mut plan: &LogicalPlan) -> Result<(), PlanError> {
    let text = columns.text;
    loop {
        let span = match plan {
            LogicalPlan::Aggregate(_) => text.keyword("group", select.group_by.span()),
            LogicalPlan::Window(_) => columns.ranking.unwrap_or(select.select_token.0.span),
            LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::Unnest(_) => select.select_token.0.span,
            _ => return Ok(()),
        };
        window::check(plan).map_err(|error| text.locate(error, span))?;
        plan = plan.inputs()[0];
    }
}

/// Gives DataFusion's refusal of a `select` its place, and better words if it is for a column that is not grouped by.
pub(super) fn explain(columns: &Columns<'_>, select: &Select, error: PlanError) -> PlanError {
    let mut loose = None;
    if let GroupByExpr::Expressions(keys, _) = &select.group_by
        && error.message.contains("GROUP BY")
    {
        let items = items(&select.projection).into_iter().map(|(expr, _)| expr);
        for expr in items.chain(&select.having).chain(&select.qualify) {
            outside_aggregates(&mut expr.clone(), keys, |part| match part {
                Expr::Identifier(word) => loose = loose.take().or(Some(word.clone())),
                Expr::CompoundIdentifier(words) => loose = loose.take().or(words.last().cloned()),
                _ => {}
            });
        }
    }
    let Some(Ident { value: name, span, .. }) = loose else {
        return columns.text.locate(error, select.select_token.0.span);
    };
    let error =
        columns.text.error(span, format_args!("`{name}` is not in `group by`, so a group has no one value of it"));
    error.hint(format_args!("add it there, or aggregate it, as in `max({name})`"))
}

/// Visits the parts of `expr`, innermost first, that are neither in an aggregate nor in one of `keys`.
fn outside_aggregates(expr: &mut Expr, keys: &[Expr], visit: impl FnMut(&mut Expr)) {
    let _ = VisitMut::visit(expr, &mut Outside { keys, depth: 0, visit });
}

struct Outside<'a, F> {
    keys: &'a [Expr],
    /// How far within one of those it is.
    depth: usize,
    visit: F,
}

impl<F: FnMut(&mut Expr)> VisitorMut for Outside<'_, F> {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if self.depth > 0 || self.keys.contains(expr) || matches!(expr, Expr::Function(call) if is_aggregate(call)) {
            self.depth += 1;
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        match self.depth {
            0 => (self.visit)(expr),
            _ => self.depth -= 1,
        }
        ControlFlow::Continue(())
    }
}
