//! The changes that an operator has taken since its last barrier.
//!
//! They are a log in memory, which is sorted by key when it is read. At a checkpoint with no barrier, or when memory is
//! short, it becomes a run in the state store, which then merges the runs by key.

use std::sync::Arc;

use tailrace_core::{KeyedState, Result, StateEntries, StatePosition, StateTable, row};

use crate::items;

/// Each entry has some changes of its key, as a list of items. Later ones have higher ids.
const SPILLED: StateTable = StateTable::ByKey(0);
/// The changes of about so many entries or bytes are applied together.
const PAGE_ENTRIES: usize = 16 << 10;
const PAGE_BYTES: usize = 1 << 20;
/// A key with more changes than this takes them in several steps.
const KEY_BYTES: usize = 32 << 20;
const RUN_BYTES: usize = 16 << 20;
const PREFETCHED: usize = 64;

/// Changes that wait for the barrier.
pub struct Pending {
    state: Arc<dyn KeyedState>,
    /// Each change as its key after its length, and then its item.
    log: Vec<u8>,
    /// Each change's hash, and where it is in the log.
    slots: Vec<(u64, usize)>,
    /// How many slots have been read, once they are sorted.
    read: Option<usize>,
    /// Where the spilled changes go on, while they are read, and those of the last key that was read.
    scan: Option<StatePosition>,
    carried: StateEntries,
}

impl Pending {
    pub(crate) fn new(state: Arc<dyn KeyedState>) -> Self {
        Self { state, log: Vec::new(), slots: Vec::new(), read: None, scan: None, carried: StateEntries::default() }
    }

    /// Adds a change to a key. Its item is made of `parts`.
    #[inline]
    pub fn push(&mut self, key: &[u8], parts: &[&[u8]], weight: i64) {
        self.slots.push((row::hash(key), self.log.len()));
        items::put_bytes(&mut self.log, &[key]);
        items::put(&mut self.log, parts, weight);
    }

    pub(crate) fn size_bytes(&self) -> usize {
        self.log.len() + size_of_val(&self.slots[..])
    }

    pub(crate) fn has_spilled(&self) -> bool {
        self.state.latest(SPILLED).is_some()
    }

    pub(crate) fn spill(&mut self) -> Result<()> {
        while !self.slots.is_empty() {
            let mut entries = StateEntries::default();
            while entries.size_bytes() < RUN_BYTES && !self.slots.is_empty() {
                self.read_log(&mut entries, self.state.new_ids(PAGE_ENTRIES as u64));
            }
            self.state.write(SPILLED, &entries)?;
        }
        Ok(())
    }

    /// Takes out the changes of the next keys, in the order of their hashes. Each entry has a list of changes, and
    /// those of one key come in their order. It is empty when none are left.
    pub(crate) async fn next(&mut self) -> Result<StateEntries> {
        if self.read.is_none() && self.scan.is_none() && self.has_spilled() {
            self.spill()?;
            self.scan = Some(StatePosition::default());
        }
        let mut page = std::mem::take(&mut self.carried);
        loop {
            let has_more = match &mut self.scan {
                Some(position) => {
                    let read = self.state.scan(SPILLED, position, i64::MAX, PAGE_ENTRIES).await?;
                    read.entries.iter().for_each(|entry| page.push(entry));
                    read.has_more
                }
                None => self.read_log(&mut page, 0),
            };
            if !has_more {
                if self.scan.take().is_some() {
                    self.state.expire(SPILLED, i64::MAX);
                }
                return Ok(page);
            }
            // The last key may have more, so it waits for the next page.
            let last = page.iter().next_back().map(|entry| row::hash(entry.key));
            let whole = page.iter().rposition(|entry| Some(row::hash(entry.key)) != last).map_or(0, |index| index + 1);
            let whole = if whole == 0 && page.size_bytes() >= KEY_BYTES { page.len() - 1 } else { whole };
            if whole > 0 {
                page.iter().skip(whole).for_each(|entry| self.carried.push(entry));
                page.truncate(whole);
                return Ok(page);
            }
        }
    }

    /// Whether the last page had only some of this key's changes.
    pub(crate) fn has_more_of(&self, key: &[u8]) -> bool {
        self.carried.iter().any(|entry| entry.key == key)
    }

    /// Adds a page of the log's entries, with ids from `first_id` on, and says whether the log has more.
    fn read_log(&mut self, entries: &mut StateEntries, first_id: u64) -> bool {
        let mut read = self.read.unwrap_or_else(|| {
            self.slots.sort_unstable();
            0
        });
        let (start_bytes, mut changes) = (entries.size_bytes(), Vec::new());
        for id in first_id..first_id + PAGE_ENTRIES as u64 {
            if read == self.slots.len() || entries.size_bytes() - start_bytes >= PAGE_BYTES {
                break;
            }
            let key = self.change(read).0;
            changes.clear();
            while read < self.slots.len() && changes.len() < PAGE_BYTES {
                if read.is_multiple_of(PREFETCHED) {
                    self.prefetch(read);
                }
                let (own, change) = self.change(read);
                if own != key {
                    break;
                }
                changes.extend_from_slice(change);
                read += 1;
            }
            entries.put(key, 0, id, &changes);
        }
        self.read = Some(read).filter(|read| *read < self.slots.len());
        if self.read.is_none() {
            (self.log, self.slots) = Default::default();
        }
        self.read.is_some()
    }

    /// The key and the bytes of the change in a slot.
    #[inline]
    fn change(&self, slot: usize) -> (&[u8], &[u8]) {
        let mut rest = &self.log[self.slots[slot].1..];
        let (key, change) = (items::take_bytes(&mut rest), rest);
        items::take_bytes(&mut rest);
        items::take_number(&mut rest);
        (key, &change[..change.len() - rest.len()])
    }

    /// Sorted changes lie at random in the log. In a loop this short, the waits for their cache lines overlap.
    fn prefetch(&self, slot: usize) {
        let next = self.slots.iter().skip(slot + 1).take(PREFETCHED);
        std::hint::black_box(next.fold(0, |all, (_, at)| all ^ self.log[*at] ^ self.log.get(at + 40).unwrap_or(&0)));
    }
}
