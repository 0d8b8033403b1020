//! The key of an incremental stage, and when the stage forgets one.

use arrow::datatypes::FieldRef;
use datafusion_common::Result;
use datafusion_expr::{Expr, LogicalPlan};
use tailrace_changes::{Expiry, WindowEnd};

use crate::lower::Lowering;
use crate::rewrite::normalized;
use crate::timing::Timing;
use crate::words::words;

/// Each with its name, in one form for each value.
pub(super) fn columns<'a>(
    keys: impl IntoIterator<Item = &'a Expr>,
    input: &LogicalPlan,
) -> Result<Vec<(String, Expr)>> {
    keys.into_iter().map(|key| Ok((words(key), normalized(key.clone(), input.schema())?))).collect()
}

/// How far a key may trail the watermark and still change, if it is an edge of a window that takes corrections for a
/// limited time.
pub(super) fn lag_micros(key: &Expr, input: &LogicalPlan) -> Option<i64> {
    let timing = Timing::of(input);
    timing.find(key, input.schema()).filter(|timed| timed.is_corrected).map(|timed| timed.clock.lag_micros)
}

/// `lags` has that of each of the key's `columns`.
pub(super) fn expiry(lowering: &Lowering, columns: &[FieldRef], lags: impl Iterator<Item = Option<i64>>) -> Expiry {
    match (lags.enumerate().find_map(|(index, lag)| Some((index, lag?))), lowering.ttl) {
        (Some((index, lag_micros)), _) => Expiry::Window(WindowEnd { before: columns[..index].to_vec(), lag_micros }),
        (None, Some(ttl)) if !columns.is_empty() => Expiry::Idle(ttl),
        _ => Expiry::Never,
    }
}

/// A key, as a fingerprint has it.
pub(super) fn described(columns: &[FieldRef]) -> String {
    match columns {
        [] => String::new(),
        _ => format!(" by ({})", Vec::from_iter(columns.iter().map(|field| field.name().as_str())).join(", ")),
    }
}
