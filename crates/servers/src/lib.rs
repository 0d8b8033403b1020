//! The servers of `scripts/servers`, as the project's tests see them.
//!
//! A test whose server is missing says that it is skipped and passes, unless `CI` is set.
//!
//! ```no_run
//! let Some(brokers) = tailrace_servers::variable("kafka", "KAFKA_BROKERS") else { return };
//! ```

pub mod certificates;
pub mod elasticsearch;
pub mod hive;
#[cfg(feature = "kafka")]
pub mod kafka;
pub mod mqtt;
pub mod port;
pub mod s3;
#[cfg(target_os = "linux")]
pub mod terminal;
pub mod voltdb;

use std::collections::BTreeMap;
use std::io::Write;
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use tempfile::TempDir;

/// Only a test that fails waits this long.
pub const PATIENCE: Duration = Duration::from_secs(180);

/// Waits until `holds`.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// A name that no other test has.
pub fn unique_name() -> String {
    format!("test-{:016x}", fastrand::u64(..))
}

/// A variable of the instance that all tests share, or `None` if the test is to be skipped.
#[track_caller]
pub fn variable(server: &str, name: &str) -> Option<String> {
    let value = std::env::var(name).ok().filter(|value| !value.is_empty());
    if value.is_none() {
        skip(&format!("{name} is not set: eval \"$(scripts/servers start {server})\""));
    }
    value
}

/// Says that the calling test is skipped, or in CI fails it.
#[track_caller]
pub fn skip(reason: &str) {
    assert!(std::env::var_os("CI").is_none(), "CI may skip no test, but {reason}");
    let line = format!("SKIPPED {}: {reason}\n", std::thread::current().name().unwrap_or("a test"));
    // The test harness hides what `eprintln!` writes in a test that passes.
    std::io::stderr().write_all(line.as_bytes()).expect("standard error is open");
}

/// A test's own instance of a server, on ports of its own. Dropping it ends the server and deletes its data.
pub struct Server {
    name: String,
    folder: TempDir,
    variables: BTreeMap<String, String>,
}

impl Server {
    /// Starts one and waits until it is ready, or gives `None` if the test is to be skipped.
    #[track_caller]
    pub fn start(name: &str) -> Option<Self> {
        let folder = TempDir::new().expect("a temporary folder");
        let mut server = Self { name: name.to_owned(), folder, variables: BTreeMap::new() };
        if !server.script("installed").status.success() {
            skip(&format!("{name} is not installed: scripts/servers install {name}"));
            return None;
        }
        let assignment = |line: &str| {
            let (name, value) = line.strip_prefix("export ")?.strip_suffix('\'')?.split_once("='")?;
            Some((name.to_owned(), value.to_owned()))
        };
        server.variables = server.run("start").lines().filter_map(assignment).collect();
        Some(server)
    }

    /// One of its variables, which stay the same when it is restarted.
    #[track_caller]
    pub fn variable(&self, name: &str) -> &str {
        &self.variables[name]
    }

    /// Asks it to end, and waits.
    #[track_caller]
    pub fn stop(&self) {
        self.run("stop");
    }

    /// Ends it with SIGKILL.
    #[track_caller]
    pub fn kill(&self) {
        self.run("kill");
    }

    /// Stops it if it is running, and starts it with the data that it had.
    #[track_caller]
    pub fn restart(&self) {
        self.run("restart");
    }

    #[track_caller]
    fn run(&self, command: &str) -> String {
        let output = self.script(command);
        assert!(output.status.success(), "{command} {}: {}", self.name, String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    fn script(&self, command: &str) -> Output {
        Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/servers"))
            .args([command, &self.name])
            .env("SERVERS_INSTANCE", self.folder.path())
            .output()
            .expect("scripts/servers can be run")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.script("kill");
    }
}
