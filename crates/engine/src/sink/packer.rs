//! Rows made ready for a sink: given its schema, and encoded if it asks for that.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use tailrace_core::format::{Encoded, Encoder};
use tailrace_core::{Error, Result, SinkTable, changes};

use crate::failures::{FailedRow, Failures};
use crate::lineage::Traced;
use crate::retry::retry;
use crate::{Node, SinkNode};

/// One try at some rows, never none.
pub struct Packed {
    /// The stream that they came by.
    pub input: Arc<str>,
    /// The index of the sink's table that they are for.
    pub table: usize,
    pub rows: Traced,
    /// The same rows, with the sink's columns.
    pub values: RecordBatch,
    pub effect: Effect,
    pub encoded: Encoded,
    /// Which try this is, from 1.
    pub attempt: u32,
}

/// What rows do in a sink.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Add,
    /// Each adds its key's row, or replaces it.
    Replace,
    Delete,
    /// It is one row with the weight 0, which begins a new result.
    Clear,
}

impl Effect {
    fn of(weight: i64) -> Self {
        [Self::Delete, Self::Clear, Self::Replace][(weight.signum() + 1) as usize]
    }

    /// Says in a row's error what its failure leaves in the sink.
    pub fn explain(self, table: &SinkTable, error: Error) -> Error {
        match self {
            Self::Replace if table.key.is_some() => {
                error.context("not written, so any earlier row with this key is still there and out of date")
            }
            Self::Delete => error.context("not deleted, so the row with this key is still there and out of date"),
            _ => error,
        }
    }
}

pub struct Packer<'a> {
    node: &'a Node,
    pub tables: Arc<[SinkTable]>,
    /// Rows for a buffer are encoded only when they leave it.
    pub encodes: bool,
    failures: &'a Failures,
    /// By table, each with the last batch's average size of a record, by which the next one's buffer is sized.
    encoders: BTreeMap<usize, (Box<dyn Encoder>, usize)>,
}

impl<'a> Packer<'a> {
    pub fn new(node: &'a Node, sink: &SinkNode, failures: &'a Failures) -> Self {
        Self { node, tables: sink.tables(), encodes: true, failures, encoders: BTreeMap::new() }
    }

    /// A row that cannot be encoded meets the sink's `on_error`.
    pub async fn pack(&mut self, input: Arc<str>, table: usize, rows: Traced, attempt: u32) -> Result<Vec<Packed>> {
        let Some(weights) = changes::weights(&rows.rows) else {
            return Ok(Vec::from_iter(self.pack_alike(input, table, rows, Effect::Add, attempt).await?));
        };
        let mut packed = Vec::new();
        // Deletes go first, since a new row may need a unique value that a deleted one holds.
        for effect in [Effect::Clear, Effect::Delete, Effect::Replace] {
            let own = Vec::from_iter((0..weights.len()).filter(|row| Effect::of(weights[*row]) == effect));
            let own = match own.len() {
                0 => continue,
                count if count == weights.len() => rows.clone(),
                _ => rows.select(own)?,
            };
            packed.extend(self.pack_alike(input.clone(), table, own, effect, attempt).await?);
        }
        Ok(packed)
    }

    async fn pack_alike(
        &mut self,
        input: Arc<str>,
        table: usize,
        mut rows: Traced,
        effect: Effect,
        attempt: u32,
    ) -> Result<Option<Packed>> {
        let (name, count, planned) = (&self.node.name, rows.rows.num_rows(), &self.tables[table]);
        let mut values = if effect == Effect::Clear { rows.rows.clone() } else { values_of(planned, &rows.rows)? };
        let encodes = self.encodes && matches!(effect, Effect::Add | Effect::Replace);
        let Some(writer) = planned.writer.as_ref().filter(|_| encodes) else {
            return Ok(Some(Packed { input, table, rows, values, effect, encoded: Encoded::default(), attempt }));
        };
        let (encoder, record_bytes) = match self.encoders.entry(table) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert((writer.encoder()?, 0)),
        };
        let capacity_bytes = (*record_bytes * count).min(16 << 20);
        let (encoded, failed) = retry!(name, writer.encode(&mut **encoder, &values, capacity_bytes).await)
            .map_err(|error| error.context(name))?;
        *record_bytes = encoded.bytes().len() / count * 9 / 8 + 1;
        if !failed.is_empty() {
            let good =
                rows.select((0..count).filter(|row| failed.binary_search_by_key(row, |(row, _)| *row).is_err()))?;
            let failed = failed.into_iter().map(|(row, error)| FailedRow {
                row,
                error: effect.explain(planned, error),
                attempts: attempt,
            });
            self.failures.settle_rows(self.node, &input, &rows, failed.collect()).await?;
            (values, rows) = (values_of(planned, &good.rows)?, good);
        }
        Ok((rows.rows.num_rows() > 0).then_some(Packed { input, table, rows, values, effect, encoded, attempt }))
    }
}

fn values_of(table: &SinkTable, rows: &RecordBatch) -> Result<RecordBatch> {
    if *rows.schema_ref() == table.columns {
        return Ok(rows.clone());
    }
    let options = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
    Ok(RecordBatch::try_new_with_options(table.columns.clone(), changes::values(rows).to_vec(), &options)?)
}
