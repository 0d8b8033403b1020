//! The stage that finds matches. It gives each partition's [`Search`] its rows in order, as the watermark passes them.
//!
//! Memory caches the searches that have an open attempt. The store has their rows, and a timer for each, which tells
//! what to load when the watermark comes to its deadline. A partition with no open attempt has no state.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::TimestampMicrosecondType;
use hashbrown::{HashMap, HashSet};
use tailrace_core::{
    KeyedState, Output, Processor, Result, StateEntries, StatePosition, StateTable, Stateful, async_trait,
};

use super::cells::Decoded;
use super::program::Program;
use super::search::{Finding, Scratch, Search};
use crate::time_queue::TimeQueue;
use crate::window::{Deadline, Window};

/// The rows that the watermark has not passed, and those that an open attempt keeps. A value is the row's number in the
/// order of arrival, and the columns that follow its key.
const WAITING: StateTable = StateTable::ByTime(0);
const ROWS: StateTable = StateTable::ByKey(0);
const TIMERS: StateTable = StateTable::ByTime(1);
/// How many attempts are ended at a time.
const ROUND_KEYS: usize = 16_384;

type Key = Arc<[u8]>;

/// What a partition takes beside its key and its search's contents, in a map that may be half empty and in both sets.
const PARTITION_BYTES: usize = 2 * size_of::<(Key, Partition)>() + 6 * size_of::<Key>();

pub(super) struct Matcher {
    program: Arc<Program>,
    state: Arc<dyn KeyedState>,
    waiting: TimeQueue,
    /// Earlier runs have searched every row before this. This run's watermark may begin lower.
    closed: i64,
    cache: Cache,
    /// While some searches may be only in the store, the time of their latest row.
    evicted_until: Option<i64>,
    scratch: Scratch,
    findings: Vec<(Key, Finding)>,
}

#[derive(Default)]
struct Cache {
    partitions: HashMap<Key, Partition, ahash::RandomState>,
    timers: BTreeSet<(i64, Key)>,
    /// The partitions of all stored timers before this have been loaded.
    loaded_until: StatePosition,
    /// Those that were used since the cache was last [settled](Cache::settle).
    touched: Vec<Key>,
    changed: HashSet<Key, ahash::RandomState>,
    size_bytes: usize,
}

#[derive(Default)]
struct Partition {
    key: Key,
    search: Search,
    /// Its deadline in the cache's timers, and that in the store's.
    timer: Option<i64>,
    stored_timer: Option<i64>,
    is_touched: bool,
    size_bytes: usize,
}

impl Cache {
    fn touch(&mut self, key: &[u8]) -> &mut Partition {
        let (_, partition) = self.partitions.raw_entry_mut().from_key(key).or_insert_with(|| {
            let key = Key::from(key);
            (key.clone(), Partition { key, ..Partition::default() })
        });
        if !std::mem::replace(&mut partition.is_touched, true) {
            self.touched.push(partition.key.clone());
        }
        partition
    }

    /// Brings the timers and the size up to date, and forgets the partitions that have nothing to keep or to delete.
    fn settle(&mut self, program: &Program) {
        for key in self.touched.drain(..) {
            let Some(partition) = self.partitions.get_mut(&key) else { continue };
            let deadline = partition.search.deadline(program);
            if deadline != partition.timer {
                if let Some(timer) = std::mem::replace(&mut partition.timer, deadline) {
                    self.timers.remove(&(timer, key.clone()));
                }
                self.timers.extend(deadline.map(|deadline| (deadline, key.clone())));
            }
            self.size_bytes -= partition.size_bytes;
            if deadline.is_none() && partition.stored_timer.is_none() {
                self.partitions.remove(&key);
                self.changed.remove(&key);
                continue;
            }
            partition.is_touched = false;
            partition.size_bytes = PARTITION_BYTES + key.len() + partition.search.size_bytes(program);
            self.size_bytes += partition.size_bytes;
            self.changed.insert(key);
        }
        if self.partitions.capacity() > 8 * self.partitions.len() + 2 * ROUND_KEYS {
            self.partitions.shrink_to(2 * self.partitions.len());
            self.changed.shrink_to_fit();
        }
    }
}

impl Matcher {
    pub(super) fn new(program: Arc<Program>, state: Arc<dyn KeyedState>) -> Self {
        let (waiting, evicted_until) = (TimeQueue::new(state.clone(), WAITING), state.latest(ROWS));
        let (cache, scratch, findings) = Default::default();
        let closed = state.resumed_at().map_or(i64::MIN, |time| program.clock.read(&time).watermark);
        Self { program, state, waiting, closed, cache, evicted_until, scratch, findings }
    }

    /// Lets `act` work on a partition's search, and notes what it finds.
    fn search(&mut self, key: &[u8], act: impl FnOnce(&mut Search, &Program, &mut Scratch)) {
        let partition = self.cache.touch(key);
        act(&mut partition.search, &self.program, &mut self.scratch);
        self.findings.extend(self.scratch.findings.drain(..).map(|finding| (partition.key.clone(), finding)));
    }

    async fn load(&mut self, key: &[u8]) -> Result<()> {
        if self.cache.partitions.contains_key(key) {
            return Ok(());
        }
        let stored = self.state.get(ROWS, key, i64::MIN..=i64::MAX).await?;
        let first = stored.iter().next().map(|row| row.time);
        self.cache.touch(key).stored_timer = first.map(|start| self.program.deadline(start));
        if first.is_some() {
            let rows = Decoded::new(&self.program.rows, &stored)?;
            self.search(key, |search, program, scratch| {
                rows.order().into_iter().for_each(|index| search.push(rows.row(index, true), program, scratch));
            });
        }
        Ok(())
    }

    async fn feed(&mut self, entries: &StateEntries) -> Result<()> {
        let rows = Decoded::new(&self.program.rows, entries)?;
        for index in rows.order() {
            let key = entries.get(index).key;
            if self.evicted_until.is_some() {
                self.load(key).await?;
            }
            let is_open = |partition: &Partition| !partition.search.rows.is_empty();
            if self.program.may_begin(&rows, index) || self.cache.partitions.get(key).is_some_and(is_open) {
                self.search(key, |search, program, scratch| search.push(rows.row(index, false), program, scratch));
            }
        }
        self.cache.settle(&self.program);
        Ok(())
    }

    /// Ends one round of the attempts whose deadline is not after `watermark`, and says whether more remain.
    async fn time_out(&mut self, watermark: i64) -> Result<bool> {
        let mut has_more = false;
        if self.evicted_until.is_some() {
            let page = self.state.scan(TIMERS, &mut self.cache.loaded_until, watermark, ROUND_KEYS).await?;
            for timer in page.entries.iter() {
                self.load(timer.key).await?;
            }
            self.cache.settle(&self.program);
            has_more = page.has_more;
        }
        let due = self.cache.timers.iter().take_while(|(deadline, _)| *deadline <= watermark).take(ROUND_KEYS);
        let due = Vec::from_iter(due.map(|(_, key)| key.clone()));
        for key in &due {
            self.search(key, |search, program, scratch| search.time_out(watermark, program, scratch));
        }
        self.cache.settle(&self.program);
        if has_more || due.len() == ROUND_KEYS {
            return Ok(true);
        }
        self.state.expire(TIMERS, watermark.saturating_add(1));
        if let Some(first_kept) = self.program.within.map(|within| watermark.saturating_sub(within)) {
            self.state.expire(ROWS, first_kept);
            self.evicted_until.take_if(|latest| *latest < first_kept);
        }
        Ok(false)
    }
}

#[async_trait]
impl Processor for Matcher {
    async fn process(&mut self, _port: usize, rows: &RecordBatch, out: &mut Output) -> Result<()> {
        let (program, count) = (&*self.program, rows.num_rows());
        let (keys, rest) = rows.columns().split_at(program.keys.schema.fields().len());
        let (keys, values) = (program.keys.encode(keys, count)?, program.rows.encode(rest, count)?);
        let (mut clock, first_id) = (program.clock.read(out.time()), self.state.new_ids(count as u64));
        clock.watermark = clock.watermark.max(self.closed);
        let (deadline, mut value) = (Deadline::new(Window::INSTANT, &clock), Vec::new());
        for (row, &time) in rest[0].as_primitive::<TimestampMicrosecondType>().values().iter().enumerate() {
            if deadline.is_missed(time, clock.watermark) {
                out.fail(row, deadline.error(time, clock.watermark));
                continue;
            }
            value.clear();
            value.extend_from_slice(&(first_id + row as u64).to_le_bytes());
            value.extend_from_slice(values.row(row));
            self.waiting.push(keys.row(row), time, &value);
        }
        Ok(())
    }
}

#[async_trait]
impl Stateful for Matcher {
    async fn advance(&mut self, out: &mut Output) -> Result<()> {
        let watermark = self.program.clock.read(out.time()).watermark;
        let due = self.waiting.take(watermark).await?;
        let last = due.entries.iter().next_back().map(|row| row.time);
        if last.is_some() {
            self.feed(&due.entries).await?;
        }
        let reached = if due.has_more { last.unwrap_or(i64::MIN) } else { watermark };
        if self.time_out(reached).await? || due.has_more {
            out.go_on();
        }
        self.program.emit(std::mem::take(&mut self.findings), out)
    }

    fn save(&mut self) -> Result<()> {
        let (mut rows, mut timers) = (StateEntries::default(), StateEntries::default());
        for key in self.cache.changed.drain() {
            let Some(partition) = self.cache.partitions.get_mut(&key) else { continue };
            let Partition { search, timer, stored_timer, .. } = partition;
            std::mem::take(&mut search.dropped).into_iter().for_each(|(time, id)| rows.delete(&key, time, id));
            for row in search.rows.iter_mut().rev() {
                let Some(bytes) = row.unsaved.take() else { break };
                rows.put(&key, row.time, row.id, &bytes);
            }
            if timer != stored_timer {
                std::mem::replace(stored_timer, *timer).into_iter().for_each(|time| timers.delete(&key, time, 0));
                timer.iter().for_each(|time| timers.put(&key, *time, 0, &[]));
            }
            if timer.is_none() {
                self.cache.size_bytes -= partition.size_bytes;
                self.cache.partitions.remove(&key);
            }
        }
        self.state.write(ROWS, &rows)?;
        self.state.write(TIMERS, &timers)?;
        self.waiting.save()
    }

    fn evict(&mut self) {
        (self.cache, self.evicted_until) = (Cache::default(), self.state.latest(ROWS));
    }

    fn size_bytes(&self) -> usize {
        self.cache.size_bytes + self.waiting.size_bytes()
    }
}
