//! Collects an operator's results as encoded rows, and sends them on in rounds.

use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use tailrace_core::{Barrier, Error, Output, Parents, Result, Time, row};

/// A round has about so many rows or bytes.
const ROUND_ROWS: usize = 16 << 10;
const ROUND_BYTES: usize = 4 << 20;

/// Where an operator puts its results at a barrier.
pub struct Emitter<'a> {
    barrier: &'a mut dyn Barrier,
    schema: &'a SchemaRef,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    weights: Vec<i64>,
    failed: Vec<(RecordBatch, Error)>,
}

impl<'a> Emitter<'a> {
    /// The last column of `schema` is the weight.
    pub(crate) fn new(barrier: &'a mut dyn Barrier, schema: &'a SchemaRef) -> Self {
        Self { barrier, schema, bytes: Vec::new(), ends: Vec::new(), weights: Vec::new(), failed: Vec::new() }
    }

    /// Where time stands.
    pub fn time(&self) -> &Time {
        self.barrier.time()
    }

    /// Whether it is the run's last barrier.
    pub fn is_last(&self) -> bool {
        self.barrier.is_last()
    }

    /// Adds a row whose encoded columns are `parts`, unless its weight is 0.
    #[inline]
    pub fn push(&mut self, parts: &[&[u8]], weight: i64) {
        if weight != 0 {
            self.push_any(parts, weight);
        }
    }

    #[inline]
    pub(crate) fn push_any(&mut self, parts: &[&[u8]], weight: i64) {
        parts.iter().for_each(|part| self.bytes.extend_from_slice(part));
        self.ends.push(self.bytes.len());
        self.weights.push(weight);
    }

    /// Fails a result. `row` has the columns `fields`, which say which result it is.
    pub fn fail(&mut self, fields: &[FieldRef], row: &[u8], error: Error) -> Result<()> {
        let (schema, options) = (Schema::new(fields.to_vec()), RecordBatchOptions::new().with_row_count(Some(1)));
        let rows = RecordBatch::try_new_with_options(schema.into(), row::decode(fields, [row])?, &options)?;
        self.failed.push((rows, error));
        Ok(())
    }

    /// Sends a round on, if it has enough for one. A loop that may emit many rows calls it for each.
    #[inline]
    pub async fn pace(&mut self) -> Result<()> {
        if self.ends.len() + self.failed.len() >= ROUND_ROWS || self.bytes.len() >= ROUND_BYTES {
            Box::pin(self.flush()).await?;
        }
        Ok(())
    }

    pub(crate) async fn flush(&mut self) -> Result<()> {
        if self.ends.is_empty() && self.failed.is_empty() {
            return Ok(());
        }
        let starts = [0].into_iter().chain(self.ends.iter().copied());
        let rows = starts.zip(&self.ends).map(|(start, end)| &self.bytes[start..*end]);
        let mut columns = row::decode(&self.schema.fields()[..self.schema.fields().len() - 1], rows)?;
        columns.push(Arc::new(Int64Array::from(std::mem::take(&mut self.weights))));
        self.bytes.clear();
        self.ends.clear();
        let mut out = Output::default();
        out.emit(RecordBatch::try_new(self.schema.clone(), columns)?, Parents::None);
        self.failed.drain(..).for_each(|(rows, error)| out.fail_results(rows, error));
        self.barrier.send(out).await
    }
}
