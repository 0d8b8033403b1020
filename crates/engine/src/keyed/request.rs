//! What comes to an instance's inbox, and what it answers.

use arrow::array::RecordBatch;
use tailrace_core::Time;
use tokio::sync::{mpsc, oneshot};

use crate::job::BarrierKind;
use crate::keyed_state::{SavedTables, TimeProgress};
use crate::processing::Processed;
use crate::watermark::WatermarkAdvance;

#[expect(clippy::large_enum_variant, reason = "nearly every request is a job, so a box would only add an allocation")]
pub enum Request {
    /// The channel has room for one reply, so an instance with much to emit stays just ahead of the sinks.
    Job(JobPart, mpsc::Sender<Reply>),
    /// Rows that version 1 saved.
    Restore(RecordBatch, oneshot::Sender<()>),
    /// The cut that ends an epoch. With `is_last`, the run ends too.
    Save { is_last: bool, reply: oneshot::Sender<(SavedTables, TimeProgress)> },
}

/// What one instance is to do in a job, in this order.
#[derive(Default)]
pub struct JobPart {
    pub inputs: Vec<InstanceInput>,
    pub tick: Option<Time>,
    pub finish: Option<Time>,
    pub barrier: Option<BarrierKind>,
    /// How the job moves time, and the processing time after it.
    pub advance: Option<(WatermarkAdvance, i64)>,
}

pub struct InstanceInput {
    /// Which of the stage's batches in this job the rows are from, and where they stand in it.
    pub batch: usize,
    pub indexes: Option<Vec<u32>>,
    pub port: usize,
    pub rows: RecordBatch,
    pub time: Time,
}

#[derive(Default)]
pub struct Reply {
    /// What came of each input, with the number of its batch.
    pub processed: Vec<(usize, Processed)>,
    /// What came of no input.
    pub unprompted: Processed,
    /// Whether another reply follows.
    pub has_more: bool,
}

impl JobPart {
    pub fn is_empty(&self) -> bool {
        self.inputs.is_empty() && self.tick.is_none() && self.finish.is_none() && self.advance.is_none()
    }
}
