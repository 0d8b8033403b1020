//! Python functions in queries.

mod batches;
mod children;
mod planning;
mod rows;
mod updates;

use serde_json::{Value, json};

use crate::project::{Project, assert_has, rows};
use crate::running::{Running, dead_letters, with};

/// A pipeline that runs `query` over the rows of `t`. Each of `functions` has its further options, and is in `code`.
fn project(code: &str, functions: Value, query: &str, input: &[Value]) -> Project {
    let own = |(name, more): (&String, &Value)| {
        (name.clone(), with(json!({"type": "python", "path": "udfs.py"}), more.clone()))
    };
    let project = Project::new(
        json!({
            "functions": Value::from_iter(functions.as_object().unwrap().iter().map(own)),
            "sources": {"t": {"type": "file", "path": "in.jsonl"}},
            "processors": {"q": {"type": "sql", "query": query}},
            "sinks": {"out": {"type": "file", "input": "q", "path": "out.jsonl"}},
        })
        .to_string(),
    );
    project.write("udfs.py", code);
    project.write("in.jsonl", lines(input));
    project
}

fn lines(rows: &[Value]) -> String {
    rows.iter().map(|row| format!("{row}\n")).collect()
}

/// Rows with the one column `n`, from 0.
fn numbers(count: i64) -> Vec<Value> {
    (0..count).map(|n| json!({"n": n})).collect()
}

#[track_caller]
fn results(project: &Project) -> Vec<Value> {
    project.exits(0, "run p.yaml --workers 2");
    rows(&project.read("out.jsonl"))
}

fn column(rows: &[Value], name: &str) -> Value {
    rows.iter().map(|row| row[name].clone()).collect()
}

/// Each dead letter as its position and its error.
fn failures(project: &Project) -> Vec<String> {
    let words = |letter: &Value| format!("{} {}", letter["position"], letter["error"].as_str().unwrap());
    dead_letters(project).iter().map(words).collect()
}
