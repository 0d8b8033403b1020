//! A table's Parquet files.

pub mod deletes;
pub mod project;
pub mod read;
pub mod blocking;
pub mod constants;
mod footer;
mod input;
mod name_mapping;
mod row_group;
mod parquet_schema;
mod statistics;
pub mod write;
