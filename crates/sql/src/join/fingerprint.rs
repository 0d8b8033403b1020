//! What the state of a join of streams means. It is stored, so the words may never change.
//!
//! It leaves out aliases, filters and the rest of the condition, which can be edited while the held rows still fit.

use std::collections::BTreeSet;

use arrow::datatypes::SchemaRef;
use datafusion_common::Column;
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_expr::{Cast, Expr, Join, LogicalPlan, TryCast};
use tailrace_core::schema::{describe, type_name};

use super::bounds::Interval;
use super::{LEFT, RIGHT, is_left, sides};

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
    format!("{} join of {left} with {right}", if is_left(join) { "a left" } else { "an inner" })
}

fn streams(plan: &LogicalPlan) -> BTreeSet<String> {
    match plan {
        LogicalPlan::TableScan(scan) => [scan.table_name.table().to_lowercase()].into(),
        _ => plan.inputs().into_iter().flat_map(streams).collect(),
    }
}

/// An expression much as it was written, less its qualifiers.
pub(super) fn words(expr: &Expr) -> String {
    match expr {
        Expr::Column(column) => column.name.clone(),
        Expr::Literal(value, _) => value.to_string(),
        Expr::Alias(alias) => words(&alias.expr),
        Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field }) => {
            format!("cast({} as {})", words(expr), type_name(field.data_type()))
        }
        Expr::BinaryExpr(binary) => format!("({} {} {})", words(&binary.left), binary.op, words(&binary.right)),
        Expr::ScalarFunction(call) => {
            let args = Vec::from_iter(call.args.iter().map(words));
            if call.name() == "get_field" { args.join(".") } else { format!("{}({})", call.name(), args.join(", ")) }
        }
        other => {
            let bare = other.clone().transform_up(|part| match part {
                Expr::Column(column) => Ok(Transformed::yes(Column::from_name(column.name).into())),
                part => Ok(Transformed::no(part)),
            });
            bare.map_or_else(|_| other.to_string(), |bare| bare.data.human_display().to_string())
        }
    }
}
