//! The sink's options, settled.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use tailrace_core::format::Format;

use crate::name::TableName;
use crate::server::Server;

pub(super) struct Plan {
    pub server: Server,
    pub table: TableName,
    pub epoch_table: TableName,
    /// The input less the column `op`. The column `unchanged` comes last, since a table need not have it.
    pub written: SchemaRef,
    /// Where each of those is in the input.
    pub projection: Vec<usize>,
    /// Among the written columns.
    pub key: Vec<usize>,
    /// The input is updating. Its key may then hold nulls, and with no key the table has at most one row.
    pub applies_changes: bool,
    /// In the input.
    pub op: Option<usize>,
    /// In the input.
    pub unchanged: Option<usize>,
    /// The statement that creates the table, if that is wanted.
    pub create: Option<String>,
    pub json: Arc<dyn Format>,
}
