//! The sink's one instance: when buffers are flushed, and when snapshots are committed.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use serde_json::{Value, json};
use tailrace_core::{Batch, Context, Cut, Error, Result, Saved, Sink, StateEntries, async_trait};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::buffer::Change;
use super::opening::{self, Fit};
use super::plan::Plan;
use super::record::{self, LOGS, RECORDS, VERSION};
use super::table_writer::TableWriter;
use crate::commit::names::Names;
use crate::commit::{CONCURRENCY, Committer};
use crate::upkeep::{Upkeep, Work};

/// A table that got so much in one epoch is flushed at its end, rather than logged and flushed later.
const LOGGED_BYTES: usize = 16 << 20;
/// With more tables than this, each one's metadata is read again when it is needed, and is not kept in memory.
const CACHED_TABLES: usize = 32;
/// Many tables take longer to publish than `commit_timeout` allows. A commit waits this long, and the next call for the rest.
const COMMIT_WAIT: Duration = Duration::from_secs(3);

pub struct Running {
    plan: Arc<Plan>,
    cx: Context,
    /// First the planned tables, and then any that have left the pipeline with changes to commit.
    writers: Vec<TableWriter>,
    fits: Vec<Fit>,
    buffered_bytes: usize,
    upkeep: Option<Upkeep>,
    /// When the next snapshot is due, unless the run's first epoch has yet to commit what a crash left.
    due: Option<Instant>,
    /// Ends the epoch then.
    alarm: Option<AbortOnDropHandle<()>>,
    all_kept_up: Instant,
    /// When the last epoch was prepared, if it has yet to be published.
    sealed: Option<Instant>,
    /// The run's last rows have been prepared.
    has_ended: bool,
    /// It has the writers meanwhile. As a task, it goes on when nothing waits for it.
    publishing: Option<AbortOnDropHandle<(Vec<TableWriter>, Result<()>)>>,
}

impl Running {
    pub fn new(plan: Arc<Plan>) -> Self {
        let (writers, fits, buffered_bytes, upkeep, due, alarm, sealed, has_ended, publishing) = Default::default();
        let (cx, all_kept_up) = (Context::detached(""), Instant::now());
        Self { plan, cx, writers, fits, buffered_bytes, upkeep, due, alarm, all_kept_up, sealed, has_ended, publishing }
    }

    /// Half of the memory is for buffers, and half for the rows of files that are being written.
    async fn make_room(&mut self) -> Result<()> {
        if self.buffered_bytes < self.plan.memory_bytes / 2 {
            return Ok(());
        }
        each(self.writers.iter_mut().filter(|it| it.is_writing()), |it| it.finish_writing().boxed()).await?;
        let mut largest = Vec::from_iter(&mut self.writers);
        largest.sort_by_key(|writer| std::cmp::Reverse(writer.buffer.size_bytes));
        let mut excess_bytes = self.buffered_bytes / 2;
        let flushed = largest.into_iter().take_while(|writer| {
            let before = excess_bytes;
            excess_bytes = before.saturating_sub(writer.buffer.size_bytes);
            before > 0
        });
        let flushed = each(Vec::from_iter(flushed), |writer| writer.flush().boxed()).await;
        self.count_buffers();
        flushed
    }

    fn count_buffers(&mut self) {
        self.buffered_bytes = self.writers.iter().map(|writer| writer.buffer.size_bytes).sum();
    }

    /// Publishes the sealed epoch, which must have been decided. It is safe to cancel.
    async fn publish(&mut self) -> Result<()> {
        let Some(sealed) = self.sealed else { return Ok(()) };
        let work = if self.has_ended { Work::Expiry } else { Work::All };
        let upkeep = self.upkeep.as_ref().map(Upkeep::requests);
        let task = self.publishing.get_or_insert_with(|| {
            let mut writers = std::mem::take(&mut self.writers);
            AbortOnDropHandle::new(tokio::spawn(async move {
                let sealed = Vec::from_iter(writers.iter_mut().filter(|writer| writer.record.sealed.is_some()));
                let kept = Vec::from_iter(sealed.iter().map(|writer| writer.kept.clone()));
                let published = each(sealed, |writer| writer.publish().boxed()).await;
                upkeep.iter().for_each(|upkeep| kept.iter().for_each(|kept| upkeep.ask(kept, work)));
                (writers, published)
            }))
        });
        let (writers, published) = task.await.map_err(Error::fatal)?;
        (self.writers, self.publishing) = (writers, None);
        published?;
        let state = self.cx.keyed_state()?;
        state.expire(LOGS, state.new_ids(0) as i64);
        if self.due.is_none() {
            self.take_planned_keys();
            self.keep_all_up();
        }
        self.schedule(sealed.elapsed());
        self.sealed = None;
        Ok(())
    }

    fn take_planned_keys(&mut self) {
        let changed = self.writers.iter_mut().zip(&self.fits).filter(|(writer, fit)| writer.record.key != fit.key);
        changed.for_each(|(writer, fit)| writer.take_key(fit.key.clone()));
    }

    /// No rows are taken during a commit, so they get at least as long as the last one `took`.
    fn schedule(&mut self, took: Duration) {
        let (due, cx) = (Instant::now() + self.plan.commit_interval.max(took), self.cx.clone());
        let alarm = tokio::spawn(tokio::time::sleep_until(due).map(move |()| cx.request_cut()));
        (self.due, self.alarm) = (Some(due), Some(AbortOnDropHandle::new(alarm)));
    }

    /// Tables that get no rows have snapshots to expire too.
    fn keep_all_up(&mut self) {
        if let Some(upkeep) = self.upkeep.as_ref().map(Upkeep::requests) {
            self.writers.iter().take(self.fits.len()).for_each(|writer| upkeep.ask(&writer.kept, Work::All));
        }
        self.all_kept_up = Instant::now();
    }
}

/// Does something with several tables at once. A failure does not cut short the others, which are not safe to cancel.
async fn each<'a>(
    writers: impl IntoIterator<Item = &'a mut TableWriter>,
    work: fn(&'a mut TableWriter) -> BoxFuture<'a, Result<()>>,
) -> Result<()> {
    let mut all = Vec::new();
    for writer in writers {
        let address = writer.record.address.clone();
        all.push(work(writer).map(move |done| done.map_err(|error| error.context(address))));
    }
    stream::iter(all).buffer_unordered(CONCURRENCY).collect::<Vec<_>>().await.into_iter().collect()
}

#[async_trait]
impl Sink for Running {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        self.cx = cx.clone();
        Ok(())
    }

    async fn recover(&mut self, epoch: u64, saved: &[Value]) -> Result<()> {
        if saved.iter().any(|saved| saved["version"].as_u64() != Some(VERSION.into())) {
            return Err(Error::fatal("its state is from a newer tailrace: use the one that wrote it"));
        }
        let (plan, state) = (&*self.plan, self.cx.keyed_state()?);
        let (names, caches) = (Names::new(&self.cx, epoch), plan.tables.len() <= CACHED_TABLES);
        let committer = Arc::new(Committer { cx: self.cx.clone(), catalog: plan.catalog.clone(), names, caches });
        let mut records = record::load(&*state).await?;
        let mut numbers = records.values().map(|record| record.number + 1).max().unwrap_or(0)..;
        let mut opening = Vec::new();
        for planned in &plan.tables {
            let record = records.remove(&planned.address).ok_or_else(|| numbers.next().unwrap_or_default());
            let (committer, state) = (&committer, state.clone());
            let open = async move {
                let is_new = record.is_err();
                let record = match record {
                    Ok(record) => record,
                    Err(number) => opening::adopt(committer, plan, planned, number).await?,
                };
                let mut writer = TableWriter::resume(committer.clone(), state, record).await?;
                writer.is_changed = is_new;
                let fit = opening::alter(committer, &mut writer, plan, planned).await?;
                Ok::<_, Error>((writer, fit))
            };
            opening.push(open.map(|opened| opened.map_err(|error| error.context(&planned.address))).boxed());
        }
        let opened: Vec<_> = futures::TryStreamExt::try_collect(stream::iter(opening).buffered(CONCURRENCY)).await?;
        (self.writers, self.fits) = opened.into_iter().unzip();
        for record in records.into_values().filter(|record| record.has_changes() || record.buffer.is_some()) {
            self.writers.push(TableWriter::resume(committer.clone(), state.clone(), record).await?);
        }
        self.upkeep = Some(Upkeep::start(committer, plan.policy));
        Ok(())
    }

    async fn write(&mut self, batch: &Batch) -> Result<()> {
        self.publish().await?;
        self.make_room().await?;
        let (writer, fit, deletes) = (&mut self.writers[batch.table()], &self.fits[batch.table()], batch.deletes());
        let rows = if deletes { &fit.deletes } else { &fit.rows }.apply(batch)?;
        if rows.num_rows() > 0 {
            self.buffered_bytes -= writer.buffer.size_bytes;
            writer.buffer.push(Change { rows, deletes }, fit.key.is_some());
            self.buffered_bytes += writer.buffer.size_bytes;
        }
        Ok(())
    }

    async fn prepare(&mut self, cut: Cut) -> Result<Saved> {
        self.publish().await?;
        // Short runs would never get any upkeep done, so what is under way is finished unless the user has asked to stop.
        if let Some(upkeep) = self.upkeep.take_if(|_| self.has_ended) {
            self.cx.stop.run_until_cancelled(upkeep.finish()).await;
        }
        let has_changes = |writer: &TableWriter| writer.record.has_changes() || !writer.buffer.changes.is_empty();
        let is_due = |due| (cut.last || due <= Instant::now()) && self.writers.iter().any(has_changes);
        let publishes = self.due.is_none_or(is_due);
        let flushes = |writer: &TableWriter| publishes || writer.buffer.unlogged_bytes >= LOGGED_BYTES;
        let busy =
            Vec::from_iter(self.writers.iter_mut().filter(|it| has_changes(it) && (flushes(it) || it.is_writing())));
        let (flushed, writing): (Vec<_>, Vec<_>) = busy.into_iter().partition(|writer| flushes(writer));
        each(writing, |writer| writer.finish_writing().boxed()).await?;
        each(flushed, |writer| writer.flush_and_finish().boxed()).await?;
        self.count_buffers();

        let (state, (mut records, mut logs)) = (self.cx.keyed_state()?, <(StateEntries, StateEntries)>::default());
        for writer in &mut self.writers {
            if publishes {
                writer.seal(cut.epoch);
            }
            writer.save(&mut records, &mut logs)?;
        }
        for (table, entries) in [(RECORDS, records), (LOGS, logs)].iter().filter(|(_, entries)| !entries.is_empty()) {
            state.write(*table, entries)?;
        }
        (self.sealed, self.has_ended) = (publishes.then(Instant::now), cut.last);
        Saved::new(&json!({"version": VERSION}))
    }

    async fn commit(&mut self, _epoch: u64) -> Result<()> {
        let Ok(published) = tokio::time::timeout(COMMIT_WAIT, self.publish()).await else { return Ok(()) };
        published?;
        let interval = self.plan.policy.expiry_interval().max(self.plan.commit_interval);
        if !self.has_ended && self.all_kept_up.elapsed() >= interval {
            self.keep_all_up();
        }
        Ok(())
    }

    async fn close(&mut self) {
        (self.alarm, self.publishing, self.upkeep) = (None, None, None);
    }
}
