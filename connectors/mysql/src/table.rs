//! The `mysql` table, for lookup joins.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use mysql_async::Conn;
use mysql_async::prelude::Queryable;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tailrace_core::convert::Failures;
use tailrace_core::host::Opaque;
use tailrace_core::options::Size;
use tailrace_core::{Context, Error, Lookup, Operator, PlanError, Planning, Result, TablePlan};
use tokio::time::timeout;

use crate::catalog::{self, Case};
use crate::charset::Charsets;
use crate::fault::{explain, failed_to};
use crate::literals::{Literals, any_of};
use crate::rows::{RowLayout, Rows};
use crate::server::{Server, ServerOptions, text};
use crate::{cell, name, source};

const READING: &str = "look rows up";
const POLL: Duration = Duration::from_secs(10);

/// Looks rows up in a MySQL table or view.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct MysqlTable {
    #[serde(flatten)]
    server: ServerOptions,
    /// `NAME` or `DATABASE.NAME`.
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

impl Operator for MysqlTable {
    const TYPE: &'static str = "mysql";
    type Plan = TablePlan;

    fn plan(self, cx: &mut Planning<'_>) -> Result<TablePlan, PlanError> {
        let server = self.server.plan(cx)?;
        let name = name::parse(&self.table, server.database()).map_err(|error| error.at("table"))?;
        let whole = source::whole(server.clone(), name.clone());
        let asked = Arc::new(Asked { server, name, charsets: Charsets::default() });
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
    name: tailrace_core::database::TableName,
    charsets: Charsets,
}

impl Asked {
    /// The time of the last change. The server knows none for a view or after a restart, and counts whole seconds, so
    /// a time that is recent tells nothing either.
    async fn version(self: Arc<Self>) -> Result<Option<String>> {
        let mut connection = self.server.connect().await?;
        // MySQL otherwise caches that time for a day. MariaDB has neither the cache nor the setting.
        let _ = connection.query_drop("set information_schema_stats_expiry = 0").await;
        let query = format!(
            "select concat(create_time, ' ', update_time) from information_schema.tables \
             where table_schema = {} and table_name = {} and update_time < now() - interval 1 second",
            name::constant(&self.name.schema),
            name::constant(&self.name.table)
        );
        Ok(text(&mut connection, &query).await.ok().filter(|version| !version.is_empty()))
    }
}

struct ByKey {
    asked: Arc<Asked>,
    cx: Context,
    open: Option<(Conn, Arc<RowLayout>)>,
}

impl ByKey {
    async fn connect(&mut self) -> Result<(Conn, Arc<RowLayout>)> {
        if let Some(open) = self.open.take() {
            return Ok(open);
        }
        let (Asked { server, name, charsets }, fields) = (&*self.asked, &self.cx.schema);
        let mut connection = server.connect().await?;
        let case = Case::of(&mut connection).await?;
        let shape = Arc::new(catalog::require(&mut connection, case, name).await?);
        let layout = RowLayout::new(&mut connection, charsets, (name, &shape), fields).await?;
        Ok((connection, layout))
    }

    async fn ask(&mut self, keys: &RecordBatch) -> Result<RecordBatch> {
        let (mut connection, layout) = self.connect().await?;
        let rows = matching(&mut connection, &layout, keys).await?;
        self.open = Some((connection, layout));
        Ok(rows)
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
        timeout(self.cx.message_timeout, self.ask(keys)).await.map_err(late)?
    }

    async fn close(&mut self) {
        self.open = None;
    }
}

/// A key that its column could not hold, such as a letter that its character set lacks, equals no row.
async fn matching(connection: &mut Conn, layout: &Arc<RowLayout>, keys: &RecordBatch) -> Result<RecordBatch> {
    let (shape, mut unfit, mut literals) = (&layout.shape, Failures::new(), Vec::new());
    for (field, array) in keys.schema_ref().fields().iter().zip(keys.columns()) {
        let column = &shape.columns[shape.require(&layout.table, field.name())?];
        literals.push((column, Literals::new(array, column, false, &mut unfit)?));
    }
    let columns = Vec::from_iter(literals.iter().map(|(column, values)| (*column, values)));
    let fitting = Vec::from_iter((0..keys.num_rows()).filter(|row| !unfit.contains_key(row)));
    let (mut rows, mut parts) = (Rows::new(layout), vec![&fitting[..]]);
    while let Some(part) = parts.pop().filter(|part| !part.is_empty()) {
        let query = format!("{} where {}", layout.select(), any_of(&columns, part));
        match connection.exec::<mysql_async::Row, _, _>(query, ()).await.map_err(|error| explain(&error)) {
            Ok(found) => {
                let changed = || Error::unavailable(format_args!("cannot {READING}: the table's columns have changed"));
                for row in found {
                    rows.push(&cell::of_row(row, &shape.columns).ok_or_else(changed)?, false);
                }
            }
            Err(error) if error.is_about_a_record() => {
                parts.extend(part.chunks(part.len().div_ceil(2)).filter(|half| half.len() < part.len()));
            }
            Err(error) => return Err(failed_to(READING, error)),
        }
    }
    let built = rows.finish()?;
    match built.failed.into_iter().next() {
        Some((_, _, error)) => Err(failed_to(&format!("read a row of `{}`", layout.table), error)),
        None => Ok(built.rows),
    }
}
