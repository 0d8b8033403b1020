//! The binary against sockets.

pub mod kills;
mod options;
mod syslog;
mod tcp_sink;
mod tcp_source;
pub mod tls;
mod udp;

use std::ops::Range;

use serde_json::{Value, json};

use crate::project::{Project, rows};
use crate::running::{Running, dead_letters, pipeline, with};

/// A pipeline from this source, of the column `n` unless it has a `schema`, to a file.
pub fn reading(source: Value) -> Project {
    pipeline(with(json!({"schema": {"n": "bigint"}}), source), json!({"type": "file", "path": "out.jsonl"}))
}

/// A pipeline from endless numbered rows to this sink.
pub fn sending(sink: Value) -> Project {
    pipeline(json!({"type": "generate", "max_rate": 500}), sink)
}

/// A pipeline from these JSON lines to this sink.
pub fn sending_lines(schema: Value, lines: &str, sink: Value) -> Project {
    let project = pipeline(json!({"type": "file", "path": "in.jsonl", "schema": schema}), sink);
    project.write("in.jsonl", lines);
    project
}

pub fn start(project: &Project) -> Running<'_> {
    Running::start(project, "run p.yaml")
}

#[track_caller]
pub fn listening(project: &Project) -> Running<'_> {
    let mut run = start(project);
    run.says("listening on");
    run
}

pub fn numbered(numbers: Range<i64>) -> String {
    numbers.map(|n| format!("{{\"n\":{n}}}\n")).collect()
}

/// The rows of the lines that are whole.
pub fn whole_rows(bytes: &[u8]) -> Vec<Value> {
    rows(str::from_utf8(&bytes[..bytes.iter().rposition(|byte| *byte == b'\n').unwrap_or(0)]).unwrap())
}

pub fn numbers(bytes: &[u8]) -> Vec<i64> {
    whole_rows(bytes).iter().map(|row| row["n"].as_i64().unwrap()).collect()
}

/// The numbers in the file of [`reading`].
pub fn written(project: &Project) -> Vec<i64> {
    numbers(&std::fs::read(project.path("out.jsonl")).unwrap_or_default())
}

/// Waits until the file of [`reading`] has as many rows as `expected`, which they must be.
#[track_caller]
pub fn arrive(project: &Project, run: &mut Running, expected: Range<i64>) {
    run.until(&format!("{expected:?} are written"), || written(project).len() >= expected.clone().count());
    assert_eq!(written(project), Vec::from_iter(expected));
}

/// One field of each dead letter.
pub fn dead(project: &Project, field: &str) -> Vec<String> {
    dead_letters(project).iter().map(|letter| letter[field].as_str().unwrap().to_owned()).collect()
}

#[track_caller]
pub fn assert_promises(project: &Project, guarantee: &str) {
    crate::project::assert_has(&project.exits(0, "check p.yaml").stdout, &[guarantee]);
}

/// What is lost may leave gaps, but nothing comes twice or out of turn.
#[track_caller]
pub fn assert_rising(numbers: &[i64]) {
    assert_eq!(numbers.windows(2).find(|pair| pair[0] >= pair[1]), None);
}
