//! The `debezium` format through the binary. The format's own tests have the values and the kinds of event.

mod files;
#[cfg(all(feature = "kafka", feature = "postgres", feature = "registry"))]
mod real;

use serde_json::{Value, json};

use crate::project::{Project, assert_has, rows};
use crate::running::{dead_letters, pipeline, with};

/// The rows of `out.jsonl` after a run, in the order of their ids.
#[track_caller]
fn table(project: &Project) -> Vec<Value> {
    project.exits(0, "run p.yaml");
    let mut found = rows(&project.read("out.jsonl"));
    found.sort_by_key(|row| row["id"].as_i64());
    found
}

fn result_file() -> Value {
    json!({"type": "file", "path": "out.jsonl"})
}
