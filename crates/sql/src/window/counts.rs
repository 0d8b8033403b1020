//! Windows that close at a number of rows. A key's next window needs its index, so only `state_ttl` drops a key.

use std::sync::Arc;

use arrow::array::RecordBatch;
use tailrace_core::row::varint;
use tailrace_core::{
    Error, KeyedState, Output, Processor, Result, StateEntries, StatePosition, StateTable, Stateful, async_trait,
};

use super::idle::IdleKeys;
use super::key_ids::KeyIds;
use super::layout::{BATCH_ROWS, ROUND_ROWS, WindowLayout};
use super::partial_lists::PartialLists;
use super::results::Results;

/// A value is the index of the key's open window and its number of rows, as varints. A partial aggregate follows if it
/// has rows.
const COUNTERS: StateTable = StateTable::ByKey(0);

pub(super) struct Counts {
    layout: Arc<WindowLayout>,
    /// How many rows a window has.
    size: i64,
    state: Arc<dyn KeyedState>,
    cache: Cache,
    idle: Option<IdleKeys>,
    /// Whether some keys may be only in the store.
    has_evicted: bool,
    /// How far the end of the input has closed the stored windows. It is `None` once all are closed.
    closed_until: Option<StatePosition>,
}

#[derive(Default)]
struct Cache {
    keys: KeyIds,
    /// By the key's id.
    counters: Vec<Counter>,
    changed: Vec<usize>,
    forgotten: usize,
    lists: PartialLists,
}

#[derive(Clone, Copy, Default)]
struct Counter {
    index: i64,
    rows: i64,
    /// It has one while it has rows.
    list: usize,
    is_changed: bool,
}

impl Counter {
    /// Ends its window, and gives what it was.
    fn close(&mut self) -> Self {
        std::mem::replace(self, Self { index: self.index + 1, rows: 0, ..*self })
    }
}

impl Cache {
    /// A key's id, and whether it is new to the cache.
    fn id(&mut self, key: &[u8]) -> (usize, bool) {
        let (id, known) = (self.keys.id(key), self.counters.len());
        self.counters.resize(self.keys.len(), Counter::default());
        (id, id == known)
    }

    /// A counter that is about to change.
    fn touch(&mut self, id: usize) -> &mut Counter {
        if !std::mem::replace(&mut self.counters[id].is_changed, true) {
            self.changed.push(id);
        }
        &mut self.counters[id]
    }

    fn set(&mut self, id: usize, index: i64, rows: i64, partial: &[u8]) {
        let counter = &mut self.counters[id];
        if counter.rows > 0 {
            self.lists.remove(counter.list);
        }
        (counter.index, counter.rows) = (index, rows);
        if rows > 0 {
            counter.list = self.lists.start();
            self.lists.push(counter.list, partial);
        }
    }

    fn load(&mut self, id: usize, mut value: &[u8]) -> Result<()> {
        let mut number = || varint::read(&mut value).ok_or_else(|| Error::fatal("a stored window is empty"));
        let (index, rows) = (number()?, number()?);
        self.set(id, index as i64, rows as i64, value);
        Ok(())
    }
}

impl Counts {
    pub(super) fn new(
        layout: Arc<WindowLayout>,
        size: i64,
        ttl_micros: Option<i64>,
        state: Arc<dyn KeyedState>,
    ) -> Self {
        let (has_evicted, closed_until) = (state.latest(COUNTERS).is_some(), Some(StatePosition::default()));
        let idle = ttl_micros.map(|ttl| IdleKeys::new(ttl, state.clone()));
        Self { layout, size, state, cache: Cache::default(), idle, has_evicted, closed_until }
    }

    /// A key's id in the cache, which has its counter from now on.
    async fn load(&mut self, key: &[u8]) -> Result<usize> {
        let (id, is_new) = self.cache.id(key);
        if is_new && self.has_evicted {
            self.state.get(COUNTERS, key, 0..=0).await?.iter().try_for_each(|it| self.cache.load(id, it.bytes()))?;
        }
        Ok(id)
    }

    /// Closes the windows of keys that have been idle, and starts their counts again.
    async fn forget(&mut self, keys: &[Box<[u8]>], out: &mut Output) -> Result<()> {
        let mut closed = Vec::new();
        for key in keys {
            let id = self.load(key).await?;
            let counter = self.cache.touch(id);
            closed.extend((counter.rows > 0).then_some((id, *counter)));
            (counter.index, counter.rows) = (0, 0);
        }
        self.fire(&closed, out)?;
        self.cache.forgotten += keys.len();
        if self.cache.forgotten > ROUND_ROWS.max(self.cache.keys.len() / 2) {
            self.save()?;
            self.evict();
        }
        Ok(())
    }

    fn fire(&mut self, closed: &[(usize, Counter)], out: &mut Output) -> Result<()> {
        let (layout, Cache { keys, lists, .. }, mut results) =
            (&*self.layout, &mut self.cache, Results::new(&self.layout));
        for closed in closed.chunks(BATCH_ROWS) {
            let values = lists.fold(layout, closed.iter().map(|(_, counter)| counter.list))?.results()?;
            let indexes = closed.iter().map(|(_, counter)| counter.index).collect();
            results.add(
                layout.keys.decode(closed.iter().map(|(id, _)| keys.key(*id)))?.columns(),
                vec![indexes],
                &values,
            )?;
            closed.iter().for_each(|(_, counter)| lists.remove(counter.list));
        }
        results.emit(out)
    }
}

#[async_trait]
impl Processor for Counts {
    async fn process(&mut self, _port: usize, rows: &RecordBatch, out: &mut Output) -> Result<()> {
        let (layout, mut closed) = (self.layout.clone(), Vec::new());
        let (partials, count) = (layout.split(rows), rows.num_rows());
        let (keys, states) = (layout.keys.encode(partials.keys, count)?, layout.states.encode(partials.states, count)?);
        if let Some(idle) = &mut self.idle {
            let expired = idle.touch(keys.iter(), out.time().now).await?;
            self.forget(&expired, out).await?;
        }
        for row in 0..count {
            let (id, cache) = (self.load(keys.row(row)).await?, &mut self.cache);
            if cache.touch(id).rows == 0 {
                cache.counters[id].list = cache.lists.start();
            }
            let counter = &mut cache.counters[id];
            cache.lists.push(counter.list, states.row(row));
            counter.rows += 1;
            if counter.rows == self.size {
                closed.push((id, counter.close()));
            }
        }
        self.fire(&closed, out)?;
        self.cache.lists.tidy(&self.layout)
    }
}

#[async_trait]
impl Stateful for Counts {
    async fn advance(&mut self, out: &mut Output) -> Result<()> {
        if let Some(idle) = &mut self.idle {
            let (expired, has_more) = idle.expired(out.time().now).await?;
            self.forget(&expired, out).await?;
            if has_more {
                out.go_on();
                return Ok(());
            }
        }
        if !out.time().ended {
            return Ok(());
        }
        let cache = &mut self.cache;
        let mut ids = if cache.lists.size_bytes() > 0 { 0..cache.counters.len() } else { cache.counters.len()..0 };
        if let Some(position) = self.closed_until.as_mut().filter(|_| self.has_evicted) {
            let page = self.state.scan(COUNTERS, position, 0, ROUND_ROWS).await?;
            for entry in page.entries.iter() {
                if let (id, true) = cache.id(entry.key) {
                    cache.load(id, entry.bytes())?;
                }
            }
            ids.end = cache.counters.len();
            match page.has_more {
                true => out.go_on(),
                false => self.closed_until = None,
            }
        }
        let open = Vec::from_iter(ids.filter(|id| cache.counters[*id].rows > 0));
        let closed = Vec::from_iter(open.into_iter().map(|id| (id, cache.touch(id).close())));
        self.fire(&closed, out)
    }

    fn save(&mut self) -> Result<()> {
        self.idle.iter_mut().try_for_each(IdleKeys::save)?;
        let Cache { keys, counters, changed, lists, .. } = &mut self.cache;
        let (mut entries, mut value) = (StateEntries::default(), Vec::new());
        for ids in std::mem::take(changed).chunks(BATCH_ROWS) {
            let open = ids.iter().map(|id| counters[*id]).filter(|counter| counter.rows > 0);
            let partials = lists.encode(&self.layout, Vec::from_iter(open.map(|counter| counter.list)).into_iter())?;
            let mut partials = partials.iter();
            for &id in ids {
                let Counter { index, rows, .. } = counters[id];
                counters[id].is_changed = false;
                if (index, rows) == (0, 0) {
                    entries.delete(keys.key(id), 0, 0);
                    continue;
                }
                value.clear();
                [index, rows].into_iter().for_each(|number| varint::write(number as u64, |byte| value.push(byte)));
                value.extend((rows > 0).then(|| partials.next()).flatten().unwrap_or_default());
                entries.put(keys.key(id), 0, 0, &value);
            }
        }
        self.state.write(COUNTERS, &entries)
    }

    fn evict(&mut self) {
        (self.cache, self.has_evicted) = (Cache::default(), true);
    }

    fn size_bytes(&self) -> usize {
        self.idle.as_ref().map_or(0, IdleKeys::size_bytes)
            + self.cache.keys.size_bytes()
            + size_of_val(&self.cache.counters[..])
            + self.cache.lists.size_bytes()
    }

    fn restore(&mut self, rows: &RecordBatch) -> Result<()> {
        let (layout, rows, count) = (&*self.layout, self.layout.restored(rows)?, rows.num_rows());
        let partials = layout.split(&rows);
        let keys = layout.keys.encode(partials.keys, count)?;
        // Keys that were between two windows were saved with no state columns.
        let states = (partials.places[1][0] > 0).then(|| layout.states.encode(partials.states, count)).transpose()?;
        for row in 0..count {
            let ((id, _), partial) = (self.cache.id(keys.row(row)), states.as_ref().map_or(&[][..], |it| it.row(row)));
            self.cache.touch(id);
            self.cache.set(id, partials.places[0][row], partials.places[1][row], partial);
        }
        Ok(())
    }
}
