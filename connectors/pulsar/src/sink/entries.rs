//! Sorts the rows of a batch into the entries that a broker stores, each with one message or several.

use std::collections::HashMap;
use std::time::{SystemTime, UNIX_EPOCH};

use arrow::array::{Array, AsArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use bytes::Bytes;
use tailrace_core::format::Encoded;
use tailrace_core::{Batch, Result};

use super::Plan;
use crate::compression::Compression;
use crate::frame;
use crate::proto::{EntryMetadata, MessageMetadata};

/// The limits of Java's client, which consumers are used to.
const ENTRY_BYTES: usize = 128 << 10;
const ENTRY_MESSAGES: usize = 1000;
/// The most that a message's metadata takes in a batch, besides its key.
const MESSAGE_OVERHEAD_BYTES: usize = 16;

pub(super) struct Messages<'a> {
    plan: &'a Plan,
    payloads: &'a Encoded,
    keys: Option<StringArray>,
}

/// The partition that Java's and Go's clients choose for a key by default.
fn partition_of(key: &str, partitions: usize) -> usize {
    let hash = key.encode_utf16().fold(0_i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    (hash & i32::MAX) as usize % partitions
}

impl<'a> Messages<'a> {
    pub fn new(plan: &'a Plan, batch: &'a Batch) -> Result<Self> {
        let keys = plan.key.map(|column| cast(batch.rows().column(column), &DataType::Utf8)).transpose()?;
        Ok(Self { plan, payloads: batch.encoded(), keys: keys.map(|keys| keys.as_string().clone()) })
    }

    fn key(&self, row: usize) -> Option<&str> {
        self.keys.as_ref().filter(|keys| keys.is_valid(row)).map(|keys| keys.value(row))
    }

    /// Each entry's partition and rows. The rows of a key keep their order, and those with none go to `keyless`.
    pub fn entries(&self, partitions: usize, keyless: usize, max_message_bytes: usize) -> Vec<(usize, Vec<usize>)> {
        let limit_bytes = ENTRY_BYTES.min(max_message_bytes / 2);
        // For each partition and key, the index of its last entry and the size of that.
        let (mut entries, mut open) = (Vec::<(usize, Vec<usize>)>::new(), HashMap::new());
        for (row, payload) in self.payloads.iter().enumerate() {
            let key = self.key(row);
            let partition = key.map_or(keyless, |key| partition_of(key, partitions));
            let size_bytes = MESSAGE_OVERHEAD_BYTES + key.map_or(0, str::len) + payload.len();
            let (index, filled_bytes) = open.entry((partition, key.filter(|_| !self.plan.mix_keys))).or_insert((0, 0));
            if *filled_bytes == 0
                || *filled_bytes + size_bytes > limit_bytes
                || entries[*index].1.len() == ENTRY_MESSAGES
            {
                (*index, *filled_bytes) = (entries.len(), 0);
                entries.push((partition, Vec::new()));
            }
            *filled_bytes += size_bytes;
            entries[*index].1.push(row);
        }
        entries
    }

    /// An entry's payload, and its metadata less that of the producer.
    pub fn pack(&self, rows: &[usize]) -> Result<(EntryMetadata, Vec<u8>)> {
        let key = |row: usize| self.key(row).map(|key| Bytes::copy_from_slice(key.as_bytes()));
        let (is_batch, mut plain) = (rows.len() > 1, Vec::new());
        for row in rows {
            let payload = self.payloads.get(*row);
            if is_batch {
                let payload_bytes = payload.len() as i32;
                frame::put_sized(&mut plain, &MessageMetadata { key: key(*row), payload_bytes, ..Default::default() });
            }
            plain.extend_from_slice(payload);
        }
        let compression = self.plan.compression;
        let metadata = EntryMetadata {
            publish_ms: SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64,
            key: key(rows[0]),
            compression: (compression != Compression::None).then_some(compression as i32),
            uncompressed_bytes: Some(plain.len() as u32),
            batch_count: is_batch.then_some(rows.len() as i32),
            ..Default::default()
        };
        Ok((metadata, compression.compress(plain)?))
    }
}
