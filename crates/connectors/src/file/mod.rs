//! Files, on a local disk or in a bucket.

pub(crate) mod bucket;
pub(crate) mod sink;
pub(crate) mod source;

pub use bucket::S3Options;
pub use sink::{FileSink, Roll};
#[cfg(feature = "hive")]
pub(crate) use sink::{Folder, FolderSink, default_memory};
