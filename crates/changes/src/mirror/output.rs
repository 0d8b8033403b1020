//! Collects a mirror's results by table, and sends them on in rounds.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::compute::concat_batches;
use tailrace_core::{Barrier, Error, Output, Parents, Result, changes, row};

use super::Mirrored;

/// A round has about so many rows or bytes.
const ROUND_ROWS: usize = 32 << 10;
const ROUND_BYTES: usize = 4 << 20;

pub(super) struct Results<'a> {
    barrier: &'a mut dyn Barrier,
    tables: &'a [Mirrored],
    bytes: Vec<u8>,
    /// By port, where each row is in `bytes`, and its weight.
    rows: BTreeMap<usize, Vec<(usize, usize, i64)>>,
    count: usize,
    /// What the round has in whole batches.
    batch_bytes: usize,
    out: Output,
}

impl<'a> Results<'a> {
    pub fn new(barrier: &'a mut dyn Barrier, tables: &'a [Mirrored]) -> Self {
        Self {
            barrier,
            tables,
            bytes: Vec::new(),
            rows: BTreeMap::new(),
            count: 0,
            batch_bytes: 0,
            out: Output::default(),
        }
    }

    /// Adds an encoded row with today's columns.
    pub fn push(&mut self, port: usize, row: &[u8], weight: i64) {
        self.rows.entry(port).or_default().push((self.bytes.len(), self.bytes.len() + row.len(), weight));
        self.bytes.extend_from_slice(row);
        self.count += 1;
    }

    /// Adds a row once for each of its copies, which are taken away if they are negative.
    pub async fn push_copies(&mut self, port: usize, row: &[u8], copies: i64) -> Result<()> {
        for _ in 0..copies.abs() {
            self.push(port, row, copies.signum());
            self.pace().await?;
        }
        Ok(())
    }

    /// Adds batches that have today's columns and their weights. Those of one round become one.
    pub async fn push_batches(
        &mut self,
        port: usize,
        batches: impl Iterator<Item = Result<RecordBatch>>,
    ) -> Result<()> {
        let (mut batches, mut round) = (batches.peekable(), Vec::new());
        while let Some(rows) = batches.next().transpose()? {
            self.count += rows.num_rows();
            self.batch_bytes += rows.get_array_memory_size();
            let schema = rows.schema();
            round.extend((rows.num_rows() > 0).then_some(rows));
            if !round.is_empty() && (self.is_full() || batches.peek().is_none()) {
                self.out.emit_to(port, concat_batches(&schema, &std::mem::take(&mut round))?, Parents::None);
                self.pace().await?;
            }
        }
        Ok(())
    }

    pub async fn delete(&mut self, port: usize, columns: Vec<ArrayRef>, count: usize) -> Result<()> {
        self.emit(port, columns, vec![-1; count])?;
        self.count += count;
        self.pace().await
    }

    pub fn fail(&mut self, port: usize, row: &[u8], error: Error) -> Result<()> {
        let columns = &self.tables[port].columns;
        self.out.fail_results(RecordBatch::try_new(columns.clone(), row::decode(columns.fields(), [row])?)?, error);
        self.count += 1;
        Ok(())
    }

    fn emit(&mut self, port: usize, mut columns: Vec<ArrayRef>, weights: Vec<i64>) -> Result<()> {
        columns.push(Arc::new(Int64Array::from(weights)));
        let rows = RecordBatch::try_new(changes::weighted(&self.tables[port].columns), columns)?;
        self.out.emit_to(port, rows, Parents::None);
        Ok(())
    }

    #[inline]
    fn is_full(&self) -> bool {
        self.count >= ROUND_ROWS || self.bytes.len() + self.batch_bytes >= ROUND_BYTES
    }

    /// Sends a round on, if it has enough for one.
    #[inline]
    pub async fn pace(&mut self) -> Result<()> {
        if self.is_full() {
            Box::pin(self.flush()).await?;
        }
        Ok(())
    }

    pub async fn flush(&mut self) -> Result<()> {
        self.batch_bytes = 0;
        if std::mem::take(&mut self.count) == 0 {
            return Ok(());
        }
        for (port, rows) in std::mem::take(&mut self.rows) {
            let encoded = rows.iter().map(|(start, end, _)| &self.bytes[*start..*end]);
            let columns = row::decode(self.tables[port].columns.fields(), encoded)?;
            self.emit(port, columns, rows.iter().map(|(.., weight)| *weight).collect())?;
        }
        self.bytes.clear();
        self.barrier.send(std::mem::take(&mut self.out)).await
    }
}
