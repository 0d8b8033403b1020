//! What the state of a join of streams means. It is stored, so the words may never change.
//!
//! It leaves out aliases, filters and the rest of the condition, which can be edited while the held rows still fit.

use std::collections::BTreeSet;

use arrow::datatypes::SchemaRef;
use datafusion_expr::{Join, LogicalPlan};
use tailrace_core::schema::describe;

use super::bounds::Interval;
use super::sides::{LEFT, RIGHT, preserved, sides};
use crate::words::words;

/// `held` are each side's columns, which begin with the key.
pub(super) fn of(join: &Join, held: [&SchemaRef; 2], key_columns: usize, interval: &Interval) -> String {
    let [left, right] = [LEFT, RIGHT].map(|side| {
        let (key, rest) = held[side].fields().split_at(key_columns);
        let (key, rest) = (describe(&key.into()), describe(&rest.into()));
        let (streams, timed) = (Vec::from_iter(streams(sides(join)[side])).join(" and "), &interval.timed[side]);
        let windows = timed.bound.map(|(window, _)| format!(" of {window}")).unwrap_or_default();
        let clock = if timed.clock.is_processing { " in processing time" } else { "" };
        let (time, reach) = (words(&interval.times[side]), interval.reach[side]);
        format!("{streams} (by [{key}], holding [{rest}] for {reach}us after {time}{windows}{clock})")
    });
    let kind = match preserved(join) {
        [false, false] => "an inner",
        [true, false] => "a left",
        [false, true] => "a right",
        [true, true] => "a full",
    };
    format!("{kind} join of {left} with {right}")
}

pub(super) fn streams(plan: &LogicalPlan) -> BTreeSet<String> {
    match plan {
        LogicalPlan::TableScan(scan) => [scan.table_name.table().to_lowercase()].into(),
        _ => plan.inputs().into_iter().flat_map(streams).collect(),
    }
}
