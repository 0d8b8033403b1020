//! The Arrow form of Iceberg's types, which holds each value as a Parquet file does.
//!
//! Each field, at any depth, has its id as `PARQUET:field_id`, and is nullable unless it is required. A list's item is
//! `element`, and a map's entries are `key_value`. `time` is `Time64` in microseconds, `timestamp` has no zone,
//! `timestamptz` is `tailrace_core::schema::timestamp()`, and `uuid` is `FixedSizeBinary(16)`.

use arrow::datatypes::SchemaRef;
use tailrace_core::Result;

use super::schema::Field;

/// It fails for a type that has no such form.
pub fn to_arrow(fields: &[Field]) -> Result<SchemaRef> {
    todo!()
}
