//! A table's Parquet files.

pub mod deletes;
pub mod project;
pub mod read;
