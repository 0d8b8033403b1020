//! Reading a format whose rows only exist inside a file.
//!
//! The source knows where a file is and the format knows what is in it; they meet at ranges of bytes. Every call here
//! may block, so a source makes them off its async thread.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use bytes::Bytes;

use crate::{Chunk, Result};

/// In a field's metadata, it says that the column held only integers until a fraction widened it.
pub const WAS_INTEGER: &str = "tailrace.was_integer";

/// A file or an object that can be read at any place.
pub trait FileBytes: Send + Sync {
    /// Its length.
    fn size_bytes(&self) -> u64;

    /// Exactly these bytes, or an error if it ends before them.
    fn read_range(&self, range: Range<u64>) -> io::Result<Bytes>;
}

/// What a source wants of one file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RowsWanted {
    /// The file's name, which its chunks carry.
    pub split: Arc<str>,
    /// The source's columns, which may be [pruned](crate::schema::pruned).
    pub schema: SchemaRef,
    /// The [`FileRows::rows_done`] to go on from.
    pub rows_done: u64,
    /// Columns with one value for the whole file, such as its partition folders give. The file's own columns win.
    pub constants: Vec<(String, Option<String>)>,
}

impl RowsWanted {
    /// All rows of the file called `split`.
    pub fn new(split: impl Into<Arc<str>>, schema: SchemaRef) -> Self {
        Self { split: split.into(), schema, rows_done: 0, constants: Vec::new() }
    }
}

/// How a format's files are read. The source puts the file's name before any error.
pub trait FileReading: Send + Sync {
    /// The file's own columns, in the [types that operators use](crate::schema).
    fn schema(&self, file: Arc<dyn FileBytes>) -> Result<SchemaRef>;

    /// The columns that a file needs, if the inferred ones that are `wanted` cannot hold it. They are as a decoder
    /// [tells](super::Decoded::columns) them.
    fn needed_columns(&self, _file: Arc<dyn FileBytes>, _wanted: &RowsWanted) -> Result<Option<SchemaRef>> {
        Ok(None)
    }

    /// Begins to read a file.
    fn open(&self, file: Arc<dyn FileBytes>, wanted: RowsWanted) -> Result<Box<dyn FileRows>>;
}

/// A file that is being read.
pub trait FileRows: Send {
    /// Up to `limit` [rows](Chunk::rows), rejected ones included, or `None` at the end. Their places are row numbers,
    /// from 1. Rows that are [deferred](Chunk::deferred) are decoded on the workers, and so on every core.
    fn next_chunk(&mut self, limit: usize) -> Result<Option<Chunk>>;

    /// How many of the file's rows have been given, rejected or passed over.
    fn rows_done(&self) -> u64;

    /// About how many of the file's bytes those rows stand for, to show progress.
    fn bytes_done(&self) -> u64;
}
