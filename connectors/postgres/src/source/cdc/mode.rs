//! What the changes mean to the pipeline: upserts by the table's key, whole rows that come and go, or a log.

use arrow::datatypes::Schema;
use tailrace_core::{Context, Error, Mode, PlanError, Result, SourcePlan, schema};

use super::fitness::Family;
use super::plan::Cdc;
use crate::catalog::Table;
use crate::name::list;
use crate::source::metadata::{OP, UNCHANGED};

/// In the metadata of a discovered schema, the names of the key's columns as a JSON array.
const KEY: &str = "tailrace.postgres.key";
const AS_A_LOG: &str = "add `metadata: {op: op}` for an append-only log of the changes";

/// The columns that the log has of a table, which are all but the generated ones, with their key.
pub(in crate::source) fn columns(table: &Table) -> Schema {
    let key = table.key.iter().map(|column| &table.columns[*column]);
    let is_usable = !table.has_children && key.clone().all(|column| !column.is_generated);
    let names = serde_json::Value::from_iter(key.filter(|_| is_usable).map(|column| column.name.as_str()));
    Schema::new(table.fields(|column| !column.is_generated)).with_metadata([(KEY.to_owned(), names.to_string())])
}

impl Cdc {
    /// For a pipeline that reads these columns and these fields of metadata.
    pub fn plan_mode(&self, columns: &Schema, metadata: &[&str]) -> Result<Mode, PlanError> {
        let refuse = |option: &str, why: &str, hint: &str| Err(PlanError::new(why).hint(hint).at_key(option));
        if metadata.contains(&OP) {
            return match self.plan.key {
                Some(_) => {
                    refuse("key", "with the metadata `op` it gives a log, which has no `key`", "remove one of them")
                }
                None => Ok(Mode::Append),
            };
        }
        match self.updating_mode(columns)? {
            _ if metadata.contains(&UNCHANGED) => {
                refuse("metadata", "an updating stream has whole rows, so it has no `unchanged`", AS_A_LOG)
            }
            Mode::Retract { .. } if !metadata.is_empty() => refuse(
                "metadata",
                "with no key, a delete must equal its row, and their metadata would differ",
                AS_A_LOG,
            ),
            Mode::Retract { .. } if !self.takes_snapshot => refuse(
                "snapshot",
                "with no key and no snapshot, a delete may take away a row that never came",
                AS_A_LOG,
            ),
            mode => Ok(mode),
        }
    }

    /// The mode that was planned.
    pub fn mode(&self, cx: &Context) -> Result<Mode> {
        match cx.metadata.iter().any(|field| field == SourcePlan::WEIGHT) {
            true => self.updating_mode(&cx.schema).map_err(Error::fatal),
            false => Ok(Mode::Append),
        }
    }

    fn updating_mode(&self, columns: &Schema) -> Result<Mode, PlanError> {
        let discovered = || serde_json::from_str::<Vec<String>>(columns.metadata().get(KEY)?).ok();
        match self.plan.key.as_ref().map(|key| key.0.clone()).or_else(discovered) {
            None => Err(PlanError::new("`cdc` needs the table's `key`, which does not come with these columns")
                .hint(format_args!("add it, as in `key: id`, or `key: []` if the table has none; or {AS_A_LOG}"))
                .at("mode")),
            Some(names) if names.is_empty() => Ok(Mode::Retract { key: None }),
            Some(names) => Ok(Mode::Upsert { key: schema::columns(columns, &names).map_err(|error| error.at("key"))? }),
        }
    }
}

/// Fails unless the log names a changed row as `mode` needs. Its key is among `columns`.
pub(super) fn check(mode: &Mode, columns: &Schema, family: &Family<'_>) -> Result<()> {
    let key = mode.key().unwrap_or_default().iter().map(|column| columns.field(*column).name().clone());
    if mode.is_updating() { check_key(&Vec::from_iter(key), family) } else { Ok(()) }
}

/// Fails unless the log names a changed row by these columns, or with none, gives the whole row.
pub(super) fn check_key(names: &[String], family: &Family<'_>) -> Result<()> {
    let table = family.table;
    let own = list(table.key.iter().map(|column| &table.columns[*column].name));
    if names.is_empty() {
        let Some(name) = family.members.iter().find(|member| !member.is_full).map(|member| &member.name) else {
            return Ok(());
        };
        let by_key = format!(", or set `key: [{own}]` if no two rows share that, counting tables that inherit from it");
        return Err(Error::fatal(format_args!(
            "with no key, a delete needs its whole row, which the log does not have: run `alter table {name} replica \
             identity full`{}",
            if own.is_empty() { "" } else { &by_key }
        )));
    }
    let key = names.iter().map(|name| table.column(name)).collect::<Result<Vec<_>>>()?;
    if key.len() == table.key.len() && key.iter().all(|column| table.key.contains(column)) {
        return Ok(());
    }
    Err(Error::fatal(format_args!(
        "the log does not name the rows of `{}` by ({}): set `key: [{own}]`",
        table.name,
        list(names)
    )))
}
