//! Tables that are missing.

use arrow::datatypes::{DataType, Schema, TimeUnit};
use tailrace_core::{PlanError, Result, convert};
use tokio_postgres::Client;
use tokio_postgres::error::SqlState;

use crate::fault::Explain;
use crate::name::{self, TableName, list, quoted};

/// What creates a table for these columns.
pub(super) fn statement(
    table: &TableName,
    columns: &Schema,
    key: &[usize],
    has_null_keys: bool,
) -> Result<String, PlanError> {
    let mut parts = Vec::new();
    for field in columns.fields() {
        name::check(field.name())?;
        let Some(kind) = type_for(field.data_type()) else {
            let message = format!("the column `{}` has nanoseconds, which PostgreSQL's timestamps lack", field.name());
            return Err(PlanError::new(message).hint("cast it to `timestamp` in a query, or to `text` to keep them"));
        };
        parts.push(format!("{} {kind}", quoted(field.name())));
    }
    if !key.is_empty() {
        let constraint = if has_null_keys { "unique" } else { "primary key" };
        parts.push(format!("{constraint} ({})", list(key.iter().map(|column| quoted(columns.field(*column).name())))));
    }
    Ok(format!("create table {} ({})", table.sql(), list(parts)))
}

fn type_for(kind: &DataType) -> Option<String> {
    let name = match (kind, convert::canonical_type(kind)) {
        (DataType::Time32(_) | DataType::Time64(_), _) => "time",
        (DataType::Interval(_) | DataType::Duration(_), _) => "interval",
        (_, DataType::Boolean) => "boolean",
        (_, DataType::Int32) => "integer",
        (_, DataType::Int64) => "bigint",
        (_, DataType::Float32) => "real",
        (_, DataType::Float64) => "double precision",
        (_, DataType::Decimal128(precision, scale)) => return Some(format!("numeric({precision},{scale})")),
        (_, DataType::Binary) => "bytea",
        (_, DataType::Date32) => "date",
        (_, DataType::LargeUtf8) => "jsonb",
        (_, DataType::Timestamp(TimeUnit::Nanosecond, _)) => return None,
        (_, DataType::Timestamp(..)) => "timestamptz",
        // An array of arrays may be ragged, which PostgreSQL's cannot.
        (_, DataType::List(item)) if !item.data_type().is_nested() => return Some(type_for(item.data_type())? + "[]"),
        _ if kind.is_nested() => "jsonb",
        _ => "text",
    };
    Some(name.to_owned())
}

/// Runs `statement` unless the table is there, which then takes no right to create one. Many may do so at once.
pub(super) async fn ensure(client: &Client, table: &TableName, statement: &str) -> Result<()> {
    let doing = &format!("create the table `{table}`");
    let exists = async || client.query_one("select to_regclass($1) is not null", &[&table.sql()]).await;
    if exists().await.trying(doing)?.get(0) {
        return Ok(());
    }
    // The loser of a race meets the winner's table, its row type or their catalog entries, once those are committed.
    let lost = [SqlState::DUPLICATE_TABLE, SqlState::DUPLICATE_OBJECT, SqlState::UNIQUE_VIOLATION];
    let created = client.batch_execute(statement).await;
    let has_lost = created.as_ref().is_err_and(|error| error.code().is_some_and(|code| lost.contains(code)));
    if has_lost && exists().await.trying(doing)?.get(0) { Ok(()) } else { created.trying(doing) }
}
