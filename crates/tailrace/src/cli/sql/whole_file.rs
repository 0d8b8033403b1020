//! The sink of `tailrace sql` for a format whose rows only exist inside a file, as Arrow's and Parquet's do.

use std::io::{self, Write};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use tailrace_core::format::{FileSoFar, FileWriting};
use tailrace_core::host::Opaque;
use tailrace_core::{Batch, Cut, Error, Input, Result, Saved, Sink, SinkPlan, Takes, async_trait};
use tokio_util::sync::CancellationToken;

use super::results::Output;

/// Rows that take this much are written, even if they are no full group.
const GROUP_BYTES: usize = 64 << 20;

pub(super) fn plan(output: &Output, writing: Arc<dyn FileWriting>, input: &Input) -> SinkPlan {
    let file = WholeFile {
        writing,
        columns: input.schema.clone(),
        wanted: output.limit.unwrap_or(usize::MAX),
        done: output.done.clone(),
        waiting: Vec::new(),
        waiting_rows: 0,
        waiting_bytes: 0,
        notes: Vec::new(),
        size_bytes: 0,
        has_ended: false,
    };
    let mut plan = SinkPlan::new(move || file.clone()).single().overlaps().ephemeral().into_inner();
    if input.mode.is_updating() {
        plan.takes = Takes::LastResult;
    }
    plan.into()
}

#[derive(Clone)]
struct WholeFile {
    writing: Arc<dyn FileWriting>,
    columns: SchemaRef,
    /// How many more rows are wanted.
    wanted: usize,
    done: CancellationToken,
    /// The rows of the next group.
    waiting: Vec<RecordBatch>,
    waiting_rows: usize,
    waiting_bytes: usize,
    notes: Vec<Bytes>,
    size_bytes: u64,
    has_ended: bool,
}

impl WholeFile {
    async fn write_group(&mut self) -> Result<()> {
        let group = self.writing.group(FileSoFar::new(self.size_bytes, &self.notes), &self.waiting)?;
        (self.waiting, self.waiting_rows, self.waiting_bytes) = Default::default();
        self.notes.push(group.note);
        self.print(group.bytes).await
    }

    async fn print(&mut self, bytes: Bytes) -> Result<()> {
        self.size_bytes += bytes.len() as u64;
        let write = move || io::stdout().write_all(&bytes).and_then(|()| io::stdout().flush());
        match tokio::task::spawn_blocking(write).await.map_err(Error::fatal)? {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => self.wanted = 0,
            written => written.map_err(|error| Error::fatal(error).context("cannot write to standard output"))?,
        }
        Ok(())
    }
}

#[async_trait]
impl Sink for WholeFile {
    async fn write(&mut self, batch: &Batch) -> Result<()> {
        let mut rows = batch.rows().slice(0, batch.rows().num_rows().min(self.wanted));
        self.wanted -= rows.num_rows();
        let refused = self.writing.refused(&rows)?;
        if !refused.is_empty() {
            let mut is_kept = vec![true; rows.num_rows()];
            for (row, error) in refused {
                is_kept[row] = false;
                batch.reject(row, error);
            }
            rows = arrow::compute::filter_record_batch(&rows, &is_kept.into())?;
        }
        if rows.num_rows() > 0 {
            self.waiting_rows += rows.num_rows();
            self.waiting_bytes += rows.get_array_memory_size();
            self.waiting.push(RecordBatch::try_new(self.columns.clone(), rows.columns().to_vec())?);
        }
        if self.waiting_rows >= self.writing.group_rows() || self.waiting_bytes >= GROUP_BYTES {
            self.write_group().await?;
        }
        if self.wanted == 0 {
            self.done.cancel();
        }
        Ok(())
    }

    async fn prepare(&mut self, cut: Cut) -> Result<Saved> {
        if cut.last && !std::mem::replace(&mut self.has_ended, true) {
            // With no rows at all, the file still has its columns.
            if self.waiting.is_empty() && self.notes.is_empty() {
                self.waiting.push(RecordBatch::new_empty(self.columns.clone()));
            }
            if !self.waiting.is_empty() {
                self.write_group().await?;
            }
            let ending = self.writing.ending(FileSoFar::new(self.size_bytes, &self.notes))?;
            self.print(ending).await?;
        }
        Ok(Saved::default())
    }
}
