//! ONNX models in queries, with the `onnx` and `onnxruntime` packages of the `python3` on the `PATH`.

mod planning;
mod replacing;
mod scoring;

use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};
use tailrace_servers::skip;

use crate::project::{Project, assert_has, rows};
use crate::running::{dead_letters, example, with};

/// The weighted sum of two numbers.
const WEIGHTED: &str = "m (float[N, 2] x) => (float[N, 1] y) <float[2, 1] w = {0.5, 2.0}> { y = MatMul(x, w) }";

/// The example's models, and a pipeline that runs `query` over the rows of `t`. Its function `m` has these further options.
fn project(options: Value, query: &str, input: &[Value]) -> Project {
    let project = example("risk-model");
    let pipeline = json!({
        "checkpoint": {"interval": "100ms"},
        "functions": {"m": with(json!({"type": "onnx", "path": "m.onnx"}), options)},
        "sources": {"t": {"type": "file", "path": "in.jsonl"}},
        "processors": {"q": {"type": "sql", "query": query}},
        "sinks": {"out": {"type": "file", "input": "q", "path": "out.jsonl"}},
    });
    project.write("p.yaml", pipeline.to_string());
    project.write("in.jsonl", String::from_iter(input.iter().map(|row| format!("{row}\n"))));
    project
}

/// Runs `peer.py` in the project, or gives `None` if the test is to be skipped.
fn peer(project: &Project, arguments: &[&str]) -> Option<String> {
    static HAS_PACKAGES: LazyLock<bool> = LazyLock::new(|| {
        let finds = "from importlib.util import find_spec; assert find_spec('onnx') and find_spec('onnxruntime')";
        Command::new("python3").args(["-c", finds]).output().is_ok_and(|output| output.status.success())
    });
    if !*HAS_PACKAGES {
        skip("python3 lacks a package: pip install onnx onnxruntime");
        return None;
    }
    let mut python = Command::new("python3");
    python.args(["-c", include_str!("peer.py")]).args(arguments).current_dir(project.path(""));
    let output = python.env("ORT_DISABLE_TELEMETRY", "1").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Some(String::from_utf8(output.stdout).unwrap())
}

/// A project whose model is `graph`, in ONNX's own syntax.
fn with_model(graph: &str, query: &str, input: &[Value]) -> Option<Project> {
    let project = project(json!({}), query, input);
    peer(&project, &["build", "m.onnx", graph]).map(|_| project)
}

/// The column `v` of a run's results.
#[track_caller]
fn values(project: &Project) -> Value {
    project.exits(0, "run p.yaml --workers 2");
    rows(&project.read("out.jsonl")).iter().map(|row| row["v"].clone()).collect()
}
