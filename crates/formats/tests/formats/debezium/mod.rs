//! Debezium's events in JSON. The binary's tests have those of Debezium itself, and Avro.

mod events;
mod values;
mod writing;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::executor::block_on;
use serde_json::{Value, json};
use tailrace_core::format::{Decoded, Format};
use tailrace_core::{Frames, schema};

use crate::stream::{Read, assert_failed, columns, reader, show};

fn format(mut options: Value) -> std::sync::Arc<dyn Format> {
    options["type"] = "debezium".into();
    reader(options).format().clone()
}

fn insert(row: Value) -> Value {
    json!({"before": null, "after": row, "op": "c"})
}

/// An insert with its schema. `fields` has each field's name and Connect schema.
fn typed(fields: Value, row: Value) -> Value {
    let field = |(name, schema): (&String, &Value)| {
        let mut field = if schema.is_string() { json!({"type": schema}) } else { schema.clone() };
        field["field"] = name.as_str().into();
        field
    };
    let after = json!({"type": "struct", "fields": Value::from_iter(fields.as_object().unwrap().iter().map(field)), "field": "after"});
    json!({"schema": {"type": "struct", "fields": [after]}, "payload": insert(row)})
}

fn frames_of(events: &[Value]) -> Frames {
    events.iter().map(Value::to_string).collect()
}

fn decode(format: &dyn Format, columns: &SchemaRef, metadata: &[&str], frames: &Frames) -> Decoded {
    let mut decoder = format.source_decoder(columns, metadata).unwrap();
    decoder.follow_columns();
    block_on(decoder.decode(frames)).unwrap()
}

/// The rows, each followed by its metadata. Failures are numbered from 1.
fn shown(decoded: Decoded) -> Read {
    let (schema, arrays) = (decoded.rows.schema(), decoded.rows.columns().to_vec());
    let columns = schema.fields().iter().map(|field| field.name().as_str()).zip(arrays);
    let rows = RecordBatch::try_from_iter(columns.chain(decoded.metadata)).unwrap();
    let failed = decoded.failed.iter().map(|(at, error)| format!("{}: {error}", at + 1)).collect();
    Read { rows: show(&rows), failed, batches: vec![decoded.rows] }
}
