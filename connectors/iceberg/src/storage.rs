//! A table's files, by their URLs: on a local disk or in S3.

use std::ops::Range;

use bytes::Bytes;
use tailrace_core::Result;

/// Clones are cheap. Each error names its file, and is unavailable or fatal.
#[derive(Clone)]
pub struct Storage {}

/// A large file that is being written. It is not there until it is finished.
pub struct Upload {}

impl Storage {
    /// A missing file is an error.
    pub async fn get(&self, url: &str) -> Result<Bytes> {
        todo!()
    }

    pub async fn get_range(&self, url: &str, range: Range<u64>) -> Result<Bytes> {
        todo!()
    }

    /// Writes a file durably, with any folders above it. It replaces one of that name.
    pub async fn put(&self, url: &str, bytes: Bytes) -> Result<()> {
        todo!()
    }

    /// As `put`, for a file that comes in pieces of any size. It holds only a few mebibytes of them.
    pub fn upload(&self, url: &str) -> Upload {
        todo!()
    }

    /// A missing file is no error.
    pub async fn delete(&self, url: &str) -> Result<()> {
        todo!()
    }

    /// The names of the files right in `folder` that begin with `prefix`, and so also of what a crash left of a `put` or
    /// an upload on a local disk, whose names begin with the file's. A missing folder has none.
    pub async fn list(&self, folder: &str, prefix: &str) -> Result<Vec<String>> {
        todo!()
    }
}

impl Upload {
    pub async fn write(&mut self, bytes: Bytes) -> Result<()> {
        todo!()
    }

    pub async fn finish(self) -> Result<()> {
        todo!()
    }
}
