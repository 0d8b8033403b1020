//! The index from a key to the rows that have it, which is what lets a change be written as a position delete.
//!
//! An entry lists a file's id and a position for each row. It is derived from the table: when a data file comes that the
//! sink did not write, its keys are read, and when a file goes, its id no longer counts. That one rule covers taking a
//! table over, another engine's appends and compactions, and the sink's own upkeep.

use std::collections::HashSet;
use std::sync::Arc;

use tailrace_core::row::{self, EncodedRows, varint};
use tailrace_core::{Error, KeyedState, Result, StateEntries, StateLookup, StateMatches};
use tokio_util::task::AbortOnDropHandle;

use super::delete_log::{self, NewDeletes};
use super::highest_key::HighestKey;
use super::key::Key;
use super::record::{INDEX, LOGS, LogReader, Record};
use crate::catalog::Table;
use crate::data::read::Reader;
use crate::scan::{FileTask, Files};
use crate::spec::manifest::Content;

const KEYS_AT_ONCE: usize = 256 << 10;
const PREFETCHED: usize = 64;
/// So many keys are one task's look-up. Keys are sorted by hash, so each task reads its own part of the index.
const TASK_KEYS: usize = 32 << 10;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct RowAt {
    pub file: u64,
    pub position: u64,
}

impl RowAt {
    fn encode(self, value: &mut Vec<u8>) {
        [self.file, self.position].into_iter().for_each(|number| varint::write(number, |byte| value.push(byte)));
    }
}

/// Adds keys that the index does not have, each with its one row.
pub fn insert<'a>(state: &dyn KeyedState, rows: impl Iterator<Item = (&'a [u8], RowAt)>) -> Result<()> {
    let (mut entries, mut value) = (StateEntries::default(), Vec::new());
    for (key, row) in rows {
        value.clear();
        row.encode(&mut value);
        entries.put(key, 0, 0, &value);
    }
    state.write(INDEX, &entries)
}

/// Some keys, each with something that it comes with, and what the index has for them.
pub struct Found<'a, T> {
    /// By hash and key. Those of one key keep their order.
    items: Vec<(u64, &'a [u8], T)>,
    /// For each `TASK_KEYS` keys.
    matches: Vec<StateMatches>,
}

impl<'a, T: Copy> Found<'a, T> {
    /// `items` are in the order of their `T`.
    pub async fn look_up(state: &Arc<dyn KeyedState>, items: impl Iterator<Item = (&'a [u8], T)>) -> Result<Self>
    where
        T: Ord,
    {
        let mut items = Vec::from_iter(items.map(|(key, item)| (row::hash(key), key, item)));
        items.sort_unstable_by_key(|(hash, ..)| *hash);
        items.chunk_by_mut(|one, other| one.0 == other.0).for_each(|same| same.sort_unstable());
        let (mut found, mut tasks) = (Self { items, matches: Vec::new() }, Vec::new());
        for keys in Vec::from_iter(found.keys().map(|same| same[0].1)).chunks(TASK_KEYS) {
            let (state, mut owned) = (state.clone(), StateEntries::default());
            keys.iter().for_each(|key| owned.delete(key, 0, 0));
            tasks.push(AbortOnDropHandle::new(tokio::spawn(async move {
                let lookups = Vec::from_iter(owned.iter().map(|entry| StateLookup { key: entry.key, time: None }));
                state.find(INDEX, &lookups).await
            })));
        }
        for task in tasks {
            found.matches.push(task.await.map_err(Error::fatal)??);
        }
        Ok(found)
    }

    /// Gives each item what `change` makes of it. In a loop this short, the waits for cache lines overlap.
    pub fn map<U>(self, change: impl Fn(T) -> U) -> Found<'a, U> {
        let items = self.items.into_iter().map(|(hash, key, item)| (hash, key, change(item)));
        Found { items: items.collect(), matches: self.matches }
    }

    fn keys(&self) -> impl Iterator<Item = &[(u64, &'a [u8], T)]> {
        self.items.chunk_by(|one, other| one.0 == other.0 && one.1 == other.1)
    }

    /// Calls `visit` with each key, its items, and its rows in the files that count.
    pub fn each(
        &self,
        counts: impl Fn(u64) -> bool,
        mut visit: impl FnMut(&'a [u8], &mut dyn Iterator<Item = T>, &mut Vec<RowAt>),
    ) {
        let (mut rows, mut passed, mut fetched) = (Vec::new(), 0, 0);
        for (index, same) in self.keys().enumerate() {
            // Sorted keys lie at random in memory.
            if passed >= fetched {
                let next = self.items[passed..].iter().take(PREFETCHED);
                std::hint::black_box(next.fold(0, |all, (_, key, _)| all ^ key.last().unwrap_or(&0)));
                fetched = passed + PREFETCHED;
            }
            passed += same.len();
            let mut bytes = self.matches[index / TASK_KEYS].get(index % TASK_KEYS).map_or(&[][..], |it| it.bytes());
            let mut next = || Some(RowAt { file: varint::read(&mut bytes)?, position: varint::read(&mut bytes)? });
            rows.clear();
            rows.extend(std::iter::from_fn(&mut next).filter(|row| counts(row.file)));
            visit(same[0].1, &mut same.iter().map(|(.., item)| *item), &mut rows);
        }
    }

    /// Has `change` edit the rows of each key, and writes them back.
    pub fn update(
        &self,
        state: &dyn KeyedState,
        counts: impl Fn(u64) -> bool,
        mut change: impl FnMut(&'a [u8], &mut dyn Iterator<Item = T>, &mut Vec<RowAt>),
    ) -> Result<()> {
        let (mut entries, mut value) = (StateEntries::default(), Vec::new());
        self.each(counts, |key, items, rows| {
            let had_rows = !rows.is_empty();
            change(key, items, rows);
            value.clear();
            rows.iter().for_each(|row| row.encode(&mut value));
            match value.is_empty() {
                false => entries.put(key, 0, 0, &value),
                true if had_rows => entries.delete(key, 0, 0),
                true => {}
            }
        });
        state.write(INDEX, &entries)
    }
}

/// Brings the index and the delete log up to `files`. It can be repeated after a failure. `is_log_stale` is set while the
/// log may name a file that is gone.
pub async fn mend(
    state: &Arc<dyn KeyedState>,
    record: &mut Record,
    (table, files): (&Table, &Files),
    highest: &mut HighestKey,
    is_log_stale: &mut bool,
) -> Result<()> {
    let Some(key) = record.key.clone() else { return Ok(()) };
    let data = files.entries().filter(|entry| entry.file.content == Content::Data);
    let mut new = HashSet::<_>::from_iter(data.map(|entry| entry.file.path.as_str()));
    record.indexed.retain(|_, path| {
        let is_live = new.remove(path.as_str());
        *is_log_stale |= !is_live;
        is_live
    });
    if !new.is_empty() {
        for task in files.tasks().iter().filter(|task| new.contains(task.data.file.path.as_str())) {
            add_file(state, record, &key, highest, table, task).await?;
        }
    }
    if *is_log_stale {
        move_deletes(state, record, &key).await?;
    }
    *is_log_stale = false;
    Ok(())
}

async fn add_file(
    state: &Arc<dyn KeyedState>,
    record: &mut Record,
    key: &Key,
    highest: &mut HighestKey,
    table: &Table,
    task: &FileTask,
) -> Result<()> {
    let fields = key.field_ids().map(|id| table.metadata.field(id).cloned()).collect::<Option<Vec<_>>>();
    let fields = fields.ok_or_else(|| Error::fatal("a column of its key is not in the table"))?;
    // The id counts only once the whole file is read, so a failure leaves nothing behind.
    let (file, mut reader) = (state.new_ids(1), Reader::open(table, task, &fields).await?);
    let (mut waiting, mut count, mut has_more) = (Vec::<(EncodedRows, Vec<u64>)>::new(), 0, true);
    while has_more {
        match reader.next().await? {
            Some(some) => {
                count += some.positions.len();
                let keys = key.columns(&some.rows)?;
                highest.admit(keys.columns())?;
                waiting.push((key.encode(record.number, &keys)?, some.positions));
            }
            None => has_more = false,
        }
        if count >= KEYS_AT_ONCE || !has_more {
            let keys = waiting.iter().flat_map(|(keys, positions)| keys.iter().zip(positions.iter().copied()));
            Found::look_up(state, Vec::from_iter(keys).into_iter()).await?.update(
                &**state,
                |id| id == file || record.has_file(id),
                |_, positions, rows| rows.extend(positions.map(|position| RowAt { file, position })),
            )?;
            (waiting, count) = Default::default();
        }
    }
    record.indexed.insert(file, task.data.file.path.clone());
    Ok(())
}

/// Finds again, by their keys, the rows that were to be deleted from files that have since been rewritten.
async fn move_deletes(state: &Arc<dyn KeyedState>, record: &mut Record, key: &Key) -> Result<()> {
    let mut log = LogReader::new(record.deletes);
    while let Some(entries) = log.next(&**state).await? {
        let stale = Vec::from_iter(entries.iter().filter(|entry| !record.has_file(delete_log::file_of(*entry))));
        let keys = Vec::from_iter(stale.iter().flat_map(|entry| delete_log::rows_of(*entry)).map(|(_, key)| (key, ())));
        let (found, mut moved) = (Found::look_up(state, keys.into_iter()).await?, NewDeletes::default());
        found.update(
            &**state,
            |id| record.has_file(id),
            |bytes, deletes, rows| {
                let kept = rows.len().saturating_sub(deletes.count());
                match key.is_unique {
                    true => rows
                        .extract_if(.., |row| !record.pending.contains_key(&row.file))
                        .for_each(|row| moved.push(bytes, row)),
                    false => rows.drain(kept..).for_each(|row| moved.push(bytes, row)),
                }
            },
        )?;
        moved.log(&**state, record)?;
        let mut done = StateEntries::default();
        stale.iter().for_each(|entry| done.delete(entry.key, entry.time, entry.id));
        state.write(LOGS, &done)?;
    }
    Ok(())
}
