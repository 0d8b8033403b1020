//! The types that columns are converted to, for the fields of a message.

use arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};
use tailrace_core::convert::{find, item_of, pair_of};
use tailrace_core::schema::{json, map, timestamp, timestamp_nanos};

use crate::protobuf::known::{DURATION, Known, is_json, is_json_member};
use crate::protobuf::schema;

/// Each field's type depends on its column's, which also keeps a message within itself finite.
pub(super) fn fields(message: &MessageDescriptor, columns: &Fields) -> Fields {
    let target = |field: FieldDescriptor| {
        let column = find(columns, field.name()).ok().flatten().map(|index| columns[index].data_type());
        Field::new(field.name(), of_field(&field, column.unwrap_or(&DataType::Null)), !field.is_required())
    };
    message.fields().map(target).collect()
}

fn of_field(field: &FieldDescriptor, column: &DataType) -> DataType {
    match field.kind() {
        kind if !field.is_list() && !field.is_map() => of_value(&kind, column),
        _ if *column == json() && is_json_member(field) => json(),
        Kind::Message(entry) if field.is_map() => {
            let (key, value) = match pair_of(column) {
                Some((key, value)) => (key.data_type(), value.data_type()),
                None => (&DataType::Null, &DataType::Null),
            };
            let (key_kind, value_kind) = (entry.map_entry_key_field().kind(), entry.map_entry_value_field().kind());
            map(of_value(&key_kind, key), of_value(&value_kind, value))
        }
        kind => DataType::new_list(of_value(&kind, item_of(column).map_or(&DataType::Null, |it| it.data_type())), true),
    }
}

fn of_value(kind: &Kind, column: &DataType) -> DataType {
    // A decimal is written as its text.
    let text = || if matches!(column, DataType::Decimal128(..)) { column.clone() } else { DataType::Utf8 };
    match kind {
        Kind::Bool => DataType::Boolean,
        Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => DataType::Int32,
        Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => DataType::Int64,
        Kind::Uint32 | Kind::Fixed32 => DataType::UInt32,
        Kind::Uint64 | Kind::Fixed64 => DataType::UInt64,
        Kind::Float => DataType::Float32,
        Kind::Double => DataType::Float64,
        Kind::String => text(),
        Kind::Bytes => DataType::Binary,
        Kind::Enum(_) if column.is_numeric() => DataType::Int32,
        Kind::Enum(_) => DataType::Utf8,
        Kind::Message(message) => match (column, Known::of(message)) {
            (DataType::Struct(columns), _) if !is_json(message) => DataType::Struct(fields(message, columns)),
            (DataType::Timestamp(TimeUnit::Nanosecond, _), Some(Known::Timestamp)) => timestamp_nanos(),
            (_, Some(Known::Timestamp)) => timestamp(),
            (_, Some(Known::Duration)) => DURATION,
            (_, Some(Known::Date)) => DataType::Date32,
            (_, Some(Known::TimeOfDay)) => DataType::Time64(TimeUnit::Microsecond),
            (_, Some(Known::Decimal)) => text(),
            (_, Some(Known::Wrapper(inner))) => of_value(&inner.kind(), column),
            (DataType::LargeUtf8 | DataType::Null, None) => json(),
            (_, None) if is_json(message) => json(),
            // The column does not fit, and the error shows what would.
            (_, None) => DataType::Struct(schema::columns(message, true).unwrap_or_default()),
        },
    }
}
