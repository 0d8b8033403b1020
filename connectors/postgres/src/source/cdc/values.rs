//! Values of the log in statements, and the answers of statements as values of the log.

use postgres_protocol::escape::escape_literal;
use tokio_postgres::SimpleQueryRow;

use super::tuple::Cell;
use crate::catalog::{Column, Table};
use crate::name::list;

/// A constant with a column's type and collation.
pub(super) fn constant(column: &Column, text: Option<&[u8]>) -> String {
    let value = text.map_or_else(|| "null".to_owned(), |text| escape_literal(&String::from_utf8_lossy(text)));
    let collation = column.collation.as_ref().map(|name| format!(" collate {name}")).unwrap_or_default();
    format!("{value}::{}{collation}", column.type_sql())
}

/// The constants of these columns of a row.
pub(super) fn constants(table: &Table, row: &[Cell<'_>], columns: &[usize]) -> String {
    list(columns.iter().map(|column| constant(&table.columns[*column], row[*column].text())))
}

/// The first value of an answer, which is the index of the change that it is for.
pub(super) fn index_of(answer: &SimpleQueryRow) -> usize {
    answer.get(0).and_then(|index| index.parse().ok()).unwrap_or_default()
}

pub(super) fn cell(answer: &SimpleQueryRow, index: usize) -> Cell<'static> {
    answer.get(index).map_or(Cell::Null, |text| Cell::Text(text.as_bytes().to_vec().into()))
}
