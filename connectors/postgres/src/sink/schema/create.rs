//! Schemas and tables that are missing.

use std::collections::BTreeSet;

use tailrace_core::Result;
use tailrace_core::database::ColumnInfo;
use tokio_postgres::Client;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;

use super::survey;
use super::types::Types;
use crate::fault::Explain;
use crate::name::{TableName, list, quoted};
use crate::sink::plan::{Plan, TablePlan};

/// Creates those of the sink's tables that are missing, with their schemas and their enums.
pub(in crate::sink) async fn missing(client: &Client, plan: &Plan) -> Result<()> {
    let found = survey::tables(client, plan).await?;
    let missing = Vec::from_iter(plan.tables.iter().zip(found).filter(|(_, found)| found.is_none()).map(|(at, _)| at));
    let names = missing.iter().map(|table| &table.name).chain([&plan.epoch_table]);
    let schemas = BTreeSet::from_iter(names.filter_map(TableName::schema));
    for schema in schemas {
        let (name, doing) = (quoted(schema), format!("create the schema `{schema}`"));
        ensure(client, "to_regnamespace", &name, &format!("create schema {name}"), &doing).await?;
    }
    let mut types = Types::new(client, plan);
    for plan in missing {
        table(client, &plan.name, &definition(plan, &mut types).await?).await?;
    }
    Ok(())
}

async fn definition(plan: &TablePlan, types: &mut Types<'_>) -> Result<String> {
    let mut parts = Vec::new();
    for field in plan.created() {
        let info = ColumnInfo::of(field);
        if !info.is_dropped {
            let kind = types.of(&plan.name, field).await?;
            parts.push(format!("{} {kind}{}", quoted(field.name()), if info.is_required { " not null" } else { "" }));
        }
    }
    if !plan.key.is_empty() {
        let key = list(plan.key.iter().map(|column| quoted(plan.written.field(*column).name())));
        parts.push(format!("{} ({key})", if plan.has_null_keys { "unique" } else { "primary key" }));
    }
    Ok(list(parts))
}

/// Creates a table with these columns and constraints, unless it is there.
pub(in crate::sink) async fn table(client: &Client, name: &TableName, definition: &str) -> Result<()> {
    let (statement, doing) =
        (format!("create table {} ({definition})", name.sql()), format!("create the table `{name}`"));
    ensure(client, "to_regclass", &name.sql(), &statement, &doing).await
}

/// Runs `statement` unless the function `lookup` finds `name`, which then takes no right to create anything. Many may
/// do so at once.
pub(super) async fn ensure(client: &Client, lookup: &str, name: &str, statement: &str, doing: &str) -> Result<()> {
    if exists(client, lookup, name).await.trying(doing)? {
        return Ok(());
    }
    // The loser of a race meets the winner's object, its row type or their catalog entries, once those are committed.
    let lost =
        [SqlState::DUPLICATE_TABLE, SqlState::DUPLICATE_SCHEMA, SqlState::DUPLICATE_OBJECT, SqlState::UNIQUE_VIOLATION];
    let created = client.batch_execute(statement).await;
    let has_lost = created.as_ref().is_err_and(|error| error.code().is_some_and(|code| lost.contains(code)));
    if has_lost && exists(client, lookup, name).await.trying(doing)? { Ok(()) } else { created.trying(doing) }
}

async fn exists(client: &Client, lookup: &str, name: &str) -> Result<bool, tokio_postgres::Error> {
    Ok(client.query_typed_one(&format!("select {lookup}($1) is not null"), &[(&name, Type::TEXT)]).await?.get(0))
}
