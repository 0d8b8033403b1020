//! Iceberg tables: the sink, the source and the lookup table.
//!
//! `spec` is the table format, `data` its Parquet files, and `catalog` where a table's current metadata is found.

mod catalog;
mod commit;
mod data;
mod scan;
mod sink;
mod source;
mod spec;
mod storage;
mod upkeep;

use tailrace_core::Registry;

/// Adds its operators.
pub fn register(registry: Registry) -> Registry {
    registry.with::<source::IcebergSource>().with::<source::table::IcebergTable>().with::<sink::IcebergSink>()
}
