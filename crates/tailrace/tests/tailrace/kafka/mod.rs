//! The binary against a real broker.

#[cfg(feature = "postgres")]
mod backfill;
mod crashes;
mod example;
mod failover;
mod inference;
mod issuer;
mod lost_commits;
mod oauth;
mod options;
mod ranges;
mod reading;
mod routing;
mod security;
#[cfg(feature = "postgres")]
mod tables;
mod updates;
mod writing;

use std::ops::Range;

use rdkafka::Message;
use serde_json::{Value, json};
use tailrace_servers::kafka::Kafka;

use crate::project::{Project, rows};
use crate::running::{Running, dead_letters, pipeline, with};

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
