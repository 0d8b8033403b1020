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
use super::selection::{Columns, all_columns};
use super::server::{Server, ServerOptions};
use plan::Plan;

/// Reads a PostgreSQL table: once, as it grows, or with all of its changes.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct PostgresSource {
    #[serde(flatten)]
    server: ServerOptions,
    /// `NAME` or `SCHEMA.NAME`, as in SQL. But for `cdc`, it may be a view.
    table: String,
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
    /// For `poll`. With `end`, the input ends after one.
    until: Option<Until>,
    /// For `cdc`, whether the rows that are there at the start are given first. The default is true.
    snapshot: Option<bool>,
    /// For `cdc`, the replication slot. The default is made of the pipeline's names and its state's id.
    slot: Option<String>,
    /// For `cdc`, a publication that has the table. It is created if it is missing. The default is the slot's name.
    publication: Option<String>,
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
        let (server, table) =
            (self.server.plan(cx)?, TableName::parse(&self.table).map_err(|error| error.at("table"))?);
        let plan = Plan::new(server, table, self.key, self.max_record_size, cx)?;
        let source = match (self.mode, self.cursor) {
            (Mode::Snapshot, _) => snapshot::plan(plan.clone(), true),
            (Mode::Poll, None) => {
                return Err(PlanError::new("`poll` needs a `cursor`").hint("add one, such as `cursor: id`").at("mode"));
            }
            (Mode::Poll, Some(cursor)) => {
                poll::plan(plan.clone(), cursor, self.interval, self.grace, self.until.is_some())?
            }
            (Mode::Cdc, _) => cdc::plan(plan.clone(), self.snapshot.unwrap_or(true), self.slot, self.publication)?,
        };
        let columns: Columns = if self.mode == Mode::Cdc { cdc::columns } else { all_columns };
        Ok(metadata::offer(plan.complete(source, columns, cx)?, self.mode == Mode::Cdc))
    }
}

impl PostgresSource {
    fn check_mode(&self) -> Result<(), PlanError> {
        let (is_poll, is_cdc) = (self.mode == Mode::Poll, self.mode == Mode::Cdc);
        let misplaced = [
            ("cursor", self.cursor.is_some() && !is_poll, "poll"),
            ("interval", self.interval.is_some() && !is_poll, "poll"),
            ("grace", self.grace.is_some() && !is_poll, "poll"),
            ("until", self.until.is_some() && !is_poll, "poll"),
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
    plan.complete(snapshot::plan(plan.clone(), false), all_columns, cx)
}
