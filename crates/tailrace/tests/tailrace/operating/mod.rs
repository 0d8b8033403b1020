//! What an operator relies on: `check` as a gate, tables that stay current, signals, and queries with no pipeline.

mod gate;
#[cfg(target_os = "linux")]
mod hangup;
pub mod lookups;
mod sql_advice;
mod sql_inputs;

use std::io::{PipeWriter, Write};

use serde_json::{Value, json};

use crate::project::{Done, Project, assert_has, rows};
use crate::running::Running;

/// Starts `run p.yaml`, and gives the pipe to its standard input.
fn start_piped(project: &Project) -> (Running<'_>, PipeWriter) {
    let ((reader, writer), mut command) = (std::io::pipe().unwrap(), project.command("run p.yaml"));
    command.stdin(reader);
    (Running::spawn(project, command), writer)
}

/// The whole lines of a file that is being written.
fn lines_of(project: &Project, name: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(project.path(name)).unwrap_or_default();
    rows(text.rsplit_once('\n').unwrap_or_default().0)
}

#[track_caller]
fn sql(project: &Project, status: i32, arguments: &[&str]) -> Done {
    let output = project.command("sql").args(arguments).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(status), "{arguments:?}\n{stdout}{stderr}");
    Done { stdout, stderr }
}
