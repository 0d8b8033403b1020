//! The sink's one instance: each epoch is a transaction, and rolling back is making a new session.

use std::sync::Arc;

use async_trait::async_trait;
use tailrace_core::{Batch, Context, Error, Result, TransactionalSink};
use tokio_util::task::AbortOnDropHandle;

use super::create;
use super::epochs::Epochs;
use super::layout::TargetLayout;
use super::loader::Loader;
use super::parcel::Parcel;
use super::plan::Plan;
use crate::catalog::{self, Table};
use crate::fault::Explain;
use crate::server::Connection;

/// A wait for a lock is made to show in the log, and a commit that decides an epoch to be durable.
const SETTINGS: &str = "set lock_timeout = '30s'; \
    select set_config('synchronous_commit', 'on', false) where current_setting('synchronous_commit') = 'off'";

pub(super) struct Transactional {
    plan: Arc<Plan>,
    epochs: Epochs,
    loader: Option<Arc<Loader>>,
    /// The server works on one batch while the next is encoded.
    loading: Option<AbortOnDropHandle<Result<()>>>,
    is_open: bool,
}

impl Transactional {
    pub fn new(plan: Arc<Plan>) -> Self {
        let epochs = Epochs::new(&plan.epoch_table, &Context::detached(""));
        Self { plan, epochs, loader: None, loading: None, is_open: false }
    }

    fn loader(&self) -> Result<Arc<Loader>> {
        self.loader.clone().ok_or_else(|| Error::unavailable("its transaction was lost"))
    }

    async fn connect(&self) -> Result<Loader> {
        let Plan { server, table, create, .. } = &*self.plan;
        let connection = server.connect().await?;
        connection.batch_execute(SETTINGS).await.trying("set up its session")?;
        if let Some(statement) = create {
            create::ensure(&connection, table, statement).await?;
        }
        let found = Table::find(&connection, table).await?;
        self.plan.loader(connection, found).await
    }
}

impl Plan {
    async fn loader(&self, connection: Connection, table: Option<Table>) -> Result<Loader> {
        let missing =
            || Error::fatal(format_args!("{}: create it, or set `create: true`", catalog::missing(&self.table)));
        let deletes = self.op.is_some() || self.applies_changes && !self.key.is_empty();
        Loader::new(connection, TargetLayout::new(self, table.ok_or_else(missing)?)?, deletes).await
    }
}

pub(super) async fn probe(plan: Arc<Plan>) -> Result<()> {
    let connection = plan.server.connect().await?;
    match Table::find(&connection, &plan.table).await? {
        None if plan.create.is_some() => Ok(()),
        table => plan.loader(connection, table).await.map(drop),
    }
}

#[async_trait]
impl TransactionalSink for Transactional {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        self.epochs = Epochs::new(&self.plan.epoch_table, cx);
        self.loader = Some(self.connect().await?.into());
        Ok(())
    }

    async fn roll_back(&mut self) -> Result<Option<u64>> {
        self.loading = None;
        let unused = self.loader.take().filter(|_| !self.is_open);
        self.is_open = false;
        let loader = match unused {
            Some(loader) if !loader.connection.is_closed() => loader,
            _ => self.connect().await?.into(),
        };
        let found = self.epochs.take_over(&loader.connection).await?;
        self.loader = Some(loader);
        Ok(found)
    }

    async fn write(&mut self, batch: &Batch) -> Result<()> {
        let (plan, loader, rows) = (self.plan.clone(), self.loader()?, batch.rows().clone());
        let encoding = tokio::task::spawn_blocking({
            let (loader, deletes) = (loader.clone(), batch.deletes());
            move || match deletes {
                true => Ok((Parcel::of_deletes(&plan, &loader.layout, &rows)?, Vec::new())),
                false => Parcel::new(&plan, &loader.layout, &rows),
            }
        });
        self.flush().await?;
        if !std::mem::replace(&mut self.is_open, true) {
            loader.begin().await?;
        }
        let (parcel, failed) = encoding.await.map_err(Error::fatal)??;
        failed.into_iter().for_each(|(row, error)| batch.reject(row, error));
        let batch = batch.clone();
        self.loading = Some(AbortOnDropHandle::new(tokio::spawn(async move { loader.load(&parcel, &batch).await })));
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        let Some(loading) = self.loading.take() else { return Ok(()) };
        loading.await.map_err(Error::fatal)?
    }

    async fn commit(&mut self, epoch: u64) -> Result<()> {
        let loader = self.loader()?;
        self.flush().await?;
        if !std::mem::replace(&mut self.is_open, true) {
            loader.begin().await?;
        }
        self.epochs.commit(&loader.connection, epoch).await?;
        self.is_open = false;
        Ok(())
    }

    fn how_to_store(&self, epoch: u64) -> Option<String> {
        Some(self.epochs.how_to_store(epoch))
    }

    async fn close(&mut self) {
        (self.loading, self.loader) = (None, None);
    }
}
