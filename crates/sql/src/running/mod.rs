//! Functions with `over` whose order is an event time, and rows tagged with their sessions. Their results are final.
//!
//! ```text
//! rows ──▶ time queue ──watermark──▶ partition: function, function ──▶ rows that wait ──▶ results
//! ```
//!
//! The `stage` sorts rows by time. Each `partition` then sees its rows in order, and each `function` keeps only what later
//! rows need of them, in `queue`s that spill by the page. So a row costs the same however long its `frame` is.

mod cache;
mod frame;
mod function;
mod layout;
mod order;
mod partition;
mod plan;
mod queue;
mod results;
mod stage;
mod stages;
mod state;

pub(crate) use self::plan::{Over, lower_sessions};
