//! Windows: the table functions, and the stages that close a group of rows when its time has passed.
//!
//! A `group by` is three stages. The first computes keys and arguments, and fails the rows that are `late`. The second
//! folds each batch into `partial` aggregates, on the worker that has it. Only those go by key to the third, which
//! merges them in `panes`, `sessions` or `counts`. A partial aggregate is an Arrow row that begins with its key, and is
//! also what the state store holds. An `over` within a window is one more aggregate, which keeps a group's `top` rows.

mod accumulator;
mod aggregate;
mod analytic;
mod analyzed;
mod assign;
mod calendar;
mod counts;
mod extreme;
mod fold;
mod from_state;
mod function;
mod grid;
mod grouping;
mod idle;
mod key_ids;
mod late;
mod layout;
mod mean;
mod ordered_set;
mod pane;
mod panes;
mod partial;
mod partial_lists;
mod percentile;
mod ranking;
mod results;
mod sessions;
mod shape;
mod stages;
mod timeline;
mod top;

use datafusion_expr::LogicalPlan;

pub(crate) use self::accumulator::{WholeGroup, over_rows};
pub(crate) use self::aggregate::{lower as lower_aggregate, timing as aggregate_timing};
pub(crate) use self::calendar::{Calendar, Period};
pub(crate) use self::function::Windowed;
pub(crate) use self::grid::Grid;
pub(crate) use self::key_ids::KeyIds;
pub(crate) use self::late::{Deadline, OnTime};
pub(crate) use self::mean::mean;
pub(crate) use self::ranking::{last_rank, lower as lower_ranking, rank_limit, timing as ranking_timing};
pub(crate) use self::shape::{DAY_MICROS, Edge, Hop, Length, Window};
pub(crate) use self::stages::stored_key;
pub(crate) use analytic::Analytic;

/// Whether time closes the groups of a `group by` or the partitions of an `over`, if its input is append-only.
pub(crate) fn closes(node: &LogicalPlan) -> bool {
    match node {
        LogicalPlan::Aggregate(aggregate) => aggregate::grouping(aggregate).is_some(),
        LogicalPlan::Window(ranking) => ranking::grouping(ranking).is_some(),
        _ => false,
    }
}
