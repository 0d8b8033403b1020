//! One stream's buffer, and how far its whole records reach.

use arrow::datatypes::SchemaRef;
use bytes::BytesMut;
use serde::{Deserialize, Serialize};

use super::Reader;
use crate::{Chunk, Result};

/// The end of a whole record, with all that a [`Framer`] needs to go on from there in another run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    offset: u64,
}

impl Mark {
    /// The byte of the stream that a framer made from this mark must be given first.
    pub fn offset(&self) -> u64 {
        self.offset
    }
}

/// Cuts one byte stream into chunks of whole records, whose places are line numbers.
pub struct Framer {
    buffer: BytesMut,
}

impl Framer {
    pub(super) fn new(
        reader: &Reader,
        _split: &str,
        _schema: Option<&SchemaRef>,
        _from: Option<&Mark>,
    ) -> Result<Self> {
        let _ = (reader.framing, reader.max_record_bytes);
        Ok(Self { buffer: BytesMut::new() })
    }

    /// Where the source appends what it reads. Chunks are split off it without copying.
    pub fn buffer(&mut self) -> &mut BytesMut {
        &mut self.buffer
    }

    /// Says that the stream has ended, so that a last record needs no line end.
    pub fn end(&mut self) {}

    /// Up to `limit` whole records. `None` asks for more bytes or, after [`end`](Self::end), says that all are out.
    /// A record past a limit is among the chunk's rejected ones. `Err` means that the stream as a whole is unreadable.
    pub fn next(&mut self, _limit: usize) -> Result<Option<Chunk>> {
        unimplemented!()
    }

    /// The end of what [`next`](Self::next) has given.
    pub fn mark(&self) -> Mark {
        unimplemented!()
    }
}
