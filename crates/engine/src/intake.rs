//! The one door by which chunks enter a run.
//!
//! A chunk takes credits as it enters, and gives them back when all that was made from it has been written. That
//! bounds every queue behind the door, and it makes a cut simple: whoever holds all credits has an empty pipeline.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tailrace_core::{Chunk, Content, Error, Result};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::failures::Failures;
use crate::lineage::Origin;
use crate::pace::Timing;
use crate::queue::Queue;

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
    /// `None` for a tick of the origin's node.
    pub chunk: Option<Chunk>,
    pub origin: Arc<Origin>,
    pub ticket: Arc<Ticket>,
}

/// What entered in one epoch.
#[derive(Default)]
pub struct Entered {
    pub epoch: u64,
    /// The first turn of the next epoch.
    pub end: u64,
    /// Changes to positions, in order, each with its source's node.
    pub positions: Vec<(usize, String, Option<Value>)>,
}

impl Entered {
    /// The next turn, and its epoch.
    fn take_turn(&mut self) -> (u64, u64) {
        self.end += 1;
        (self.end - 1, self.epoch)
    }
}

pub struct Intake {
    credits: Arc<Semaphore>,
    all_credits: usize,
    workers: usize,
    queue: Arc<Queue>,
    failures: Arc<Failures>,
    entered: Mutex<Entered>,
}

/// Nothing is in flight, and nothing enters, while this lives.
pub struct Drained {
    _credits: OwnedSemaphorePermit,
}

impl Intake {
    pub fn new(queue: Arc<Queue>, workers: usize, failures: Arc<Failures>, epoch: u64) -> Self {
        let all_credits = CREDITS_PER_WORKER * workers;
        let entered = Mutex::new(Entered { epoch, ..Entered::default() });
        Self { credits: Arc::new(Semaphore::new(all_credits)), all_credits, workers, queue, failures, entered }
    }

    async fn acquire(&self, credits: usize) -> Result<OwnedSemaphorePermit> {
        self.credits.clone().acquire_many_owned(credits as u32).await.map_err(Error::fatal)
    }

    /// Waits for room, queues the chunk for the workers, and gives its epoch.
    pub async fn admit(&self, source: usize, mut chunk: Chunk, timing: impl FnOnce() -> Timing) -> Result<u64> {
        let size_bytes = match &chunk.content {
            Content::Frames(frames) => frames.bytes().len(),
            Content::Rows(rows) => rows.get_array_memory_size(),
        };
        let credits = self.acquire(size_bytes.div_ceil(CREDIT_BYTES).clamp(1, self.all_credits)).await?;
        let ticket = Arc::new(Ticket { _credits: credits, _timing: Some(timing()) });

        let mut entered = self.entered.lock();
        let (turn, epoch) = entered.take_turn();
        entered.positions.extend(chunk.positions.drain(..).map(|(key, value)| (source, key, value)));
        self.failures.probation.lock().watch(turn, &chunk);
        let origin = Origin { node: source, records: Some((chunk.split.clone(), chunk.places.clone())), turn, epoch };
        self.queue.push(None, Job { chunk: Some(chunk), origin: Arc::new(origin), ticket });
        Ok(epoch)
    }

    /// Queues a tick for each worker's instance of a processor.
    pub async fn tick(&self, node: usize) -> Result<()> {
        for worker in 0..self.workers {
            let ticket = Arc::new(Ticket { _credits: self.acquire(1).await?, _timing: None });
            let mut entered = self.entered.lock();
            let (turn, epoch) = entered.take_turn();
            let origin = Arc::new(Origin { node, records: None, turn, epoch });
            self.queue.push(Some(worker), Job { chunk: None, origin, ticket });
        }
        Ok(())
    }

    pub async fn drain(&self) -> Result<Drained> {
        Ok(Drained { _credits: self.acquire(self.all_credits).await? })
    }

    /// Ends the epoch.
    pub fn cut(&self, _drained: &Drained) -> Entered {
        let mut entered = self.entered.lock();
        let next = Entered { epoch: entered.epoch + 1, end: entered.end, positions: Vec::new() };
        std::mem::replace(&mut entered, next)
    }
}
