//! Iceberg tables, written and read.
