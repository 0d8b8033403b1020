//! The keyed stage. It holds rows until the watermark has passed them, and then gives them to their partitions in order.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::TimestampMicrosecondType;
use tailrace_core::{
    KeyedState, Output, Processor, Result, StateEntries, StatePosition, StateTable, Stateful, Time, async_trait, row,
};

use super::cache::{Cache, Cached, PARTITIONS};
use super::layout::{Layout, Retention, cells, sort_key_of};
use super::order::sorted;
use super::partition::Scratch;
use super::results::Results;
use crate::time_queue::TimeQueue;
use crate::window::Deadline;

/// The cells of the rows that the watermark has not passed.
const ROWS: StateTable = StateTable::ByTime(0);
/// When to look whether a partition has expired. One that has had further rows then gets a new timer.
const TIMERS: StateTable = StateTable::ByTime(1);
const ROUND_KEYS: usize = 8192;

pub(super) struct Running {
    layout: Arc<Layout>,
    state: Arc<dyn KeyedState>,
    rows: TimeQueue,
    timers: TimeQueue,
    cache: Cache,
    scratch: Scratch,
    /// The keys whose rows did not all fit in the last round.
    unfinished: Vec<(Box<[u8]>, Task)>,
    /// How far the end of the input has flushed the partitions in memory, and then those in the store.
    flushed: (usize, Option<StatePosition>),
    /// Every row before this has been given to its partition.
    closed: i64,
}

/// What is done to a partition. Each includes those before it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Task {
    Drain,
    Flush,
    Forget,
}

impl Running {
    pub(super) fn new(layout: Arc<Layout>, state: Arc<dyn KeyedState>) -> Self {
        Self {
            rows: TimeQueue::new(state.clone(), ROWS),
            timers: TimeQueue::new(state.clone(), TIMERS),
            cache: Cache::new(state.clone()),
            scratch: Scratch::default(),
            unfinished: Vec::new(),
            flushed: (0, Some(StatePosition::default())),
            closed: state.resumed_at().map_or(i64::MIN, |time| layout.clock.read(&time).watermark),
            layout,
            state,
        }
    }

    /// Does a part of what is due, and says whether more may be.
    async fn round(&mut self, layout: &Layout, time: &Time, now: i64, results: &mut Results) -> Result<bool> {
        let unfinished = std::mem::take(&mut self.unfinished);
        if !unfinished.is_empty() {
            let ids = self.cache.load(layout, unfinished.iter().map(|(key, _)| &**key)).await?;
            for (id, (_, task)) in ids.into_iter().zip(&unfinished) {
                self.settle(layout, id, *task, results).await?;
            }
            return Ok(true);
        }
        if matches!(layout.retention, Retention::Idle(_)) && self.expire(layout, now, results).await? {
            return Ok(true);
        }
        let due = self.rows.take(time.watermark).await?;
        self.compute(layout, &due.entries, now, results).await?;
        match layout.retention {
            _ if due.has_more || !self.unfinished.is_empty() => Ok(true),
            // A later run may bring more rows, so the end of the input forgets nothing.
            _ if time.watermark == i64::MAX => Ok(layout.waiting > 0 && self.flush(layout, results).await?),
            Retention::Reach(_) => self.expire(layout, time.watermark, results).await,
            _ => Ok(false),
        }
    }

    async fn compute(&mut self, layout: &Layout, rows: &StateEntries, now: i64, results: &mut Results) -> Result<()> {
        let ids = self.cache.load(layout, rows.iter().map(|row| row.key)).await?;
        let (order, mut peers_cells) = (sorted(layout, rows, &ids)?, Vec::new());
        let sort_key = |index: usize| sort_key_of(rows.get(index).bytes());
        for peers in order.chunk_by(|one, other| one.0 == other.0 && sort_key(one.1) == sort_key(other.1)) {
            let (time, id) = peers[0].0;
            if layout.is_past_limit(&self.cache.get(id).partition) {
                continue;
            }
            peers_cells.clear();
            peers.iter().for_each(|(_, index)| peers_cells.extend(cells(rows.get(*index).bytes())));
            let (cached, mut pages) = self.cache.open(id);
            cached.partition.push(layout, (time, &peers_cells), &mut pages, &mut self.scratch, results).await?;
            let expiry = match layout.retention {
                Retention::Forever => None,
                Retention::Reach(length) => Some(time.saturating_add(length)),
                Retention::Idle(length) => Some(now.saturating_add(length)),
            };
            if let (Some(expiry), None) = (expiry, cached.expiry) {
                self.timers.push(pages.key, expiry, &[]);
            }
            cached.expiry = expiry.map(|expiry| (expiry, cached.expiry.map_or(expiry, |(_, timer)| timer)));
            self.cache.close(id);
            if layout.waiting > 0 {
                self.settle(layout, id, Task::Drain, results).await?;
            }
        }
        Ok(())
    }

    async fn settle(&mut self, layout: &Layout, id: usize, task: Task, results: &mut Results) -> Result<()> {
        let (cached, mut pages) = self.cache.open(id);
        if task != Task::Drain {
            cached.partition.flush(layout, &mut pages).await?;
        }
        if !cached.partition.drain(layout, &mut pages, &mut self.scratch, results).await? {
            self.unfinished.push((pages.key.into(), task));
        } else if task == Task::Forget {
            cached.partition.forget(&mut pages);
            cached.expiry = None;
        }
        self.cache.close(id);
        Ok(())
    }

    /// Forgets some of the partitions that have expired before `end`, and says whether more may be due.
    async fn expire(&mut self, layout: &Layout, end: i64, results: &mut Results) -> Result<bool> {
        let due = self.timers.take(end).await?;
        let ids = self.cache.load(layout, due.entries.iter().map(|timer| timer.key)).await?;
        for (id, timer) in ids.into_iter().zip(due.entries.iter()) {
            match self.cache.get(id).expiry.filter(|(_, own)| *own == timer.time) {
                Some((expiry, _)) if expiry < end => self.settle(layout, id, Task::Forget, results).await?,
                Some((expiry, _)) => {
                    self.timers.push(timer.key, expiry, &[]);
                    self.cache.open(id).0.expiry = Some((expiry, expiry));
                    self.cache.close(id);
                }
                None => {}
            }
        }
        Ok(due.has_more || !self.unfinished.is_empty())
    }

    /// Gives some of the rows that still wait at the end of the input, and says whether more may be left.
    async fn flush(&mut self, layout: &Layout, results: &mut Results) -> Result<bool> {
        if self.flushed.0 == self.cache.len() {
            let Some(position) = self.flushed.1.as_mut().filter(|_| self.cache.has_evicted) else { return Ok(false) };
            let page = self.state.scan(PARTITIONS, position, 0, ROUND_KEYS).await?;
            self.cache.load(layout, page.entries.iter().map(|entry| entry.key)).await?;
            self.flushed.1.take_if(|_| !page.has_more);
        }
        let ids = std::mem::replace(&mut self.flushed.0, self.cache.len())..self.cache.len();
        for id in ids {
            if self.cache.get(id).partition.has_waiting(layout) {
                self.settle(layout, id, Task::Flush, results).await?;
            }
        }
        Ok(true)
    }
}

#[async_trait]
impl Processor for Running {
    async fn process(&mut self, _port: usize, rows: &RecordBatch, out: &mut Output) -> Result<()> {
        let (layout, count) = (&*self.layout, rows.num_rows());
        let (time, keys) =
            (layout.clock.domain.read(out.time()), row::encode(&rows.columns()[..layout.key_columns], count)?);
        let times = rows.column(layout.key_columns).as_primitive::<TimestampMicrosecondType>().values();
        let (deadline, mut is_kept) = (Deadline::new(layout.clock.window, &time), vec![true; count]);
        if layout.limit.is_some() {
            let ids = self.cache.load(layout, keys.iter()).await?;
            let has_expired = |it: &Cached| it.expiry.is_some_and(|(expiry, _)| expiry < time.now);
            let may_rank = |it: &Cached| !layout.is_past_limit(&it.partition) || has_expired(it);
            is_kept = ids.into_iter().map(|id| may_rank(self.cache.get(id))).collect();
        }
        for (row, &own) in times.iter().enumerate() {
            if own < self.closed || deadline.is_missed(own, time.watermark) {
                out.fail(row, deadline.error(own, time.watermark.max(self.closed)));
                is_kept[row] = false;
            }
        }
        let kept = Vec::from_iter((0..count).filter(|row| is_kept[*row]));
        let rows = if kept.len() < count { &filter_record_batch(rows, &BooleanArray::from(is_kept))? } else { rows };
        layout.encode(rows, |row, cells| self.rows.push(keys.row(kept[row]), times[kept[row]], cells))
    }
}

#[async_trait]
impl Stateful for Running {
    async fn advance(&mut self, out: &mut Output) -> Result<()> {
        let (layout, time) = (self.layout.clone(), self.layout.clock.read(out.time()));
        let mut results = Results::new(time.missed);
        self.closed = self.closed.max(time.watermark);
        if self.round(&layout, &time, out.time().now, &mut results).await? {
            out.go_on();
        }
        if self.cache.is_stale() {
            self.cache.save()?;
            self.evict();
        }
        results.emit(&layout, out)
    }

    fn save(&mut self) -> Result<()> {
        self.rows.save()?;
        self.timers.save()?;
        self.cache.save()
    }

    fn evict(&mut self) {
        self.cache.evict();
        self.flushed.0 = 0;
    }

    fn size_bytes(&self) -> usize {
        self.rows.size_bytes() + self.timers.size_bytes() + self.cache.size_bytes()
    }
}
