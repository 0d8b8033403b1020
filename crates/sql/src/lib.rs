//! SQL compiled to steps over batches.
//!
//! A query is parsed (`text`), given its names and types (`plan`, `bind`) and lowered (`lower`) to stages: trees of steps
//! (`step`), and between them what keeps state. That is a `window` or a `join` where time closes the results, and else
//! an `incremental` operator, whose results are updating. What an expression means is decided here, in `function` and `value`,
//! by what PostgreSQL and DuckDB answer. DataFusion gives the form of the plan, its evaluation over Arrow batches, and
//! the accumulators of most aggregates. Its optimizer is not run: it may move an expression out from under its guard,
//! and here that decides which rows fail.

mod bind;
mod canonical;
mod codec;
mod dialect;
mod extension;
mod function;
mod incremental;
mod join;
mod keys;
mod limits;
mod lower;
mod manual;
mod message;
mod migration;
mod node;
mod outline;
mod pattern;
mod plan;
mod processor;
mod properties;
mod rewrite;
mod running;
mod shared;
mod sort_key;
mod step;
mod subquery;
mod text;
pub(crate) mod time_domain;
mod time_queue;
mod timing;
mod types;
mod value;
mod window;
mod words;

pub use manual::{describe_function, function_reference};
pub use outline::{Outline, Reading, outline};
pub use processor::Sql;
use tailrace_core::Registry;

/// Adds the `sql` processor.
pub fn register(registry: Registry) -> Registry {
    registry.with::<Sql>()
}
