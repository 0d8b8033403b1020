//! The state store, as a [stateful](crate::Stateful) processor or a [stateful](crate::SinkPlan::stateful) sink sees it.

use std::ops::{Range, RangeInclusive};

use async_trait::async_trait;

use crate::row::EncodedRows;
use crate::{Result, Time};

/// One of the tables that a processor's state has. Its number is stored, so it must keep its meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StateTable {
    /// A table for finding a key's entries with [`KeyedState::get`].
    ByKey(u8),
    /// A table for reading entries in the order of their times, such as timers.
    ByTime(u8),
}

/// A value in a table. Its key, time and id together identify it, and a processor uses 0 for those that it has no
/// use for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StateEntry<'a> {
    /// The [encoded](crate::row::encode) columns of the plan's [key](crate::ProcessorPlan::key), which decide the
    /// instance that has the entry. If the plan has no key, it may be any bytes.
    pub key: &'a [u8],
    /// What [`KeyedState::expire`] goes by.
    pub time: i64,
    /// Tells apart the entries that have one key and time.
    pub id: u64,
    /// `None` deletes the entry. What the store gives always has a value.
    pub value: Option<&'a [u8]>,
}

/// Entries that share one buffer.
#[derive(Clone, Debug, Default)]
pub struct StateEntries {
    bytes: Vec<u8>,
    slots: Vec<Slot>,
}

#[derive(Clone, Debug)]
struct Slot {
    time: i64,
    id: u64,
    start: usize,
    key_bytes: u32,
    value_bytes: u32,
}

/// The length of a deleted entry's value.
const DELETED: u32 = u32::MAX;

impl<'a> StateEntry<'a> {
    /// Its value, which is empty if it has none.
    pub fn bytes(&self) -> &'a [u8] {
        self.value.unwrap_or_default()
    }
}

impl StateEntries {
    /// Adds an entry that replaces any with the same key, time and id.
    #[inline]
    pub fn put(&mut self, key: &[u8], time: i64, id: u64, value: &[u8]) {
        self.push(StateEntry { key, time, id, value: Some(value) });
    }

    /// Adds the deletion of an entry.
    pub fn delete(&mut self, key: &[u8], time: i64, id: u64) {
        self.push(StateEntry { key, time, id, value: None });
    }

    /// Adds an entry or its deletion.
    ///
    /// # Panics
    ///
    /// If its key or its value takes 2 GiB or more.
    #[inline]
    pub fn push(&mut self, StateEntry { key, time, id, value }: StateEntry<'_>) {
        let length = |bytes: &[u8]| i32::try_from(bytes.len()).expect("a value in state is under 2 GiB") as u32;
        let (start, key_bytes, value_bytes) = (self.bytes.len(), length(key), value.map_or(DELETED, length));
        self.slots.push(Slot { time, id, start, key_bytes, value_bytes });
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(value.unwrap_or_default());
    }

    /// Keeps only the first `count` entries.
    pub fn truncate(&mut self, count: usize) {
        self.bytes.truncate(self.slots.get(count).map_or(usize::MAX, |slot| slot.start));
        self.slots.truncate(count);
    }

    /// The entry at `index`.
    #[inline]
    pub fn get(&self, index: usize) -> StateEntry<'_> {
        let Slot { time, id, start, key_bytes, value_bytes } = self.slots[index];
        let (key, rest) = self.bytes[start..].split_at(key_bytes as usize);
        StateEntry { key, time, id, value: (value_bytes != DELETED).then(|| &rest[..value_bytes as usize]) }
    }

    /// Every entry, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = StateEntry<'_>> + DoubleEndedIterator {
        (0..self.len()).map(|index| self.get(index))
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    /// Whether there is no entry.
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// How many bytes their keys and values take.
    pub fn size_bytes(&self) -> usize {
        self.bytes.len()
    }
}

/// Where an entry stands in its table's order, and so where a [scan](KeyedState::scan) goes on. The default is the
/// table's start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct StatePosition(pub [u64; 3]);

impl StatePosition {
    /// The start of a time, in a table [by time](StateTable::ByTime).
    pub fn at(time: i64) -> Self {
        Self([time.abs_diff(i64::MIN), 0, 0])
    }
}

/// One page of a [scan](KeyedState::scan).
#[derive(Debug, Default)]
pub struct StatePage {
    /// Its entries.
    pub entries: StateEntries,
    /// Whether the scan has further entries.
    pub has_more: bool,
}

/// What [`KeyedState::find`] looks for: the entry of a key that has at most one, or at most one at this time.
#[derive(Clone, Copy, Debug)]
pub struct StateLookup<'a> {
    /// See [`StateEntry::key`].
    pub key: &'a [u8],
    /// `None` for any time.
    pub time: Option<i64>,
}

/// What [`KeyedState::find`] found.
#[derive(Debug, Default)]
pub struct StateMatches {
    /// In no order, and without their keys.
    pub entries: StateEntries,
    /// For each look-up, the index of its entry.
    pub indexes: Vec<Option<u32>>,
}

impl StateMatches {
    /// The entry for the look-up with this index.
    #[inline]
    pub fn get(&self, lookup: usize) -> Option<StateEntry<'_>> {
        Some(self.entries.get(self.indexes[lookup]? as usize))
    }
}

/// The stored state of one instance of a processor. All that is written to it is part of the next checkpoint.
///
/// It is on disk unless it is small. A read sees every earlier write. A write costs about as much as a batch of rows
/// does, so write many entries at once.
#[async_trait]
pub trait KeyedState: Send + Sync {
    /// Where time stood at the checkpoint that the run resumes from, if there is one.
    fn resumed_at(&self) -> Option<Time>;

    /// Applies puts and deletes, in their order.
    fn write(&self, table: StateTable, entries: &StateEntries) -> Result<()>;

    /// Deletes every entry whose time is before `time`, at no cost for each.
    fn expire(&self, table: StateTable, time: i64);

    /// Reserves `count` ids, and gives the first. Each is higher than all that this state has given before.
    fn new_ids(&self, count: u64) -> u64;

    /// A time that no entry is after, or `None` if the table is known to be empty. It reads no file.
    fn latest(&self, table: StateTable) -> Option<i64>;

    /// About how much more memory this instance may take before it is asked to [evict](crate::Stateful::evict).
    fn room_bytes(&self) -> usize;

    /// A key's entries within `times`, by time and then by id. The table must be [by key](StateTable::ByKey).
    async fn get(&self, table: StateTable, key: &[u8], times: RangeInclusive<i64>) -> Result<StateEntries>;

    /// Looks many entries up at once, in a table [by key](StateTable::ByKey). In the order of their keys'
    /// [hashes](crate::row::hash), and then of their times, no block is read twice.
    async fn find(&self, table: StateTable, lookups: &[StateLookup<'_>]) -> Result<StateMatches>;

    /// About `limit` entries from `position` on, whose time is at most `until`. It moves `position` past them.
    async fn scan(
        &self,
        table: StateTable,
        position: &mut StatePosition,
        until: i64,
        limit: usize,
    ) -> Result<StatePage>;

    /// About how many bytes the entries within `times` take. The table must be [by time](StateTable::ByTime).
    async fn size_bytes(&self, table: StateTable, times: Range<i64>) -> Result<u64>;

    /// Splits the keys evenly into `slices`, and gives the entries within `times` for the keys of one. They come by
    /// time, and those of one key and time by id. The table must be [by time](StateTable::ByTime).
    async fn slice(&self, table: StateTable, times: Range<i64>, slice: u64, slices: u64) -> Result<StateEntries>;
}

/// Folds the entries that have one key and time into one, when the store compacts a table. So a processor can add to a
/// value without reading it, by writing an entry with a [new id](KeyedState::new_ids). It may not delete such entries.
pub trait Combine: Send + Sync {
    /// Gives a value for each of `group_count` groups. `groups` has the group of each of `values`, oldest first.
    fn combine(&self, values: &[&[u8]], groups: &[usize], group_count: usize) -> Result<EncodedRows>;
}
