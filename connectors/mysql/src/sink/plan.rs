//! The sink's options, settled.

use arrow::datatypes::SchemaRef;
use tailrace_core::database::TableName;

use crate::server::Server;

pub(super) struct Plan {
    pub server: Server,
    pub tables: Vec<TablePlan>,
    pub epoch_table: TableName,
    pub create: bool,
}

pub(super) struct TablePlan {
    pub name: TableName,
    /// The input's.
    pub columns: SchemaRef,
    /// Among those.
    pub key: Vec<usize>,
    pub writes: Writes,
    /// The table is altered to take the input's columns.
    pub follows_columns: bool,
    /// It is a copy of one of a database's tables, whose foreign keys were checked there.
    pub is_of_database: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Writes {
    Appends,
    /// Rows of an append-only input, each of which replaces the one with its key.
    Replacements,
    /// Upserts and deletes, at most one for a key in an epoch. With no key, the table has at most one row.
    Changes,
    /// Inserts, and deletes that each take away one equal row.
    WholeRows,
}
