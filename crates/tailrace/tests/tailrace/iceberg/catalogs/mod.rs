//! Tables by a path, in a REST catalog and in a Hive metastore, with pyiceberg as the other engine.

mod bucket;
mod folder;
mod hive;
mod options;
mod proxy;
mod relay;
mod rest;
mod sign_in;
#[cfg(feature = "postgres")]
mod templates;
mod vended;

use std::ops::Range;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};
use tailrace_servers::port::Port;
use tailrace_servers::s3::Place;

use crate::project::{Project, rows};
use crate::running::with;

/// A pipeline from the numbers in `in.jsonl` to a table.
struct Lake(Project);

impl Lake {
    fn new(table: Value) -> Self {
        let lake = Self(Project::new(""));
        lake.0.write("in.jsonl", "");
        lake.write_to(table, json!({}));
        lake
    }

    /// `source` has further options of the source.
    fn write_to(&self, table: Value, source: Value) {
        let source = with(json!({"type": "file", "path": "in.jsonl", "schema": {"n": "bigint"}}), source);
        let sink = with(json!({"type": "iceberg", "input": "in", "commit_interval": "50ms"}), table);
        let checkpoint = json!({"interval": "50ms"});
        let pipeline =
            json!({"state": "state", "checkpoint": checkpoint, "sources": {"in": source}, "sinks": {"out": sink}});
        self.0.write("p.yaml", pipeline.to_string());
    }

    fn add(&self, numbers: Range<i64>) {
        use std::io::Write;

        let mut file = std::fs::File::options().append(true).open(self.0.path("in.jsonl")).unwrap();
        file.write_all(String::from_iter(numbers.map(|n| format!("{{\"n\":{n}}}\n"))).as_bytes()).unwrap();
    }

    /// Adds the numbers, runs to the end and gives the log.
    #[track_caller]
    fn load(&self, numbers: Range<i64>) -> String {
        self.add(numbers);
        self.exits(0, "run p.yaml")
    }

    /// It has no credentials but those in its options, asks nobody for any, and cannot reach another machine.
    fn command(&self, arguments: &str) -> Command {
        let mut command = self.0.command(arguments);
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("AWS_")) {
            command.env_remove(name);
        }
        confined(command)
    }

    /// Gives all that it printed.
    #[track_caller]
    fn exits(&self, status: i32, arguments: &str) -> String {
        let (stdout, stderr) = exits(status, &mut self.command(arguments));
        stdout + &stderr
    }

    /// The numbers that the `iceberg` source reads, in order.
    #[track_caller]
    fn read(&self, table: Value) -> Vec<i64> {
        let (source, sink) = (with(json!({"type": "iceberg"}), table), json!({"type": "stdout", "input": "lake"}));
        self.0.write("reader.yaml", json!({"sources": {"lake": source}, "sinks": {"out": sink}}).to_string());
        let (stdout, _) = exits(0, &mut self.command("run reader.yaml --fresh"));
        let mut numbers = Vec::from_iter(rows(&stdout).iter().map(|row| row["n"].as_i64().unwrap()));
        numbers.sort_unstable();
        numbers
    }
}

/// Its standard output, and then its standard error.
#[track_caller]
fn exits(status: i32, command: &mut Command) -> (String, String) {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(status), "{stdout}{stderr}");
    (stdout, stderr)
}

fn numbers(range: Range<i64>) -> Vec<i64> {
    range.collect()
}

fn unique_name() -> String {
    format!("t_{:016x}", fastrand::u64(..))
}

/// Whether the other engine is installed. If it is not, the test is to be skipped.
#[track_caller]
fn has_pyiceberg() -> bool {
    static IS_INSTALLED: LazyLock<bool> = LazyLock::new(|| {
        let found = "import importlib.util as it, sys; sys.exit(not all(map(it.find_spec, ['pyiceberg', 'thrift'])))";
        python().args(["-c", found]).status().is_ok_and(|status| status.success())
    });
    if !*IS_INSTALLED {
        tailrace_servers::skip("Python lacks pyiceberg: pip install 'pyiceberg[pyarrow,hive]'");
    }
    *IS_INSTALLED
}

fn python() -> Command {
    confined(Command::new(std::env::var("PYTHON").unwrap_or("python3".to_owned())))
}

/// Whatever it sends to another machine, such as Amazon's default endpoint, goes to a port of ours that refuses it.
fn confined(mut command: Command) -> Command {
    static CLOSED: LazyLock<Port> = LazyLock::new(Port::reserve);
    let proxy = format!("http://{}", *CLOSED);
    for (name, value) in [("http_proxy", &*proxy), ("https_proxy", &proxy), ("no_proxy", "127.0.0.1")] {
        command.env(name, value).env(name.to_uppercase(), value);
    }
    command.env("AWS_EC2_METADATA_DISABLED", "true");
    command
}

/// A command of `other_engine.py`, for a table that is named as an operator's options name it.
fn other_engine(table: &Value, arguments: &str) -> Command {
    let mut command = python();
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tailrace/iceberg/catalogs/other_engine.py"));
    command.arg(table.to_string()).args(arguments.split(' '));
    command
}

/// The numbers that pyiceberg reads, in order.
#[track_caller]
fn read_by_pyiceberg(table: &Value) -> Vec<i64> {
    serde_json::from_str(&exits(0, &mut other_engine(table, "read")).0).unwrap()
}

/// The options of a table in a bucket, with no catalog.
fn in_bucket(place: &Place) -> Value {
    json!({"path": place.url("lake"), "s3": place.options()})
}
