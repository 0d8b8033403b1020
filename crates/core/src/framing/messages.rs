//! Records that arrive whole, as a broker's or a datagram's do.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Framing, ReadOptions, Reader};
use crate::format::FormatOption;
use crate::options::Size;
use crate::{Chunk, Error, Frames, Places, PlanError, Planning, Rejected};

const CHUNK_BYTES: usize = 1 << 20;

/// The options of every source of whole messages, to be flattened into its own.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct MessageOptions {
    /// A format's name, or a map of its `type` and options.
    pub format: Option<FormatOption>,
    /// A longer message is a dead letter, of which the first 64 KiB are kept. At most 1 GiB.
    pub max_record_size: Size,
}

impl Default for MessageOptions {
    fn default() -> Self {
        Self { format: None, max_record_size: ReadOptions::default().max_record_size }
    }
}

impl MessageOptions {
    /// Plans them. `default_format` is the format to take when they name none.
    pub fn plan(&self, cx: &mut Planning<'_>, default_format: Option<&str>) -> Result<Reader, PlanError> {
        let Self { format, max_record_size } = self.clone();
        ReadOptions { format, framing: Framing::Lines, multiline: None, max_record_size }.plan(cx, default_format)
    }
}

/// Gathers messages of one split into a chunk, and keeps the size limit. See [`Reader::messages`].
#[derive(Debug)]
pub struct Messages {
    max_record_bytes: usize,
    limit: usize,
    bytes: Vec<u8>,
    spans: Vec<Range<u32>>,
    places: Vec<u64>,
    rejected: Vec<Rejected>,
    layout: Bytes,
}

impl Reader {
    /// An empty chunk of whole messages, for a [`read`](crate::Source::read) of at most `limit`.
    pub fn messages(&self, limit: usize) -> Messages {
        let (bytes, spans, places, rejected, layout) = Default::default();
        Messages { max_record_bytes: self.max_record_bytes, limit, bytes, spans, places, rejected, layout }
    }
}

impl Messages {
    /// Gives the chunk's frames a [layout](Frames::layout).
    pub fn layout(self, layout: Bytes) -> Self {
        Self { layout, ..self }
    }

    /// Adds a message to a chunk that is not yet [full](Self::is_full). Places must rise. It gives `false` for one that
    /// is over `max_record_size`, which becomes a dead letter and takes no [metadata](Chunk::metadata).
    pub fn push(&mut self, place: u64, message: impl AsRef<[u8]>) -> bool {
        let (start, message) = (self.bytes.len(), message.as_ref());
        if message.len() > self.max_record_bytes {
            let limit = Size(self.max_record_bytes as u64);
            let error = Error::invalid(format_args!("the record is longer than `max_record_size` ({limit})"));
            self.rejected.push(Rejected::truncated(place, message, error));
            return false;
        }
        self.bytes.extend_from_slice(message);
        let end = u32::try_from(self.bytes.len()).expect("a chunk is full long before 4 GiB");
        self.spans.push(start as u32..end);
        self.places.push(place);
        true
    }

    /// Whether there is no message.
    pub fn is_empty(&self) -> bool {
        self.spans.is_empty() && self.rejected.is_empty()
    }

    /// Whether it holds as many messages, or as many bytes, as one read should give.
    pub fn is_full(&self) -> bool {
        self.spans.len() + self.rejected.len() >= self.limit.max(1)
            || self.bytes.len() + self.rejected.len() * Rejected::KEPT_BYTES >= CHUNK_BYTES
    }

    /// The chunk, as part of the split of this name.
    pub fn into_chunk(self, split: impl Into<Arc<str>>) -> Chunk {
        let frames = Frames::new(self.bytes.into(), self.spans, self.layout);
        self.rejected.into_iter().fold(Chunk::frames(split, frames, Places::Listed(self.places)), Chunk::reject)
    }
}
