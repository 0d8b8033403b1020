//! The rows that a sink is given.

use std::sync::Arc;

use arrow::array::RecordBatch;

use crate::Error;
use crate::format::Encoded;

/// Where a batch reports the rows that its sink [rejects](Batch::reject).
pub trait Rejections: Send + Sync {
    /// Fails the row with this index.
    fn reject(&self, row: usize, error: Error);
}

/// Rows for a sink, never none. Clones are cheap and share everything.
#[derive(Clone)]
pub struct Batch {
    pub(crate) rows: RecordBatch,
    pub(crate) encoded: Encoded,
    pub(crate) deletes: bool,
    pub(crate) table: usize,
    pub(crate) rejections: Arc<dyn Rejections>,
}

impl Batch {
    /// A batch to drive a sink with.
    pub fn new(rows: RecordBatch, encoded: Encoded, rejections: Arc<dyn Rejections>) -> Self {
        Self { rows, encoded, deletes: false, table: 0, rejections }
    }

    /// The same batch, whose rows are or are not [deletes](Self::deletes).
    pub fn deleting(self, deletes: bool) -> Self {
        Self { deletes, ..self }
    }

    /// Whether each row deletes its key, for a sink that [applies changes](crate::SinkPlan::applies_changes). Such rows
    /// are not [encoded](Self::encoded), and only their keys are sure to have values.
    pub fn deletes(&self) -> bool {
        self.deletes
    }

    /// The same batch, for the [table](Self::table) with this index.
    pub fn for_table(self, table: usize) -> Self {
        Self { table, ..self }
    }

    /// Which of the sink's [tables](crate::SinkPlan::tables) it is for. That is 0 in a sink with one input.
    pub fn table(&self) -> usize {
        self.table
    }

    /// The rows.
    pub fn rows(&self) -> &RecordBatch {
        &self.rows
    }

    /// The same rows as bytes, one record each, if the plan [asks for that](SinkPlan::encoded); otherwise empty.
    pub fn encoded(&self) -> &Encoded {
        &self.encoded
    }

    /// Fails one row, which then meets the sink's `on_error`. A sink that learns of failures later keeps a clone of
    /// the batch, and may call this from any task until its next `flush` returns.
    pub fn reject(&self, row: usize, error: Error) {
        self.rejections.reject(row, error);
    }
}
