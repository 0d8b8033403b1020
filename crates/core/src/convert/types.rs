//! Which of the types that operators use holds the values of another.

use std::sync::Arc;

use arrow::array::{Array, AsArray, ListArray, UInt32Array};
use arrow::compute::{cast, take};
use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, FieldRef, Fields, Schema, SchemaRef, TimeUnit};

use crate::schema::loose_name;
use crate::schema::{json, map, timestamp, timestamp_nanos};
use crate::{Error, Result};

/// The columns that hold everything in `schema`, in the types that operators use.
pub fn canonical(schema: &Schema) -> SchemaRef {
    Arc::new(Schema::new(canonical_fields(schema.fields())))
}

fn canonical_fields(fields: &Fields) -> Fields {
    fields.iter().map(|field| Field::new(field.name(), canonical_type(field.data_type()), true)).collect()
}

/// The type that operators use for values of `kind`. `LargeUtf8` is `json`, so a reader of another program's arrays
/// must first make `Utf8` of any plain text in that type.
pub fn canonical_type(kind: &DataType) -> DataType {
    use DataType::*;
    match kind {
        Boolean | Int64 | Float64 => kind.clone(),
        Int8 | Int16 | Int32 | UInt8 | UInt16 => Int32,
        UInt32 => Int64,
        UInt64 => Decimal128(20, 0),
        Float16 | Float32 => Float32,
        Decimal32(precision, scale @ 0..)
        | Decimal64(precision, scale @ 0..)
        | Decimal128(precision, scale @ 0..)
        | Decimal256(precision @ ..=38, scale @ 0..) => Decimal128(*precision, *scale),
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        LargeUtf8 => json(),
        Date32 | Date64 => Date32,
        Timestamp(TimeUnit::Nanosecond, _) => timestamp_nanos(),
        Timestamp(..) => timestamp(),
        Dictionary(_, values) => canonical_type(values),
        Struct(fields) => Struct(canonical_fields(fields)),
        _ if let Some((key, value)) = pair_of(kind) => {
            map(canonical_type(key.data_type()), canonical_type(value.data_type()))
        }
        _ => item_of(kind).map_or(Utf8, |item| DataType::new_list(canonical_type(item.data_type()), true)),
    }
}

/// The type to cast another program's arrays to, so that their text is not taken for `json`, nor their bytes for a
/// [`UUID`].
pub fn unreserved(kind: &DataType) -> DataType {
    use DataType::*;
    let child = |field: &FieldRef| Arc::new(Field::clone(field).with_data_type(unreserved(field.data_type())));
    match kind {
        LargeUtf8 => Utf8,
        FixedSizeBinary(_) => Binary,
        Dictionary(_, values) => unreserved(values),
        RunEndEncoded(_, values) => unreserved(values.data_type()),
        Struct(fields) => Struct(fields.iter().map(child).collect()),
        Map(entry, is_sorted) => Map(child(entry), *is_sorted),
        _ => item_of(kind).map_or_else(|| kind.clone(), |item| List(child(item))),
    }
}

/// A map is a list of its entries.
pub fn item_of(kind: &DataType) -> Option<&FieldRef> {
    use DataType::*;
    match kind {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) | Map(item, _) => {
            Some(item)
        }
        _ => None,
    }
}

/// The key and the value of a map.
pub fn pair_of(kind: &DataType) -> Option<(&FieldRef, &FieldRef)> {
    match kind {
        DataType::Map(entry, _) if let DataType::Struct(pair) = entry.data_type() => pair.first().zip(pair.get(1)),
        _ => None,
    }
}

/// The type for a column that is `one` in some files and `other` in the rest: it has the nested fields of both, and
/// the wider number or time. Where no type holds both, it is `one`.
pub fn wider(one: &DataType, other: &DataType) -> DataType {
    use DataType::*;
    match (one, other) {
        _ if one == other => one.clone(),
        (Struct(one), Struct(other)) => {
            let mut fields: Vec<Field> = one.iter().map(|field| Field::clone(field)).collect();
            for field in other {
                match find(one, field.name()) {
                    Ok(Some(index)) => {
                        let kind = wider(fields[index].data_type(), field.data_type());
                        fields[index].set_data_type(kind);
                    }
                    _ => fields.push(Field::clone(field).with_nullable(true)),
                }
            }
            Struct(fields.into())
        }
        (List(one), List(other)) => DataType::new_list(wider(one.data_type(), other.data_type()), true),
        _ if let (Some(one), Some(other)) = (pair_of(one), pair_of(other)) => {
            map(wider(one.0.data_type(), other.0.data_type()), wider(one.1.data_type(), other.1.data_type()))
        }
        (Int32, Int64 | Float64)
        | (Float32, Float64)
        | (LargeUtf8, Utf8)
        | (Date32, Timestamp(..))
        | (Timestamp(..), Timestamp(TimeUnit::Nanosecond, _)) => other.clone(),
        (&Decimal128(digits, scale @ 0..), &Decimal128(other_digits, other_scale @ 0..)) => {
            let whole = digits.saturating_sub(scale as u8).max(other_digits.saturating_sub(other_scale as u8));
            let scale = scale.max(other_scale);
            match whole + scale as u8 {
                digits @ ..=DECIMAL128_MAX_PRECISION => Decimal128(digits, scale),
                _ => one.clone(),
            }
        }
        _ => one.clone(),
    }
}

/// The field of exactly this name, or else the one that is loosely the same.
pub fn find(fields: &Fields, name: &str) -> Result<Option<usize>> {
    if let Some((index, _)) = fields.find(name) {
        return Ok(Some(index));
    }
    let loose = loose_name(name);
    let mut alike = fields.iter().enumerate().filter(|(_, field)| loose_name(field.name()) == loose);
    match (alike.next(), alike.next()) {
        (Some((_, one)), Some((_, other))) => {
            let (one, other) = (one.name(), other.name());
            Err(Error::fatal(format_args!("`{name}` could be `{one}` or `{other}`: spell it exactly")))
        }
        (only, _) => Ok(only.map(|(index, _)| index)),
    }
}

/// `list` with no item that belongs to no row, as a slice or a null leaves behind: nobody could be blamed for it.
pub(super) fn compact(list: ListArray) -> Result<ListArray> {
    let shown = list.offsets().lengths().enumerate().filter(|(row, _)| list.is_valid(*row));
    if shown.map(|(_, length)| length).sum::<usize>() == list.values().len() {
        return Ok(list);
    }
    let rows: UInt32Array = (0..list.len()).map(|row| list.is_valid(row).then_some(row as u32)).collect();
    Ok(take(&list, &rows, None)?.as_list().clone())
}

/// Any array that has an [item](item_of).
pub(super) fn plain_list(array: &dyn Array) -> Result<ListArray> {
    let item = item_of(array.data_type()).ok_or_else(|| Error::fatal("expected an array"))?.clone();
    Ok(match array.as_map_opt() {
        Some(map) => {
            ListArray::try_new(item, map.offsets().clone(), Arc::new(map.entries().clone()), map.nulls().cloned())?
        }
        None => cast(array, &DataType::List(item))?.as_list().clone(),
    })
}

/// The type in which a UUID comes: it is its 16 bytes as `bytes`, and its usual spelling as `text`. A reader must first
/// make `Binary` of any other 16 bytes.
pub const UUID: DataType = DataType::FixedSizeBinary(16);

pub(super) fn uuid_text(bytes: &[u8]) -> String {
    let hex = format!("{:032x}", bytes.iter().fold(0, |bits: u128, byte| bits << 8 | u128::from(*byte)));
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}
