//! The table format, as [Iceberg's specification](https://iceberg.apache.org/spec/) has it.

pub mod arrow;
pub mod manifest;
pub mod metadata;
pub mod partition;
pub mod schema;
pub mod transform;
pub mod update;
pub mod value;
