//! A sink's row in the table of epochs, and the lock that makes one session its only writer.
//!
//! A session takes the lock by ending the one that holds it. That rolls back whatever an earlier run left open, even
//! one that is frozen, and frees the rows that it had locked.

use std::time::Duration;

use postgres_protocol::escape::escape_literal;
use tailrace_core::{Context, Error, Result};
use tokio::time::{Instant, sleep};
use tokio_postgres::Client;
use xxhash_rust::xxh3::xxh3_64;

use super::schema::create;
use crate::catalog::Table;
use crate::fault::Explain;
use crate::name::TableName;

const END_HOLDER: &str = "select pg_terminate_backend(pid) from pg_locks where locktype = 'advisory' and objsubid = 1 \
    and database = (select oid from pg_database where datname = current_database()) \
    and (classid::int8 << 32 | objid::int8) = $1 and pid <> pg_backend_pid()";
const ENDING: Duration = Duration::from_millis(20);
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Epochs {
    table: TableName,
    owner: String,
    pipeline: String,
    /// What the row can hold, once that is known: one epoch, and a second while a commit's outcome is unknown.
    expected: Vec<Option<u64>>,
}

impl Epochs {
    pub fn new(table: &TableName, cx: &Context) -> Self {
        let (owner, pipeline) = (format!("{}/{}", cx.state_id, cx.operator), cx.pipeline.to_string());
        Self { table: table.clone(), owner, pipeline, expected: Vec::new() }
    }

    /// Makes this session the only writer, and gives the epoch that was committed last.
    pub async fn take_over(&mut self, client: &Client) -> Result<Option<u64>> {
        let columns = "owner text primary key, pipeline text not null, epoch bigint not null, \
            committed_at timestamptz not null";
        let created = create::table(client, &self.table, columns).await;
        created.map_err(|error| error.context("`epoch_table`"))?;
        // A run that has been overtaken leaves the other in peace.
        self.read(client).await?;
        let (doing, lock) = ("end the session of an earlier run", xxh3_64(self.owner.as_bytes()).cast_signed());
        // It does not queue for the lock, since a run that it has overtaken could get there first and freeze.
        let started = Instant::now();
        while !client.query_one("select pg_try_advisory_lock($1)", &[&lock]).await.trying(doing)?.get::<_, bool>(0) {
            if started.elapsed() > PATIENCE {
                return Err(Error::unavailable(format_args!("cannot {doing}: it is still there")));
            }
            client.execute(END_HOLDER, &[&lock]).await.trying(doing)?;
            sleep(ENDING).await;
        }
        let found = self.read(client).await?;
        self.expected = vec![found];
        Ok(found)
    }

    /// The epoch that was committed last, with nothing created or ended.
    pub async fn stored(&self, client: &Client) -> Result<Option<u64>> {
        if Table::find(client, &self.table).await?.is_some() { self.read(client).await } else { Ok(None) }
    }

    async fn read(&self, client: &Client) -> Result<Option<u64>> {
        let query = format!("select epoch from {} where owner = $1", self.table.sql());
        let row = client.query_opt(&query, &[&self.owner]).await.trying("read its epoch")?;
        let found = row.map(|row| row.try_get(0).map(i64::cast_unsigned)).transpose().trying("read its epoch")?;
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
    pub async fn commit(&mut self, client: &Client, epoch: u64) -> Result<()> {
        let statement = format!(
            "insert into {} as stored values ($1, $2, $3, clock_timestamp()) on conflict (owner) \
             do update set epoch = excluded.epoch, committed_at = excluded.committed_at where stored.epoch = $4",
            self.table.sql()
        );
        let before = self.expected.first().copied().flatten().map(u64::cast_signed);
        // It is awaited first, since the `commit` of a failed transaction rolls back and reports success.
        let stored = client.execute(&statement, &[&self.owner, &self.pipeline, &epoch.cast_signed(), &before]).await;
        if stored.trying("store its epoch")? != 1 {
            // The retry reads the row, and so tells a rival run from lost commits.
            return Err(Error::unavailable(format_args!("its row in `{}` has changed", self.table)));
        }
        self.expected.push(Some(epoch));
        client.batch_execute("commit").await.trying("commit")?;
        self.expected = vec![Some(epoch)];
        Ok(())
    }

    pub fn how_to_store(&self, epoch: u64) -> String {
        let (table, owner, pipeline) = (self.table.sql(), escape_literal(&self.owner), escape_literal(&self.pipeline));
        format!(
            "run `insert into {table} values ({owner}, {pipeline}, {epoch}, now()) on conflict (owner) do update set \
             epoch = {epoch}`"
        )
    }
}
