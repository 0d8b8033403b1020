//! Programs as operators, through the binary. The protocols' own tests are with the connectors.

mod sink;
mod storm;

use serde_json::{Value, json};

use crate::project::{Project, assert_has, rows};
use crate::running::{Running, dead_letters, kills, pipeline, with};

/// The source of `in.jsonl`, which [`write_numbers`] fills.
fn numbers(options: Value) -> Value {
    with(json!({"type": "file", "path": "in.jsonl", "schema": {"n": "bigint"}}), options)
}

fn write_numbers(project: &Project, count: i64) {
    project.write("in.jsonl", String::from_iter((0..count).map(|n| format!("{}\n", json!({"n": n})))));
}

/// The whole lines of a file that may be missing.
fn written(project: &Project, name: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(project.path(name)).unwrap_or_default();
    rows(text.rsplit_once('\n').map_or("", |(whole, _)| whole))
}

fn sorted<'a>(numbers: impl IntoIterator<Item = &'a Value>) -> Vec<i64> {
    let mut numbers = Vec::from_iter(numbers.into_iter().map(|n| n.as_i64().unwrap()));
    numbers.sort_unstable();
    numbers
}

fn column(project: &Project, name: &str) -> Vec<i64> {
    sorted(written(project, name).iter().map(|row| &row["n"]))
}
