//! A table's Parquet files.

pub mod blocking;
pub mod constants;
pub mod deletes;
mod footer;
mod input;
mod name_mapping;
mod parquet_schema;
pub mod project;
pub mod read;
mod row_group;
mod statistics;
pub mod write;
