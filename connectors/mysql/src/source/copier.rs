//! Copies several tables at once, each on a connection of its own.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use mysql_async::Conn;
use mysql_async::prelude::Queryable;
use parking_lot::Mutex;
use tailrace_core::{Context, Error, Result, TablePhase};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::output::Output;
use super::pages::{Pages, Progress, Stop};
use crate::binlog::{self, Binlog, Position};
use crate::catalog::{self, Case};
use crate::fault::Explain;
use crate::name::qualified;
use crate::rows::{Built, RowLayout};
use crate::server::Server;

const CONNECTIONS: usize = 4;

/// One table to copy.
pub(super) struct Job {
    /// Its index among the source's.
    pub table: usize,
    pub layout: Arc<RowLayout>,
    pub progress: Progress,
}

/// What comes of a copy, in this order.
pub(super) enum Piece {
    /// With the position of its snapshot, if that has to be exact.
    Begun(Option<Position>),
    Rows(Built, Progress),
    /// With a position that no row is newer than, if there is a log.
    Done(Option<Position>),
    /// The table is no longer as its shape says.
    Stale(Error),
}

/// A piece, with the index and the layout of its table.
pub(super) type Sent = Result<(usize, Arc<RowLayout>, Piece)>;

pub(super) struct Copier {
    pub pieces: mpsc::Receiver<Sent>,
    workers: JoinSet<()>,
}

pub(super) struct Worker {
    server: Server,
    pub case: Case,
    binlog: Option<Binlog>,
    cx: Context,
    pub is_updating: bool,
    pub limit: Arc<AtomicUsize>,
    jobs: Mutex<VecDeque<Job>>,
    sender: mpsc::Sender<Sent>,
}

impl Copier {
    pub fn start(server: &Server, case: Case, binlog: Option<&Binlog>, output: &Output, jobs: Vec<Job>) -> Self {
        let ((sender, pieces), count, mut workers) = (mpsc::channel(CONNECTIONS), jobs.len(), JoinSet::new());
        for job in &jobs {
            output.cx.metrics.table(&job.layout.table.to_string(), |progress| progress.phase = TablePhase::Waiting);
        }
        let worker = Arc::new(Worker {
            server: server.clone(),
            case,
            binlog: binlog.cloned(),
            cx: output.cx.clone(),
            is_updating: output.is_updating,
            limit: output.limit.clone(),
            jobs: Mutex::new(jobs.into()),
            sender,
        });
        for worker in std::iter::repeat_n(worker, count.min(CONNECTIONS)) {
            workers.spawn(async move {
                if let Err(error) = worker.run().await {
                    drop(worker.sender.send(Err(error)).await);
                }
            });
        }
        Self { pieces, workers }
    }

    /// Gives `None` when every table is done or stale.
    pub async fn next(&mut self) -> Result<Option<(usize, Arc<RowLayout>, Piece)>> {
        let piece = self.pieces.recv().await.transpose()?;
        while piece.is_none()
            && let Some(ended) = self.workers.join_next().await
        {
            ended.map_err(Error::fatal)?;
        }
        Ok(piece)
    }
}

impl Worker {
    async fn run(&self) -> Result<()> {
        let mut connection = self.server.connect().await?;
        loop {
            let Some(job) = self.jobs.lock().pop_front() else { return Ok(()) };
            let last = match self.copy(&mut connection, &job).await {
                Ok(until) => Piece::Done(until),
                Err(Stop::Failed(error)) => return Err(error),
                Err(Stop::Stale) => {
                    connection = self.server.connect().await?;
                    let table = &job.layout.table;
                    Piece::Stale(Error::unavailable(format_args!("`{table}` was changed while it was being copied")))
                }
            };
            self.send(&job, last).await?;
        }
    }

    pub async fn send(&self, job: &Job, piece: Piece) -> Result<()> {
        let sent = self.sender.send(Ok((job.table, job.layout.clone(), piece))).await;
        sent.map_err(|_| Error::fatal("the source was closed"))
    }

    /// Replaying the log over the copy of a table with a key repairs whatever the copy saw too early. Any other copy
    /// has to be of one known moment.
    async fn copy(&self, connection: &mut Conn, job: &Job) -> Result<Option<Position>, Stop> {
        let (name, shape) = (&job.layout.table, &job.layout.shape);
        let estimate = catalog::estimate(connection, name).await?;
        self.cx.metrics.table(&name.to_string(), |progress| {
            (progress.phase, progress.estimated_rows) = (TablePhase::Copying, estimate);
            progress.copied_rows = job.progress.rows;
        });
        let at = match self.binlog.as_ref().filter(|_| shape.key.is_empty() || !self.is_updating) {
            Some(binlog) if shape.is_transactional => {
                Some(binlog::begin_quiet(binlog, connection, std::slice::from_ref(name), &self.cx.operator).await?.to)
            }
            // Such an engine has no snapshots, and locks the table for any query.
            Some(_) => {
                let statement = format!("lock tables {} read", qualified(name));
                connection.query_drop(statement).await.map_err(|error| Stop::of(name, &error))?;
                Some(Position::latest(connection).await?)
            }
            None => None,
        };
        self.send(job, Piece::Begun(at)).await?;
        Pages::new(self, job).read(connection, at.is_some() && shape.is_transactional).await?;
        if at.is_some() {
            let statement = if shape.is_transactional { "rollback" } else { "unlock tables" };
            connection.query_drop(statement).await.trying("end a snapshot")?;
        }
        self.cx.metrics.table(&name.to_string(), |progress| {
            (progress.phase, progress.estimated_rows) = (TablePhase::Following, None);
        });
        match self.binlog {
            Some(_) if !shape.key.is_empty() => Ok(Some(Position::latest(connection).await?)),
            _ => Ok(at),
        }
    }
}
