//! Avro through the binary. The format's own tests have the types and the rules of resolution.

#[cfg(all(feature = "kafka", feature = "registry"))]
mod evolution;
mod files;
#[cfg(feature = "registry")]
pub mod registry;

use serde_json::{Value, json};

use crate::project::{Project, assert_has, rows};

/// A pipeline from the source `in` to the sink `out`.
fn pipeline(source: Value, mut sink: Value) -> String {
    sink["input"] = "in".into();
    json!({"state": "state", "sources": {"in": source}, "sinks": {"out": sink}}).to_string()
}

fn record(fields: Value) -> String {
    json!({"type": "record", "name": "Quote", "fields": fields}).to_string()
}

fn dead_letters(project: &Project) -> Vec<Value> {
    rows(&project.exits(0, "dead-letters list p.yaml").stdout)
}
