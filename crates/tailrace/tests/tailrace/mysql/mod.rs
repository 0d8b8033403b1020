//! The binary against a real MySQL, on its default settings.

mod binlog;
mod cascades;
mod conformance;
mod crashes;
pub mod database;
mod migrations;
mod options;
mod reading;
mod security;
mod tables;
mod types;
mod writing;

use serde_json::{Value, json};
use tailrace_servers::Server;

use crate::project::{Project, assert_has, rows};
use crate::running::{Running, dead_letters, kills, pipeline, with};
use database::{Database, Session};

/// A test's own server, of the same version as the shared one.
fn own_server() -> Option<Server> {
    Server::start(&std::env::var("MYSQL_SERVER").unwrap_or_else(|_| "mysql".to_owned()))
}

/// A pipeline that keeps a copy of every table, with these options on its source.
fn copying(db: &Database, options: Value) -> Project {
    let source = json!({"type": "mysql", "url": db.url, "mode": "cdc", "tables": "*"});
    let sink = json!({"type": "mysql", "url": db.url, "table": format!("{}.{{table}}", db.copy), "create": true});
    pipeline(with(source, options), sink)
}

fn until_end() -> Value {
    json!({"until": "end"})
}

/// Runs to the end of the log, after which the copy must equal the database. It gives what the run said.
#[track_caller]
fn catch_up(project: &Project, db: &Database) -> String {
    let said = project.exits(0, "run p.yaml").stderr;
    assert_eq!((db.difference(), reasons(project)), (None, Vec::new()), "{said}");
    said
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

/// A pipeline from the log of the table `t` to a file.
fn logging(db: &Database, options: Value) -> Project {
    to_file(db.operator(with(json!({"mode": "cdc", "until": "end", "metadata": {"op": "op"}}), options)))
}

/// The whole lines of that file.
fn written(project: &Project) -> Vec<Value> {
    let text = std::fs::read_to_string(project.path("out.jsonl")).unwrap_or_default();
    rows(text.rsplit_once('\n').unwrap_or_default().0)
}

/// The error of each dead letter.
fn reasons(project: &Project) -> Vec<String> {
    dead_letters(project).iter().map(|letter| letter["error"].as_str().unwrap().to_owned()).collect()
}

/// A query of the numbers from 1 on, as `n`.
fn numbers(count: usize) -> String {
    format!("(with recursive s (n) as (select 1 union all select n + 1 from s where n < {count}) select n from s) s")
}

impl Running<'_> {
    #[track_caller]
    fn until_copied(&mut self, db: &Database) {
        self.until("the copy equals the database", || db.difference().is_none());
    }
}
