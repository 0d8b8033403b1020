//! The queries that read one table.
//!
//! A query holds a metadata lock, behind which an `alter table` waits, and behind that the whole application. So a table
//! with a key is read in pages, each of which is in memory before the pipeline is asked to take any of it.

use std::sync::atomic::Ordering::Relaxed;

use mysql_async::Conn;
use mysql_async::prelude::Queryable;
use serde::{Deserialize, Serialize};
use tailrace_core::Error;
use tailrace_core::database::TableName;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::copier::{Job, Piece, Worker};
use super::output::CHUNK_BYTES;
use crate::catalog;
use crate::cell::{self, Cell, Row};
use crate::fault::{explain, failed_to, is_stale};
use crate::name::quoted;
use crate::rows::{Built, Rows};
use crate::shape::{Column, Shape};

const FIRST_PAGE_ROWS: usize = 256;
const MOST_PAGE_ROWS: usize = 32_768;
const PAGE_BYTES: usize = 4 << 20;

/// How far the copy of a table has come.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Progress {
    pub rows: u64,
    /// The last key, as constants.
    pub after: Vec<String>,
    /// With no key, a hash of the rows so far.
    digest: u64,
}

pub(super) enum Stop {
    /// The table is no longer as its shape says.
    Stale,
    Failed(Error),
}

impl Stop {
    pub fn of(table: &TableName, error: &mysql_async::Error) -> Self {
        if is_stale(error) { Self::Stale } else { Self::Failed(failed_to(&format!("read `{table}`"), explain(error))) }
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub(super) struct Pages<'a> {
    worker: &'a Worker,
    job: &'a Job,
    progress: Progress,
    rows: Rows,
}

impl<'a> Pages<'a> {
    pub fn new(worker: &'a Worker, job: &'a Job) -> Self {
        Self { worker, job, progress: job.progress.clone(), rows: Rows::new(&job.layout) }
    }

    /// Sends the rows that its job has yet to give.
    pub async fn read(mut self, connection: &mut Conn, is_in_snapshot: bool) -> Result<(), Stop> {
        let (layout, mut limit) = (&self.job.layout, FIRST_PAGE_ROWS);
        let stop = |error| Stop::of(&layout.table, &error);
        if layout.shape.key.is_empty() {
            return self.read_whole(connection).await;
        }
        loop {
            let (condition, order) =
                (after(&layout.shape, &self.progress.after), layout.shape.names(&layout.shape.key));
            let query = format!("{} where {condition} order by {order} limit {limit}", layout.select());
            let mut answer = connection.exec_iter(query, ()).await.map_err(stop)?;
            let (mut pieces, mut last, mut count, mut size_bytes) = (Vec::new(), Row::new(), 0, 0);
            while size_bytes < 4 * PAGE_BYTES
                && let Some(row) = answer.next().await.map_err(stop)?
            {
                last = cell::of_row(row, &layout.shape.columns).ok_or(Stop::Stale)?;
                (count, size_bytes) = (count + 1, size_bytes + last.iter().map(Cell::size_bytes).sum::<usize>());
                if self.push(&last) {
                    pieces.extend(self.take(&last)?);
                }
            }
            answer.drop_result().await.map_err(stop)?;
            pieces.extend(self.take(&last)?);
            if pieces.iter().any(|(built, _)| !built.failed.is_empty()) {
                self.check_shape(connection).await?;
            }
            if is_in_snapshot {
                connection.query_drop("rollback to savepoint unlocked").await.map_err(stop)?;
            }
            for (built, progress) in pieces {
                self.worker.send(self.job, Piece::Rows(built, progress)).await?;
            }
            if count < limit && size_bytes < 4 * PAGE_BYTES {
                return Ok(());
            }
            limit = (count * PAGE_BYTES / size_bytes).clamp(1, MOST_PAGE_ROWS.min(16 * limit));
        }
    }

    /// With no key to go on from, it reads again what was given before, and goes on only if that is the same.
    async fn read_whole(&mut self, connection: &mut Conn) -> Result<(), Stop> {
        let (layout, given) = (&self.job.layout, std::mem::take(&mut self.progress));
        let stop = |error| Stop::of(&layout.table, &error);
        connection.query_drop(format!("{} limit 0", layout.select())).await.map_err(stop)?;
        self.check_shape(connection).await?;
        let mut answer = connection.exec_iter(layout.select(), ()).await.map_err(stop)?;
        let mut is_same = given.rows == 0;
        while let Some(row) = answer.next().await.map_err(stop)? {
            let row = cell::of_row(row, &layout.shape.columns).ok_or(Stop::Stale)?;
            if !self.worker.is_updating {
                self.progress.digest = row.iter().fold(self.progress.digest, digest);
            }
            if !is_same {
                self.progress.rows += 1;
                is_same = (self.progress.rows, self.progress.digest) == (given.rows, given.digest);
            } else if self.push(&row)
                && let Some((built, progress)) = self.take(&row)?
            {
                self.worker.send(self.job, Piece::Rows(built, progress)).await?;
            }
        }
        if let Some((built, progress)) = self.take(&[])? {
            self.worker.send(self.job, Piece::Rows(built, progress)).await?;
        }
        is_same.then_some(()).ok_or(Stop::Failed(Error::fatal(format_args!(
            "`{}` has no key to go on from, and the rows that were read have changed since: run with `--reset` to read \
             all of it again",
            layout.table
        ))))
    }

    /// Adds a row, and says whether that fills a chunk.
    fn push(&mut self, row: &[Cell<'_>]) -> bool {
        self.rows.push(row, false);
        self.progress.rows += 1;
        self.rows.count >= self.worker.limit.load(Relaxed) || self.rows.size_bytes >= CHUNK_BYTES
    }

    /// The rows so far, if there are any.
    fn take(&mut self, last: &[Cell<'_>]) -> Result<Option<(Built, Progress)>, Error> {
        if self.rows.count == 0 {
            return Ok(None);
        }
        self.progress.after = key_constants(&self.job.layout.shape, last);
        let built = std::mem::replace(&mut self.rows, Rows::new(&self.job.layout)).finish()?;
        Ok(Some((built, self.progress.clone())))
    }

    /// A value is no dead letter for not fitting a type that its column has ceased to have.
    async fn check_shape(&self, connection: &mut Conn) -> Result<(), Stop> {
        let (name, shape) = (&self.job.layout.table, &self.job.layout.shape);
        let found = catalog::shapes(connection, self.worker.case, &[name.clone()].into()).await?;
        let is_same = |(own, now): (&Column, &Column)| {
            own.declared == now.declared && own.unread_labels.iter().all(|label| now.unread_labels.contains(label))
        };
        let is_same = found.get(name).is_some_and(|found| shape.columns.iter().zip(&found.columns).all(is_same));
        if is_same { Ok(()) } else { Err(Stop::Stale) }
    }
}

/// A row's key, as constants that compare as the table's index does.
pub(super) fn key_constants(shape: &Shape, row: &[Cell<'_>]) -> Vec<String> {
    shape.key.iter().map(|column| row[*column].constant(&shape.columns[*column].declared)).collect()
}

/// The condition that a row comes after `key`. The server would not use an index to compare two rows.
fn after(shape: &Shape, key: &[String]) -> String {
    let parts = shape.key.iter().zip(key).rev().map(|(column, value)| (quoted(&shape.columns[*column].name), value));
    let condition = parts.fold(None, |rest, (name, value)| match rest {
        None => Some(format!("{name} > {value}")),
        Some(rest) => Some(format!("{name} > {value} or {name} = {value} and ({rest})")),
    });
    condition.unwrap_or_else(|| "true".to_owned())
}

fn digest(so_far: u64, cell: &Cell<'_>) -> u64 {
    match cell {
        Cell::Null => xxh3_64_with_seed(&[], !so_far),
        Cell::Int(number) => xxh3_64_with_seed(&number.to_le_bytes(), so_far),
        Cell::Float(bits) => xxh3_64_with_seed(&bits.to_le_bytes(), so_far),
        Cell::Bytes(bytes) => xxh3_64_with_seed(bytes, so_far),
    }
}
