//! Repairs with no downtime: dead letters that are replayed beside a run, and sinks that may fall behind.

#[cfg(feature = "http")]
mod buffer;
#[cfg(all(feature = "http", feature = "postgres", feature = "watch"))]
mod outage;
mod replay;
mod replay_elsewhere;
#[cfg(feature = "kafka")]
mod updates;

use std::fs::File;
use std::io::Write;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tailrace_servers::eventually;

use crate::net::{dead, numbered, written};
use crate::project::{Project, assert_has};
use crate::running::{Running, dead_letters, kills, with};

/// A text or a fraction fails in `src`, and a negative number in `step`.
const BROKEN: &str = "
state: state
checkpoint: {interval: 20ms}
sources:
  src: {type: file, path: '*.log', format: json, schema: {n: bigint}, on_error: {then: dead_letter}}
processors:
  step: {type: sql, query: 'select abs(n) + 0 * (1 / greatest(n + 1, 0)) as n from src', on_error: {retries: 0}}
sinks:
  out: {type: file, input: step, path: out.jsonl}
";

/// A project that has run on these lines with that pipeline, and now follows its files and takes negative numbers.
fn fixed_after(lines: &str) -> Project {
    let project = Project::new(BROKEN);
    project.write("in.log", lines);
    project.exits(0, "run p.yaml");
    project.write("p.yaml", fixed());
    project
}

fn fixed() -> String {
    BROKEN.replace(" + 0 * (1 / greatest(n + 1, 0))", "").replace("format: json", "format: json, follow: true")
}

fn append(project: &Project, name: &str, lines: &str) {
    File::options().create(true).append(true).open(project.path(name)).unwrap().write_all(lines.as_bytes()).unwrap();
}

/// Starts a run, and waits until it has written the new number `n`.
fn running(project: &Project, command: Command, n: i64) -> Running<'_> {
    append(project, "in.log", &numbered(n..n + 1));
    let mut run = Running::spawn(project, command);
    run.until("it has read its input", || written(project).contains(&n));
    run
}

fn sorted(mut numbers: Vec<i64>) -> Vec<i64> {
    numbers.sort_unstable();
    numbers
}

/// A command beside a run. Dropping it kills it.
struct Beside(Child);

impl Beside {
    fn start(project: &Project, arguments: &str) -> Self {
        Self(project.command(arguments).stderr(Stdio::piped()).spawn().unwrap())
    }

    fn has_ended(&mut self) -> bool {
        self.0.try_wait().unwrap().is_some()
    }

    /// What it has said, when it has ended well.
    #[track_caller]
    fn said(mut self) -> String {
        eventually("the command ends", || self.has_ended());
        let said = std::io::read_to_string(self.0.stderr.take().unwrap()).unwrap();
        assert!(self.0.wait().unwrap().success(), "{said}");
        said
    }
}

impl Drop for Beside {
    fn drop(&mut self) {
        drop(self.0.kill().and_then(|()| self.0.wait()));
    }
}
