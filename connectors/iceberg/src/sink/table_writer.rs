//! One table of a running sink.

use std::sync::Arc;

use tailrace_core::{KeyedState, Result, StateEntries};

use super::buffer::Buffer;
use super::flush::{self, Writing};
use super::highest_key::HighestKey;
use super::index;
use super::key::Key;
use super::publish::{self, Outcome};
use super::record::Record;
use crate::catalog::Table;
use crate::commit::Committer;
use crate::commit::current::Current;
use crate::scan::Files;
use crate::upkeep::Kept;

/// Each call that fails as unavailable can be repeated.
pub struct TableWriter {
    committer: Arc<Committer>,
    state: Arc<dyn KeyedState>,
    pub kept: Arc<Kept>,
    pub record: Record,
    /// Whether the record may differ from the one in the state.
    pub is_changed: bool,
    pub buffer: Buffer,
    writing: Option<Writing>,
    highest: HighestKey,
    is_log_stale: bool,
}

impl TableWriter {
    pub async fn resume(committer: Arc<Committer>, state: Arc<dyn KeyedState>, record: Record) -> Result<Self> {
        let buffer = Buffer::restore(&*state, record.buffer, record.key.is_some()).await?;
        let kept = Kept::new(Current::new(record.address.clone(), record.uuid.clone(), record.last_snapshot));
        let (is_changed, writing, highest, is_log_stale) = Default::default();
        Ok(Self { committer, state, kept, record, is_changed, buffer, writing, highest, is_log_stale })
    }

    /// Begins the index anew. Logged deletes are by the key that they were made with, so there may be none.
    pub fn take_key(&mut self, key: Option<Key>) {
        (self.record.key, self.record.indexed) = (key, Default::default());
        (self.highest, self.is_changed) = (HighestKey::of_empty_index(), true);
    }

    /// The table as it is now. It fails unless that agrees with the state.
    pub async fn refresh(&mut self, current: &mut Current) -> Result<Table> {
        loop {
            let table = current.refresh(&self.committer).await?;
            if !publish::reconcile(&self.committer, &mut self.record, &table.metadata).await? {
                return Ok(table);
            }
            (current.last_snapshot, self.is_changed) = (self.record.last_snapshot, true);
        }
    }

    async fn mend_index(&mut self, current: &mut Current, table: &Table) -> Result<Files> {
        let files = current.files(&self.committer, table).await?;
        self.is_changed = true;
        index::mend(&self.state, &mut self.record, (table, &files), &mut self.highest, &mut self.is_log_stale).await?;
        Ok(files)
    }

    /// Begins to write the buffer to files.
    pub async fn flush(&mut self) -> Result<()> {
        if self.buffer.changes.is_empty() {
            return Ok(());
        }
        self.finish_writing().await?;
        let kept = self.kept.clone();
        let mut current = kept.current.lock().await;
        let table = self.refresh(&mut current).await?;
        if self.record.key.is_some() {
            self.mend_index(&mut current, &table).await?;
        }
        drop(current);
        let writing = flush::flush(
            &self.committer,
            &self.state,
            &mut self.record,
            &mut self.highest,
            table,
            &self.buffer.changes,
        )
        .await?;
        (self.writing, self.buffer, self.record.buffer, self.is_changed) =
            (Some(writing), Buffer::default(), None, true);
        Ok(())
    }

    pub async fn flush_and_finish(&mut self) -> Result<()> {
        self.flush().await?;
        self.finish_writing().await
    }

    pub fn is_writing(&self) -> bool {
        self.writing.is_some()
    }

    pub async fn finish_writing(&mut self) -> Result<()> {
        if let Some(writing) = &mut self.writing {
            self.record.pending.extend(writing.finish().await?);
            (self.writing, self.is_changed) = (None, true);
        }
        Ok(())
    }

    /// Has the commit of this epoch publish its changes, which are all in files. An earlier seal stays, since that commit
    /// may still be on its way to the catalog.
    pub fn seal(&mut self, epoch: u64) {
        if self.record.has_changes() {
            self.record.sealed.get_or_insert(epoch);
            self.is_changed = true;
        }
    }

    /// Adds what has changed since the last checkpoint. No file may be unfinished.
    pub fn save(&mut self, records: &mut StateEntries, logs: &mut StateEntries) -> Result<()> {
        if self.buffer.has_unlogged() {
            self.is_changed |= self.record.buffer.is_none();
            self.buffer.log(*self.record.buffer.get_or_insert_with(|| self.state.new_ids(1) as i64), logs)?;
        }
        if std::mem::take(&mut self.is_changed) { self.record.add_to(records) } else { Ok(()) }
    }

    /// Commits the sealed changes, unless the table has them.
    pub async fn publish(&mut self) -> Result<()> {
        let kept = self.kept.clone();
        let (mut current, mut conflicts) = (kept.current.lock().await, 0);
        while let Some(epoch) = self.record.sealed {
            let table = self.refresh(&mut current).await?;
            if self.record.sealed.is_none() {
                break;
            }
            let files = self.mend_index(&mut current, &table).await?;
            match publish::attempt(&self.committer, &*self.state, &mut self.record, (&table, &files), epoch).await? {
                Outcome::Committed(table) => {
                    current.remember(&self.committer, &table);
                    current.last_snapshot = self.record.last_snapshot;
                    current.settled_names = Some(self.committer.names.count());
                    self.committer.cx.metrics.named("snapshots").add(1);
                }
                Outcome::Nothing => {}
                Outcome::Conflict => self.committer.yield_to_others(conflicts).await?,
            }
            conflicts += 1;
        }
        Ok(())
    }
}
