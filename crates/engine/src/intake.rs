//! The one door by which chunks enter a run.
//!
//! A chunk takes credits as it enters, and gives them back when all that was made from it has been written. That
//! bounds every queue behind the door, and it makes a cut simple: whoever holds all credits has an empty pipeline.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use serde_json::Value;
use tailrace_core::{Chunk, Content, Error, Result};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use crate::failures::Failures;
use crate::lineage::Origin;
use crate::pace::Timing;

/// A chunk costs a credit for each part of this size.
const CREDIT_BYTES: usize = 2 << 20;
const CREDITS_PER_WORKER: usize = 4;

/// A chunk's credits. Everything made from the chunk holds it until it is written.
pub struct Ticket {
    _credits: OwnedSemaphorePermit,
    _timing: Timing,
}

/// A chunk on its way to a worker.
pub struct Job {
    pub chunk: Chunk,
    pub origin: Arc<Origin>,
    pub ticket: Arc<Ticket>,
}

/// The way to one worker.
pub struct Lane {
    pub jobs: mpsc::UnboundedSender<Job>,
    /// Jobs that it has not finished.
    pub load: Arc<AtomicUsize>,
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

pub struct Intake {
    credits: Arc<Semaphore>,
    all_credits: usize,
    lanes: Vec<Lane>,
    failures: Arc<Failures>,
    entered: Mutex<Entered>,
}

/// Nothing is in flight, and nothing enters, while this lives.
pub struct Drained {
    _credits: OwnedSemaphorePermit,
}

impl Intake {
    pub fn new(lanes: Vec<Lane>, failures: Arc<Failures>, epoch: u64) -> Self {
        let all_credits = CREDITS_PER_WORKER * lanes.len();
        let entered = Mutex::new(Entered { epoch, ..Entered::default() });
        Self { credits: Arc::new(Semaphore::new(all_credits)), all_credits, lanes, failures, entered }
    }

    async fn acquire(&self, credits: usize) -> Result<OwnedSemaphorePermit> {
        self.credits.clone().acquire_many_owned(credits as u32).await.map_err(Error::fatal)
    }

    /// Waits for room, and hands the chunk to the worker with the least to do.
    pub async fn admit(&self, source: usize, mut chunk: Chunk, timing: impl FnOnce() -> Timing) -> Result<()> {
        let size_bytes = match &chunk.content {
            Content::Frames(frames) => frames.bytes().len(),
            Content::Rows(rows) => rows.get_array_memory_size(),
        };
        let credits = self.acquire(size_bytes.div_ceil(CREDIT_BYTES).clamp(1, self.all_credits)).await?;
        let ticket = Arc::new(Ticket { _credits: credits, _timing: timing() });

        let mut entered = self.entered.lock();
        let (turn, epoch) = (entered.end, entered.epoch);
        entered.end += 1;
        entered.positions.extend(chunk.positions.drain(..).map(|(key, value)| (source, key, value)));
        self.failures.probation.lock().watch(turn, &chunk);
        let origin = Origin { source, split: chunk.split.clone(), places: chunk.places.clone(), turn, epoch };
        // Ties go to the first worker, so that a slow stream makes few files.
        if let Some(lane) = self.lanes.iter().min_by_key(|lane| lane.load.load(Relaxed)) {
            lane.load.fetch_add(1, Relaxed);
            // A worker is gone only when the run has failed.
            let _ = lane.jobs.send(Job { chunk, origin: Arc::new(origin), ticket });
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
