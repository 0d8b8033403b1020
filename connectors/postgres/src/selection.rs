//! The columns of a table that a pipeline reads.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema, SchemaRef};
use bytes::Bytes;
use tailrace_core::database::ColumnInfo;
use tailrace_core::schema::{INFERRED, type_name};
use tailrace_core::{Context, Error, Result, evolution};
use tokio_postgres::Client;
use tokio_postgres::types::Type;

use super::catalog::{Column, Table};
use super::decoder::{self, Spelling};
use super::name::{TableName, list};
use super::server::Server;

pub(super) struct Selection {
    pub table: Table,
    /// For each field of the pipeline's schema that was not dropped, its column.
    pub columns: Vec<usize>,
    /// What the decoder needs to know of them.
    pub layout: Bytes,
}

/// The columns of a table, as a source finds them.
pub(super) fn columns_of(table: &Table) -> Result<Schema> {
    if table.columns.is_empty() {
        return Err(Error::fatal(format_args!("the table `{}` has no column to read", table.name)));
    }
    Ok(Schema::new(table.fields()).with_metadata([(INFERRED, "")]))
}

pub(super) async fn discover(server: &Server, name: &TableName) -> Result<SchemaRef> {
    let connection = server.connect().await?;
    Ok(Arc::new(columns_of(&Table::require(&connection, name).await?)?))
}

/// The columns that a source needs in place of its own, now that it has `found` these.
pub(super) fn evolved(cx: &Context, found: &Schema) -> Result<Option<SchemaRef>> {
    if !cx.schema.metadata().contains_key(INFERRED) {
        return Ok(None);
    }
    let evolved = evolution::evolve(&cx.schema, found).map_err(|error| {
        Error::fatal(format_args!(
            "{error}, which cannot be followed. Nothing is lost. Undo the change; or leave the column out, with `schema` \
             or `exclude`; or change or drop what the sinks hold of the table, and read it again with `--reset {}`",
            cx.operator
        ))
    })?;
    Ok((evolved != cx.schema).then_some(evolved))
}

impl Selection {
    pub async fn new(client: &Client, name: &TableName, schema: &Schema) -> Result<Self> {
        Self::of(Table::require(client, name).await?, schema)
    }

    pub fn of(table: Table, schema: &Schema) -> Result<Self> {
        let (mut columns, mut spellings) = (Vec::new(), Vec::new());
        for field in schema.fields().iter().filter(|field| !ColumnInfo::of(field).is_dropped) {
            let lacking = |error| Error::fatal(format_args!("{error}. Name the columns to read in `schema`"));
            let exact = table.columns.iter().position(|column| column.name == *field.name());
            let index = exact.map_or_else(|| table.column(field.name()).map_err(lacking), Ok)?;
            columns.push(index);
            spellings.push((field.name().clone(), spelling(&table.columns[index], field.data_type())?));
        }
        Ok(Self { layout: decoder::layout(spellings)?, table, columns })
    }

    /// These columns of the table, for a statement.
    pub fn names<'a>(&self, columns: impl IntoIterator<Item = &'a usize>) -> String {
        list(columns.into_iter().map(|column| self.table.columns[*column].sql()))
    }
}

fn spelling(column: &Column, wanted: &DataType) -> Result<Spelling> {
    let mut item = wanted;
    while let (DataType::List(inner), true) = (item, column.is_array) {
        item = inner.data_type();
    }
    match column.item {
        Type::JSON | Type::JSONB if !column.is_array => Ok(Spelling::Json),
        _ if item.is_nested() || column.is_array && !wanted.is_nested() && !wanted.is_string() => {
            let (name, kind, wanted) = (&column.name, column.type_name(), type_name(wanted));
            Err(Error::fatal(format_args!("the column `{name}` is {kind}, not {wanted}: change the `schema`")))
        }
        Type::MONEY => Ok(Spelling::Money(column.money_scale)),
        Type::BYTEA => Ok(Spelling::Hex),
        _ => Ok(Spelling::Plain),
    }
}
