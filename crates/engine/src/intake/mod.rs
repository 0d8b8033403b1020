//! The one door by which chunks enter a run.
//!
//! A chunk takes credits as it enters, and gives them back when all that was made from it has been written. That
//! bounds every queue behind the door, and it makes a cut simple: whoever holds all credits has an empty pipeline.

mod replaying;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use chrono::Utc;
use parking_lot::Mutex;
use serde_json::Value;
use tailrace_core::database::Held;
use tailrace_core::host::{ChunkData, Content};
use tailrace_core::{Error, Places, Result, Unfinished};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::Instant;

use crate::failures::Failures;
use crate::job::{Activity, Job, JobMetadata, Work};
use crate::job::{BarrierKind, Replayed, Ticket};
use crate::lineage::{Origin, Reading};
use crate::outgrown::Outgrown;
use crate::pace::Timing;
use crate::queue::Queue;
use crate::replay::RequestChanges;
use crate::sink::buffer::Buffers;
use crate::state::{Front, Rereads, State};
use crate::{Graph, RunOptions};

/// A chunk costs a credit for each part of this size.
const CREDIT_BYTES: usize = 2 << 20;
const CREDITS_PER_WORKER: usize = 4;

/// What entered in one epoch.
#[derive(Default)]
pub struct Entered {
    pub epoch: u64,
    /// The first sequence number of the next epoch.
    pub end: u64,
    /// Changes to positions, in order, each with its source's node and its chunk's sequence number.
    pub positions: Vec<((usize, u64), String, Option<Value>)>,
    /// By node, what sources have said that they keep in their services.
    pub held: BTreeMap<usize, Held>,
    /// The tables that sources have yet to begin to copy again, each as a node and a stream.
    pub uncopied: BTreeSet<(usize, usize)>,
    /// Where a replay has moved the front of the dead letters.
    pub front: Option<Front>,
    pub requests: RequestChanges,
    /// By node, the sources that are in the middle of something at its end.
    pub unfinished: BTreeMap<usize, Unfinished>,
    /// The dead letters whose records were read again, by their numbers in [`Rereads`].
    pub reread: Vec<((usize, u64), u32)>,
}

pub struct Intake {
    pub graph: Arc<Graph>,
    rereads: Arc<Rereads>,
    credits: Arc<Semaphore>,
    all_credits: usize,
    workers: usize,
    queue: Arc<Queue>,
    failures: Arc<Failures>,
    entered: Mutex<(Entered, JobMetadata)>,
    /// Processing time at an instant of the runtime's clock, which may be virtual and run faster.
    started: (i64, Instant),
    /// Whether processing time also keeps up with the machine's clock.
    follows_machine: bool,
    pub keeps_time: bool,
    has_barriers: bool,
    /// Whether a plain copy shows the rows of a first snapshot before it is whole.
    pub shows_snapshots: bool,
    pub outgrown: Arc<Outgrown>,
    pub buffers: Buffers,
    /// While it is set, no source begins a transaction.
    awaits_boundary: watch::Sender<bool>,
    transaction_ended: Notify,
    was_full: AtomicBool,
    last_barrier: Mutex<Duration>,
}

/// Nothing is in flight, and nothing enters, while this lives.
pub struct Drained {
    _credits: OwnedSemaphorePermit,
}

impl Intake {
    /// Processing time starts no earlier than `resumed`.
    pub fn new(
        graph: &Arc<Graph>,
        (queue, workers): (Arc<Queue>, usize),
        failures: Arc<Failures>,
        state: &State,
        resumed: i64,
        options: &RunOptions,
        outgrown: Arc<Outgrown>,
    ) -> Self {
        let all_credits = CREDITS_PER_WORKER * workers;
        let (ended, is_replay) = (vec![false; graph.nodes.len()].into(), options.replay.is_some());
        let (activity, epoch) = (vec![Activity::UNOPENED; graph.nodes.len()].into(), state.decided().epoch + 1);
        let unfinished = graph.sources().filter_map(|(index, node, source)| {
            let stored = state.decided().operators.get(&node.name);
            let begins = source.plan.begins_with_snapshot && !stored.is_some_and(|stored| stored.has_positions());
            Some((index, if begins { Unfinished::Snapshot } else { stored?.unfinished? }))
        });
        let uncopied = graph
            .sources()
            .flat_map(|(index, node, _)| state.decided().copy_again(node).into_iter().map(move |table| (index, table)));
        let (unfinished, uncopied) = (unfinished.collect(), uncopied.collect());
        let metadata = JobMetadata { now: resumed, ended, activity, is_replay };
        Self {
            graph: graph.clone(),
            rereads: state.rereads.clone(),
            credits: Arc::new(Semaphore::new(all_credits)),
            all_credits,
            workers,
            queue,
            failures,
            entered: Mutex::new((Entered { epoch, unfinished, uncopied, ..Entered::default() }, metadata)),
            started: (options.starts_at.unwrap_or_else(Utc::now).timestamp_micros(), Instant::now()),
            follows_machine: options.starts_at.is_none(),
            keeps_time: graph.keeps_time(),
            has_barriers: graph.has_barriers(),
            shows_snapshots: true,
            outgrown,
            buffers: Buffers::default(),
            awaits_boundary: watch::Sender::new(false),
            transaction_ended: Notify::new(),
            was_full: AtomicBool::new(false),
            last_barrier: Mutex::default(),
        }
    }

    fn now(&self) -> i64 {
        let elapsed = i64::try_from(self.started.1.elapsed().as_micros()).unwrap_or(i64::MAX);
        let now = self.started.0.saturating_add(elapsed);
        if self.follows_machine { now.max(Utc::now().timestamp_micros()) } else { now }
    }

    /// Gives work the next sequence number, and queues it.
    fn enter(&self, node: usize, work: Work, worker: Option<usize>, ticket: Ticket) {
        let job = Replayed { node, work, letters: Vec::new() };
        self.push(&mut self.entered.lock(), job, Reading::First, worker, Arc::new(ticket));
    }

    fn push(
        &self,
        (entered, metadata): &mut (Entered, JobMetadata),
        Replayed { node, work, letters }: Replayed,
        reading: Reading,
        worker: Option<usize>,
        ticket: Arc<Ticket>,
    ) {
        let (sequence, epoch) = (entered.end, entered.epoch);
        entered.end += 1;
        metadata.now = metadata.now.max(self.now());
        let mut records = matches!(work, Work::Rows { .. }).then(|| ("".into(), Places::From(0)));
        if let Work::Chunk(chunk) = &work {
            if reading == Reading::First {
                self.failures.fail_fast.lock().watch(sequence, chunk);
            }
            records = Some((chunk.split.clone(), chunk.places.clone()));
        }
        let chunk = work.chunk().map(Arc::downgrade);
        let origin = Arc::new(Origin { node, records, chunk, sequence, epoch, letters, reading, buffered: None });
        let metadata = JobMetadata { is_replay: metadata.is_replay || reading != Reading::First, ..metadata.clone() };
        self.queue.push(worker, Job { work, origin, metadata, ticket });
    }

    async fn acquire(&self, credits: usize) -> Result<OwnedSemaphorePermit> {
        self.credits.clone().acquire_many_owned(credits as u32).await.map_err(Error::fatal)
    }

    /// A run that is stopping does not wait, since what was read must still enter.
    async fn buffers_have_room(&self) {
        self.outgrown.stop.run_until_cancelled(self.buffers.room()).await;
    }

    /// Waits for room, queues the chunks of one read for the workers, and gives their epoch.
    pub async fn admit(&self, source: usize, chunks: Vec<ChunkData>, timing: impl FnOnce() -> Timing) -> Result<u64> {
        let sizes = chunks.iter().map(|chunk| match &chunk.content {
            Content::Frames(frames) => frames.bytes().len(),
            Content::Rows(rows) => rows.get_array_memory_size(),
            Content::Deferred(rows) => rows.size_bytes(),
        });
        let size_bytes: usize = sizes.sum();
        self.failures.room().await;
        self.buffers_have_room().await;
        if *self.awaits_boundary.borrow() && !self.entered.lock().0.is_unfinished(source) {
            drop(self.awaits_boundary.subscribe().wait_for(|awaits| !awaits).await);
        }
        self.was_full.fetch_or(self.credits.available_permits() == 0, Ordering::Relaxed);
        let credits = self.acquire(size_bytes.div_ceil(CREDIT_BYTES).clamp(1, self.all_credits)).await?;
        let timing = timing();
        let rereads =
            Vec::from_iter(chunks.iter().map(|chunk| self.rereads.in_chunk(&self.graph.nodes[source].name, chunk)));
        // A small input stays on one worker, so that it makes one file in a folder.
        let worker = timing.is_probe().then_some(0);
        let ticket = Arc::new(Ticket { _credits: credits, _timing: Some(timing) });
        let entered = &mut *self.entered.lock();
        match chunks.last().map(|last| last.unfinished) {
            Some(Some(unfinished)) => drop(entered.0.unfinished.insert(source, unfinished)),
            Some(None) if entered.0.unfinished.remove(&source).is_some() => self.transaction_ended.notify_one(),
            _ => {}
        }
        for (mut chunk, reread) in chunks.into_iter().zip(rereads) {
            let at = (source, entered.0.end);
            entered.0.positions.extend(chunk.positions.drain(..).map(|(key, value)| (at, key, value)));
            entered.0.reread.extend(reread.into_iter().map(|number| (at, number)));
            entered.0.held.extend(chunk.held.take().map(|held| (source, held)));
            if chunk.clears {
                entered.0.uncopied.remove(&(source, chunk.table));
            }
            let job = Replayed { node: source, work: Work::Chunk(chunk.into()), letters: Vec::new() };
            self.push(entered, job, Reading::First, worker, ticket.clone());
        }
        Ok(entered.0.epoch)
    }

    /// Queues a tick for each worker's instance of a processor.
    pub async fn tick(&self, node: usize) -> Result<()> {
        self.buffers_have_room().await;
        for worker in 0..self.workers {
            self.enter(node, Work::Tick, Some(worker), Ticket { _credits: self.acquire(1).await?, _timing: None });
        }
        Ok(())
    }

    pub async fn heartbeat(&self) -> Result<()> {
        if self.keeps_time {
            self.enter(0, Work::Heartbeat, None, Ticket { _credits: self.acquire(1).await?, _timing: None });
        }
        Ok(())
    }

    /// Notes whether a source is waiting for records.
    pub fn set_waiting(&self, source: usize, is_waiting: bool) {
        Arc::make_mut(&mut self.entered.lock().1.activity)[source].is_waiting = is_waiting;
    }

    /// Notes that a source's service counts as unavailable for so long from now, or that it is available.
    pub fn set_outage(&self, source: usize, length: Option<Duration>) {
        let until = |length: Duration| self.now().saturating_add(length.as_micros().try_into().unwrap_or(i64::MAX));
        Arc::make_mut(&mut self.entered.lock().1.activity)[source].unavailable_until = length.map_or(i64::MIN, until);
    }

    /// Ends a source, and finishes the nodes that no other source feeds. The last source is left to
    /// [`end_all`](Self::end_all).
    pub async fn end(&self, source: usize) -> Result<()> {
        let ticket = Ticket { _credits: self.acquire(1).await?, _timing: None };
        let entered = &mut *self.entered.lock();
        let others = self.graph.sources().map(|(index, ..)| index).filter(|index| *index != source);
        let open: Vec<_> = others.filter(|index| !entered.1.ended[*index]).collect();
        if !open.is_empty() {
            let nodes = (0..self.graph.nodes.len()).map(|node| self.graph.upstream(node));
            let nodes = nodes.map(|fed_by| fed_by.contains(&source) && open.iter().all(|open| !fed_by.contains(open)));
            self.finish(entered, nodes.collect(), &[source], ticket);
        }
        Ok(())
    }

    /// Finishes every node. The input of `sources` has ended, and the other sources were stopped.
    pub async fn end_all(&self, sources: &[usize]) -> Result<()> {
        let ticket = Ticket { _credits: self.acquire(1).await?, _timing: None };
        self.finish(&mut self.entered.lock(), vec![true; self.graph.nodes.len()].into(), sources, ticket);
        Ok(())
    }

    /// No other job comes between these, since it could bring rows to an instance that has finished.
    fn finish(&self, entered: &mut (Entered, JobMetadata), nodes: Arc<[bool]>, sources: &[usize], ticket: Ticket) {
        let ticket = Arc::new(ticket);
        for worker in (0..self.workers).rev() {
            let is_last = worker == 0;
            if is_last {
                sources.iter().for_each(|source| Arc::make_mut(&mut entered.1.ended)[*source] = true);
            }
            let work = Work::Finish { nodes: nodes.clone(), is_last };
            let job = Replayed { node: 0, work, letters: Vec::new() };
            self.push(entered, job, Reading::First, Some(worker), ticket.clone());
        }
    }

    pub async fn drain(&self) -> Result<Drained> {
        Ok(Drained { _credits: self.acquire(self.all_credits).await? })
    }

    /// Drains it when no source is inside a transaction, or else after `patience`.
    pub async fn drain_between_transactions(&self, patience: Duration) -> Result<Drained> {
        let deadline = Instant::now() + patience;
        loop {
            let drained = self.drain().await?;
            let waits = self.has_barriers && self.unfinished() == Some(Unfinished::Transaction);
            let waits = waits && Instant::now() < deadline;
            self.awaits_boundary.send_replace(waits);
            if !waits {
                return Ok(drained);
            }
            drop(drained);
            drop(tokio::time::timeout_at(deadline, self.transaction_ended.notified()).await);
        }
    }

    fn unfinished(&self) -> Option<Unfinished> {
        let (entered, _) = &*self.entered.lock();
        entered.unfinished.values().copied().chain(entered.uncopied.first().map(|_| Unfinished::Transaction)).max()
    }

    /// Has the results over updating streams catch up with the input, unless that is inside a transaction. What they
    /// have yet to take in is then part of their state.
    pub async fn barrier(&self, _drained: &Drained, is_last: bool) -> Result<()> {
        let unfinished = self.unfinished();
        if !self.has_barriers || unfinished.is_some_and(|it| it == Unfinished::Transaction || !self.shows_snapshots) {
            return Ok(());
        }
        let (kind, credit) =
            (BarrierKind { is_mid_snapshot: unfinished.is_some(), is_last }, Arc::new(Semaphore::new(1)));
        let ticket = Ticket { _credits: credit.clone().acquire_owned().await.map_err(Error::fatal)?, _timing: None };
        let started = Instant::now();
        self.enter(0, Work::Barrier(kind), None, ticket);
        drop(credit.acquire().await.map_err(Error::fatal)?);
        *self.last_barrier.lock() = started.elapsed();
        Ok(())
    }

    /// How long the last barrier took.
    pub fn last_barrier(&self) -> Duration {
        *self.last_barrier.lock()
    }

    /// Whether a chunk has had to wait for room since this was last asked.
    pub fn was_full(&self) -> bool {
        self.was_full.swap(false, Ordering::Relaxed)
    }

    /// Ends the epoch.
    pub fn cut(&self, _drained: &Drained) -> Entered {
        let (entered, _) = &mut *self.entered.lock();
        let (unfinished, uncopied) = (entered.unfinished.clone(), entered.uncopied.clone());
        let next = Entered { epoch: entered.epoch + 1, end: entered.end, unfinished, uncopied, ..Entered::default() };
        let mut entered = std::mem::replace(entered, next);
        entered.positions.retain(|((source, sequence), ..)| self.outgrown.is_read(*source, *sequence));
        entered.reread.retain(|((source, sequence), _)| self.outgrown.is_read(*source, *sequence));
        entered
    }
}

impl Entered {
    fn is_unfinished(&self, source: usize) -> bool {
        self.unfinished.contains_key(&source) || self.uncopied.range((source, 0)..(source + 1, 0)).next().is_some()
    }
}
