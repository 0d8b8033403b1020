//! The `postgres` source.

mod cdc;
pub(crate) mod metadata;
mod plan;
mod poll;
mod position;
mod scan;
mod snapshot;
mod stragglers;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tailrace_core::framing::MessageOptions;
use tailrace_core::options::{List, Period, Size};
use tailrace_core::{Operator, PlanError, Planning, Result, SourcePlan};

use super::name::TableName;
use super::server::{Server, ServerOptions};
use cdc::{Cdc, Wanted};
use plan::Plan;

const PARALLEL_COPIES: usize = 4;
const CATCH_UP_BYTES: u64 = 2 << 30;

/// Reads a PostgreSQL table once or as it grows, or one table or many with all of their changes.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct PostgresSource {
    #[serde(flatten)]
    server: ServerOptions,
    /// `NAME` or `SCHEMA.NAME`, as in SQL. But for `cdc`, it may be a view.
    table: Option<String>,
    /// For `cdc`, in place of `table`: names, or patterns such as `public.*`. The source has an output for each table.
    tables: Option<List<String>>,
    /// Names or patterns that `tables` is to leave out.
    exclude: Option<List<String>>,
    /// What is read.
    #[serde(default)]
    mode: Mode,
    /// Columns that tell the rows apart. The default is the primary key. A `cdc` source with a `schema` must name the
    /// table's key, or `[]` if it has none.
    key: Option<List<String>>,
    /// For `poll`, a column that rises, such as an id or the time of a row's last change.
    cursor: Option<String>,
    /// For `poll`, the time between two. The default is 1s.
    interval: Option<Period>,
    /// For `poll`, how long to wait for an open transaction that has not written to the table, and yet may. The
    /// default is 30s.
    grace: Option<Period>,
    /// With `end`, the input of `poll` ends after one, and that of `cdc` where the log ended when the run began.
    until: Option<Until>,
    /// For `cdc`, whether the rows that are there at the start are given first. The default is true.
    snapshot: Option<bool>,
    /// For `cdc`, the replication slot. The default is made of the pipeline's names and its state's id.
    slot: Option<String>,
    /// For `cdc`, a publication that has the tables. It is created if it is missing. The default is the slot's name.
    publication: Option<String>,
    /// For `cdc`, how many tables are copied at once, each over a connection of its own. The default is 4.
    #[schemars(range(min = 1, max = 64))]
    parallel_copies: Option<usize>,
    /// For `cdc`, how much of the log one query reads when the source starts far behind. The server keeps that query's
    /// changes in a temporary file. With 0B the log is always streamed, which is slower. The default is 2GiB.
    catch_up_size: Option<Size>,
    /// A longer row is a dead letter, of which the first 64 KiB are kept. At most 1 GiB.
    #[serde(default = "default_max_record_size")]
    max_record_size: Size,
}

fn default_max_record_size() -> Size {
    MessageOptions::default().max_record_size
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Mode {
    /// The rows that are there, after which the input ends.
    #[default]
    Snapshot,
    /// Again and again, the rows whose `cursor` is higher than any before.
    Poll,
    /// The rows that are there, and then each insert, update and delete, by logical replication. It is an updating
    /// stream, or with the metadata `op`, an append-only log.
    Cdc,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Until {
    End,
}

impl Operator for PostgresSource {
    const TYPE: &'static str = "postgres";
    type Plan = SourcePlan;

    fn plan(self, cx: &mut Planning<'_>) -> Result<SourcePlan, PlanError> {
        self.check_mode()?;
        let server = self.server.plan(cx)?;
        let table = self.table.as_deref().map(TableName::parse).transpose().map_err(|error| error.at("table"))?;
        let wanted = match (table, &self.tables) {
            (Some(_), Some(_)) => return Err(PlanError::new("it has both `table` and `tables`").at_key("tables")),
            (None, None) => {
                return Err(PlanError::new("`table` is missing").hint("add it, or with `mode: cdc`, `tables`"));
            }
            (Some(table), None) => Wanted::Table(table),
            (None, Some(tables)) => Wanted::parse(tables, self.exclude.as_ref().map_or(&[], |exclude| &exclude.0))?,
        };
        let source = match (self.mode, wanted, self.cursor) {
            (Mode::Snapshot, Wanted::Table(table), _) => {
                let plan = Plan::new(server, table, self.key, self.max_record_size, cx)?;
                plan.complete(snapshot::plan(plan.clone(), true), cx)?
            }
            (Mode::Poll, _, None) => {
                return Err(PlanError::new("`poll` needs a `cursor`").hint("add one, such as `cursor: id`").at("mode"));
            }
            (Mode::Poll, Wanted::Table(table), Some(cursor)) => {
                let plan = Plan::new(server, table, self.key, self.max_record_size, cx)?;
                plan.complete(poll::plan(plan.clone(), cursor, self.interval, self.grace, self.until.is_some())?, cx)?
            }
            (_, wanted, _) => {
                let source = cdc::plan(Cdc {
                    server,
                    wanted,
                    key: self.key.map(|key| key.0),
                    takes_snapshot: self.snapshot.unwrap_or(true),
                    ends: self.until.is_some(),
                    slot: self.slot,
                    publication: self.publication,
                    parallel_copies: self.parallel_copies.unwrap_or(PARALLEL_COPIES),
                    catch_up_bytes: self.catch_up_size.map_or(CATCH_UP_BYTES, |size| size.0),
                    max_record_bytes: self.max_record_size.0 as usize,
                    gatherer: plan::gatherer(self.max_record_size, cx)?,
                })?;
                plan::gives_rows(source, cx)?
            }
        };
        Ok(metadata::offer(source, self.mode == Mode::Cdc))
    }
}

impl PostgresSource {
    fn check_mode(&self) -> Result<(), PlanError> {
        let (is_poll, is_cdc) = (self.mode == Mode::Poll, self.mode == Mode::Cdc);
        if self.tables.is_some() && self.key.is_some() {
            return Err(PlanError::new("`key` is about one table")
                .hint("remove it: each table has its own")
                .at_key("key"));
        } else if self.tables.is_none() && self.exclude.is_some() {
            return Err(PlanError::new("`exclude` needs `tables`").at_key("exclude"));
        }
        let misplaced = [
            ("cursor", self.cursor.is_some() && !is_poll, "poll"),
            ("interval", self.interval.is_some() && !is_poll, "poll"),
            ("grace", self.grace.is_some() && !is_poll, "poll"),
            ("until", self.until.is_some() && !is_poll && !is_cdc, "poll` and `mode: cdc"),
            ("tables", self.tables.is_some() && !is_cdc, "cdc"),
            ("parallel_copies", self.parallel_copies.is_some() && !is_cdc, "cdc"),
            ("catch_up_size", self.catch_up_size.is_some() && !is_cdc, "cdc"),
            ("snapshot", self.snapshot.is_some() && !is_cdc, "cdc"),
            ("slot", self.slot.is_some() && !is_cdc, "cdc"),
            ("publication", self.publication.is_some() && !is_cdc, "cdc"),
        ];
        match misplaced.into_iter().find(|(_, is_misplaced, _)| *is_misplaced) {
            Some((option, _, mode)) => {
                Err(PlanError::new(format_args!("`{option}` is for `mode: {mode}`")).at_key(option))
            }
            None => Ok(()),
        }
    }
}

/// All of a table's rows, in any order.
pub(super) fn whole(server: Server, table: TableName, cx: &mut Planning<'_>) -> Result<SourcePlan, PlanError> {
    let plan = Plan::new(server, table, None, Size::mebibytes(1024), cx)?;
    plan.complete(snapshot::plan(plan.clone(), false), cx)
}
