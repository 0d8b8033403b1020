//! MySQL, as a source, a table and a sink.

mod binlog;
mod catalog;
mod cell;
mod charset;
mod fault;
mod labels;
mod literals;
mod name;
mod rows;
mod server;
mod shape;
mod sink;
mod source;
mod sql_type;
mod table;

use tailrace_core::Registry;

/// Adds its operators.
pub fn register(registry: Registry) -> Registry {
    registry.with::<source::MysqlSource>().with::<table::MysqlTable>().with::<sink::MysqlSink>()
}
