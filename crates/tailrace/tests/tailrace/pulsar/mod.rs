//! The binary against a Pulsar broker, with Apache's Python client on the other side.

mod conformance;
mod options;
mod reading;
mod security;
mod subscription;
mod writing;

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::ops::Range;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use tailrace_servers::{unique_name, variable};

use crate::project::{Project, assert_has, rows};
use crate::running::{Running, dead_letters, pipeline, with};

/// The shared broker, and a `peer.py` that is connected to it.
struct Pulsar {
    url: String,
    token: String,
    peer: RefCell<(Child, BufReader<ChildStdout>)>,
}

impl Pulsar {
    fn shared() -> Option<Self> {
        let get = |name| variable("pulsar", name);
        let (url, token, admin_url) = (get("PULSAR_URL")?, get("PULSAR_TOKEN")?, get("PULSAR_ADMIN_URL")?);
        let mut python = Command::new(get("PULSAR_PYTHON")?);
        python.args(["-c", include_str!("peer.py"), &url, &admin_url, &token]);
        let mut child = python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        Some(Self { url, token, peer: RefCell::new((child, answers)) })
    }

    fn call(&self, call: Value) -> Value {
        let ((child, answers), mut answer) = (&mut *self.peer.borrow_mut(), String::new());
        child.stdin.as_ref().unwrap().write_all(format!("{call}\n").as_bytes()).unwrap();
        answers.read_line(&mut answer).unwrap();
        serde_json::from_str(&answer).expect("peer.py answers")
    }

    /// `path` starts with a topic's name.
    fn admin(&self, method: &str, path: &str, body: Value) -> Value {
        self.call(json!(["admin", method, path, body]))
    }

    /// Creates a topic whose subscription `keep` holds all its messages.
    fn create(&self, topic: &str, partitions: u32) {
        match partitions {
            0 => self.admin("PUT", topic, Value::Null),
            _ => self.admin("PUT", &format!("{topic}/partitions"), partitions.into()),
        };
        self.admin("PUT", &format!("{topic}/subscription/keep"), Value::Null);
    }

    fn topic(&self, partitions: u32) -> String {
        let topic = unique_name();
        self.create(&topic, partitions);
        topic
    }

    /// `options` are those of the client's producer.
    fn produce(&self, topic: &str, messages: impl IntoIterator<Item = Value>, options: Value) {
        self.call(json!(["produce", topic, Value::from_iter(messages), options]));
    }

    fn read(&self, topic: &str) -> Vec<Value> {
        serde_json::from_value(self.call(json!(["read", topic]))).unwrap()
    }

    fn operator(&self, topic: &str) -> Value {
        json!({"type": "pulsar", "url": self.url, "token": self.token, "topic": topic})
    }

    /// A pipeline from the column `n` of a topic, up to its end, to the file `out.jsonl`.
    fn reading(&self, topic: &str, options: Value) -> Project {
        let source = with(self.operator(topic), json!({"schema": {"n": "bigint"}, "until": "end"}));
        pipeline(with(source, options), json!({"type": "file", "path": "out.jsonl"}))
    }
}

impl Drop for Pulsar {
    fn drop(&mut self) {
        let (child, _) = self.peer.get_mut();
        drop(child.kill().and_then(|()| child.wait()));
    }
}

fn numbered(numbers: Range<i64>) -> impl Iterator<Item = Value> {
    numbers.map(|n| json!({"payload": json!({"n": n}).to_string()}))
}

/// Batches of this many messages, but for the last.
fn batches(count: u32) -> Value {
    json!({"batching_enabled": true, "batching_max_messages": count, "batching_max_publish_delay_ms": 60_000})
}

/// The whole lines of `out.jsonl`.
fn written(project: &Project) -> Vec<Value> {
    let text = std::fs::read_to_string(project.path("out.jsonl")).unwrap_or_default();
    rows(text.rsplit_once('\n').unwrap_or_default().0)
}

fn numbers(project: &Project) -> Vec<i64> {
    written(project).iter().map(|row| row["n"].as_i64().unwrap()).collect()
}

fn sorted(mut numbers: Vec<i64>) -> Vec<i64> {
    numbers.sort_unstable();
    numbers
}
