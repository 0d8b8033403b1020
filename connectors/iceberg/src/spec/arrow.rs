//! The Arrow form of Iceberg's types, which holds each value as a Parquet file does.
//!
//! Each field, at any depth, has its id as `PARQUET:field_id`, and is nullable unless it is required. A list's item is
//! `element`, and a map's entries are `key_value`. `time` is `Time64` in microseconds, `timestamp` has no zone,
//! `timestamptz` is `tailrace_core::schema::timestamp()`, and `uuid` is `FixedSizeBinary(16)`.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field as ArrowField, Fields, Schema, SchemaRef, TimeUnit};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use tailrace_core::schema::{timestamp, timestamp_nanos};
use tailrace_core::{Error, Result};

use super::schema::{Field, Type};

/// It fails for a type that has no such form.
pub fn to_arrow(fields: &[Field]) -> Result<SchemaRef> {
    Ok(Arc::new(Schema::new(to_fields(fields)?)))
}

fn to_fields(fields: &[Field]) -> Result<Fields> {
    fields.iter().map(to_field).collect()
}

pub fn to_field(field: &Field) -> Result<ArrowField> {
    let kind = match &field.kind {
        Type::Boolean => DataType::Boolean,
        Type::Int => DataType::Int32,
        Type::Long => DataType::Int64,
        Type::Float => DataType::Float32,
        Type::Double => DataType::Float64,
        Type::Decimal(precision, scale) => DataType::Decimal128(*precision, *scale),
        Type::Date => DataType::Date32,
        Type::Time => DataType::Time64(TimeUnit::Microsecond),
        Type::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
        Type::Timestamptz => timestamp(),
        Type::TimestampNs => DataType::Timestamp(TimeUnit::Nanosecond, None),
        Type::TimestamptzNs => timestamp_nanos(),
        Type::String => DataType::Utf8,
        Type::Uuid => DataType::FixedSizeBinary(16),
        Type::Fixed(length) => DataType::FixedSizeBinary(*length),
        Type::Binary => DataType::Binary,
        Type::Struct(fields) => DataType::Struct(to_fields(fields)?),
        Type::List(element) => DataType::List(to_field(element)?.into()),
        Type::Map(pair) => {
            DataType::Map(ArrowField::new_struct("key_value", to_fields(&pair[..])?, false).into(), false)
        }
        Type::Other(name) if name == "unknown" => DataType::Null,
        // They are stored as well-known binary.
        Type::Other(name) if name.starts_with("geometry") || name.starts_with("geography") => DataType::Binary,
        Type::Other(name) => {
            return Err(Error::fatal(format_args!(
                "the column `{}` has the type {name}, which is not supported",
                field.name
            )));
        }
    };
    Ok(with_id(ArrowField::new(&field.name, kind, !field.required), field.id))
}

pub fn with_id(field: ArrowField, id: i32) -> ArrowField {
    field.with_metadata([(PARQUET_FIELD_ID_META_KEY, id.to_string())])
}

pub fn id_of(field: &ArrowField) -> Option<i32> {
    field.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse().ok()
}
