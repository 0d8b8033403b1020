//! SQL compiled to steps over batches.
//!
//! DataFusion is the compiler and the kernels, not the runtime. A query is parsed (`text`), given its names and types
//! (`plan`), made exact (`rewrite`) and lowered (`lower`) to stages: trees of steps (`step`), and between them what
//! keeps state. DataFusion's optimizer is not run: it may move an expression out from under its guard, and here that
//! decides which rows fail.

mod canonical;
mod codec;
mod join;
mod keys;
mod limits;
mod lower;
mod message;
mod outline;
mod plan;
mod processor;
mod rewrite;
mod step;
mod text;
mod timing;
mod window;
mod words;

#[doc(hidden)]
pub use outline::{Outline, Reading, outline};
pub use processor::Sql;
use tailrace_core::Registry;

/// Adds the `sql` processor.
pub fn register(registry: Registry) -> Registry {
    registry.with::<Sql>()
}
