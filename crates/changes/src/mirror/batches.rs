//! The changes of tables of which only the keys are kept, while they wait for the barrier as the batches that they came in.
//!
//! Only their keys are encoded and sorted. The last change of each key is then passed on where it stands, so rows keep
//! the order of the source.

use std::collections::BTreeMap;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use tailrace_core::row::{self, EncodedRows};
use tailrace_core::{Result, changes};

const PREFETCHED: usize = 64;

#[derive(Default)]
pub(super) struct Batches {
    by_port: BTreeMap<usize, Vec<RecordBatch>>,
    size_bytes: usize,
}

/// One table's batches, and which of their rows are the last of their keys.
pub(super) struct LastChanges {
    batches: Vec<RecordBatch>,
    /// In the order of the keys' hashes, which is that of the state store.
    last: Vec<Change>,
    keys: Vec<u8>,
}

#[derive(Clone, Copy)]
struct Change {
    hash: u64,
    /// Its index among all rows of the table.
    row: u32,
    is_delete: bool,
    /// Where its key is. The batches take far less than 4 GiB.
    key: (u32, u32),
}

impl Batches {
    pub fn push(&mut self, port: usize, rows: RecordBatch) {
        self.size_bytes += rows.get_array_memory_size();
        self.by_port.entry(port).or_default().push(rows);
    }

    /// Drops the changes of a table.
    pub fn clear(&mut self, port: usize) {
        let dropped = self.by_port.remove(&port).unwrap_or_default();
        self.size_bytes -= dropped.iter().map(RecordBatch::get_array_memory_size).sum::<usize>();
    }

    pub fn take(&mut self) -> BTreeMap<usize, Vec<RecordBatch>> {
        std::mem::take(self).by_port
    }

    pub fn size_bytes(&self) -> usize {
        self.size_bytes
    }
}

impl LastChanges {
    /// Each stored key is `prefix`, and then what `encode_keys` gives.
    pub fn find(
        batches: Vec<RecordBatch>,
        prefix: &[u8],
        encode_keys: impl Fn(&RecordBatch) -> Result<EncodedRows>,
    ) -> Result<Self> {
        let (mut keys, mut last) = (Vec::new(), Vec::with_capacity(batches.iter().map(RecordBatch::num_rows).sum()));
        for rows in &batches {
            for (key, weight) in encode_keys(rows)?.iter().zip(changes::weights(rows).unwrap_or_default()) {
                let start = keys.len();
                keys.extend_from_slice(prefix);
                keys.extend_from_slice(key);
                let (hash, key) = (row::hash(&keys[start..]), (start as u32, keys.len() as u32));
                last.push(Change { hash, row: last.len() as u32, is_delete: *weight < 0, key });
            }
        }
        last.sort_unstable_by_key(|change| change.hash);
        for alike in last.chunk_by_mut(|one, other| one.hash == other.hash).filter(|alike| alike.len() > 1) {
            alike.sort_unstable_by_key(|change| (change.key(&keys), std::cmp::Reverse(change.row)));
        }
        last.dedup_by(|earlier, kept| earlier.hash == kept.hash && earlier.key(&keys) == kept.key(&keys));
        Ok(Self { batches, last, keys })
    }

    /// Each key, and whether it is deleted.
    pub fn keys(&self) -> impl Iterator<Item = (&[u8], bool)> {
        self.last.chunks(PREFETCHED).flat_map(|some| {
            // Sorted keys lie at random in memory. In a loop this short, the waits for their cache lines overlap.
            std::hint::black_box(some.iter().fold(0, |all, change| all ^ self.keys[change.key.0 as usize]));
            some.iter().map(|change| (change.key(&self.keys), change.is_delete))
        })
    }

    pub fn into_rows(self) -> impl Iterator<Item = Result<RecordBatch>> {
        let mut is_last = vec![false; self.batches.iter().map(RecordBatch::num_rows).sum()];
        self.last.iter().for_each(|change| is_last[change.row as usize] = true);
        let mut end = 0;
        self.batches.into_iter().map(move |rows| {
            end += rows.num_rows();
            match &is_last[end - rows.num_rows()..end] {
                own if own.contains(&false) => Ok(filter_record_batch(&rows, &BooleanArray::from(own.to_vec()))?),
                _ => Ok(rows),
            }
        })
    }
}

impl Change {
    fn key<'a>(&self, keys: &'a [u8]) -> &'a [u8] {
        &keys[self.key.0 as usize..self.key.1 as usize]
    }
}
