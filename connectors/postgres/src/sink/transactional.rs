//! The sink's one instance: each epoch is a transaction, and rolling back is making a new session.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use tailrace_core::{Batch, Context, Error, ErrorKind, Result, TransactionalSink};
use tokio_postgres::Client;
use tokio_util::task::AbortOnDropHandle;

use super::constraints::Constraints;
use super::epochs::Epochs;
use super::layout::TargetLayout;
use super::loader::Loader;
use super::parcel::Parcel;
use super::plan::{Plan, TablePlan};
use super::schema::{alter, create, survey};
use super::staging::{Stage, Verdicts};
use crate::catalog::Table;
use crate::fault::Explain;
use crate::server::Connection;

/// A wait for a lock is made to show in the log, and a commit that decides an epoch to be durable. Compiling a
/// statement takes longer than it saves.
const SETTINGS: &str = "set lock_timeout = '30s'; set jit = off; \
    select set_config('synchronous_commit', 'on', false) where current_setting('synchronous_commit') = 'off'";
/// So many tables are met with their inputs before any row is written. Each further one is when its first row comes.
const CHECKED_TABLES: usize = 100;

pub(super) struct Transactional {
    plan: Arc<Plan>,
    epochs: Epochs,
    /// From `open` until the first `roll_back`.
    opened: Option<Connection>,
    takes_partial_snapshots: bool,
    /// Those that this session has looked at.
    layouts: HashMap<usize, Arc<TargetLayout>>,
    loader: Option<Loader>,
    /// The server works on one batch while the next is encoded. The task has the loader meanwhile.
    loading: Option<AbortOnDropHandle<Result<Loader>>>,
    /// The columns, by table, in which the source gave a null although it had said `not null`.
    nullable: BTreeSet<(usize, String)>,
    verdicts: Verdicts,
}

impl Transactional {
    pub fn new(plan: Arc<Plan>) -> Self {
        let epochs = Epochs::new(&plan.epoch_table, &Context::detached(""));
        let (opened, layouts, loader, loading, nullable, verdicts) = Default::default();
        Self { plan, epochs, opened, takes_partial_snapshots: true, layouts, loader, loading, nullable, verdicts }
    }

    async fn connect(&self) -> Result<Connection> {
        let connection = self.plan.server.connect().await?;
        connection.batch_execute(SETTINGS).await.trying("set up its session")?;
        if self.plan.creates {
            create::missing(&connection, &self.plan).await?;
        }
        Ok(connection)
    }

    /// Altering waits for the locks of an earlier run, so this follows the end of that run's session.
    async fn set_up(&mut self, connection: Connection) -> Result<Loader> {
        let found = survey::require(&connection, &self.plan).await?;
        alter::follow(&connection, &self.plan, &found, &self.nullable).await?;
        let constraints = Constraints::find(&connection, &self.plan, &found).await?;
        let stage = Stage::create(&connection, &self.plan, &constraints).await?;
        self.layouts.clear();
        for table in self.plan.tables.iter().take(CHECKED_TABLES) {
            self.layouts.insert(table.index, layout(&connection, table).await?);
        }
        Ok(Loader::new(connection, constraints, stage))
    }

    /// Waits for the batch that is being loaded. A loader that is not put back takes its transaction with it.
    async fn take_loader(&mut self) -> Result<Loader> {
        match self.loading.take() {
            Some(loading) => loading.await.map_err(Error::fatal)?,
            None => self.loader.take().ok_or_else(|| Error::unavailable("its transaction was lost")),
        }
    }

    async fn layout(&mut self, table: usize) -> Result<Arc<TargetLayout>> {
        if let Some(layout) = self.layouts.get(&table) {
            return Ok(layout.clone());
        }
        let loader = self.take_loader().await?;
        let layout = layout(&loader.connection, &self.plan.tables[table]).await?;
        self.layouts.insert(table, layout.clone());
        self.loader = Some(loader);
        Ok(layout)
    }

    async fn start_loading(&mut self, batch: &Batch) -> Result<()> {
        let (layout, rows, deletes) = (self.layout(batch.table()).await?, batch.rows().clone(), batch.deletes());
        let encoding = tokio::task::spawn_blocking(move || match deletes {
            true => Ok((Parcel::of_deletes(&layout, &rows)?, Vec::new())),
            false => Parcel::new(&layout, &rows),
        });
        let mut loader = self.take_loader().await?;
        let (mut parcel, failed) = encoding.await.map_err(Error::fatal)??;
        if let Some(column) = parcel.null_in_required()
            && self.nullable.insert((batch.table(), column.to_owned()))
        {
            let table = &parcel.layout.table.name;
            return Err(Error::unavailable(format_args!("the column `{column}` of `{table}` must now allow nulls")));
        }
        failed.into_iter().for_each(|(row, error)| batch.reject(row, error));
        self.verdicts.reject_in(&mut parcel, batch);
        let batch = batch.clone();
        let loading = async move { loader.load(parcel.into(), &batch).await.map(|()| loader) };
        self.loading = Some(AbortOnDropHandle::new(tokio::spawn(loading)));
        Ok(())
    }

    async fn flushed_loader(&mut self) -> Result<Loader> {
        let mut loader = self.take_loader().await?;
        loader.flush(&mut self.verdicts).await?;
        Ok(loader)
    }

    /// Says what to do if the server has run out of locks.
    fn advised(&self, error: Error) -> Error {
        if error.kind() != ErrorKind::Unavailable || !error.to_string().contains("max_locks_per_transaction") {
            return error;
        }
        Error::unavailable(format_args!(
            "{error}. One transaction locks each of up to {} tables, with its indexes and partitions. Double the \
             server's `max_locks_per_transaction` and restart the server; the pipeline then goes on",
            self.plan.tables.len()
        ))
    }
}

async fn layout(client: &Client, plan: &Arc<TablePlan>) -> Result<Arc<TargetLayout>> {
    let table = match Table::find(client, &plan.name).await? {
        Some(table) => table,
        None if plan.creates => return Err(Error::unavailable(format_args!("the table `{}` was dropped", plan.name))),
        None => return Err(survey::missing(plan)),
    };
    Ok(TargetLayout::new(client, plan, table).await?.into())
}

pub(super) async fn probe(plan: Arc<Plan>) -> Result<()> {
    let connection = plan.server.connect().await?;
    for (table, found) in plan.tables.iter().zip(survey::tables(&connection, &plan).await?) {
        match found {
            None if plan.creates => {}
            Some(found) if alter::is_due(table, &found)? => {}
            _ => drop(layout(&connection, table).await?),
        }
    }
    Ok(())
}

#[async_trait]
impl TransactionalSink for Transactional {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        self.epochs = Epochs::new(&self.plan.epoch_table, cx);
        let connection = self.connect().await?;
        let found = survey::require(&connection, &self.plan).await?;
        let constraints = Constraints::find(&connection, &self.plan, &found).await?;
        // A part of a snapshot may lack a row's parent, or hold a unique value both before and after its move.
        let needs_all = |table: &Arc<TablePlan>| constraints.is_linked(table) || constraints.has_unique_values(table);
        self.takes_partial_snapshots = !self.plan.tables.iter().any(needs_all);
        self.opened = Some(connection);
        Ok(())
    }

    fn takes_partial_snapshots(&self) -> bool {
        self.takes_partial_snapshots
    }

    async fn stored_epoch(&mut self, cx: &Context) -> Option<Result<Option<u64>>> {
        self.epochs = Epochs::new(&self.plan.epoch_table, cx);
        Some(match self.plan.server.connect().await {
            Ok(connection) => self.epochs.stored(&connection).await,
            Err(error) => Err(error),
        })
    }

    async fn roll_back(&mut self) -> Result<Option<u64>> {
        self.loading = None;
        let idle = self.loader.take().filter(|loader| !loader.is_open).map(|loader| loader.connection);
        let connection = match self.opened.take().or(idle) {
            Some(connection) if !connection.is_closed() => connection,
            _ => self.connect().await?,
        };
        let found = self.epochs.take_over(&connection).await?;
        self.loader = Some(self.set_up(connection).await?);
        Ok(found)
    }

    async fn write(&mut self, batch: &Batch) -> Result<()> {
        self.start_loading(batch).await.map_err(|error| self.advised(error))
    }

    async fn flush(&mut self) -> Result<()> {
        self.loader = Some(self.flushed_loader().await.map_err(|error| self.advised(error))?);
        Ok(())
    }

    async fn commit(&mut self, epoch: u64) -> Result<()> {
        let mut loader = self.flushed_loader().await.map_err(|error| self.advised(error))?;
        loader.begin().await?;
        self.epochs.commit(&loader.connection, epoch).await?;
        loader.note_commit();
        (self.loader, self.verdicts) = (Some(loader), Verdicts::default());
        Ok(())
    }

    fn how_to_store(&self, epoch: u64) -> Option<String> {
        Some(self.epochs.how_to_store(epoch))
    }

    async fn close(&mut self) {
        (self.opened, self.loading, self.loader) = (None, None, None);
    }
}
