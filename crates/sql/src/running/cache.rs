//! The partitions that are in memory.

use std::sync::Arc;

use tailrace_changes::items;
use tailrace_core::{KeyedState, Result, StateEntries, StateLookup, StateTable, row};

use super::layout::Layout;
use super::partition::Partition;
use super::queue::{PAGES, Pages};
use crate::window::KeyIds;

/// A value is the [expiry](Cached::expiry) of a partition, and then the partition.
pub(super) const PARTITIONS: StateTable = StateTable::ByKey(0);
/// Fewer forgotten keys than this are not worth emptying the cache for.
const LEAST_FORGOTTEN: usize = 16 * 1024;

pub(super) struct Cache {
    state: Arc<dyn KeyedState>,
    keys: KeyIds,
    /// By the key's id.
    partitions: Vec<Cached>,
    changed: Vec<usize>,
    page_writes: StateEntries,
    partitions_bytes: usize,
    forgotten: usize,
    /// Whether some keys may be only in the store.
    pub(super) has_evicted: bool,
}

#[derive(Default)]
pub(super) struct Cached {
    pub(super) partition: Partition,
    /// The last moment at which it is remembered, and that of its timer, which is never later.
    pub(super) expiry: Option<(i64, i64)>,
    is_changed: bool,
    is_stored: bool,
}

impl Cache {
    pub(super) fn new(state: Arc<dyn KeyedState>) -> Self {
        let (keys, partitions, changed, page_writes, partitions_bytes, forgotten) = Default::default();
        let has_evicted = state.latest(PARTITIONS).is_some();
        Self { state, keys, partitions, changed, page_writes, partitions_bytes, forgotten, has_evicted }
    }

    /// The id of each key, whose partition is in memory from now on.
    pub(super) async fn load(&mut self, layout: &Layout, keys: impl Iterator<Item = &[u8]>) -> Result<Vec<usize>> {
        let (known, ids) = (self.keys.len(), Vec::from_iter(keys.map(|key| self.keys.id(key))));
        self.partitions.resize_with(self.keys.len(), Cached::default);
        if self.has_evicted && known < self.keys.len() {
            let mut new = Vec::from_iter(known..self.keys.len());
            new.sort_by_cached_key(|id| row::hash(self.keys.key(*id)));
            let lookups = Vec::from_iter(new.iter().map(|id| StateLookup { key: self.keys.key(*id), time: Some(0) }));
            let found = self.state.find(PARTITIONS, &lookups).await?;
            for (index, id) in new.into_iter().enumerate() {
                let Some(mut bytes) = found.get(index).map(|entry| entry.bytes()) else { continue };
                let mut times = items::take_bytes(&mut bytes);
                let expiry =
                    (!times.is_empty()).then(|| (items::take_number(&mut times), items::take_number(&mut times)));
                let partition = Partition::restore(layout, bytes);
                self.partitions_bytes += partition.size_bytes();
                self.partitions[id] = Cached { partition, expiry, is_changed: false, is_stored: true };
            }
        }
        Ok(ids)
    }

    pub(super) fn len(&self) -> usize {
        self.partitions.len()
    }

    #[inline]
    pub(super) fn get(&self, id: usize) -> &Cached {
        &self.partitions[id]
    }

    /// A partition that is about to change. [`close`](Self::close) must follow.
    #[inline]
    pub(super) fn open(&mut self, id: usize) -> (&mut Cached, Pages<'_>) {
        let cached = &mut self.partitions[id];
        if !std::mem::replace(&mut cached.is_changed, true) {
            self.changed.push(id);
        }
        self.partitions_bytes -= cached.partition.size_bytes();
        (cached, Pages { state: &*self.state, key: self.keys.key(id), writes: &mut self.page_writes })
    }

    #[inline]
    pub(super) fn close(&mut self, id: usize) {
        let partition = &self.partitions[id].partition;
        self.partitions_bytes += partition.size_bytes();
        self.forgotten += usize::from(partition.rows == 0);
    }

    /// Whether so many of its keys have been forgotten that it pays to load the others again.
    pub(super) fn is_stale(&self) -> bool {
        self.forgotten > LEAST_FORGOTTEN.max(self.len() / 4 * 3)
    }

    pub(super) fn save(&mut self) -> Result<()> {
        let (mut entries, mut value, mut times) = (StateEntries::default(), Vec::new(), Vec::new());
        for id in std::mem::take(&mut self.changed) {
            let (cached, mut pages) = self.open(id);
            let was_stored = std::mem::replace(&mut cached.is_stored, cached.partition.rows > 0);
            if cached.is_stored {
                value.clear();
                times.clear();
                cached.expiry.iter().flat_map(|it| [it.0, it.1]).for_each(|time| items::put_number(&mut times, time));
                items::put_bytes(&mut value, &[&times]);
                cached.partition.save(&mut pages, &mut value);
                entries.put(pages.key, 0, 0, &value);
            } else if was_stored {
                entries.delete(pages.key, 0, 0);
            }
            cached.is_changed = false;
            self.partitions_bytes += self.partitions[id].partition.size_bytes();
        }
        self.state.write(PAGES, &std::mem::take(&mut self.page_writes))?;
        self.state.write(PARTITIONS, &entries)
    }

    pub(super) fn evict(&mut self) {
        *self = Self::new(self.state.clone());
    }

    pub(super) fn size_bytes(&self) -> usize {
        let own = self.keys.size_bytes() + size_of_val(&self.partitions[..]) + size_of_val(&self.changed[..]);
        own + self.partitions_bytes + self.page_writes.size_bytes()
    }
}
