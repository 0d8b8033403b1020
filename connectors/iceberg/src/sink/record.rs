//! What the state holds of each table, and the tables of the state store that the sink uses.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tailrace_core::{Error, KeyedState, Result, StateEntries, StatePosition, StateTable};

use super::columns::SourceIds;
use super::key::Key;
use crate::catalog::Address;
use crate::commit::current::LastSnapshot;
use crate::spec::manifest::DataFile;

/// The version of all that the sink stores.
pub const VERSION: u32 = 1;

/// By a table's address, its record as JSON.
pub const RECORDS: StateTable = StateTable::ByKey(0);
/// See [`index`](super::index).
pub const INDEX: StateTable = StateTable::ByKey(1);
/// What waits for the next snapshot: [buffers](super::buffer) and [delete logs](super::delete_log). Each has an id from
/// [`KeyedState::new_ids`] as its time, so that all expire at no cost when it is committed.
pub const LOGS: StateTable = StateTable::ByTime(2);

const PAGE_ENTRIES: usize = 1024;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub address: Address,
    /// Tells its keys from those of other tables in the index.
    pub number: u32,
    pub uuid: String,
    pub source_ids: SourceIds,
    /// The epoch that the table's marker has, as far as this state knows.
    pub epoch: Option<u64>,
    pub last_snapshot: Option<LastSnapshot>,
    /// `None` if rows are only appended.
    pub key: Option<Key>,
    /// The paths of the committed data files whose rows the index has, by the ids that it knows them by.
    pub indexed: BTreeMap<u64, String>,
    /// The data files for the next snapshot, by their ids.
    pub pending: BTreeMap<u64, DataFile>,
    /// The time of its buffer in `LOGS`.
    pub buffer: Option<i64>,
    /// The time of its delete log there.
    pub deletes: Option<i64>,
    /// The epoch whose commit publishes the pending files and deletes, and may have done so.
    pub sealed: Option<u64>,
}

impl Record {
    pub fn has_changes(&self) -> bool {
        !self.pending.is_empty() || self.deletes.is_some()
    }

    /// Whether an entry of the index that names this file still counts.
    pub fn has_file(&self, id: u64) -> bool {
        self.indexed.contains_key(&id) || self.pending.contains_key(&id)
    }

    pub fn add_to(&self, entries: &mut StateEntries) -> Result<()> {
        entries.put(self.address.to_string().as_bytes(), 0, 0, &serde_json::to_vec(self).map_err(Error::fatal)?);
        Ok(())
    }
}

pub async fn load(state: &dyn KeyedState) -> Result<BTreeMap<Address, Record>> {
    let (mut records, mut position) = (BTreeMap::new(), StatePosition::default());
    loop {
        let page = state.scan(RECORDS, &mut position, i64::MAX, PAGE_ENTRIES).await?;
        for entry in page.entries.iter() {
            let record: Record = serde_json::from_slice(entry.bytes()).map_err(damaged)?;
            records.insert(record.address.clone(), record);
        }
        if !page.has_more {
            return Ok(records);
        }
    }
}

/// Reads the entries of `LOGS` that have one time, a page at a time.
pub struct LogReader {
    time: Option<i64>,
    position: StatePosition,
}

impl LogReader {
    pub fn new(time: Option<i64>) -> Self {
        Self { time, position: StatePosition::at(time.unwrap_or_default()) }
    }

    pub async fn next(&mut self, state: &dyn KeyedState) -> Result<Option<StateEntries>> {
        let Some(time) = self.time else { return Ok(None) };
        let page = state.scan(LOGS, &mut self.position, time, PAGE_ENTRIES).await?;
        self.time = page.has_more.then_some(time);
        Ok(Some(page.entries))
    }
}

pub fn damaged(why: impl std::fmt::Display) -> Error {
    Error::fatal(format_args!("its state cannot be read: {why}"))
}
