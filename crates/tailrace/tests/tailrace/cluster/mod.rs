//! Several processes on one pipeline, against a real broker.

mod fleet;
mod keyed;
mod listening;
mod refusals;
mod stateless;
mod updates;

use serde_json::{Value, json};
use tailrace_servers::kafka::Kafka;

use crate::project::Project;

const PARTITIONS: i32 = 4;

/// A cluster of three shards, with `operators` at the top level of its file.
fn cluster(kafka: &Kafka, operators: Value) -> Project {
    // No broker takes a shorter session by default.
    let cluster = json!({"brokers": kafka.0, "shards": 3, "session_timeout": "6s"});
    let settings = json!({"state": "state", "cluster": cluster, "checkpoint": {"interval": "300ms"}});
    Project::new(crate::running::with(settings, operators).to_string())
}

fn topic(kafka: &Kafka, name: &str) -> Value {
    json!({"type": "kafka", "brokers": kafka.0, "topic": name})
}
