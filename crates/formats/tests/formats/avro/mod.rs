//! Avro, with bytes that are put together here as the specification has them.

mod column_types;
mod containers;
mod following;
mod messages;
mod resolution;
mod schemas;
mod types;
mod writing;

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use futures::executor::block_on;
use serde_json::{Value, json};
use tailrace_core::framing::Reader;
use tailrace_core::{Frames, PlanError, Planning, Registry};
use tempfile::TempDir;

use crate::stream::{Read, assert_failed, columns, cut, frames, read, reader, show};

const MARKER: &[u8; 16] = b"0123456789abcdef";

fn long(value: i64) -> Vec<u8> {
    let zigzag = if value < 0 { -2 * i128::from(value) - 1 } else { 2 * i128::from(value) };
    let groups = (1..10).take_while(|group| zigzag >> (7 * group) > 0).count();
    (0..=groups).map(|group| (zigzag >> (7 * group)) as u8 & 0x7f | u8::from(group < groups) << 7).collect()
}

fn sized(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [&long(bytes.as_ref().len() as i64), bytes.as_ref()].concat()
}

/// A record called `R`. Each field is its type, or a map with its `type` and more.
fn record(fields: Value) -> Value {
    let fields = fields.as_object().unwrap().iter().map(|(name, field)| {
        let is_field = field.get("default").is_some() || field.get("aliases").is_some();
        let mut field = if is_field && field.get("name").is_none() { field.clone() } else { json!({"type": field}) };
        field["name"] = name.as_str().into();
        field
    });
    json!({"type": "record", "name": "R", "fields": Value::from_iter(fields)})
}

fn logical(kind: &str, name: &str) -> Value {
    json!({"type": kind, "logicalType": name})
}

fn header(schema: &Value, codec: &str) -> Vec<u8> {
    let entries = [sized("avro.schema"), sized(schema.to_string()), sized("avro.codec"), sized(codec)].concat();
    [b"Obj\x01", &long(2)[..], &entries, &[0], MARKER].concat()
}

fn block(records: &[Vec<u8>]) -> Vec<u8> {
    [long(records.len() as i64), sized(records.concat()), MARKER.to_vec()].concat()
}

fn container(schema: &Value, records: &[Vec<u8>]) -> Vec<u8> {
    [header(schema, "null"), block(records)].concat()
}

/// A folder of `.avsc` files.
struct Schemas(TempDir);

impl Schemas {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// Gives the file's path.
    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.0.path().join(name);
        std::fs::write(&path, content).unwrap();
        path.to_str().unwrap().to_owned()
    }

    fn add(&self, schema: &Value) -> String {
        self.write(&format!("{}.avsc", self.0.path().read_dir().unwrap().count()), schema.to_string())
    }

    /// The columns of a source whose `schema` is this file.
    fn columns(&self, name: &str) -> Result<SchemaRef, PlanError> {
        let (registry, mut input) = (tailrace_formats::register(Registry::default()), Arc::new(Schema::empty()));
        Planning::new(&registry, self.0.path(), &mut input).columns(&name.into())
    }
}

fn columns_of(schema: &Value) -> SchemaRef {
    let schemas = Schemas::new();
    schemas.columns(&schemas.add(schema)).unwrap()
}

fn avro() -> Reader {
    reader(json!("avro"))
}

/// The format with this for its `schema`.
fn avro_of(schema: &Value) -> Reader {
    let schemas = Schemas::new();
    reader(json!({"type": "avro", "schema": schemas.add(schema)}))
}

/// Failures are numbered from 1, as in a file.
fn read_messages(reader: &Reader, schema: &SchemaRef, messages: &[Vec<u8>]) -> Read {
    let decoded = block_on(reader.format().decoder(schema).unwrap().decode(&Frames::from_iter(messages))).unwrap();
    let failed = decoded.failed.iter().map(|(at, error)| format!("{}: {error}", at + 1)).collect();
    Read { rows: show(&decoded.rows), failed, batches: vec![decoded.rows] }
}

fn inferred(files: &[&[u8]]) -> SchemaRef {
    let chunks = files.iter().flat_map(|file| cut(&avro(), None, None, [*file], 1000).unwrap().0);
    avro().format().infer(&Vec::from_iter(chunks.map(|chunk| frames(&chunk).clone()))).unwrap()
}
