//! A join's rows in the state store. Those that are no longer in its buffers are *evicted*, and are read from here.

use std::sync::Arc;

use arrow::datatypes::FieldRef;
use tailrace_core::row::first_columns;
use tailrace_core::{KeyedState, Result, StateEntries, StateEntry, StatePosition, StateTable};

use super::buffer::Row;
use super::pairing::BATCH_ROWS;
use super::sides::{LEFT, RIGHT};

/// The rows of each side, each whole as the value of its entry.
const ROWS: [StateTable; 2] = [StateTable::ByKey(0), StateTable::ByKey(1)];
/// The rows of each side that have had no match, if an outer join gives those.
const UNMATCHED: [StateTable; 2] = [StateTable::ByTime(0), StateTable::ByTime(1)];

pub(super) struct StoredRows {
    pub(super) state: Arc<dyn KeyedState>,
    is_preserved: [bool; 2],
    /// Rows with lower ids are evicted. For each side, the latest time of those, until they have expired.
    first_buffered: u64,
    evicted_until: [Option<i64>; 2],
    /// Rows with lower ids have been saved.
    first_unsaved: u64,
    /// How far the evicted rows with no match have been given.
    unmatched_from: [StatePosition; 2],
}

impl StoredRows {
    /// All that `state` has counts as evicted.
    pub(super) fn new(state: Arc<dyn KeyedState>, is_preserved: [bool; 2]) -> Self {
        let (next_id, evicted_until) = (state.new_ids(0), ROWS.map(|table| state.latest(table)));
        let unmatched_from = Default::default();
        Self { state, is_preserved, first_buffered: next_id, evicted_until, first_unsaved: next_id, unmatched_from }
    }

    /// Whether a side may have evicted rows from this time on.
    pub(super) fn has_evicted(&self, side: usize, from: i64) -> bool {
        self.evicted_until[side] >= Some(from)
    }

    /// A side's evicted rows with this key, from one time to another.
    pub(super) async fn matches(&self, side: usize, key: &[u8], from: i64, to: i64) -> Result<StateEntries> {
        Ok(self.evicted(&self.state.get(ROWS[side], key, from..=to).await?))
    }

    /// Takes a side's evicted rows off those that have had no match.
    pub(super) fn mark_matched<'a>(&self, side: usize, rows: impl Iterator<Item = StateEntry<'a>>) -> Result<()> {
        let mut deletes = StateEntries::default();
        rows.for_each(|row| deletes.delete(row.key, row.time, row.id));
        self.state.write(UNMATCHED[side], &deletes)
    }

    /// Takes out a batch of a side's evicted rows before `horizon` that have had no match, and says if more may come.
    pub(super) async fn take_unmatched(&mut self, side: usize, horizon: i64) -> Result<(StateEntries, bool)> {
        let Some(until) =
            horizon.checked_sub(1).filter(|_| self.is_preserved[side] && self.has_evicted(side, i64::MIN))
        else {
            return Ok(Default::default());
        };
        let page = self.state.scan(UNMATCHED[side], &mut self.unmatched_from[side], until, BATCH_ROWS).await?;
        let rows = self.evicted(&page.entries);
        // The right side is read in a call of its own, since a call whose read fails is repeated without its output.
        let has_more = page.has_more || (side == LEFT && self.is_preserved[RIGHT] && !rows.is_empty());
        if has_more {
            // An eviction before the next batch starts the scan over.
            self.mark_matched(side, rows.iter())?;
        }
        Ok((rows, has_more))
    }

    pub(super) fn expire(&mut self, side: usize, horizon: i64) {
        self.state.expire(ROWS[side], horizon);
        self.state.expire(UNMATCHED[side], horizon);
        self.evicted_until[side].take_if(|latest| *latest < horizon);
    }

    /// Writes each side's rows, which begin with the columns `key`.
    pub(super) fn save<'a>(&mut self, key: &[FieldRef], sides: [impl Iterator<Item = Row<'a>>; 2]) -> Result<()> {
        for (side, rows) in sides.into_iter().enumerate() {
            let (mut entries, mut unmatched) = (StateEntries::default(), StateEntries::default());
            for Row { bytes, time, id, is_matched } in rows {
                let (key, is_new) = (first_columns(key, bytes)?, id >= self.first_unsaved);
                if is_new {
                    entries.put(key, time, id, bytes);
                }
                if self.is_preserved[side] && !(is_new && is_matched) {
                    unmatched.push(StateEntry { key, time, id, value: (!is_matched).then_some(bytes) });
                }
            }
            self.state.write(ROWS[side], &entries)?;
            self.state.write(UNMATCHED[side], &unmatched)?;
        }
        self.first_unsaved = self.state.new_ids(0);
        Ok(())
    }

    /// Writes rows that version 1 saved, each with its key, in place of earlier saves of the same rows.
    pub(super) fn restore<'a>(&mut self, side: usize, rows: impl Iterator<Item = (&'a [u8], Row<'a>)>) -> Result<()> {
        let (mut entries, mut unmatched) = (StateEntries::default(), StateEntries::default());
        for (key, Row { bytes, time, id, is_matched }) in rows {
            self.state.new_ids((id + 1).saturating_sub(self.state.new_ids(0)));
            entries.put(key, time, id, bytes);
            if self.is_preserved[side] {
                unmatched.push(StateEntry { key, time, id, value: (!is_matched).then_some(bytes) });
            }
        }
        self.state.write(ROWS[side], &entries)?;
        self.state.write(UNMATCHED[side], &unmatched)?;
        self.evict();
        Ok(())
    }

    /// Hears that the buffers have been emptied.
    pub(super) fn evict(&mut self) {
        *self = Self::new(self.state.clone(), self.is_preserved);
    }

    fn evicted(&self, entries: &StateEntries) -> StateEntries {
        let mut evicted = StateEntries::default();
        entries.iter().filter(|entry| entry.id < self.first_buffered).for_each(|entry| evicted.push(entry));
        evicted
    }
}
