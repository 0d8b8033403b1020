//! The Avro schemas of format 2's manifests and manifest lists. Other readers find each field by its id.

use serde_json::{Value, json};

use crate::spec::partition::PartitionField;
use crate::spec::schema::Type;
use crate::spec::value::decimal_bytes;

fn required(id: i32, name: &str, kind: impl Into<Value>) -> Value {
    json!({"name": name, "type": kind.into(), "field-id": id})
}

fn optional(id: i32, name: &str, kind: impl Into<Value>) -> Value {
    json!({"name": name, "type": ["null", kind.into()], "default": null, "field-id": id})
}

fn record(name: &str, fields: impl IntoIterator<Item = Value>) -> Value {
    json!({"type": "record", "name": name, "fields": Value::from_iter(fields)})
}

fn list(element_id: i32, items: impl Into<Value>) -> Value {
    json!({"type": "array", "items": items.into(), "element-id": element_id})
}

/// A map from field ids. The id of its values follows that of its keys.
fn by_id(key_id: i32, values: &str) -> Value {
    let pair = [required(key_id, "key", "int"), required(key_id + 1, "value", values)];
    json!({"type": "array", "logicalType": "map", "items": record(&format!("k{key_id}_v{}", key_id + 1), pair)})
}

pub fn manifest_list() -> Value {
    let summary = [
        required(509, "contains_null", "boolean"),
        optional(518, "contains_nan", "boolean"),
        optional(510, "lower_bound", "bytes"),
        optional(511, "upper_bound", "bytes"),
    ];
    let fields = [
        required(500, "manifest_path", "string"),
        required(501, "manifest_length", "long"),
        required(502, "partition_spec_id", "int"),
        required(517, "content", "int"),
        required(515, "sequence_number", "long"),
        required(516, "min_sequence_number", "long"),
        required(503, "added_snapshot_id", "long"),
        required(504, "added_files_count", "int"),
        required(505, "existing_files_count", "int"),
        required(506, "deleted_files_count", "int"),
        required(512, "added_rows_count", "long"),
        required(513, "existing_rows_count", "long"),
        required(514, "deleted_rows_count", "long"),
        optional(507, "partitions", list(508, record("r508", summary))),
        optional(519, "key_metadata", "bytes"),
    ];
    record("manifest_file", fields)
}

pub fn manifest(partition: &[(&PartitionField, Type)]) -> Value {
    let partition = partition.iter().map(|(field, kind)| {
        let mut written = optional(field.field_id, &avro_name(&field.name), primitive(field.field_id, kind));
        if written["name"] != field.name {
            written["iceberg-field-name"] = field.name.as_str().into();
        }
        written
    });
    let file = [
        required(134, "content", "int"),
        required(100, "file_path", "string"),
        required(101, "file_format", "string"),
        required(102, "partition", record("r102", partition)),
        required(103, "record_count", "long"),
        required(104, "file_size_in_bytes", "long"),
        optional(108, "column_sizes", by_id(117, "long")),
        optional(109, "value_counts", by_id(119, "long")),
        optional(110, "null_value_counts", by_id(121, "long")),
        optional(137, "nan_value_counts", by_id(138, "long")),
        optional(125, "lower_bounds", by_id(126, "bytes")),
        optional(128, "upper_bounds", by_id(129, "bytes")),
        optional(131, "key_metadata", "bytes"),
        optional(132, "split_offsets", list(133, "long")),
        optional(135, "equality_ids", list(136, "int")),
        optional(140, "sort_order_id", "int"),
        optional(143, "referenced_data_file", "string"),
    ];
    let fields = [
        required(0, "status", "int"),
        optional(1, "snapshot_id", "long"),
        optional(3, "sequence_number", "long"),
        optional(4, "file_sequence_number", "long"),
        required(2, "data_file", record("r2", file)),
    ];
    record("manifest_entry", fields)
}

/// `name` in the characters that Avro allows.
pub fn avro_name(name: &str) -> String {
    let spell = |(index, letter): (usize, char)| match letter {
        '0'..='9' if index == 0 => format!("_{letter}"),
        _ if letter.is_ascii_alphanumeric() || letter == '_' => letter.to_string(),
        _ => format!("_x{:X}", u32::from(letter)),
    };
    name.chars().enumerate().map(spell).collect()
}

fn primitive(field_id: i32, kind: &Type) -> Value {
    let name = format!("fixed_{field_id}");
    let timestamp = |unit: &str, is_utc: bool| json!({"type": "long", "logicalType": unit, "adjust-to-utc": is_utc});
    match kind {
        Type::Decimal(precision, scale) => json!({
            "type": "fixed", "name": name, "size": decimal_bytes(*precision),
            "logicalType": "decimal", "precision": precision, "scale": scale,
        }),
        Type::Date => json!({"type": "int", "logicalType": "date"}),
        Type::Time => json!({"type": "long", "logicalType": "time-micros"}),
        Type::Timestamp | Type::Timestamptz => timestamp("timestamp-micros", *kind == Type::Timestamptz),
        Type::TimestampNs | Type::TimestamptzNs => timestamp("timestamp-nanos", *kind == Type::TimestamptzNs),
        Type::Uuid => json!({"type": "fixed", "name": name, "size": 16, "logicalType": "uuid"}),
        Type::Fixed(size) => json!({"type": "fixed", "name": name, "size": size}),
        Type::Binary => "bytes".into(),
        // Avro has the same names for the others.
        _ => kind.to_string().into(),
    }
}
