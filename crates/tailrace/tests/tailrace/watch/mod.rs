//! `--http`, as a scraper, a supervisor and a browser see it.

mod browser;
#[cfg(feature = "postgres")]
mod database;
mod health;
mod metrics;
mod privacy;
mod status;
mod tab;

use std::fs::File;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::project::{Project, assert_has};

/// Fails the rows whose `n` is 0.
const DIVIDING: &str = "
checkpoint: {interval: 50ms}
sources:
  src: {type: stdin, schema: {n: bigint}}
processors:
  divide: {type: sql, query: 'select 6 / n as q from src'}
sinks:
  out: {type: file, input: divide, path: out.jsonl}
";

/// Nobody reads standard output, so the sink hangs once its pipe is full.
const CLOGGED: &str = "
checkpoint: {interval: 50ms}
message_timeout: 2s
sources:
  src: {type: generate}
processors:
  double: {type: sql, query: 'select n * 2 as twice from src'}
sinks:
  clogged: {type: stdout, input: double}
  fine: {type: blackhole, input: src}
";

/// Each file is a split, which never becomes idle.
const FOLLOWING: &str = "
checkpoint: {interval: 50ms}
sources:
  src:
    type: file
    path: '*.jsonl'
    follow: true
    format: {type: json, timestamp_format: epoch_s}
    schema: {ts: timestamp}
    event_time: {column: ts, max_delay: 5s, idle_after: 1h}
sinks:
  out: {type: blackhole, input: src}
";

/// A run with `--http` on a port of its own choosing. It is killed when this is dropped.
struct Watched {
    project: Project,
    child: Child,
    address: String,
}

fn spawn(project: &Project, address: &str, token: &str) -> Child {
    let mut command = project.command(&format!("run p.yaml --workers 2 --http {address}"));
    command.env("TAILRACE_HTTP_TOKEN", token).stdin(Stdio::piped()).stdout(Stdio::piped());
    command.stderr(File::create(project.path("stderr")).unwrap()).spawn().unwrap()
}

impl Watched {
    fn start(pipeline: &str) -> Self {
        Self::start_in(Project::new(pipeline), "")
    }

    fn start_in(project: Project, token: &str) -> Self {
        let child = spawn(&project, "0", token);
        let mut run = Self { project, child, address: String::new() };
        run.await_address();
        run
    }

    fn await_address(&mut self) {
        self.address = self.until(|run| {
            Some(run.project.read("stderr").split_once("watch it at http://")?.1.split_once('/')?.0.to_owned())
        });
    }

    fn kill(&mut self) {
        drop(self.child.kill().and_then(|()| self.child.wait()));
    }

    /// Starts another run at the address of the one that was killed.
    fn restart(&mut self, token: &str) {
        self.child = spawn(&self.project, &self.address, token);
        self.await_address();
    }

    fn feed(&mut self, lines: &str) {
        self.child.stdin.as_mut().unwrap().write_all(lines.as_bytes()).unwrap();
    }

    /// The status and the body of the answer. `start` is the method and the path, and each header ends in CRLF.
    fn request(&self, start: &str, headers: &str) -> (u16, String) {
        let (mut stream, mut answer) = (TcpStream::connect(&self.address).unwrap(), String::new());
        let host = if headers.contains("Host:") { String::new() } else { format!("Host: {}\r\n", self.address) };
        stream.write_all(format!("{start} HTTP/1.1\r\n{host}{headers}\r\n").as_bytes()).unwrap();
        stream.read_to_string(&mut answer).unwrap();
        (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.to_owned())
    }

    fn get(&self, path: &str) -> (u16, String) {
        self.request(&format!("GET {path}"), "")
    }

    fn json(&self, path: &str) -> Value {
        serde_json::from_str(&self.get(path).1).unwrap()
    }

    /// Waits for the JSON at `path` to meet a condition, and gives it.
    #[track_caller]
    fn shows(&self, path: &str, holds: impl Fn(&Value) -> bool) -> Value {
        self.until(|run| Some(run.json(path)).filter(&holds))
    }

    #[track_caller]
    fn until<T>(&self, mut found: impl FnMut(&Self) -> Option<T>) -> T {
        let deadline = Instant::now() + Duration::from_secs(90);
        loop {
            if let Some(found) = found(self) {
                return found;
            }
            assert!(Instant::now() < deadline, "{}\n{}", self.project.read("stderr"), self.get("/status.json").1);
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        self.kill();
    }
}

#[test]
fn a_bare_port_is_on_loopback_and_only_answers_reads() {
    let run = Watched::start(DIVIDING);
    assert!(run.address.starts_with("127.0.0.1:"));
    assert_eq!(run.request("POST /metrics", "").0, 405);
    assert_eq!((run.get("/p.yaml").0, run.get("/livez").0), (404, 200));
}

#[test]
fn a_bad_address_or_a_port_in_use_is_refused_before_anything_is_written() {
    let (project, taken) = (Project::new(DIVIDING), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    for address in ["70000", "127.0.0.1", "127.0.0.1:web"] {
        assert_has(&project.exits(2, &format!("run p.yaml --http {address}")).stderr, &["--http", address, "9464"]);
    }
    let port = taken.local_addr().unwrap().port().to_string();
    assert_has(&project.exits(1, &format!("run p.yaml --http {port}")).stderr, &["cannot listen", &port]);
    assert_eq!(project.entries(), 1);
}

#[test]
fn a_client_that_says_nothing_is_cut_off() {
    let run = Watched::start(DIVIDING);
    let mut silent = TcpStream::connect(&run.address).unwrap();
    silent.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
    assert_eq!(run.get("/livez").0, 200);
    silent.read_to_end(&mut Vec::new()).unwrap();
}
