//! The binary against Mosquitto.

mod options;
mod outages;
mod reading;
mod security;
mod writing;

use std::collections::BTreeSet;
use std::ops::Range;

use serde_json::{Value, json};
use tailrace_servers::mqtt::{Mosquitto, Subscriber};

use crate::project::{Project, assert_has, rows};
use crate::running::{Running, dead_letters, pipeline, with};

const VERSIONS: [&str; 2] = ["3.1.1", "5"];

fn operator(broker: &Mosquitto, topic: &str) -> Value {
    json!({"type": "mqtt", "url": broker.url(), "topic": topic})
}

/// A pipeline from a source of the column `n` to the file `out.jsonl`.
fn subscribing(broker: &Mosquitto, topic: &str, options: Value) -> Project {
    let source = with(with(operator(broker, topic), json!({"schema": {"n": "bigint"}})), options);
    pipeline(source, json!({"type": "file", "path": "out.jsonl"}))
}

/// A pipeline that writes these rows.
fn publishing(rows: impl IntoIterator<Item = Value>, sink: Value) -> Project {
    let project = pipeline(json!({"type": "file", "path": "in.jsonl"}), sink);
    project.write("in.jsonl", rows.into_iter().map(|row| format!("{row}\n")).collect::<String>());
    project
}

fn numbered(numbers: Range<i64>) -> impl Iterator<Item = String> {
    numbers.map(|n| json!({"n": n}).to_string())
}

/// The whole lines of `out.jsonl`, less the probes of [`subscribed`].
fn written(project: &Project) -> Vec<Value> {
    let text = std::fs::read_to_string(project.path("out.jsonl")).unwrap_or_default();
    rows(text.rsplit_once('\n').unwrap_or_default().0).into_iter().filter(|row| !row["n"].is_null()).collect()
}

fn numbers(project: &Project) -> Vec<i64> {
    written(project).iter().map(|row| row["n"].as_i64().unwrap()).collect()
}

/// Publishes a probe until one arrives.
fn subscribed(run: &mut Running, project: &Project, broker: &Mosquitto, topic: &str) {
    let probes =
        || std::fs::read_to_string(project.path("out.jsonl")).unwrap_or_default().matches("\"n\":null").count();
    let before = probes();
    run.until("it has subscribed", || {
        broker.publish(topic, ["{}".to_owned()]);
        probes() > before
    });
}

/// Starts a run, and waits until it has subscribed.
fn start<'a>(project: &'a Project, broker: &Mosquitto, topic: &str) -> Running<'a> {
    let mut run = Running::start(project, "run p.yaml");
    subscribed(&mut run, project, broker, topic);
    run
}

#[track_caller]
fn has_all(run: &mut Running, project: &Project, expected: Range<i64>) {
    run.until("all has arrived", || BTreeSet::from_iter(numbers(project)).into_iter().eq(expected.clone()));
}

fn received(broker: &Mosquitto, subscriber: &Subscriber) -> Vec<i64> {
    broker.received(subscriber).iter().map(|(_, payload)| rows(payload)[0]["n"].as_i64().unwrap()).collect()
}
