//! The `mysql` source.

mod cdc;
mod choice;
mod copier;
mod output;
mod pages;
mod plan;
mod snapshot;
mod task;

use std::sync::Arc;

use arrow::datatypes::DataType;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tailrace_core::database::TableName;
use tailrace_core::options::List;
use tailrace_core::{Operator, PlanError, Planning, SourcePlan};

use crate::charset::Charsets;
use crate::server::{Server, ServerOptions};
use choice::Choice;
use plan::Plan;

/// Reads MySQL tables: once, or with all of their changes.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct MysqlSource {
    #[serde(flatten)]
    server: ServerOptions,
    /// One table, as `NAME` or `DATABASE.NAME`. But for `cdc`, it may be a view.
    table: Option<String>,
    /// In place of `table`, several names or patterns, such as `shop.*`. The source then has an output for each table.
    tables: Option<List<String>>,
    /// Names or patterns that `tables` leaves out.
    exclude: Option<List<String>>,
    /// What is read.
    #[serde(default)]
    mode: Mode,
    /// With `table`, the columns that tell its rows apart. The default is the primary key. A `cdc` source with a
    /// `schema` must name the table's key, or `[]` if it has none.
    key: Option<List<String>>,
    /// For `cdc`. With `end`, the input ends at the position that the binlog had when the run began.
    until: Option<Until>,
    /// For `cdc`, whether the rows that are there at the start are given first. The default is true.
    snapshot: Option<bool>,
    /// Gives each `date`, `datetime` and `timestamp` as text, which keeps zero dates and those that no calendar has.
    #[serde(default)]
    dates_as_text: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Mode {
    /// The rows that are there, after which the input ends.
    #[default]
    Snapshot,
    /// The rows that are there, and then each insert, update and delete, from the binlog. It is an updating stream, or
    /// with the metadata `op`, an append-only log.
    Cdc,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Until {
    End,
}

impl Operator for MysqlSource {
    const TYPE: &'static str = "mysql";
    type Plan = SourcePlan;

    fn plan(self, cx: &mut Planning<'_>) -> Result<SourcePlan, PlanError> {
        let is_cdc = self.mode == Mode::Cdc;
        let misplaced = [
            ("until", self.until.is_some() && !is_cdc, "`mode: cdc`"),
            ("snapshot", self.snapshot.is_some() && !is_cdc, "`mode: cdc`"),
            ("exclude", self.exclude.is_some() && self.tables.is_none(), "`tables`"),
            ("key", self.key.is_some() && self.tables.is_some(), "a source with one `table`"),
        ];
        if let Some((option, _, owner)) = misplaced.into_iter().find(|(_, is_misplaced, _)| *is_misplaced) {
            return Err(PlanError::new(format_args!("`{option}` is for {owner}")).at_key(option));
        }
        let server = self.server.plan(cx)?;
        let choice = Choice::new(self.table, self.tables, self.exclude.unwrap_or_default(), server.database())?;
        let (key, dates_as_text, charsets) = (self.key.map(|key| key.0), self.dates_as_text, Charsets::default());
        let plan = Arc::new(Plan { server, choice, key, dates_as_text, charsets, is_cdc, is_lookup: false });
        let source = match self.mode {
            Mode::Snapshot => snapshot::plan(&plan),
            Mode::Cdc => cdc::plan(&plan, self.snapshot.unwrap_or(true), self.until.is_some()),
        };
        Ok(plan.complete(source).metadata(output::OP, DataType::Utf8))
    }
}

/// All of a table's rows, in any order.
pub(crate) fn whole(server: Server, table: TableName) -> SourcePlan {
    let (choice, key, charsets) = (Choice::One(table), Some(Vec::new()), Charsets::default());
    let plan = Arc::new(Plan { server, choice, key, dates_as_text: false, charsets, is_cdc: false, is_lookup: true });
    plan.complete(snapshot::plan(&plan))
}
