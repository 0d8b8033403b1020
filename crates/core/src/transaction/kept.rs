//! The writes of an open transaction, and which of their rows the sink has rejected.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;

use crate::context::RejectRow;
use crate::host::Rejections;
use crate::{Batch, Error, Result};

/// The indexes of a write's rejected rows. They stay in memory when its rows go to a state file.
#[derive(Clone, Default)]
pub(super) struct Rejected(Arc<Mutex<BTreeSet<usize>>>);

impl Rejected {
    pub fn of(rows: impl IntoIterator<Item = usize>) -> Self {
        Self(Arc::new(Mutex::new(rows.into_iter().collect())))
    }

    pub fn rows(&self) -> MutexGuard<'_, BTreeSet<usize>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One write.
#[derive(Clone)]
pub(super) struct Kept {
    pub batch: Batch,
    pub rejected: Rejected,
}

impl Kept {
    /// The rows that were not rejected, with their indexes unless that is all.
    pub fn accepted(&self) -> Result<(RecordBatch, Vec<u32>)> {
        let (rows, rejected) = (self.batch.rows(), self.rejected.rows());
        if rejected.is_empty() {
            return Ok((rows.clone(), Vec::new()));
        }
        let indexes = Vec::from_iter((0..rows.num_rows()).filter(|row| !rejected.contains(row)).map(|row| row as u32));
        Ok((take_record_batch(rows, &UInt32Array::from(indexes.clone()))?, indexes))
    }
}

/// Some rows of a write, by their indexes in it; all, if there are none.
pub(super) struct KeptRows(pub Kept, pub Vec<u32>);

impl Rejections for KeptRows {
    fn reject(&self, row: usize, error: Error) {
        let row = self.1.get(row).map_or(row, |row| *row as usize);
        if self.0.rejected.rows().insert(row) {
            self.0.batch.reject(row, error);
        }
    }
}

/// The first rejection of rows whose epoch is decided, and which so can be no dead letters.
#[derive(Default)]
pub(super) struct Refusal(pub OnceLock<Error>);

impl Rejections for Refusal {
    fn reject(&self, _row: usize, error: Error) {
        self.0.get_or_init(|| error);
    }
}

/// Rows that were read back from a state file, which the engine no longer has.
pub(super) struct ReadBack(pub Batch, pub RejectRow);

impl Rejections for ReadBack {
    fn reject(&self, row: usize, error: Error) {
        (self.1)(Batch { rows: self.0.rows().slice(row, 1), ..self.0.clone() }, error);
    }
}
