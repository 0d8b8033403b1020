//! A unit of work, as the intake hands it to a worker.

use std::sync::Arc;

use arrow::array::RecordBatch;
use tailrace_core::host::ChunkData;
use tokio::sync::OwnedSemaphorePermit;

use crate::Edge;
use crate::dead_letter::Ranked;
use crate::lineage::{Origin, Traced};
use crate::pace::Timing;

/// Work on its way to a worker.
pub struct Job {
    pub work: Work,
    pub origin: Arc<Origin>,
    pub metadata: JobMetadata,
    pub ticket: Arc<Ticket>,
}

pub enum Work {
    Chunk(Arc<ChunkData>),
    /// Rows of a replay, which only the node `reader` gets.
    Rows {
        reader: usize,
        edge: Edge,
        rows: RecordBatch,
    },
    /// A tick of the origin's node.
    Tick,
    /// Only that time has passed.
    Heartbeat,
    /// The last job of an epoch, with no other in flight. Each stage that asks for it emits what the epoch has changed.
    Barrier(BarrierKind),
    /// Each worker gets one of these in a row, and finishes its instances of the marked nodes in the graph's order. The
    /// last of them also finishes the keyed instances, and is the first job to say that the sources have ended.
    Finish {
        nodes: Arc<[bool]>,
        is_last: bool,
    },
}

/// See [`Barrier`](tailrace_core::Barrier).
#[derive(Clone, Copy)]
pub struct BarrierKind {
    pub is_mid_snapshot: bool,
    pub is_last: bool,
}

impl Job {
    /// In a replay, the node that reads some dead letters again, the edge that they come by, and their rows.
    pub fn replayed_rows(&self) -> Option<(usize, &Edge, Traced)> {
        let Work::Rows { reader, edge, rows } = &self.work else { return None };
        Some((*reader, edge, Traced::new(rows.clone(), self.origin.clone(), None)))
    }
}

impl Work {
    pub fn chunk(&self) -> Option<&Arc<ChunkData>> {
        match self {
            Self::Chunk(chunk) => Some(chunk),
            _ => None,
        }
    }
}

/// What holds for everything in one job.
#[derive(Clone)]
pub struct JobMetadata {
    /// Processing time, in microseconds since the Unix epoch. It never falls.
    pub now: i64,
    /// For each node, whether it is a source that has ended.
    pub ended: Arc<[bool]>,
    /// For each node that is a source, what it is doing.
    pub activity: Arc<[Activity]>,
    /// Whether the job or its whole run is a replay, in which event time stands still.
    pub is_replay: bool,
}

/// What tells a source that has no records from one that cannot give them.
#[derive(Clone, Copy)]
pub struct Activity {
    /// It is waiting for records, and its service is not waiting for acks.
    pub is_waiting: bool,
    /// The processing time until which its service counts as unavailable.
    pub unavailable_until: i64,
}

impl Activity {
    pub const UNOPENED: Self = Self { is_waiting: false, unavailable_until: i64::MAX };
}

/// A chunk's credits. Everything made from the chunk holds it until it is written.
pub struct Ticket {
    pub(crate) _credits: OwnedSemaphorePermit,
    pub(crate) _timing: Option<Timing>,
}

/// A job of a replay, with the node that its records are of, and the letter that each was.
pub struct Replayed {
    pub node: usize,
    pub work: Work,
    pub letters: Ranked,
}
