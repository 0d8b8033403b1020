//! A sink's row in the table of epochs, and the lock that makes one session its only writer.
//!
//! A session takes the lock by ending the one that holds it. That rolls back whatever an earlier run left open, even
//! one that is frozen, and frees the rows that it had locked.

use std::time::{Duration, Instant};

use mysql_async::Conn;
use mysql_async::prelude::Queryable;
use tailrace_core::database::TableName;
use tailrace_core::{Context, Error, Result};
use xxhash_rust::xxh3::xxh3_64;

use super::set_up;
use crate::fault::{Explain, code, is_stale};
use crate::name::{constant, qualified};
use crate::server::text;

const COLUMNS: &str = "owner varchar(700) primary key, pipeline text not null, epoch bigint unsigned not null, \
    committed_at datetime(6) not null";
const NO_SUCH_SESSION: u16 = 1094;
const DUPLICATE_KEY: u16 = 1062;
const ENDING: Duration = Duration::from_millis(20);
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Epochs {
    table: TableName,
    /// These two are constants.
    owner: String,
    pipeline: String,
    /// What the row can hold, once that is known: one epoch, and a second while a commit's outcome is unknown.
    expected: Vec<Option<u64>>,
}

impl Epochs {
    pub fn new(table: &TableName, cx: &Context) -> Self {
        let (owner, pipeline) = (constant(&format!("{}/{}", cx.state_id, cx.operator)), constant(&cx.pipeline));
        Self { table: table.clone(), owner, pipeline, expected: Vec::new() }
    }

    /// Makes this session the only writer, and gives the epoch that was committed last.
    pub async fn take_over(&mut self, connection: &mut Conn) -> Result<Option<u64>> {
        let table = qualified(&self.table);
        if self.is_missing(connection).await {
            let options = "engine = InnoDB collate utf8mb4_0900_bin";
            set_up::create(
                connection,
                &self.table,
                &format!("create table if not exists {table} ({COLUMNS}) {options}"),
            )
            .await?;
        }
        // A run that has been overtaken leaves the other in peace.
        self.read(connection, "").await?;
        let (doing, started) = ("end the session of an earlier run", Instant::now());
        let lock = format!("'tailrace {:016x}'", xxh3_64(self.owner.as_bytes()));
        // It does not queue for the lock, since a run that it has overtaken could get there first and freeze.
        while text(connection, &format!("select get_lock({lock}, 0)")).await.trying(doing)? != "1" {
            if started.elapsed() > PATIENCE {
                return Err(Error::unavailable(format_args!("cannot {doing}: it is still rolling back")));
            }
            let holder = text(connection, &format!("select is_used_lock({lock})")).await.trying(doing)?;
            if let Ok(holder) = holder.parse::<u64>() {
                match connection.query_drop(format!("kill {holder}")).await {
                    Err(error) if code(&error) == Some(NO_SUCH_SESSION) => {}
                    ended => ended.trying(doing)?,
                }
            }
            tokio::time::sleep(ENDING).await;
        }
        let found = self.read(connection, "for share").await?;
        self.expected = vec![found];
        Ok(found)
    }

    async fn is_missing(&self, connection: &mut Conn) -> bool {
        let query = format!("select 1 from {} limit 0", qualified(&self.table));
        connection.query_drop(query).await.is_err_and(|error| is_stale(&error))
    }

    /// The epoch that was committed last, with nothing created or ended.
    pub async fn stored(&self, connection: &mut Conn) -> Result<Option<u64>> {
        if self.is_missing(connection).await { Ok(None) } else { self.read(connection, "").await }
    }

    async fn read(&self, connection: &mut Conn, locking: &str) -> Result<Option<u64>> {
        let query = format!("select epoch from {} where owner = {} {locking}", qualified(&self.table), self.owner);
        let found = text(connection, &query).await.trying("read its epoch")?.parse().ok();
        // A lower epoch means lost commits, which the engine reports.
        if self.expected.first().is_some_and(|last| found > *last) && !self.expected.contains(&found) {
            return Err(Error::fatal(format_args!(
                "its row in `{}` is not the one that it left: another run has taken this pipeline's state or a copy of it",
                self.table
            )));
        }
        Ok(found)
    }

    /// Stores `epoch` in the open transaction, if the row is as this run left it, and commits.
    pub async fn commit(&mut self, connection: &mut Conn, epoch: u64) -> Result<()> {
        let (table, owner) = (qualified(&self.table), &self.owner);
        let statement = match self.expected.first().copied().flatten() {
            Some(before) => format!(
                "update {table} set epoch = {epoch}, committed_at = utc_timestamp(6) where owner = {owner} and epoch = {before}"
            ),
            None => format!("insert into {}", self.row(epoch)),
        };
        let is_stored = match connection.query_drop(statement).await {
            Err(error) if code(&error) == Some(DUPLICATE_KEY) => false,
            stored => stored.trying("store its epoch").map(|()| connection.affected_rows() == 1)?,
        };
        if !is_stored {
            // The retry reads the row, and so tells a rival run from lost commits.
            return Err(Error::unavailable(format_args!("its row in `{}` has changed", self.table)));
        }
        self.expected.push(Some(epoch));
        connection.query_drop("commit").await.trying("commit")?;
        self.expected = vec![Some(epoch)];
        Ok(())
    }

    fn row(&self, epoch: u64) -> String {
        format!("{} values ({}, {}, {epoch}, utc_timestamp(6))", qualified(&self.table), self.owner, self.pipeline)
    }

    pub fn how_to_store(&self, epoch: u64) -> String {
        format!("run `replace into {}`", self.row(epoch).replace('`', ""))
    }
}
