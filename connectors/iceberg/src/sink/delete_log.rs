//! The rows that the next snapshot deletes.
//!
//! Each has its key beside its position, so that it can be found again if its file is rewritten before then. An entry is
//! under a file's id, and lists a position, a key's length and the key for each row.

use std::collections::BTreeMap;

use roaring::RoaringTreemap;
use tailrace_core::row::varint;
use tailrace_core::{KeyedState, Result, StateEntries, StateEntry};

use super::index::RowAt;
use super::record::{LOGS, LogReader, Record, damaged};

/// Deletes that are yet to be logged, by file.
#[derive(Default)]
pub struct NewDeletes(BTreeMap<u64, Vec<u8>>);

impl NewDeletes {
    pub fn push(&mut self, key: &[u8], row: RowAt) {
        let bytes = self.0.entry(row.file).or_default();
        [row.position, key.len() as u64].into_iter().for_each(|number| varint::write(number, |byte| bytes.push(byte)));
        bytes.extend_from_slice(key);
    }

    pub fn log(self, state: &dyn KeyedState, record: &mut Record) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let (time, id) = (*record.deletes.get_or_insert_with(|| state.new_ids(1) as i64), state.new_ids(1));
        let mut entries = StateEntries::default();
        self.0.iter().for_each(|(file, bytes)| entries.put(&file.to_le_bytes(), time, id, bytes));
        state.write(LOGS, &entries)
    }
}

pub fn file_of(entry: StateEntry<'_>) -> u64 {
    u64::from_le_bytes(entry.key.try_into().unwrap_or_default())
}

/// The position and the key of each row in an entry.
pub fn rows_of<'a>(entry: StateEntry<'a>) -> impl Iterator<Item = (u64, &'a [u8])> {
    let mut bytes = entry.bytes();
    std::iter::from_fn(move || {
        let (position, length) = (varint::read(&mut bytes)?, varint::read(&mut bytes)?);
        Some((position, bytes.split_off(..length as usize)?))
    })
}

/// All that is logged for a table, by file.
pub async fn positions(state: &dyn KeyedState, record: &Record) -> Result<BTreeMap<u64, RoaringTreemap>> {
    let (mut by_file, mut log) = (BTreeMap::<_, RoaringTreemap>::new(), LogReader::new(record.deletes));
    while let Some(entries) = log.next(state).await? {
        for entry in entries.iter() {
            let mut positions = Vec::from_iter(rows_of(entry).map(|(position, _)| position));
            positions.sort_unstable();
            positions.dedup();
            *by_file.entry(file_of(entry)).or_default() |=
                RoaringTreemap::from_sorted_iter(positions).map_err(damaged)?;
        }
    }
    Ok(by_file)
}
