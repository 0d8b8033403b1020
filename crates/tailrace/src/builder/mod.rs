//! Pipelines in Rust.
//!
//! A [`Pipeline`] collects operators in a `blueprint`, which becomes the tree of options that a pipeline file would
//! hold. The same planner takes it from there, so every operator is usable here with no code of its own. A closure is
//! an operator of type `rust`, whose one option is its number in the `catalog`.

mod assembly;
mod blueprint;
mod catalog;
mod chain;
mod encoder;
mod error;
mod files;
mod function;
mod keyed;
mod made;
mod on_error;
mod pipeline;
mod projection;
mod record;
mod row_processor;
mod running;
mod spec;
mod stream;

pub(crate) use assembly::Assembly;
pub use error::{AnyError, PipelineError};
pub use files::Files;
pub use function::row_function;
pub use keyed::{Aggregate, Bounds, Keyed, KeyedProcessor, KeyedStream, Stored, Window};
pub use on_error::OnError;
pub use pipeline::Pipeline;
pub use record::convert::Record;
pub use record::{FieldKey, Json, Row, Timestamp, TimestampNanos};
pub(crate) use record::{Reading, Writing};
pub use row_processor::{RowProcessor, by_row};
pub use running::Report;
pub(crate) use running::block_on;
pub use spec::{Configure, Spec};
pub use stream::Stream;
