//! The Parquet types that the specification gives Iceberg's.

use std::sync::Arc;

use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::{SchemaDescriptor, Type as Node, TypePtr};

use crate::spec::schema::{Field, Type};
use crate::spec::value::decimal_bytes;

pub fn describe(fields: &[Field]) -> Result<SchemaDescriptor> {
    Ok(SchemaDescriptor::new(Arc::new(Node::group_type_builder("table").with_fields(nodes(fields)?).build()?)))
}

fn nodes(fields: &[Field]) -> Result<Vec<TypePtr>> {
    fields.iter().map(|field| node(field).map(Arc::new)).collect()
}

fn node(Field { id, name, required, kind, .. }: &Field) -> Result<Node> {
    let repetition = if *required { Repetition::REQUIRED } else { Repetition::OPTIONAL };
    let group = || Node::group_type_builder(name).with_id(Some(*id)).with_repetition(repetition);
    let repeated = |inner: &str, logical| {
        let inner = Node::group_type_builder(inner).with_repetition(Repetition::REPEATED);
        let inner = inner.with_fields(nodes(kind.children())?).build()?;
        group().with_logical_type(Some(logical)).with_fields(vec![Arc::new(inner)]).build()
    };
    let leaf = |physical, logical| {
        let leaf = Node::primitive_type_builder(name, physical).with_logical_type(logical);
        leaf.with_id(Some(*id)).with_repetition(repetition)
    };
    let leaf = match kind {
        Type::Struct(fields) => return group().with_fields(nodes(fields)?).build(),
        Type::List(_) => return repeated("list", LogicalType::List),
        Type::Map(_) => return repeated("key_value", LogicalType::Map),
        Type::Boolean => leaf(Physical::BOOLEAN, None),
        Type::Int => leaf(Physical::INT32, None),
        Type::Long => leaf(Physical::INT64, None),
        Type::Float => leaf(Physical::FLOAT, None),
        Type::Double => leaf(Physical::DOUBLE, None),
        Type::Date => leaf(Physical::INT32, Some(LogicalType::Date)),
        Type::Time => leaf(Physical::INT64, Some(LogicalType::time(false, TimeUnit::MICROS))),
        Type::Timestamp => leaf(Physical::INT64, Some(LogicalType::timestamp(false, TimeUnit::MICROS))),
        Type::Timestamptz => leaf(Physical::INT64, Some(LogicalType::timestamp(true, TimeUnit::MICROS))),
        Type::String => leaf(Physical::BYTE_ARRAY, Some(LogicalType::String)),
        Type::Binary => leaf(Physical::BYTE_ARRAY, None),
        Type::Uuid => leaf(Physical::FIXED_LEN_BYTE_ARRAY, Some(LogicalType::Uuid)).with_length(16),
        Type::Fixed(length) => leaf(Physical::FIXED_LEN_BYTE_ARRAY, None).with_length(*length),
        &Type::Decimal(precision, scale) => {
            let logical = Some(LogicalType::decimal(scale.into(), precision.into()));
            let leaf = match precision {
                ..=9 => leaf(Physical::INT32, logical),
                10..=18 => leaf(Physical::INT64, logical),
                _ => leaf(Physical::FIXED_LEN_BYTE_ARRAY, logical).with_length(decimal_bytes(precision) as i32),
            };
            leaf.with_precision(precision.into()).with_scale(scale.into())
        }
        Type::TimestampNs | Type::TimestamptzNs | Type::Other(_) => {
            return Err(ParquetError::General(format!("`{name}` is {kind}, which format version 2 lacks")));
        }
    };
    leaf.build()
}
