//! Rows into the open transaction, less those that the table refuses.
//!
//! A savepoint follows each statement that passed. One that fails is undone and tried with half of its rows, down to
//! the row at fault, so the table ends as if each row had been written by itself.

use std::collections::BTreeMap;
use std::pin::pin;

use futures::SinkExt;
use tailrace_core::{Batch, Error, Result};
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Statement};

use super::layout::TargetLayout;
use super::parcel::Parcel;
use crate::fault::Explain;
use crate::server::Connection;

/// A deferred constraint would fail the commit, when it is too late to tell which row broke it.
const BEGIN: &str = "begin isolation level read committed; set constraints all immediate";

pub(super) struct Loader {
    pub connection: Connection,
    pub layout: TargetLayout,
    copy: Option<Statement>,
    insert: Statement,
    delete: Option<Statement>,
}

impl Loader {
    pub async fn new(connection: Connection, layout: TargetLayout, deletes: bool) -> Result<Self> {
        let insert = prepare(&connection, &layout.insert(&layout.all())).await?;
        let copy = match layout.copy() {
            Some(copy) => Some(connection.prepare(&copy).await.trying("write to the table")?),
            None => None,
        };
        let delete = if deletes { Some(prepare(&connection, &layout.delete()).await?) } else { None };
        Ok(Self { connection, layout, copy, insert, delete })
    }

    pub async fn begin(&self) -> Result<()> {
        self.connection.batch_execute(BEGIN).await.trying("begin a transaction")?;
        // Values are sent in binary, which a column of another type could take for other values.
        self.layout.table.hold(&self.connection).await?;
        self.connection.batch_execute("savepoint passed").await.trying("begin a transaction")
    }

    pub async fn load(&self, parcel: &Parcel, batch: &Batch) -> Result<()> {
        let (mut rest, mut width) = (&parcel.rows[..], parcel.rows.len());
        while !rest.is_empty() {
            let (rows, after) = rest.split_at(width.min(rest.len()));
            let next = match self.send(parcel, rows).await {
                Ok(()) => {
                    (rest, width) = (after, rows.len() * 2);
                    "release passed; savepoint passed"
                }
                Err(error) if error.is_about_a_record() => {
                    if let [row] = rows {
                        batch.reject(parcel.origins[*row], error);
                        rest = after;
                    }
                    width = rows.len().div_ceil(2);
                    "rollback to passed"
                }
                Err(error) => return Err(error.context("cannot write to the table")),
            };
            self.connection.batch_execute(next).await.trying("write to the table")?;
        }
        Ok(())
    }

    async fn send(&self, parcel: &Parcel, rows: &[usize]) -> Result<()> {
        if let Some(copy) = &self.copy {
            let mut copying = pin!(self.connection.copy_in(copy).await.of_records()?);
            copying.send(parcel.copy(rows)).await.of_records()?;
            return copying.finish().await.of_records().map(drop);
        }
        for round in parcel.rounds(rows, &self.layout.key) {
            self.apply(parcel, &round).await?;
        }
        Ok(())
    }

    async fn apply(&self, parcel: &Parcel, rows: &[usize]) -> Result<()> {
        let (client, TargetLayout { key, columns, .. }) = (&self.connection, &self.layout);
        let (mut deleted, mut written) = parcel.latest(rows, key);
        if self.layout.applies_changes {
            for (nulls, rows) in parcel.take_by_nulls(&mut deleted, key) {
                let statement = self.layout.delete_by_nulls(&nulls);
                client.execute_raw(statement.as_str(), parcel.arrays(key.clone(), &rows)).await.of_records()?;
            }
            for (nulls, rows) in parcel.take_by_nulls(&mut written, key) {
                let statement = self.layout.upsert_by_nulls(&nulls);
                client.execute_raw(statement.as_str(), parcel.arrays(0..columns.len(), &rows)).await.of_records()?;
            }
        }
        let mut partial = BTreeMap::<_, Vec<_>>::new();
        for row in written.extract_if(.., |row| !parcel.unchanged(*row).is_empty()) {
            partial.entry(parcel.unchanged(row)).or_default().push(row);
        }
        if let Some(delete) = self.delete.as_ref().filter(|_| !deleted.is_empty()) {
            client.execute_raw(delete, parcel.arrays(key.clone(), &deleted)).await.of_records()?;
        }
        for (unchanged, rows) in partial {
            self.update(parcel, &rows, unchanged).await?;
        }
        if !written.is_empty() {
            client.execute_raw(&self.insert, parcel.arrays(0..columns.len(), &written)).await.of_records()?;
        }
        Ok(())
    }

    /// Writes rows that all leave the columns `unchanged` as they are stored.
    async fn update(&self, parcel: &Parcel, rows: &[usize], unchanged: &[usize]) -> Result<()> {
        let (client, layout, given) = (&self.connection, &self.layout, self.layout.without(unchanged));
        let statement = layout.update(&given);
        let found = client.execute_raw(statement.as_str(), parcel.arrays(given, rows)).await.of_records()?;
        if found == rows.len() as u64 {
            return Ok(());
        }
        if !layout.inserts_partial_rows {
            return Err(Error::invalid(format_args!(
                "it leaves `{}` unchanged, but the table has no row with its key to keep the value from",
                layout.columns[unchanged[0]].0.name
            )));
        }
        client.execute_raw(layout.insert(&[]).as_str(), parcel.arrays(layout.all(), rows)).await.of_records().map(drop)
    }
}

/// Also has the server plan it, which is when it finds that a right or a key's unique index is missing.
async fn prepare(client: &Client, statement: &str) -> Result<Statement> {
    let doing = "write to the table";
    let prepared = client.prepare(statement).await.trying(doing)?;
    let arguments = vec!["null"; prepared.params().len()].join(", ");
    let planning = format!("prepare trial as {statement}; explain execute trial({arguments}); deallocate trial");
    match client.batch_execute(&planning).await {
        Err(error) if error.code() == Some(&SqlState::INVALID_COLUMN_REFERENCE) => {
            Err(Error::fatal("the table has no primary key or unique index on exactly the columns of `key`: add one"))
        }
        planned => planned.trying(doing).map(|()| prepared),
    }
}
