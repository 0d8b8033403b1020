//! Writing a format whose rows only exist inside a file.
//!
//! Such a file is a run of groups and then an ending. The format keeps nothing between calls: what it must remember
//! of a group is a note, which the sink keeps in its snapshots. So after a crash, any process can cut the file back to
//! a whole group and go on from there.

use arrow::array::RecordBatch;
use bytes::Bytes;

use crate::{Error, Result};

/// What has been written of a file.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct FileSoFar<'a> {
    /// Its length.
    pub size_bytes: u64,
    /// The note of each of its groups, in order.
    pub notes: &'a [Bytes],
}

impl<'a> FileSoFar<'a> {
    /// See the fields.
    pub fn new(size_bytes: u64, notes: &'a [Bytes]) -> Self {
        Self { size_bytes, notes }
    }
}

/// The next bytes of a file, and what the format wants to remember of them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FileGroup {
    /// What to append. A file's first group begins with its header.
    pub bytes: Bytes,
    /// A small note, which later releases must be able to read.
    pub note: Bytes,
}

impl FileGroup {
    /// See the fields.
    pub fn new(bytes: impl Into<Bytes>, note: impl Into<Bytes>) -> Self {
        Self { bytes: bytes.into(), note: note.into() }
    }
}

/// How a format's files are written.
pub trait FileWriting: Send + Sync {
    /// How many rows make a full group. A group has fewer when its file ends or memory is short.
    fn group_rows(&self) -> usize;

    /// The indexes of the rows that it cannot write, ascending, with the reasons. [`group`](Self::group) is not given
    /// those.
    fn refused(&self, _rows: &RecordBatch) -> Result<Vec<(usize, Error)>> {
        Ok(Vec::new())
    }

    /// Encodes `rows`, at least one batch, as the file's next group. They have no row only in the one group of a file
    /// that holds an empty result.
    fn group(&self, file: FileSoFar<'_>, rows: &[RecordBatch]) -> Result<FileGroup>;

    /// What ends a file of at least one group. It must follow from the notes alone, since the file may have been
    /// begun with other columns or options.
    fn ending(&self, file: FileSoFar<'_>) -> Result<Bytes>;
}
