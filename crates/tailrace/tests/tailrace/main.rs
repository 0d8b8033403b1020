//! The binary, as its users run it.

mod commands;
#[cfg(all(feature = "hive", feature = "sql"))]
mod hive;
#[cfg(all(feature = "kafka", feature = "sql"))]
mod kafka;
mod operators;
mod pipeline_file;
mod project;
mod rust;
