//! Makes a sink of a transactional one, by keeping the epoch's rows until they are committed.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::Value;

use super::sink::TransactionalSink;
use super::{Intent, epochs, stored_rows};
use crate::format::{Encoded, Writer};
use crate::host::Rejections;
use crate::opaque::Opaque;
use crate::saved::SavedData;
use crate::{Batch, Context, Cut, Error, ErrorKind, Result, Saved, Sink};

/// So many kept rows end the epoch early, which bounds their memory.
const KEPT_BYTES: usize = 64 << 20;

pub(crate) struct ReplayBuffer {
    sink: Box<dyn TransactionalSink>,
    writer: Option<Writer>,
    cx: Context,
    kept: Vec<Arc<Kept>>,
    kept_bytes: usize,
    /// The service may have dropped the transaction.
    is_lost: bool,
    committed: Option<u64>,
}

/// One write of the open transaction.
struct Kept {
    batch: Batch,
    rejected: Mutex<BTreeSet<usize>>,
}

/// Some rows of a write, by their indexes in it; all, if there are none.
struct KeptRows(Arc<Kept>, Vec<u32>);

impl Rejections for KeptRows {
    fn reject(&self, row: usize, error: Error) {
        let row = self.1.get(row).map_or(row, |row| *row as usize);
        if self.0.rejected.lock().unwrap_or_else(PoisonError::into_inner).insert(row) {
            self.0.batch.reject(row, error);
        }
    }
}

/// The first rejection of rows whose epoch is decided, and which so can be no dead letters.
#[derive(Default)]
struct Refusal(std::sync::OnceLock<Error>);

impl Rejections for Refusal {
    fn reject(&self, _row: usize, error: Error) {
        self.0.get_or_init(|| error);
    }
}

impl Kept {
    /// The rows that were not rejected, with their indexes unless that is all.
    fn accepted(&self) -> Result<(RecordBatch, Vec<u32>)> {
        let (rows, rejected) = (self.batch.rows(), self.rejected.lock().unwrap_or_else(PoisonError::into_inner));
        if rejected.is_empty() {
            return Ok((rows.clone(), Vec::new()));
        }
        let indexes: Vec<_> =
            (0..rows.num_rows()).filter(|row| !rejected.contains(row)).map(|row| row as u32).collect();
        Ok((take_record_batch(rows, &UInt32Array::from(indexes.clone()))?, indexes))
    }
}

impl ReplayBuffer {
    pub fn new(sink: Box<dyn TransactionalSink>, writer: Option<Writer>) -> Self {
        let cx = Context::detached("");
        Self { sink, writer, cx, kept: Vec::new(), kept_bytes: 0, is_lost: false, committed: None }
    }

    async fn encode(&mut self, rows: &RecordBatch, deletes: bool) -> Result<Encoded> {
        let Some(writer) = self.writer.as_ref().filter(|_| !deletes) else { return Ok(Encoded::default()) };
        match writer.encode(&mut *writer.encoder()?, rows, 0).await? {
            (encoded, failed) if failed.is_empty() => Ok(encoded),
            (_, failed) => Err(Error::fatal(format_args!("cannot encode a row again: {}", failed[0].1))),
        }
    }

    /// Rolling back wins the service from any other run, so it is only then certain that this run may go on. The check
    /// before it spares the new owner's transaction.
    async fn roll_back(&mut self) -> Result<Option<u64>> {
        let Some(state) = self.cx.inner().state_files.clone() else { return self.sink.roll_back().await };
        state.check_owner().await?;
        let committed = self.sink.roll_back().await?;
        state.check_owner().await?;
        Ok(committed)
    }

    fn expect(&self, committed: Option<u64>, found: Option<u64>) -> Result<()> {
        epochs::expect(committed, found, &*self.sink, &self.cx.operator)
    }

    /// Whether a commit whose outcome is unknown went through.
    async fn has_committed(&mut self, epoch: u64) -> Result<bool> {
        let found = self.roll_back().await?;
        Intent { epoch, before: self.committed, rows: None }.is_committed(found, &*self.sink, &self.cx.operator)
    }

    fn rejected(&self) -> usize {
        self.kept.iter().map(|kept| kept.rejected.lock().unwrap_or_else(PoisonError::into_inner).len()).sum()
    }

    /// Writes the epoch's rows in a new transaction.
    async fn write_again(&mut self) -> Result<()> {
        for kept in self.kept.clone() {
            let (rows, indexes) = kept.accepted()?;
            if rows.num_rows() > 0 {
                let deletes = kept.batch.deletes();
                let encoded =
                    if indexes.is_empty() { kept.batch.encoded().clone() } else { self.encode(&rows, deletes).await? };
                self.offer(Batch::new(rows, encoded, Arc::new(KeptRows(kept, indexes))).deleting(deletes)).await?;
            }
        }
        self.sink.flush().await
    }

    async fn offer(&mut self, batch: Batch) -> Result<()> {
        match self.sink.write(&batch).await {
            Err(error) if error.is_about_a_record() => {
                (0..batch.rows().num_rows()).for_each(|row| batch.reject(row, error.clone()));
                Ok(())
            }
            other => other,
        }
    }

    async fn restore_transaction(&mut self) -> Result<()> {
        if self.is_lost {
            let found = self.roll_back().await?;
            self.expect(self.committed, found)?;
            self.write_again().await?;
            self.is_lost = false;
        }
        Ok(())
    }

    /// Notes a lost transaction, which the next call restores.
    fn survive(&mut self, outcome: Result<()>) -> Result<()> {
        match outcome {
            Err(error) if error.kind() == ErrorKind::Unavailable => {
                tracing::warn!("{}: {error}; writing the epoch again", self.cx.operator);
                self.is_lost = true;
                Ok(())
            }
            other => other,
        }
    }

    async fn finish_decided(&mut self, epoch: u64, state_file: &str) -> Result<()> {
        let (bytes, refusal) = (self.cx.attachment(state_file).await?, Arc::<Refusal>::default());
        let columns = self.cx.schema.clone();
        for batch in stored_rows::read(&bytes, &columns)? {
            let (rows, deletes) = batch?;
            let encoded = self.encode(&rows, deletes).await?;
            self.offer(Batch::new(rows, encoded, refusal.clone()).deleting(deletes)).await?;
        }
        let flushed = self.sink.flush().await;
        match refusal.0.get() {
            Some(error) if error.kind() == ErrorKind::Unavailable => Err(error.clone()),
            Some(error) => Err(Error::fatal(format_args!(
                "it now rejects a row that it had accepted before the last run ended: {error}. Let it accept the row, \
                 or give up that epoch's rows with `--reset {}`",
                self.cx.operator
            ))),
            None => flushed,
        }?;
        self.sink.commit(epoch).await?;
        self.committed = Some(epoch);
        Ok(())
    }
}

#[async_trait]
impl Sink for ReplayBuffer {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        self.cx = cx.clone();
        self.sink.open(cx).await
    }

    async fn recover(&mut self, epoch: u64, saved: &[Value]) -> Result<()> {
        let found = self.roll_back().await?;
        self.committed = found;
        if self.cx.fresh {
            return Ok(());
        }
        if let Some(found) = found.filter(|found| *found > epoch) {
            return Err(epochs::state_is_older(found, &self.cx.operator));
        }
        match Option::<Intent>::deserialize(saved.first().unwrap_or(&Value::Null)).map_err(Error::fatal)? {
            Some(intent) => match &intent.rows {
                Some(_) if intent.is_committed(found, &*self.sink, &self.cx.operator)? => Ok(()),
                Some(rows) => self.finish_decided(intent.epoch, rows).await,
                // Its transaction decided the epoch, so it did commit.
                None => self.expect(Some(intent.epoch), found),
            },
            // A state that does not record the last commit takes the service's word for it.
            None => self.expect(self.cx.inner().last_commit.or(found), found),
        }
    }

    async fn write(&mut self, batch: &Batch) -> Result<()> {
        self.restore_transaction().await?;
        let kept = Arc::new(Kept { batch: batch.clone(), rejected: Mutex::default() });
        self.kept.push(kept.clone());
        let before_bytes = self.kept_bytes;
        self.kept_bytes += batch.rows().get_array_memory_size() + batch.encoded().bytes().len();
        if (before_bytes..self.kept_bytes).contains(&KEPT_BYTES) {
            self.cx.request_cut();
        }
        let noted = Batch { rejections: Arc::new(KeptRows(kept, Vec::new())), ..batch.clone() };
        let outcome = self.offer(noted).await;
        self.survive(outcome)
    }

    async fn flush(&mut self) -> Result<()> {
        if !self.is_lost && !self.kept.is_empty() {
            let outcome = self.sink.flush().await;
            self.survive(outcome)?;
        }
        self.restore_transaction().await
    }

    async fn prepare(&mut self, cut: Cut) -> Result<Saved> {
        if self.kept.is_empty() {
            return Ok(SavedData { last_commit: self.committed, ..SavedData::default() }.into());
        }
        let rows = (!self.cx.inner().decides).then(|| format!("rows-{}", cut.epoch));
        let saved = Saved::new(&Intent { epoch: cut.epoch, before: self.committed, rows: rows.clone() })?;
        let saved = Saved::from(SavedData { last_commit: Some(cut.epoch), ..saved.into_inner() });
        let Some(name) = rows else { return Ok(saved) };
        let has_deletes = self.kept.iter().any(|kept| kept.batch.deletes());
        let batches = self.kept.iter().map(|kept| Ok((kept.accepted()?.0, kept.batch.deletes())));
        Ok(saved.attach(name, stored_rows::write(&self.cx.schema, has_deletes, batches)?))
    }

    async fn commit(&mut self, epoch: u64) -> Result<()> {
        if self.kept.is_empty() {
            return Ok(());
        }
        // It stays lost if this future fails or is dropped, since the outcome is then unknown.
        if !std::mem::replace(&mut self.is_lost, true) {
            self.sink.commit(epoch).await?;
        } else if !self.has_committed(epoch).await? {
            let rejected = self.rejected();
            self.write_again().await?;
            if self.rejected() > rejected {
                // The snapshot is written, so it is too late for a dead letter.
                return Err(Error::fatal("it rejected a row that it had accepted before its transaction was lost"));
            }
            self.sink.commit(epoch).await?;
        }
        (self.is_lost, self.kept_bytes, self.committed) = (false, 0, Some(epoch));
        self.kept.clear();
        Ok(())
    }

    async fn close(&mut self) {
        self.sink.close().await;
    }
}
