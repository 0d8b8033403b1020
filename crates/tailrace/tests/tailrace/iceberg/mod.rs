//! Iceberg tables, written and read.
mod catalogs;
mod reading;
mod writing;
