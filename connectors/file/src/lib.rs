//! Files, on a local disk or in a bucket.

mod bucket;
#[cfg(feature = "s3")]
pub mod s3;
mod sink;
mod source;

use tailrace_core::Registry;

pub use bucket::S3Options;
pub use sink::Roll;
pub use sink::{FileSink, Folder, FolderSink, default_memory, plain_path};

/// Adds its operators.
pub fn register(registry: Registry) -> Registry {
    registry.with::<source::FileSource>().with::<source::table::FileTable>().with::<FileSink>()
}
