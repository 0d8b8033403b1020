//! Files on a local disk.

mod sink;

pub use sink::{FileSink, Roll};
pub(crate) mod source;
