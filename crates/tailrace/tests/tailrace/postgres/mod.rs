//! The binary against a real PostgreSQL.

mod changes;
mod conformance;
mod crashes;
mod database;
mod options;
mod reading;
mod rivals;
mod security;
mod tables;
mod types;
mod writing;

use std::fs::File;
use std::process::Child;

use serde_json::{Value, json};
use tailrace_servers::eventually;

use crate::project::{Project, assert_has, rows};
use database::{Database, Session};

fn with(mut options: Value, more: Value) -> Value {
    options.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    options
}

/// A pipeline from the source `in` to the sink `out`.
fn pipeline(source: Value, sink: Value) -> Project {
    let (sinks, checkpoint) = (json!({"out": with(sink, json!({"input": "in"}))}), json!({"interval": "100ms"}));
    Project::new(
        json!({"state": "state", "checkpoint": checkpoint, "sources": {"in": source}, "sinks": sinks}).to_string(),
    )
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
    let letters = rows(&project.exits(0, "dead-letters list p.yaml").stdout);
    letters.iter().map(|letter| letter["error"].as_str().unwrap().to_owned()).collect()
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

    #[track_caller]
    fn until_written(&mut self, count: usize) {
        let project = self.0;
        self.until(&format!("{count} rows are written"), || written(project).len() >= count);
    }

    #[track_caller]
    fn until_logged(&mut self, words: &str) {
        let project = self.0;
        self.until(&format!("the log says `{words}`"), || project.read("stderr").contains(words));
    }

    fn signal(&self, signal: i32) {
        // SAFETY: the child is not yet waited for, so the id is still its own.
        unsafe { libc::kill(self.1.id() as i32, signal) };
    }

    /// Gives its log.
    #[track_caller]
    fn exits(mut self, status: i32) -> String {
        eventually("the run ends", || self.1.try_wait().unwrap().is_some());
        assert_eq!(self.1.wait().unwrap().code(), Some(status));
        self.0.read("stderr")
    }

    #[track_caller]
    fn stop(self) -> String {
        self.signal(libc::SIGTERM);
        self.exits(0)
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
