//! Files on a local disk.

mod sink;

pub use sink::{FileSink, Roll};
#[cfg(feature = "hive")]
pub(crate) use sink::{Folder, FolderSink, default_memory};
pub(crate) mod source;
