//! An entry that a broker has delivered, as its messages.

use std::collections::VecDeque;

use bytes::Bytes;
use tailrace_core::options::Size;
use tailrace_core::{Error, Result};

use super::position::EntryId;
use crate::compression::Compression;
use crate::connection::Received;
use crate::frame;
use crate::proto::{EntryMetadata, MessageMetadata};

/// An entry may unpack to this much, or to `max_record_size` if that is more.
const UNPACKED_BYTES: usize = 128 << 20;
const MOST_MESSAGES: usize = 1 << 20;

pub(super) struct Entry {
    pub id: EntryId,
    pub publish_ms: u64,
    /// How many of the consumer's permits it took.
    pub permits: u32,
    /// Those that are still to be read.
    pub messages: VecDeque<Message>,
}

pub(super) struct Message {
    /// Its index, if it is in a batch.
    pub index: Option<usize>,
    pub metadata: MessageMetadata,
    pub payload: Bytes,
    /// Set if it stands for a whole entry that cannot be read, and has that entry's bytes.
    pub flaw: Option<Error>,
}

impl Entry {
    pub fn unpack(Received { delivery, bytes, .. }: Received, max_record_bytes: usize) -> Self {
        let flawed = |payload, flaw| {
            VecDeque::from([Message { index: None, metadata: MessageMetadata::default(), payload, flaw: Some(flaw) }])
        };
        let id = EntryId::from(&delivery.id);
        let Some((metadata, payload)) = frame::decode_entry(bytes.clone()) else {
            return Self { id, publish_ms: 0, permits: 1, messages: flawed(bytes, damaged()) };
        };
        let (publish_ms, permits) = (metadata.publish_ms, metadata.batch_count().max(1).cast_unsigned());
        let mut messages = messages(metadata, &payload, max_record_bytes).unwrap_or_else(|flaw| flawed(payload, flaw));
        // An earlier consumer of the subscription may have acknowledged a part of a batch.
        let words = &delivery.unacknowledged;
        let is_wanted = |index: usize| words.get(index / 64).is_some_and(|word| (word >> (index % 64)) & 1 == 1);
        messages.retain(|message| words.is_empty() || message.index.is_none_or(is_wanted));
        Self { id, publish_ms, permits, messages }
    }
}

fn damaged() -> Error {
    Error::invalid("the message is damaged")
}

fn messages(entry: EntryMetadata, payload: &Bytes, max_record_bytes: usize) -> Result<VecDeque<Message>> {
    if !entry.encryption_keys.is_empty() {
        return Err(Error::invalid("the message is encrypted, which is not supported"));
    }
    if entry.chunk_count() > 1 {
        return Err(Error::invalid("this is one chunk of a larger message, and chunking is not supported"));
    }
    let (size_bytes, limit_bytes) = (entry.uncompressed_bytes() as usize, max_record_bytes.max(UNPACKED_BYTES));
    let mut plain = match Compression::from_number(entry.compression()).ok_or_else(damaged)? {
        Compression::None => payload.clone(),
        _ if size_bytes > limit_bytes => {
            let limit = Size(limit_bytes as u64);
            return Err(Error::invalid(format_args!("the message unpacks to over {limit}: raise `max_record_size`")));
        }
        codec => codec.decompress(payload, size_bytes).ok_or_else(damaged)?.into(),
    };
    let Some(count) = entry.batch_count else {
        let EntryMetadata { properties, key, event_ms, is_key_base64, is_null, .. } = entry;
        let metadata = MessageMetadata { properties, key, event_ms, is_key_base64, is_null, payload_bytes: 0 };
        return Ok(VecDeque::from([Message { index: None, metadata, payload: plain, flaw: None }]));
    };
    let next = |index| {
        let metadata: MessageMetadata = frame::take_sized(&mut plain)?;
        let payload = frame::take(&mut plain, usize::try_from(metadata.payload_bytes).ok()?)?;
        Some(Message { index: Some(index), metadata, payload, flaw: None })
    };
    let count = usize::try_from(count).ok().filter(|count| *count <= MOST_MESSAGES).ok_or_else(damaged)?;
    (0..count).map(next).collect::<Option<_>>().ok_or_else(damaged)
}
