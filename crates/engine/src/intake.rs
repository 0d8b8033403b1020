//! The one door by which chunks enter a run.
//!
//! A chunk takes credits as it enters, and gives them back when all that was made from it has been written. That
//! bounds every queue behind the door, and it makes a cut simple: whoever holds all credits has an empty pipeline.

use std::sync::Arc;

use arrow::array::RecordBatch;
use chrono::Utc;
use parking_lot::Mutex;
use serde_json::Value;
use tailrace_core::{Chunk, Content, Error, Places, Result};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use crate::failures::Failures;
use crate::lineage::Origin;
use crate::pace::Timing;
use crate::queue::Queue;
use crate::replay::Ranked;
use crate::state::Front;
use crate::{Edge, Graph, RunOptions};

/// A chunk costs a credit for each part of this size.
const CREDIT_BYTES: usize = 2 << 20;
const CREDITS_PER_WORKER: usize = 4;

/// A chunk's credits. Everything made from the chunk holds it until it is written.
pub struct Ticket {
    _credits: OwnedSemaphorePermit,
    _timing: Option<Timing>,
}

/// One turn of work on its way to a worker.
pub struct Job {
    pub work: Work,
    pub origin: Arc<Origin>,
    pub moment: Moment,
    pub ticket: Arc<Ticket>,
}

pub enum Work {
    Chunk(Chunk),
    /// Rows of a replay, which only the node `reader` gets.
    Rows {
        reader: usize,
        edge: Edge,
        rows: RecordBatch,
    },
    /// A tick of the origin's node.
    Tick,
    /// Only that time has passed, or that a source has ended.
    Pulse,
}

/// A turn of a replay, with the node that its records are of, and the letter that each was.
pub struct Again {
    pub node: usize,
    pub work: Work,
    pub letters: Ranked,
}

impl Work {
    pub fn chunk(&self) -> Option<&Chunk> {
        match self {
            Self::Chunk(chunk) => Some(chunk),
            _ => None,
        }
    }
}

/// What holds for everything in one turn.
#[derive(Clone)]
pub struct Moment {
    /// Processing time, in microseconds since the Unix epoch. It never falls.
    pub now: i64,
    /// For each node, whether it is a source that has ended.
    pub ended: Arc<[bool]>,
    /// Whether the run is a replay, in which event time stands still.
    pub is_replay: bool,
}

/// What entered in one epoch.
#[derive(Default)]
pub struct Entered {
    pub epoch: u64,
    /// The first turn of the next epoch.
    pub end: u64,
    /// Changes to positions, in order, each with its source's node.
    pub positions: Vec<(usize, String, Option<Value>)>,
    /// Where a replay has moved the front of the dead letters.
    pub front: Option<Front>,
}

pub struct Intake {
    credits: Arc<Semaphore>,
    all_credits: usize,
    workers: usize,
    queue: Arc<Queue>,
    failures: Arc<Failures>,
    entered: Mutex<(Entered, Moment)>,
    /// Processing time at an instant of the runtime's clock, which may be virtual and run faster.
    started: (i64, Instant),
    /// Whether processing time also keeps up with the machine's clock.
    follows_machine: bool,
    sources: usize,
    pub keeps_time: bool,
}

/// Nothing is in flight, and nothing enters, while this lives.
pub struct Drained {
    _credits: OwnedSemaphorePermit,
}

impl Intake {
    /// Processing time starts no earlier than `resumed`.
    pub fn new(
        graph: &Graph,
        (queue, workers): (Arc<Queue>, usize),
        failures: Arc<Failures>,
        epoch: u64,
        resumed: i64,
        options: &RunOptions,
    ) -> Self {
        let all_credits = CREDITS_PER_WORKER * workers;
        let (ended, is_replay) = (vec![false; graph.nodes.len()].into(), options.replay.is_some());
        let moment = Moment { now: resumed, ended, is_replay };
        Self {
            credits: Arc::new(Semaphore::new(all_credits)),
            all_credits,
            workers,
            queue,
            failures,
            entered: Mutex::new((Entered { epoch, ..Entered::default() }, moment)),
            started: (options.starts_at.unwrap_or_else(Utc::now).timestamp_micros(), Instant::now()),
            follows_machine: options.starts_at.is_none(),
            sources: graph.sources().count(),
            keeps_time: graph.keeps_time(),
        }
    }

    /// Gives work the next turn, queues it, and says in which epoch.
    fn enter(&self, node: usize, work: Work, worker: Option<usize>, ticket: Ticket) -> u64 {
        self.enter_with(Again { node, work, letters: Vec::new() }, worker, Arc::new(ticket))
    }

    fn enter_with(&self, Again { node, mut work, letters }: Again, worker: Option<usize>, ticket: Arc<Ticket>) -> u64 {
        let (entered, moment) = &mut *self.entered.lock();
        let (turn, epoch) = (entered.end, entered.epoch);
        entered.end += 1;
        let elapsed = i64::try_from(self.started.1.elapsed().as_micros()).unwrap_or(i64::MAX);
        moment.now = moment.now.max(self.started.0.saturating_add(elapsed));
        if self.follows_machine {
            moment.now = moment.now.max(Utc::now().timestamp_micros());
        }
        let mut records = matches!(work, Work::Rows { .. }).then(|| ("".into(), Places::From(0)));
        if let Work::Chunk(chunk) = &mut work {
            entered.positions.extend(chunk.positions.drain(..).map(|(key, value)| (node, key, value)));
            self.failures.probation.lock().watch(turn, chunk);
            records = Some((chunk.split.clone(), chunk.places.clone()));
        }
        let origin = Arc::new(Origin { node, records, turn, epoch, letters });
        self.queue.push(worker, Job { work, origin, moment: moment.clone(), ticket });
        epoch
    }

    async fn acquire(&self, credits: usize) -> Result<OwnedSemaphorePermit> {
        self.credits.clone().acquire_many_owned(credits as u32).await.map_err(Error::fatal)
    }

    /// Waits for room, queues the chunk for the workers, and gives its epoch.
    pub async fn admit(&self, source: usize, chunk: Chunk, timing: impl FnOnce() -> Timing) -> Result<u64> {
        let size_bytes = match &chunk.content {
            Content::Frames(frames) => frames.bytes().len(),
            Content::Rows(rows) => rows.get_array_memory_size(),
        };
        let credits = self.acquire(size_bytes.div_ceil(CREDIT_BYTES).clamp(1, self.all_credits)).await?;
        Ok(self.enter(source, Work::Chunk(chunk), None, Ticket { _credits: credits, _timing: Some(timing()) }))
    }

    /// Has some turns of a replay, the letters that it keeps, and the `front` that follows them all in one epoch.
    pub async fn admit_again(&self, turns: Vec<Again>, kept: Ranked, front: Front) -> Result<()> {
        // No cut can come while this is held.
        let ticket = Arc::new(Ticket { _credits: self.acquire(1).await?, _timing: None });
        let epoch = {
            let (entered, _) = &mut *self.entered.lock();
            entered.front = Some(front);
            entered.epoch
        };
        kept.into_iter().for_each(|(rank, letter)| self.failures.carry(epoch, rank, letter));
        for turn in turns {
            self.enter_with(turn, None, ticket.clone());
        }
        Ok(())
    }

    /// Queues a tick for each worker's instance of a processor.
    pub async fn tick(&self, node: usize) -> Result<()> {
        for worker in 0..self.workers {
            self.enter(node, Work::Tick, Some(worker), Ticket { _credits: self.acquire(1).await?, _timing: None });
        }
        Ok(())
    }

    pub async fn pulse(&self) -> Result<()> {
        if self.keeps_time {
            self.enter(0, Work::Pulse, None, Ticket { _credits: self.acquire(1).await?, _timing: None });
        }
        Ok(())
    }

    /// Has the next turns say that a source has ended, unless it is the last: ticks may follow that, and then
    /// [`end_all`](Self::end_all).
    pub fn end(&self, source: usize) {
        let (_, moment) = &mut *self.entered.lock();
        if moment.ended.iter().filter(|ended| **ended).count() + 1 < self.sources {
            Arc::make_mut(&mut moment.ended)[source] = true;
        }
    }

    pub async fn end_all(&self, sources: Vec<usize>) -> Result<()> {
        for source in sources {
            Arc::make_mut(&mut self.entered.lock().1.ended)[source] = true;
        }
        self.pulse().await
    }

    pub async fn drain(&self) -> Result<Drained> {
        Ok(Drained { _credits: self.acquire(self.all_credits).await? })
    }

    /// Ends the epoch.
    pub fn cut(&self, _drained: &Drained) -> Entered {
        let (entered, _) = &mut *self.entered.lock();
        let next = Entered { epoch: entered.epoch + 1, end: entered.end, ..Entered::default() };
        std::mem::replace(entered, next)
    }
}
