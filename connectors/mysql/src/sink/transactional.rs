//! The sink's one instance: each epoch is a transaction, and rolling back is making a new session.

use std::sync::Arc;

use async_trait::async_trait;
use mysql_async::prelude::Queryable;
use tailrace_core::{Batch, Context, Error, Result, TransactionalSink};

use super::conflicts::Conflicts;
use super::epochs::Epochs;
use super::layout::TargetLayout;
use super::plan::Plan;
use super::set_up::set_up;
use super::writer::Writer;

pub(super) struct Transactional {
    plan: Arc<Plan>,
    epochs: Epochs,
    layouts: Vec<Arc<TargetLayout>>,
    /// A call takes it, and puts it back only if it succeeds.
    writer: Option<Writer>,
    conflicts: Conflicts,
    is_open: bool,
}

impl Transactional {
    pub fn new(plan: Arc<Plan>) -> Self {
        let epochs = Epochs::new(&plan.epoch_table, &Context::detached(""));
        Self { plan, epochs, layouts: Vec::new(), writer: None, conflicts: Conflicts::default(), is_open: false }
    }

    /// The tables of a database change in any order within an epoch, and their foreign keys hold at its end.
    async fn connect(&self) -> Result<Writer> {
        Writer::connect(&self.plan.server, !self.plan.tables.iter().any(|table| table.is_of_database)).await
    }

    async fn in_transaction(&mut self) -> Result<Writer> {
        let mut writer = self.writer.take().ok_or_else(|| Error::unavailable("its transaction was lost"))?;
        if !std::mem::replace(&mut self.is_open, true) {
            writer.run("start transaction").await?;
        }
        Ok(writer)
    }
}

#[async_trait]
impl TransactionalSink for Transactional {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        self.epochs = Epochs::new(&self.plan.epoch_table, cx);
        let mut writer = self.connect().await?;
        // An earlier run that froze may hold a table that has to be altered.
        cx.check_owner().await?;
        self.epochs.take_over(&mut writer.connection).await?;
        self.layouts = set_up(&mut writer.connection, &self.plan).await?;
        self.writer = Some(writer);
        Ok(())
    }

    fn takes_partial_snapshots(&self) -> bool {
        !self.layouts.iter().any(|layout| layout.has_foreign_keys)
    }

    async fn stored_epoch(&mut self, cx: &Context) -> Option<Result<Option<u64>>> {
        self.epochs = Epochs::new(&self.plan.epoch_table, cx);
        Some(match self.plan.server.connect().await {
            Ok(mut connection) => self.epochs.stored(&mut connection).await,
            Err(error) => Err(error),
        })
    }

    async fn roll_back(&mut self) -> Result<Option<u64>> {
        let mut unused = self.writer.take().filter(|_| !self.is_open);
        (self.is_open, self.conflicts) = (false, Conflicts::default());
        if let Some(writer) = &mut unused
            && writer.connection.ping().await.is_err()
        {
            unused = None;
        }
        let mut writer = match unused {
            Some(writer) => writer,
            None => self.connect().await?,
        };
        let found = self.epochs.take_over(&mut writer.connection).await?;
        self.writer = Some(writer);
        Ok(found)
    }

    async fn write(&mut self, batch: &Batch) -> Result<()> {
        let encoded = self.layouts[batch.table()].encode(batch)?;
        let mut writer = self.in_transaction().await?;
        let refused = writer.write(&encoded, &encoded.rows).await?;
        self.conflicts.keep(encoded, refused);
        if self.conflicts.is_full() {
            self.conflicts.resolve(&mut writer).await?;
        }
        self.writer = Some(writer);
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        if self.is_open {
            let mut writer = self.in_transaction().await?;
            self.conflicts.resolve(&mut writer).await?;
            self.writer = Some(writer);
        }
        Ok(())
    }

    async fn commit(&mut self, epoch: u64) -> Result<()> {
        self.flush().await?;
        let mut writer = self.in_transaction().await?;
        self.epochs.commit(&mut writer.connection, epoch).await?;
        (self.writer, self.is_open) = (Some(writer), false);
        Ok(())
    }

    fn how_to_store(&self, epoch: u64) -> Option<String> {
        Some(self.epochs.how_to_store(epoch))
    }

    async fn close(&mut self) {
        if let Some(writer) = self.writer.take() {
            drop(writer.connection.disconnect().await);
        }
    }
}
