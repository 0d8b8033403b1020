//! The `postgres` sink.
//!
//! Each epoch is one transaction over all of its tables. Rows are [sent](sending) to a table as they come, unless their
//! order could matter to its [`constraints`]. Those are [staged](staging), and applied together when the epoch ends.

mod cells;
mod changes;
mod constraints;
mod epochs;
mod layout;
mod loader;
mod parcel;
mod plan;
mod refusal;
mod schema;
mod sending;
mod staging;
mod statements;
mod transactional;

use std::collections::HashMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::options::List;
use tailrace_core::{Input, Operator, PlanError, Planning, SinkPlan, Takes, database};

use super::name::{LONGEST_BYTES, TableName};
use super::server::ServerOptions;
use plan::{Plan, TableOptions, TablePlan};
use transactional::Transactional;

const EPOCH_TABLE: &str = "tailrace_epochs";

/// Writes rows to PostgreSQL tables, each epoch in one transaction.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct PostgresSink {
    #[serde(flatten)]
    server: ServerOptions,
    /// `NAME` or `SCHEMA.NAME`, as in SQL. For a source with `tables`, `{table}` and `{schema}` stand for the names of
    /// each of them.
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
    /// Creates a table and its schema if they are missing, with `key` as the primary key, or as a unique one if it may
    /// hold nulls. Adds and widens the columns of a table that is there.
    #[serde(default)]
    create: bool,
    /// The table in which each transaction stores its epoch. It is created if it is missing. The default is
    /// `tailrace_epochs`, in the schema that `table` names if that is the same for all tables.
    epoch_table: Option<String>,
}

impl Operator for PostgresSink {
    const TYPE: &'static str = "postgres";
    type Plan = SinkPlan;

    fn plan(self, cx: &mut Planning<'_>) -> Result<SinkPlan, PlanError> {
        let Self { server, table, key, op, unchanged, create, epoch_table } = self;
        let (server, inputs, json) = (server.plan(cx)?, cx.tables()?, cx.format(None, Some("json"))?);
        let options = TableOptions { key, op, unchanged, creates: create, json };
        let template = TableName::parse(&table).map_err(|error| error.at("table"))?;
        let schema = template.schema().filter(|schema| !database::TableName::is_template(schema));
        let epoch_table = epoch_table.as_deref().map(TableName::parse).transpose();
        let epoch_table = epoch_table.map_err(|error| error.at("epoch_table"))?;
        let epoch_table = epoch_table.unwrap_or_else(|| TableName::exact(schema, EPOCH_TABLE));
        if epoch_table.is_template() {
            let error =
                PlanError::new("one table holds the epochs of all tables").hint("name it without a placeholder");
            return Err(error.at("epoch_table"));
        }

        let names = table_names(&template, &inputs, &epoch_table).map_err(|error| error.at("table"))?;
        let (mut tables, mut sink_tables) = (Vec::new(), Vec::new());
        for (input, name) in inputs.iter().zip(names) {
            let table = TablePlan::new(&options, tables.len(), name, input).map_err(|mut error| {
                input.table.iter().for_each(|source| error.message = format!("`{source}`: {}", error.message));
                error
            })?;
            sink_tables.push(table.sink_table(input));
            tables.push(Arc::new(table));
        }

        let plan = Arc::new(Plan { server, tables, epoch_table, creates: create });
        let (made, probed) = (plan.clone(), plan.clone());
        let mut sink = SinkPlan::transactional(None, move || Transactional::new(made.clone()));
        // Each would wait for a row that the other has locked until both commit.
        for table in plan.tables.iter().filter(|table| table.takes != Takes::Appends || !table.key.is_empty()) {
            sink = sink.claims(format!("the keys of {} at {}", table.name.sql(), plan.server.address()));
        }
        Ok(sink.tables(template.sql(), sink_tables).probe(move || transactional::probe(probed.clone())))
    }
}

/// The table that each input is written to.
fn table_names(template: &TableName, inputs: &[Input], epoch_table: &TableName) -> Result<Vec<TableName>, PlanError> {
    let (mut names, mut sources) = (Vec::new(), HashMap::new());
    for input in inputs {
        let name = match &input.table {
            Some(source) => template.fill(source).map_err(|error| {
                PlanError::new(format_args!("`{source}`: {}, which allows {LONGEST_BYTES} bytes", error.message))
                    .hint("add less to `{table}` or `{schema}`, or add the table to the source's `exclude`")
            })?,
            None if template.is_template() => {
                return Err(PlanError::new("`{table}` and `{schema}` need an `input` that is a source with `tables`")
                    .hint("write the table's name"));
            }
            None => template.clone(),
        };
        if name.sql() == epoch_table.sql() {
            return Err(PlanError::new(format_args!("rows and epochs cannot share a table, `{name}`"))
                .hint("name another `epoch_table`"));
        }
        if let Some(source) = &input.table
            && let Some(first) = sources.insert(name.sql(), source)
        {
            let lacking = if first.table == source.table { "{schema}" } else { "{table}" };
            return Err(PlanError::new(format_args!("`{first}` and `{source}` would both be written to `{name}`"))
                .hint(format_args!("put `{lacking}` in the name, as in \"copy_{{schema}}.{{table}}\"")));
        }
        names.push(name);
    }
    Ok(names)
}
