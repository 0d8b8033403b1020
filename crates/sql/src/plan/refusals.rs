//! What a query cannot do on a stream, and what to write instead.

use datafusion_expr::sqlparser::ast::{Distinct, Expr, Function, Query, Select, Spanned, TableFactor, WindowType};
use datafusion_expr::sqlparser::tokenizer::Span;
use tailrace_core::PlanError;

use super::catalog::CATALOG;
use crate::text::Text;
use crate::window::{RANK_EXAMPLE, RowNumber};

const UNNEST_IN_SELECT: &str = "to get a row for each item of an array, write `select id, unnest(tags) as tag from …`";

fn endless(what: &str) -> PlanError {
    PlanError::new(format_args!("`{what}` needs all the rows, and a stream may never end"))
}

pub(super) fn query(text: &Text<'_>, query: &Query) -> Result<(), PlanError> {
    if let Some(order) = &query.order_by {
        let error = endless("order by").hint("remove it, and sort where the results are read");
        return Err(text.locate(error, text.keyword("order", order.span())));
    }
    if let Some(limit) = &query.limit_clause {
        let word = if limit.to_string().trim_start().starts_with("OFFSET") { "offset" } else { "limit" };
        return Err(counted(text, word, limit.span()));
    }
    if query.fetch.is_some() {
        return Err(counted(text, "fetch", Span::empty()));
    }
    if let Some(with) = query.with.as_ref().filter(|with| with.recursive) {
        return Err(text.error(with.with_token.0.span, "`with recursive` is not supported"));
    }
    let Query { locks, for_clause, settings, format_clause, pipe_operators, .. } = query;
    if !locks.is_empty()
        || for_clause.is_some()
        || settings.is_some()
        || format_clause.is_some()
        || !pipe_operators.is_empty()
    {
        return Err(PlanError::new("`for`, `settings`, `format` and `|>` are not supported after a `select`"));
    }
    Ok(())
}

fn counted(text: &Text<'_>, word: &str, clause: Span) -> PlanError {
    text.error(
        text.keyword(word, clause),
        format_args!("`{word}` cannot be used on a stream, which has no first or last rows"),
    )
    .hint("choose rows with `where`, or pipe the output to `head`")
}

pub(super) fn set_operation(word: &str) -> PlanError {
    match word {
        "union" => PlanError::new("`union` without `all` would have to remember every row")
            .hint("write `union all`, which keeps repeats"),
        _ => endless(word).hint("choose rows with `where`"),
    }
}

pub(super) fn select(text: &Text<'_>, select: &Select) -> Result<(), PlanError> {
    let start = select.select_token.0.span;
    let list = || select.projection.first().map_or(start, Spanned::span);
    if matches!(select.distinct, Some(Distinct::Distinct | Distinct::On(_))) {
        return Err(text
            .error(text.keyword("distinct", list()), "`distinct` would have to remember every row of a stream")
            .hint("write `group by` with a window, or use a `dedupe` processor"));
    }
    if select.top.is_some() {
        return Err(counted(text, "top", list()));
    }
    if select.into.is_some() {
        return Err(text
            .error(start, "`select into` is not supported")
            .hint("name this processor as a sink's `input`"));
    }
    if select.projection.is_empty() {
        return Err(text.error(start, "the `select` names no column").hint("write `select *` for all of them"));
    }
    if select.prewhere.is_some() || select.exclude.is_some() || !select.connect_by.is_empty() {
        return Err(text.error(start, "`prewhere`, `connect by` and an `exclude` after the columns are not supported"));
    }
    match select.from.get(1).map(|second| &second.relation) {
        None => Ok(()),
        Some(unnest @ TableFactor::UNNEST { .. }) => Err(relation(text, unnest)),
        Some(other) => Err(text.error(other.span(), "a join needs a condition").hint("write `join … on`, not a comma")),
    }
}

pub(super) fn relation(text: &Text<'_>, relation: &TableFactor) -> PlanError {
    match relation {
        TableFactor::UNNEST { .. } => text
            .error(text.keyword("unnest", relation.span()), "`unnest` cannot be used in `from`")
            .hint(UNNEST_IN_SELECT),
        _ => text
            .error(relation.span(), "`from` takes the name of a stream, a window function, or a `select` in brackets"),
    }
}

pub(super) fn expression(text: &Text<'_>, expr: &Expr) -> Result<(), PlanError> {
    match expr {
        Expr::Function(call) => function(text, call),
        Expr::Subquery(query) | Expr::Exists { subquery: query, .. } | Expr::InSubquery { subquery: query, .. } => {
            let error = PlanError::new("a subquery in an expression needs all the rows, and a stream may never end");
            Err(text.locate(error, query.span()).hint("a subquery can be used in `from` or `with`"))
        }
        Expr::Rollup(_) | Expr::Cube(_) | Expr::GroupingSets(_) => Err(grouping_sets(text, expr.span())),
        _ => Ok(()),
    }
}

pub(super) fn grouping_sets(text: &Text<'_>, keys: Span) -> PlanError {
    text.error(text.keyword("group", keys), "`rollup`, `cube` and `grouping sets` are not supported")
        .hint("write a `select` for each grouping, with `union all`")
}

pub(super) fn name_of(call: &Function) -> String {
    call.name.to_string().to_lowercase().trim_matches('"').to_owned()
}

fn function(text: &Text<'_>, call: &Function) -> Result<(), PlanError> {
    let name = name_of(call);
    let name = name.as_str();
    let is_plain = matches!(&call.over, Some(WindowType::WindowSpec(over)) if over.window_name.is_none());
    let error = if name == RowNumber::NAME && is_plain && call.filter.is_none() {
        return Ok(());
    } else if name == RowNumber::NAME {
        PlanError::new("`row_number()` takes only `over (…)`").hint(format_args!("write `{RANK_EXAMPLE}`"))
    } else if call.over.is_some() {
        PlanError::new(format_args!("`{name}(…) over` is not supported"))
            .hint("aggregate with `group by window_start`, or number each window's rows with `row_number()`")
    } else if name == "unnest" || CATALOG.scalars.contains_key(name) || CATALOG.aggregates.contains_key(name) {
        return Ok(());
    } else if name == "processing_time" {
        PlanError::new("`processing_time()` can only be the time of a window function").hint("write `now()`")
    } else {
        let error = PlanError::new(format_args!("there is no function `{name}`"));
        let known = CATALOG.scalars.keys().chain(CATALOG.aggregates.keys()).map(String::as_str);
        match tailrace_core::nearest(name, known.chain(["unnest"])) {
            Some(near) => error.suggest(name, [near]),
            None => error,
        }
    };
    Err(text.locate(error, call.name.span()))
}
