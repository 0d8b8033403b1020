//! What an event holds around its row.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray, StructArray};
use arrow::buffer::NullBuffer;
use serde_json::{Value, json};
use tailrace_core::Result;

use super::{Origin, batch};

/// The Connect schema of events whose rows have the schema `row`. Consumers know it by the end of its name.
pub(super) fn schema(origin: &Origin, row: &Value) -> Value {
    let field = |name: &str, kind: &str, optional: bool| json!({"type": kind, "optional": optional, "field": name});
    let image = |name: &str| {
        let mut image = row.clone();
        (image["optional"], image["field"]) = (true.into(), name.into());
        image
    };
    let source = [
        field("connector", "string", false),
        field("name", "string", false),
        field("ts_ms", "int64", false),
        field("schema", "string", true),
        field("table", "string", true),
    ];
    let source =
        json!({"type": "struct", "fields": source, "optional": false, "name": "tailrace.Source", "field": "source"});
    let fields = [image("before"), image("after"), source, field("op", "string", false), field("ts_ms", "int64", true)];
    json!({"type": "struct", "fields": fields, "optional": false, "name": origin.schema_name("Envelope"), "version": 1})
}

/// The events of `rows`, in the columns of [`schema`]. The event of a row whose `op` failed is never written.
pub(super) fn payloads(origin: &Origin, rows: RecordBatch, ops: &[Result<&str>]) -> Result<RecordBatch> {
    let (count, ops) = (rows.num_rows(), Vec::from_iter(ops.iter().map(|op| *op.as_ref().unwrap_or(&"t"))));
    let image = |has_it: fn(&str) -> bool| -> Result<ArrayRef> {
        let (fields, arrays) = (rows.schema_ref().fields().clone(), rows.columns().to_vec());
        let nulls = NullBuffer::from_iter(ops.iter().map(|op| has_it(op)));
        Ok(Arc::new(StructArray::try_new_with_length(fields, arrays, Some(nulls), count)?))
    };
    let text = |text: Option<&str>| Arc::new(StringArray::from_iter(std::iter::repeat_n(text, count))) as ArrayRef;
    let now: ArrayRef = Arc::new(Int64Array::from_value(chrono::Utc::now().timestamp_millis(), count));
    let named =
        |columns: [(&str, ArrayRef); 5]| batch(columns.map(|(name, array)| (name.to_owned(), array)).into(), count);
    let source = named([
        ("connector", text(Some("tailrace"))),
        ("name", text(Some(origin.name()))),
        ("ts_ms", now.clone()),
        ("schema", text(origin.table.as_ref().map(|name| &*name.schema))),
        ("table", text(origin.table.as_ref().map(|name| &*name.table))),
    ])?;
    named([
        ("before", image(|op| op == "d")?),
        ("after", image(|op| !matches!(op, "d" | "t"))?),
        ("source", Arc::new(StructArray::from(source))),
        ("op", Arc::new(StringArray::from_iter_values(&ops))),
        ("ts_ms", now),
    ])
}
