//! The columns of a table that a pipeline reads.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema, SchemaRef};
use bytes::Bytes;
use tailrace_core::schema::{INFERRED, type_name};
use tailrace_core::{Error, Result};
use tokio_postgres::Client;
use tokio_postgres::types::Type;

use super::catalog::{Column, Table};
use super::decoder::{self, Spelling};
use super::name::{TableName, list};
use super::server::Server;

pub(super) struct Selection {
    pub table: Table,
    /// For each field of the pipeline's schema, its column.
    pub columns: Vec<usize>,
    /// What the decoder needs to know of them.
    pub layout: Bytes,
}

/// The columns that a source gives of a table.
pub(super) type Columns = fn(&Table) -> Schema;

pub(super) fn all_columns(table: &Table) -> Schema {
    Schema::new(table.fields(|_| true))
}

pub(super) async fn discover(server: &Server, name: &TableName, columns: Columns) -> Result<SchemaRef> {
    let connection = server.connect().await?;
    let mut schema = columns(&Table::require(&connection, name).await?);
    if schema.fields().is_empty() {
        return Err(Error::fatal(format_args!("the table `{name}` has no column to read")));
    }
    schema.metadata.insert(INFERRED.to_owned(), String::new());
    Ok(Arc::new(schema))
}

impl Selection {
    pub async fn new(client: &Client, name: &TableName, schema: &Schema) -> Result<Self> {
        let table = Table::require(client, name).await?;
        let (mut columns, mut spellings) = (Vec::new(), Vec::new());
        for field in schema.fields() {
            let lacking = |error| Error::fatal(format_args!("{error}. Name the columns to read in `schema`"));
            let index = table.column(field.name()).map_err(lacking)?;
            columns.push(index);
            spellings.push((field.name().clone(), spelling(&table.columns[index], field.data_type())?));
        }
        Ok(Self { layout: decoder::layout(table.sql.clone(), spellings)?, table, columns })
    }

    /// Warns of columns that the table has gained since `schema` was found.
    pub fn warn_of_new_columns(&self, operator: &str, schema: &Schema) {
        let columns = self.table.columns.iter().enumerate();
        let new = columns.filter(|(index, column)| !self.columns.contains(index) && !column.is_generated);
        let new = list(new.map(|(_, column)| format!("`{}`", column.name)));
        if schema.metadata().contains_key(INFERRED) && !new.is_empty() {
            tracing::warn!("{operator}: the table has gained {new}, which is not read: name all columns in `schema`");
        }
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
