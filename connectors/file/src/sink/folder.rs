//! A folder of files that appear whole: each becomes visible by the commit that covers its last row.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use serde_json::Value;
use tailrace_core::format::Encoded;
use tailrace_core::{Batch, Context, Cut, Error, ErrorKind, Result, Saved, Sink};

use super::disk;
use super::files::Files;
use super::plan::FolderPlan;
use super::recovery;
use super::state::State;

/// One worker's instance of a sink that writes a folder.
pub struct FolderSink {
    plan: Arc<FolderPlan>,
    cx: Context,
    files: Files,
    /// How many of the finished files the next commit shows.
    prepared: usize,
    /// The folders that the run's first commit clears of what earlier runs left.
    unswept: BTreeSet<String>,
}

impl FolderSink {
    /// An instance that is not yet open.
    pub fn new(plan: Arc<FolderPlan>) -> Self {
        let cx = Context::detached("file");
        Self { files: Files::new(plan.clone(), &cx), plan, cx, prepared: 0, unswept: BTreeSet::new() }
    }

    /// Writes the rows whose partition folder passes `check`, and gives the others to `reject`.
    pub async fn take(
        &mut self,
        rows: &RecordBatch,
        encoded: &Encoded,
        check: impl Fn(&str) -> Result<()>,
        reject: impl Fn(usize, Error),
    ) -> Result<()> {
        // Only this can find the service unavailable. It comes first, since the call is then repeated with the same
        // rows.
        let caught_up = self.files.stage.catch_up(false).await;
        let taken = caught_up.and_then(|()| self.files.take(rows, encoded, check, reject));
        blame(&self.cx, taken).await
    }

    /// Makes the prepared files visible, and returns their paths.
    pub async fn publish(&mut self) -> Result<Vec<String>> {
        let Files { stage, names, finished, .. } = &mut self.files;
        blame(&self.cx, stage.publish(&finished[..self.prepared]).await).await?;
        // All that a snapshot still names of earlier runs is now visible, and a later run's files have later epochs.
        while let Some(root) = self.unswept.first() {
            stage.sweep(root, &|name| names.is_own_before(name, names.epoch)).await?;
            self.unswept.pop_first();
        }
        Ok(finished.drain(..std::mem::take(&mut self.prepared)).collect())
    }

    async fn end_epoch(&mut self, cut: Cut) -> Result<Saved> {
        self.files.roll(cut.last)?;
        self.files.stage.catch_up(true).await?;
        (self.prepared, self.files.names.epoch) = (self.files.finished.len(), cut.epoch);
        self.files.save(format!("rows-{}-{}.arrows", cut.epoch, self.cx.worker))
    }
}

/// A run that has lost its state finds its files gone. It must say so, and not advise to start anew.
pub(super) async fn blame<T>(cx: &Context, outcome: Result<T>) -> Result<T> {
    if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Fatal) {
        cx.check_owner().await?;
    }
    outcome
}

#[async_trait]
impl Sink for FolderSink {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        (self.cx, self.files) = (cx.clone(), Files::new(self.plan.clone(), cx));
        if cx.worker == 0 { self.files.stage.open(&self.plan.folder.root).await } else { Ok(()) }
    }

    async fn check(&mut self, _cx: &Context, _epoch: Option<u64>, saved: &[Value]) -> Result<()> {
        for state in State::read(saved)? {
            match state {
                State::Folder(folder) if !self.files.stage.reaches(&folder.root) => folder.check_is_done()?,
                _ => {}
            }
        }
        if self.plan.folder.is_in_bucket() { Ok(()) } else { disk::check_writable(&self.plan.folder.absolute) }
    }

    async fn recover(&mut self, epoch: u64, saved: &[Value]) -> Result<()> {
        self.files = Files::new(self.plan.clone(), &self.cx);
        let Files { stage, names, .. } = &mut self.files;
        names.epoch = epoch;
        let recovered = recovery::recover(&self.plan.folder, &self.cx, &mut **stage, names, saved).await;
        let recovered = blame(&self.cx, recovered).await?;
        (self.files.finished, self.unswept) = (recovered.finished, recovered.roots);
        Ok(())
    }

    async fn write(&mut self, batch: &Batch) -> Result<()> {
        self.take(batch.rows(), batch.encoded(), |_| Ok(()), |row, error| batch.reject(row, error)).await
    }

    async fn prepare(&mut self, cut: Cut) -> Result<Saved> {
        let saved = self.end_epoch(cut).await;
        blame(&self.cx, saved).await
    }

    async fn commit(&mut self, _epoch: u64) -> Result<()> {
        self.publish().await.map(drop)
    }

    async fn close(&mut self) {
        self.files.stage = self.plan.folder.stage(&self.cx);
    }
}
