//! Makes a sink of a transactional one, by keeping the epoch's rows until they are committed. A source's
//! transaction is one epoch however large it is, so rows that do not fit in memory are kept in state files.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::Value;

use super::kept::{Kept, KeptRows, ReadBack, Refusal, Rejected};
use super::sink::TransactionalSink;
use super::stored_rows::{self, Rows};
use super::{Intent, epochs};
use crate::format::{Encoded, Writer};
use crate::opaque::Opaque;
use crate::saved::SavedData;
use crate::{Batch, Context, Cut, Error, ErrorKind, Result, Saved, Sink, SinkTable};

/// So many kept rows end the epoch early, which bounds their memory.
const KEPT_BYTES: usize = 64 << 20;
/// If the epoch goes on even so, they go to a state file when they take this much, and after that in smaller parts.
const FIRST_SPILL_BYTES: usize = 80 << 20;
const SPILL_BYTES: usize = 16 << 20;

pub(crate) struct ReplayBuffer {
    sink: Box<dyn TransactionalSink>,
    writer: Option<Writer>,
    tables: Arc<[SinkTable]>,
    cx: Context,
    /// The state files with the epoch's earlier rows, each with its writes.
    spilled: Vec<(String, Vec<Rejected>)>,
    kept: Vec<Kept>,
    kept_bytes: usize,
    /// The service may have dropped the transaction.
    is_lost: bool,
    committed: Option<u64>,
}

impl ReplayBuffer {
    pub fn new(sink: Box<dyn TransactionalSink>, writer: Option<Writer>) -> Self {
        let (cx, (tables, spilled, kept)) = (Context::detached(""), Default::default());
        Self { sink, writer, tables, cx, spilled, kept, kept_bytes: 0, is_lost: false, committed: None }
    }

    fn has_rows(&self) -> bool {
        !self.kept.is_empty() || !self.spilled.is_empty()
    }

    async fn encode(&mut self, table: usize, rows: &RecordBatch, deletes: bool) -> Result<Encoded> {
        let Some(writer) = self.tables[table].writer.as_ref().filter(|_| !deletes) else {
            return Ok(Encoded::default());
        };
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
        Intent { epoch, before: self.committed, ..Intent::default() }.is_committed(
            found,
            &*self.sink,
            &self.cx.operator,
        )
    }

    fn rejected(&self) -> usize {
        let spilled = self.spilled.iter().flat_map(|(_, writes)| writes);
        spilled.chain(self.kept.iter().map(|kept| &kept.rejected)).map(|rejected| rejected.rows().len()).sum()
    }

    /// Writes the epoch's rows in a new transaction.
    async fn write_again(&mut self) -> Result<()> {
        for (state_file, rejected) in self.spilled.clone() {
            self.offer_stored(&state_file, &rejected, None).await?;
        }
        for kept in self.kept.clone() {
            self.offer_again(kept).await?;
        }
        self.sink.flush().await
    }

    async fn offer_again(&mut self, kept: Kept) -> Result<()> {
        let ((rows, indexes), table, deletes) = (kept.accepted()?, kept.batch.table(), kept.batch.deletes());
        if rows.num_rows() == 0 {
            return Ok(());
        }
        let encoded = match kept.batch.encoded() {
            encoded if indexes.is_empty() && !encoded.bytes().is_empty() => encoded.clone(),
            _ => self.encode(table, &rows, deletes).await?,
        };
        self.offer(Batch::new(rows, encoded, Arc::new(KeptRows(kept, indexes))).deleting(deletes).for_table(table))
            .await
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

    /// Writes the rows of a state file, less those `rejected`. With no `refusal`, one that fails is a dead letter.
    async fn offer_stored(&mut self, name: &str, rejected: &[Rejected], refusal: Option<&Arc<Refusal>>) -> Result<()> {
        let writes = stored_rows::read(&self.cx.attachment(name).await?, &self.tables)?;
        for (index, Rows { table, rows, deletes }) in writes.into_iter().enumerate() {
            let batch = Batch::new(rows, Encoded::default(), refusal.cloned().unwrap_or_default());
            let mut batch = batch.deleting(deletes).for_table(table);
            if let Some(reject) = self.cx.inner().reject_row.clone().filter(|_| refusal.is_none()) {
                batch.rejections = Arc::new(ReadBack(batch.clone(), reject));
            }
            self.offer_again(Kept { batch, rejected: rejected.get(index).cloned().unwrap_or_default() }).await?;
        }
        Ok(())
    }

    fn stored(&self, rows_of: impl Fn(&Kept) -> Result<RecordBatch>) -> Result<Vec<u8>> {
        let rows =
            |kept: &Kept| Ok(Rows { table: kept.batch.table(), rows: rows_of(kept)?, deletes: kept.batch.deletes() });
        stored_rows::write(&self.tables, self.kept.iter().map(rows).collect::<Result<_>>()?)
    }

    /// Moves the kept rows to a state file. The sink may yet reject some, so that holds them all.
    async fn spill(&mut self) -> Result<()> {
        let Some(state) = self.cx.inner().state_files.clone() else { return Ok(()) };
        let name = format!("rows-{:016x}", RandomState::new().hash_one(self.spilled.len()));
        self.kept.sort_by_key(|kept| kept.batch.table());
        state.put(&name, self.stored(|kept| Ok(kept.batch.rows().clone()))?.into()).await?;
        self.spilled.push((name, self.kept.drain(..).map(|kept| kept.rejected).collect()));
        self.kept_bytes = 0;
        Ok(())
    }

    async fn finish_decided(&mut self, intent: &Intent, last_rows: &str) -> Result<()> {
        let (epoch, refusal) = (intent.epoch, Arc::<Refusal>::default());
        for (state_file, rejected) in &intent.spilled {
            let rejected = Vec::from_iter(rejected.iter().map(|rows| Rejected::of(rows.iter().copied())));
            self.offer_stored(state_file, &rejected, Some(&refusal)).await?;
        }
        self.offer_stored(last_rows, &[], Some(&refusal)).await?;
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
        let own = || SinkTable { writer: self.writer.clone(), ..SinkTable::of_columns(cx.schema.clone()) };
        self.tables = if cx.inner().tables.is_empty() { [own()].into() } else { cx.inner().tables.clone() };
        self.cx = cx.clone();
        self.sink.open(cx).await
    }

    fn takes_partial_snapshots(&self) -> bool {
        self.sink.takes_partial_snapshots()
    }

    async fn check(&mut self, cx: &Context, epoch: Option<u64>, saved: &[Value]) -> Result<()> {
        self.cx = cx.clone();
        let Some(found) = self.sink.stored_epoch(cx).await.transpose()?.filter(|_| !cx.fresh) else { return Ok(()) };
        if let Some(found) = found.filter(|found| epoch.is_some_and(|epoch| *found > epoch)) {
            return Err(epochs::state_is_older(found, &cx.operator));
        }
        let committed = match Option::<Intent>::deserialize(saved.first().unwrap_or(&Value::Null)) {
            // The state has this epoch's rows, so the service need not.
            Ok(Some(Intent { rows: Some(_), before, .. })) => before,
            _ => cx.inner().last_commit,
        };
        self.expect(committed.max(found), found)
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
                Some(rows) => self.finish_decided(&intent, rows).await,
                // Its transaction decided the epoch, so it did commit.
                None => self.expect(Some(intent.epoch), found),
            },
            // A state that does not record the last commit takes the service's word for it.
            None => self.expect(self.cx.inner().last_commit.or(found), found),
        }
    }

    async fn write(&mut self, batch: &Batch) -> Result<()> {
        self.restore_transaction().await?;
        if self.kept_bytes >= if self.spilled.is_empty() { FIRST_SPILL_BYTES } else { SPILL_BYTES } {
            self.spill().await?;
        }
        let kept = Kept { batch: batch.clone(), rejected: Rejected::default() };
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
        if !self.is_lost && self.has_rows() {
            let outcome = self.sink.flush().await;
            self.survive(outcome)?;
        }
        self.restore_transaction().await
    }

    async fn prepare(&mut self, cut: Cut) -> Result<Saved> {
        if !self.has_rows() {
            return Ok(SavedData { last_commit: self.committed, ..SavedData::default() }.into());
        }
        let rows = (!self.cx.inner().decides).then(|| format!("rows-{}", cut.epoch));
        let listed =
            |writes: &[Rejected]| writes.iter().map(|rejected| rejected.rows().iter().copied().collect()).collect();
        let spilled = self.spilled.iter().map(|(name, writes)| (name.clone(), listed(writes))).collect();
        let intent = Intent { epoch: cut.epoch, before: self.committed, rows: rows.clone(), spilled };
        let (last_commit, kept) = (Some(cut.epoch), self.spilled.iter().map(|(name, _)| name.clone()).collect());
        let saved = Saved::from(SavedData { last_commit, kept, ..Saved::new(&intent)?.into_inner() });
        let Some(name) = rows else { return Ok(saved) };
        Ok(saved.attach(name, self.stored(|kept| Ok(kept.accepted()?.0))?))
    }

    async fn commit(&mut self, epoch: u64) -> Result<()> {
        if !self.has_rows() {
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
        (self.kept, self.spilled) = Default::default();
        Ok(())
    }

    async fn close(&mut self) {
        self.sink.close().await;
    }
}
