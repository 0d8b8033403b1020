//! Queries over rows that change, in whole pipelines. `scripts/commits` judges random ones against DuckDB.

mod answers;
mod edits;
mod failures;
mod retention;
mod size;

use std::io::Write;

use serde_json::{Value, json};

use crate::project::{Project, assert_has};
use crate::queries::*;

/// A pipeline whose source `log` becomes the updating stream `t`. The query `q` has its result in `q.jsonl`, and its
/// changelog in `changes.jsonl`.
fn over_table(query: &str) -> Value {
    let schema = json!({"op": "text", "id": "bigint", "k": "text", "n": "bigint", "x": "double", "ts": "timestamp"});
    json!({
        "state": "state",
        "checkpoint": {"interval": "1h"},
        "sources": {"log": {"type": "file", "path": "log.jsonl", "schema": schema}},
        "processors": {
            "t": {"type": "upsert", "input": "log", "key": "id", "op": "op"},
            "q": {"type": "sql", "query": query},
        },
        "sinks": {
            "out": {"type": "file", "input": "q", "path": "q.jsonl"},
            "changes": {"type": "file", "input": "q", "path": "changes.jsonl", "changelog": true},
        },
    })
}

fn append(project: &Project, rows: impl IntoIterator<Item = Value>) {
    let mut log = std::fs::File::options().create(true).append(true).open(project.path("log.jsonl")).unwrap();
    log.write_all(lines(rows).as_bytes()).unwrap();
}

/// Runs the pipeline on further rows, and gives its result.
#[track_caller]
fn after(project: &Project, rows: impl IntoIterator<Item = Value>) -> Vec<String> {
    append(project, rows);
    project.exits(0, "run p.yaml");
    written(project, "q")
}

fn delete(id: i64) -> Value {
    json!({"op": "delete", "id": id})
}

#[test]
fn the_example_keeps_its_report_up_to_date() {
    let (project, example) = (Project::new(""), concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/revenue"));
    for name in ["pipeline.yaml", "orders.jsonl", "customers.csv"] {
        std::fs::copy(format!("{example}/{name}"), project.path(name)).unwrap();
    }
    // The guide shows the result before and after one more change.
    let guide = std::fs::read_to_string(format!("{example}/../../docs/reports.md")).unwrap();
    let change = guide.split_once("$ echo '").unwrap().1.split_once('\'').unwrap().0;
    let mut results = Vec::new();
    for more in ["", change] {
        project.write("orders.jsonl", project.read("orders.jsonl") + more);
        project.exits(0, "run pipeline.yaml");
        results.push(project.read("out/revenue.csv"));
    }
    assert!(results[0] != results[1] && results.iter().all(|result| guide.contains(result)), "{results:?}");
}
