//! What a query cannot hold, and what to write instead.

use datafusion_expr::sqlparser::ast::{Query, Select, Spanned, TableFactor};
use tailrace_core::PlanError;

use crate::bind::UNNEST_IN_FROM;
use crate::text::Text;

pub(super) fn query(text: &Text<'_>, query: &Query) -> Result<(), PlanError> {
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

pub(super) fn select(text: &Text<'_>, select: &Select) -> Result<(), PlanError> {
    let start = select.select_token.0.span;
    if select.top.is_some() {
        return Err(text.error(start, "`top` is not supported").hint("write `limit` at the end"));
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
    let is_odd = !select.lateral_views.is_empty() || !select.sort_by.is_empty();
    if is_odd || !select.cluster_by.is_empty() || !select.distribute_by.is_empty() {
        let error = text.error(start, "`lateral view`, `sort by`, `cluster by` and `distribute by` are not supported");
        return Err(if select.lateral_views.is_empty() { error } else { error.hint(UNNEST_IN_FROM) });
    }
    Ok(())
}

pub(super) fn relation(text: &Text<'_>, relation: &TableFactor) -> PlanError {
    match relation {
        TableFactor::UNNEST { .. } => {
            text.error(text.keyword("unnest", relation.span()), "`unnest` numbers its items `with ordinality`")
        }
        _ => text
            .error(relation.span(), "`from` takes the name of a stream, a window function, or a `select` in brackets"),
    }
}
