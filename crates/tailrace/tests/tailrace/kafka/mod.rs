//! The binary against a real broker.

mod crashes;
mod options;
mod reading;
mod security;
mod writing;

use std::fs::File;
use std::ops::Range;
use std::process::Child;

use rdkafka::Message;
use serde_json::{Value, json};
use tailrace_servers::kafka::{Kafka, eventually};

use crate::project::{Project, rows};

/// A pipeline from the source `in` to the sink `out`.
fn pipeline(source: Value, mut sink: Value) -> Project {
    sink["input"] = "in".into();
    let checkpoint = json!({"interval": "100ms"});
    Project::new(
        json!({"state": "state", "checkpoint": checkpoint, "sources": {"in": source}, "sinks": {"out": sink}})
            .to_string(),
    )
}

fn with(mut options: Value, more: Value) -> Value {
    options.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    options
}

fn operator(kafka: &Kafka, topic: &str) -> Value {
    json!({"type": "kafka", "brokers": kafka.0, "topic": topic})
}

/// A source of the column `n` that ends.
fn source(kafka: &Kafka, topic: &str) -> Value {
    with(operator(kafka, topic), json!({"schema": {"n": "bigint"}, "until": "end"}))
}

fn stdout() -> Value {
    json!({"type": "stdout"})
}

/// Messages of the column `n`, dealt out to so many partitions.
fn numbered(numbers: Range<i64>, partitions: i64) -> impl Iterator<Item = (i32, String)> {
    numbers.map(move |n| ((n % partitions) as i32, json!({"n": n}).to_string()))
}

fn sorted(rows: impl IntoIterator<Item = Value>) -> Vec<i64> {
    let mut numbers: Vec<_> = rows.into_iter().map(|row| row["n"].as_i64().unwrap()).collect();
    numbers.sort_unstable();
    numbers
}

#[track_caller]
fn printed(project: &Project) -> Vec<i64> {
    sorted(rows(&project.exits(0, "run p.yaml").stdout))
}

fn committed(kafka: &Kafka, topic: &str) -> Vec<i64> {
    sorted(kafka.committed(topic).iter().map(|message| serde_json::from_slice(message.payload().unwrap()).unwrap()))
}

fn dead_letters(project: &Project) -> Vec<Value> {
    rows(&project.exits(0, "dead-letters list p.yaml").stdout)
}

/// A run whose output is in the files `stdout` and `stderr`. Dropping it kills it.
struct Running<'a>(&'a Project, Child);

impl<'a> Running<'a> {
    fn start(project: &'a Project, arguments: &str) -> Self {
        let file = |name| File::create(project.path(name)).unwrap();
        Self(project, project.command(arguments).stdout(file("stdout")).stderr(file("stderr")).spawn().unwrap())
    }

    /// Waits until `holds`, all the while that the run goes on.
    #[track_caller]
    fn until(&mut self, what: &str, mut holds: impl FnMut() -> bool) {
        eventually(what, || {
            assert_eq!(self.1.try_wait().unwrap(), None, "{}", self.0.read("stderr"));
            holds()
        });
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        drop(self.1.kill().and_then(|()| self.1.wait()));
        if std::thread::panicking() {
            eprintln!("{}", self.0.read("stderr"));
        }
    }
}
