//! The `postgres` table, for lookup joins.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use futures::TryStreamExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tailrace_core::format::Format;
use tailrace_core::host::Opaque;
use tailrace_core::options::Size;
use tailrace_core::{Context, Error, Frames, Lookup, Operator, PlanError, Planning, Result, TablePlan};
use tokio::time::timeout;

use super::fault::{Explain, failed_to};
use super::name::{TableName, list, row};
use super::selection::Selection;
use super::server::{Connection, Server, ServerOptions};
use super::{decoder, literal, source};

const READING: &str = "look rows up";
const POLL: Duration = Duration::from_secs(10);
/// The server's counts of changed rows, for a table and its partitions. It is null where those do not tell of every
/// change: on a standby, and for a view, a foreign table or a table with row security.
const VERSION: &str = "with recursive family (member) as (select to_regclass($1)::oid union \
    select inhrelid from pg_inherits join family on inhparent = member) \
    select case when bool_and(relkind in ('r', 'p') and not relrowsecurity) and not pg_is_in_recovery() \
    and current_setting('track_counts')::bool then md5(string_agg(concat_ws(' ', relfilenode, \
    pg_stat_get_tuples_inserted(oid), pg_stat_get_tuples_updated(oid), pg_stat_get_tuples_deleted(oid)), ',' \
    order by oid)) end from pg_class join family on oid = member";

/// Looks rows up in a PostgreSQL table or view.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct PostgresTable {
    #[serde(flatten)]
    server: ServerOptions,
    /// `NAME` or `SCHEMA.NAME`, as in SQL.
    table: String,
    /// How its rows are had.
    #[serde(default)]
    load: Load,
    /// With `by_key`, the memory that one join's cached answers may take. The default is 64MiB.
    cache: Option<Size>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Load {
    /// All at once, into memory.
    #[default]
    Whole,
    /// As the stream brings their keys, for which the table should have an index.
    ByKey,
}

impl Operator for PostgresTable {
    const TYPE: &'static str = "postgres";
    type Plan = TablePlan;

    fn plan(self, cx: &mut Planning<'_>) -> Result<TablePlan, PlanError> {
        let (server, name) = (self.server.plan(cx)?, TableName::parse(&self.table).map_err(|error| error.at("table"))?);
        let (whole, format) = (source::whole(server.clone(), name.clone(), cx)?, decoder::format(cx)?);
        let asked = Arc::new(Asked { server, name, format });
        let watched = asked.clone();
        let by_key = move || ByKey { asked: asked.clone(), cx: Context::detached(""), open: None };
        if self.load == Load::Whole {
            if self.cache.is_some() {
                return Err(PlanError::new("`cache` is for `load: by_key`").at_key("cache"));
            }
            return Ok(TablePlan::whole(whole).version(POLL, move || watched.clone().version()).misses_by_key(by_key));
        }
        let mut plan = TablePlan::by_key(by_key);
        let (source, whole) = (&mut plan.inner_mut().source, whole.into_inner());
        (source.discover, source.probe) = (whole.discover, whole.probe);
        Ok(self.cache.into_iter().fold(plan, |plan, cache| plan.cache_bytes(cache.0 as usize)))
    }
}

struct Asked {
    server: Server,
    name: TableName,
    format: Arc<dyn Format>,
}

impl Asked {
    async fn version(self: Arc<Self>) -> Result<Option<String>> {
        let (connection, name) = (self.server.connect().await?, self.name.sql());
        // A server that only speaks PostgreSQL's protocol may lack these functions.
        Ok(connection.query_one(VERSION, &[&name]).await.and_then(|row| row.try_get(0)).unwrap_or_default())
    }
}

struct ByKey {
    asked: Arc<Asked>,
    cx: Context,
    open: Option<(Connection, Selection)>,
}

impl ByKey {
    async fn connect(&mut self) -> Result<(Connection, Selection)> {
        if let Some(open) = self.open.take() {
            return Ok(open);
        }
        let connection = self.asked.server.connect().await?;
        let selection = Selection::new(&connection, &self.asked.name, &self.cx.schema).await?;
        Ok((connection, selection))
    }

    async fn ask(&mut self, keys: &RecordBatch) -> Result<Frames> {
        let (connection, selection) = self.connect().await?;
        let frames = matching(&connection, &selection, keys).await?;
        self.open = Some((connection, selection));
        Ok(frames)
    }
}

#[async_trait]
impl Lookup for ByKey {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        self.cx = cx.clone();
        self.open = Some(self.connect().await?);
        Ok(())
    }

    async fn rows(&mut self, keys: &RecordBatch) -> Result<RecordBatch> {
        let late = |_| Error::unavailable(format_args!("cannot {READING}: no answer within `message_timeout`"));
        let frames = timeout(self.cx.message_timeout, self.ask(keys)).await.map_err(late)??;
        let mut decoder = self.asked.format.decoder(&self.cx.schema).map_err(Error::fatal)?;
        let decoded = decoder.decode(&frames).await?;
        match decoded.failed.into_iter().next() {
            Some((_, error)) => Err(failed_to(&format!("read a row of `{}`", self.asked.name), error)),
            None => Ok(decoded.rows),
        }
    }

    async fn close(&mut self) {
        self.open = None;
    }
}

async fn matching(connection: &Connection, selection: &Selection, keys: &RecordBatch) -> Result<Frames> {
    let key = keys.schema_ref().fields().iter().map(|field| selection.table.column(field.name()));
    let (key, columns) = (selection.names(&key.collect::<Result<Vec<_>>>()?), selection.names(&selection.columns));
    let texts = keys.columns().iter().map(|column| literal::texts(column)).collect::<Result<Vec<_>>>()?;
    let keys = (0..keys.num_rows()).map(|index| row(texts.iter().map(|texts| texts.value(index))));
    let keys: Vec<_> = keys.filter(|key| !key.contains('\0')).collect();

    let query =
        |keys: &[String]| format!("select {columns} from {} where ({key}) in ({})", selection.table.sql, list(keys));

    // A key that its column could not hold, such as text that is no UUID, equals no row.
    let (mut fitting, mut parts) = (Vec::new(), vec![&keys[..]]);
    while let Some(part) = parts.pop().filter(|part| !part.is_empty()) {
        match connection.prepare(&query(part)).await.of_records() {
            Ok(_) => fitting.extend_from_slice(part),
            Err(error) if error.is_about_a_record() => {
                parts.extend(part.chunks(part.len().div_ceil(2)).filter(|half| half.len() < part.len()));
            }
            Err(error) => return Err(failed_to(READING, error)),
        }
    }

    // One query for all of them, since two keys that differ here may find the same row there.
    let (mut bytes, mut spans) = (Vec::new(), Vec::new());
    if !fitting.is_empty() {
        let copy = format!("copy ({}) to stdout", query(&fitting));
        let mut lines = pin!(connection.copy_out(&copy).await.trying(READING)?);
        while let Some(line) = lines.try_next().await.trying(READING)? {
            let start = bytes.len() as u32;
            bytes.extend_from_slice(line.strip_suffix(b"\n").unwrap_or(&line));
            let end = i32::try_from(bytes.len()).map_err(|_| Error::fatal("the rows of some keys are over 2 GiB"))?;
            spans.push(start..end.cast_unsigned());
        }
    }
    Ok(Frames::new(bytes.into(), spans, selection.layout.clone()))
}
