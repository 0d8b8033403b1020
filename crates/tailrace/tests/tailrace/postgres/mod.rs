//! The binary against a real PostgreSQL.

mod applying;
mod backlog;
mod changes;
mod conformance;
mod copies;
mod crashes;
pub mod database;
mod inheritance;
#[cfg(feature = "iceberg")]
mod lake;
mod lost_commits;
mod migrations;
mod options;
mod pooler;
mod publications;
mod queries;
mod reading;
mod released;
mod replay;
mod rivals;
mod security;
mod sink_columns;
mod sink_constraints;
mod sink_tables;
mod standby;
mod tables;
mod transactions;
mod types;
mod whole;
mod writing;

use serde_json::{Value, json};
use tailrace_servers::{Server, eventually};

use crate::project::{Project, assert_has, rows};
use crate::running::{Running, dead_letters, kills, pipeline, with};
use database::{Database, Session};

/// It is too long for a row, and cannot be compressed into one.
const LARGE: &str = "(select string_agg(md5(n::text), '') from generate_series(1, 3200) n)";

/// A test's own server, of the same version as the shared one.
fn own_server() -> Option<Server> {
    Server::start(&std::env::var("POSTGRES_SERVER").unwrap_or_else(|_| "postgres".to_owned()))
}

fn cdc(db: &Database, options: Value) -> Value {
    db.operator(with(json!({"mode": "cdc", "metadata": {"op": "op"}}), options))
}

/// A source that gives an updating stream.
fn updating(db: &Database, options: Value) -> Value {
    db.operator(with(json!({"mode": "cdc"}), options))
}

/// A sink that creates the table `copy`.
fn to_copy(db: &Database, options: Value) -> Value {
    db.operator(with(json!({"table": "copy", "create": true}), options))
}

fn changes(project: &Project) -> Vec<String> {
    written(project).iter().map(|row| format!("{} {} {}", row["op"], row["id"], row["v"]).replace('"', "")).collect()
}

/// A pipeline from these rows.
fn of_rows(schema: Value, rows: impl IntoIterator<Item = Value>, sink: Value) -> Project {
    let project = pipeline(json!({"type": "file", "path": "in.jsonl", "schema": schema}), sink);
    project.write("in.jsonl", String::from_iter(rows.into_iter().map(|row| format!("{row}\n"))));
    project
}

fn to_file(source: Value) -> Project {
    pipeline(source, json!({"type": "file", "path": "out.jsonl"}))
}

/// The whole lines of that file.
fn written(project: &Project) -> Vec<Value> {
    let text = std::fs::read_to_string(project.path("out.jsonl")).unwrap_or_default();
    rows(text.rsplit_once('\n').unwrap_or_default().0)
}

fn ids(project: &Project) -> Vec<i64> {
    written(project).iter().map(|row| row["id"].as_i64().unwrap()).collect()
}

/// The error of each dead letter.
fn reasons(project: &Project) -> Vec<String> {
    dead_letters(project).iter().map(|letter| letter["error"].as_str().unwrap().to_owned()).collect()
}

impl Running<'_> {
    /// Waits until the table `copy` has just the rows that the database gives for a query.
    #[track_caller]
    fn until_copy_is(&mut self, db: &Database, query: &str) {
        let differences = format!("(table copy except all ({query})) union all (({query}) except all table copy)");
        self.until(&format!("the copy is `{query}`"), || db.has("copy") && db.run(&differences).is_empty());
    }

    #[track_caller]
    fn until_written(&mut self, count: usize) {
        let project = self.project();
        self.until(&format!("{count} rows are written"), || written(project).len() >= count);
    }
}
