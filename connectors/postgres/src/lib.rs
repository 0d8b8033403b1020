//! PostgreSQL, as a source, a table and a sink.

mod catalog;
mod column;
mod copy_text;
mod decoder;
mod fault;
mod literal;
mod name;
mod selection;
mod server;
mod sink;
mod source;
mod table;
mod time;
mod unverified;
mod usual;

use tailrace_core::Registry;

/// Adds its operators.
pub fn register(registry: Registry) -> Registry {
    registry.with::<source::PostgresSource>().with::<table::PostgresTable>().with::<sink::PostgresSink>()
}
