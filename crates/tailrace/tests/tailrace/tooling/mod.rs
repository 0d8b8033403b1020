//! The commands of daily use, and the manual and examples that show them.

mod cases;
#[cfg(all(feature = "elasticsearch", feature = "hive", feature = "http", feature = "kafka", feature = "mqtt"))]
#[cfg(all(feature = "postgres", feature = "serial", feature = "voltdb"))]
mod examples;
mod letters;
mod logs;
mod manual;
mod plans;
mod queries;
mod readme;
mod terminal;
mod updates;

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::project::{Done, Project, assert_has, rows};

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// As [`Project::exits`], for a command that has been given more than plain words.
#[track_caller]
fn exits(status: i32, command: &mut Command) -> Done {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(status), "{command:?}\n{stdout}{stderr}");
    Done { stdout, stderr }
}

fn column(rows: &[Value], name: &str) -> Value {
    rows.iter().map(|row| row[name].clone()).collect()
}
