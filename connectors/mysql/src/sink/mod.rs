//! The `mysql` sink.

mod alter;
mod conflicts;
mod definitions;
mod epochs;
mod layout;
mod plan;
mod set_up;
mod transactional;
mod writer;

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::database::TableName;
use tailrace_core::options::List;
use tailrace_core::{Input, Operator, PlanError, Planning, SinkPlan, SinkTable, schema};

use crate::name::{self, qualified};
use crate::server::ServerOptions;
use plan::{Plan, TablePlan, Writes};
use transactional::Transactional;

pub(crate) const EPOCH_TABLE: &str = "tailrace_epochs";

/// Writes rows to MySQL tables, each epoch in one transaction.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct MysqlSink {
    #[serde(flatten)]
    server: ServerOptions,
    /// `NAME` or `DATABASE.NAME`. For the tables of a source it holds `{table}`, and may hold `{schema}`.
    table: String,
    /// Columns that have a unique index in the table. A row then replaces the one with its key. For an updating
    /// input, the default is the input's key.
    key: Option<List<String>>,
    /// Creates the table and its database if they are missing, and adds and widens columns.
    #[serde(default)]
    create: bool,
    /// The table in which each transaction stores its epoch. It is created if it is missing. The default is
    /// `tailrace_epochs`, in the database that `table` names, or with `{schema}` in that of the URL.
    epoch_table: Option<String>,
}

impl Operator for MysqlSink {
    const TYPE: &'static str = "mysql";
    type Plan = SinkPlan;

    fn plan(self, cx: &mut Planning<'_>) -> Result<SinkPlan, PlanError> {
        let (server, inputs) = (self.server.plan(cx)?, cx.tables()?);
        let template = name::parse(&self.table, server.database()).map_err(|error| error.at("table"))?;
        let epoch_table = match self.epoch_table {
            Some(name) => name::parse(&name, server.database()),
            None if TableName::is_template(&template.schema) => name::parse(EPOCH_TABLE, server.database()),
            None => Ok(TableName { schema: template.schema.clone(), table: EPOCH_TABLE.to_owned() }),
        };
        let epoch_table = epoch_table.map_err(|error| error.at("epoch_table"))?;

        let (mut tables, mut taken, mut owners) = (Vec::new(), Vec::new(), BTreeMap::new());
        for input in &inputs {
            let name = fill(&template, input).map_err(|error| error.at("table"))?;
            if name == epoch_table {
                return Err(PlanError::new("rows and epochs cannot share a table").at("table"));
            }
            if let (Some(Some(first)), Some(second)) = (owners.insert(name.clone(), &input.table), &input.table) {
                let part = if first.table == second.table { "{schema}" } else { "{table}" };
                let error = PlanError::new(format_args!("`{first}` and `{second}` would both be written to `{name}`"));
                return Err(error.hint(format_args!("put `{part}` in it")).at("table"));
            }
            let (table, sink_table) = plan_table(name, input, self.key.as_deref(), self.create)?;
            tables.push(table);
            taken.push(sink_table);
        }

        let plan = Arc::new(Plan { server, tables, epoch_table, create: self.create });
        let (made, probed) = (plan.clone(), plan.clone());
        let mut sink = SinkPlan::transactional(None, move || Transactional::new(made.clone()));
        // Two sinks would each wait for a row that the other has locked until both commit.
        for table in plan.tables.iter().filter(|table| table.writes != Writes::Appends) {
            sink = sink.claims(format!("the keys of {} at {}", qualified(&table.name), plan.server.address()));
        }
        Ok(sink.tables(qualified(&template), taken).probe(move || set_up::probe(probed.clone())))
    }
}

fn fill(template: &TableName, input: &Input) -> Result<TableName, PlanError> {
    let name = match &input.table {
        Some(own) => TableName { schema: own.fill(&template.schema), table: own.fill(&template.table) },
        None if TableName::is_template(&template.to_string()) => {
            return Err(PlanError::new("`{table}` and `{schema}` are for an input that is a source with `tables`"));
        }
        None => template.clone(),
    };
    name::check(&name.schema).and(name::check(&name.table)).map(|()| name)
}

fn plan_table(
    name: TableName,
    input: &Input,
    key: Option<&[String]>,
    create: bool,
) -> Result<(TablePlan, SinkTable), PlanError> {
    let (columns, taken, is_updating) = (input.schema.clone(), SinkTable::new(input), input.mode.is_updating());
    let key = key.map(|key| schema::columns(&columns, key)).transpose().map_err(|error| error.at("key"))?;
    let (writes, key, taken) = match key.or_else(|| input.mode.key().map(<[_]>::to_vec)) {
        Some(key) if is_updating => (Writes::Changes, key.clone(), taken.applies_changes(key)),
        Some(key) if !key.is_empty() => (Writes::Replacements, key.clone(), taken.key(key)),
        None if is_updating && input.table.is_some() => (Writes::WholeRows, Vec::new(), taken.applies_rows()),
        None if is_updating => {
            let hint =
                "name the columns that tell its rows apart in `key`, or add `changelog: true` to append each change";
            return Err(PlanError::new("its input is updating, and has no key to find a row by")
                .hint(hint)
                .at("input"));
        }
        _ => (Writes::Appends, Vec::new(), taken),
    };
    if create {
        columns.fields().iter().try_for_each(|field| name::check(field.name())).map_err(|error| error.at("create"))?;
    }
    let (follows_columns, is_of_database) = (create || input.has_evolved, input.table.is_some());
    Ok((TablePlan { name, columns, key, writes, follows_columns, is_of_database }, taken))
}
