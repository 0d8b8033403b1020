//! The `postgres` sink.

mod cells;
mod changes;
mod create;
mod epochs;
mod layout;
mod loader;
mod parcel;
mod plan;
mod transactional;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::options::List;
use tailrace_core::{Operator, PlanError, Planning, SinkPlan, schema};

use super::name::TableName;
use super::server::ServerOptions;
use plan::Plan;
use transactional::Transactional;

const EPOCH_TABLE: &str = "tailrace_epochs";

/// Writes rows to a PostgreSQL table, each epoch in one transaction.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct PostgresSink {
    #[serde(flatten)]
    server: ServerOptions,
    /// `NAME` or `SCHEMA.NAME`, as in SQL.
    table: String,
    /// Columns that have a unique index in the table. A row then replaces the one with its key. For an updating
    /// input, the default is the input's key.
    key: Option<List<String>>,
    /// A column of text that is not written, such as a `cdc` source's `op`. Where it is `delete`, the row's `key` is
    /// deleted. Where it is `insert`, `update`, `upsert`, `read` or null, the row is written.
    op: Option<String>,
    /// With `key`, a column that lists the columns whose stored values a row leaves as they are. The default is the
    /// column in which a `cdc` source gives that list, or else the column called `unchanged`.
    unchanged: Option<String>,
    /// Creates the table if it is missing, with `key` as its primary key, or as a unique one if it may hold nulls.
    #[serde(default)]
    create: bool,
    /// The table in which each transaction stores its epoch. It is created if it is missing. The default is
    /// `tailrace_epochs`, in the schema that `table` names.
    epoch_table: Option<String>,
}

impl Operator for PostgresSink {
    const TYPE: &'static str = "postgres";
    type Plan = SinkPlan;

    fn plan(self, cx: &mut Planning<'_>) -> Result<SinkPlan, PlanError> {
        let (server, input) = (self.server.plan(cx)?, cx.changes()?);
        let (input, mode, applies_changes) = (input.schema, &input.mode, input.mode.is_updating());
        let of_logs = [("op", &self.op), ("unchanged", &self.unchanged)];
        if let Some((option, _)) = of_logs.iter().find(|(_, column)| applies_changes && column.is_some()) {
            let error = PlanError::new(format_args!("`{option}` is for a log of changes, and the input is updating"));
            return Err(error.hint("remove it: the sink applies the input's changes by itself").at_key(option));
        }
        if applies_changes && mode.key().is_none() && self.key.is_none() {
            let hint =
                "name the columns that tell its rows apart in `key`, or add `changelog: true` to append each change";
            return Err(PlanError::new("its input is updating, and has no key to find a row by")
                .hint(hint)
                .at("input"));
        }
        let table = TableName::parse(&self.table).map_err(|error| error.at("table"))?;
        let epoch_table = self.epoch_table.as_deref().map_or(Ok(table.beside(EPOCH_TABLE)), TableName::parse);
        let epoch_table = epoch_table.map_err(|error| error.at("epoch_table"))?;
        if epoch_table.sql() == table.sql() {
            return Err(PlanError::new("rows and epochs cannot share a table").at("table"));
        }

        let op = self.op.map(|op| schema::column(&input, &op)).transpose().map_err(|error| error.at("op"))?;
        if op.is_some_and(|op| !input.field(op).data_type().is_string()) {
            return Err(PlanError::new("this column is not text").at("op"));
        }
        if op.is_some() && self.key.is_none() {
            return Err(PlanError::new("`op` needs a `key`, which says what to delete").at_key("op"));
        }
        let unchanged =
            changes::unchanged_column(&input, self.unchanged.as_deref(), self.key.is_some() && !applies_changes)?;
        let plain = (0..input.fields().len()).filter(|column| ![op, unchanged].contains(&Some(*column)));
        // With `op` the table is a copy, which has no use for the list. Any other table may be a log, which has.
        let created: Vec<_> = plain.clone().chain(unchanged.filter(|_| op.is_none())).collect();
        let created = input.project(&created).map_err(PlanError::new)?;
        let projection: Vec<_> = plain.chain(unchanged).collect();
        let written = Arc::new(input.project(&projection).map_err(PlanError::new)?);
        let key = self.key.map(|key| schema::columns(&created, &key)).transpose();
        let key = key.map_err(|error| error.at("key"))?.unwrap_or_else(|| mode.key().unwrap_or_default().to_vec());
        let has_null_keys = applies_changes && key.iter().any(|column| created.field(*column).is_nullable());
        let create = self.create.then(|| create::statement(&table, &created, &key, has_null_keys)).transpose();
        let create = create.map_err(|error| error.at("create"))?;

        // Each would wait for a row that the other has locked until both commit.
        let claim = (applies_changes || !key.is_empty())
            .then(|| format!("the keys of {} at {}", table.sql(), server.address()));
        let json = cx.format(None, Some("json"))?;
        let plan = Arc::new(Plan {
            server,
            table,
            epoch_table,
            written,
            projection,
            key,
            applies_changes,
            op,
            unchanged,
            create,
            json,
        });
        let probed = plan.clone();
        let mut sink = SinkPlan::transactional(None, move || Transactional::new(plan.clone()));
        if let Some(claim) = claim {
            let key = probed.key.iter().map(|column| probed.projection[*column]);
            sink = if applies_changes { sink.applies_changes(probed.table.sql(), key) } else { sink.key(key) }
                .claims(claim);
        }
        Ok(sink.probe(move || transactional::probe(probed.clone())))
    }
}
