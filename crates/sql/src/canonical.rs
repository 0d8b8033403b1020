//! The one Arrow type that each SQL type has between operators, whichever one a function gave.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, StructArray};
use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, FieldRef};
use arrow::error::ArrowError;
use tailrace_core::schema::timestamp;

pub(crate) fn type_of(kind: &DataType) -> DataType {
    use DataType::*;
    let child =
        |name: &str, field: &FieldRef| Arc::new(Field::new(name, type_of(field.data_type()), field.is_nullable()));
    match kind {
        Null | Utf8View | LargeUtf8 => Utf8,
        BinaryView | LargeBinary | FixedSizeBinary(_) => Binary,
        Int8 | Int16 | UInt8 | UInt16 => Int32,
        UInt32 | UInt64 => Int64,
        Float16 => Float32,
        Decimal32(precision, scale) | Decimal64(precision, scale) | Decimal256(precision, scale) => {
            let precision = DECIMAL128_MAX_PRECISION.min(*precision);
            Decimal128(precision, (*scale).min(precision as i8))
        }
        Date64 => Date32,
        Timestamp(..) => timestamp(),
        Dictionary(_, values) => type_of(values),
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) => {
            List(child("item", item))
        }
        Struct(fields) => Struct(fields.iter().map(|field| child(field.name(), field)).collect()),
        other => other.clone(),
    }
}

/// Makes the children of each null struct null too.
pub(crate) fn mask_children(values: ArrayRef) -> Result<ArrayRef, ArrowError> {
    Ok(match values.data_type() {
        DataType::Struct(fields) => {
            let children = values.as_struct().flatten().1.into_iter().map(mask_children).collect::<Result<_, _>>()?;
            Arc::new(StructArray::try_new_with_length(fields.clone(), children, values.nulls().cloned(), values.len())?)
        }
        DataType::List(item) if item.data_type().is_nested() => {
            let (item, offsets, items, nulls) = values.as_list::<i32>().clone().into_parts();
            Arc::new(ListArray::try_new(item, offsets, mask_children(items)?, nulls)?)
        }
        _ => values,
    })
}
