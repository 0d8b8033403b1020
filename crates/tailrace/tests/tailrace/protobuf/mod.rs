//! Protobuf and the registry's JSON Schema framing through the binary, against Google's and Confluent's libraries.

#[cfg(all(feature = "kafka", feature = "registry"))]
mod confluent;
mod google;
mod reading;
mod transports;
mod writing;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::project::{Project, assert_has, rows};
use crate::running::{dead_letters, pipeline, with};

const FILES: [&str; 4] = ["common/address.proto", "common/country.proto", "legacy.proto", "shop/every.proto"];

fn here() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/tailrace/protobuf")
}

/// A pipeline with the schemas of `proto/` beside it.
fn project(source: Value, sink: Value) -> Project {
    let project = pipeline(source, sink);
    for file in FILES.map(|file| format!("proto/{file}")) {
        std::fs::create_dir_all(project.path(&file).parent().unwrap()).unwrap();
        project.write(&file, std::fs::read(here().join(&file)).unwrap());
    }
    project
}

/// The file in `proto/` that declares a message.
fn file_of(message: &str) -> &'static str {
    if message == "Legacy" { "legacy.proto" } else { "shop/every.proto" }
}

fn format(message: &str) -> Value {
    json!({"type": "protobuf", "schema": format!("proto/{}", file_of(message)), "message": message})
}

fn file(path: &str, message: &str) -> Value {
    json!({"type": "file", "path": path, "format": format(message)})
}

fn stdout() -> Value {
    json!({"type": "stdout"})
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    match bytes.len() {
        length @ ..0x80 => [&[length as u8][..], bytes].concat(),
        length => [&[length as u8 | 0x80, u8::try_from(length >> 7).unwrap()][..], bytes].concat(),
    }
}

fn run(project: &Project) -> Vec<Value> {
    rows(&project.exits(0, "run p.yaml").stdout)
}

/// Checks that there is one dead letter for each of these reasons, in order.
#[track_caller]
fn assert_dead(project: &Project, reasons: &[&str]) {
    let letters = dead_letters(project);
    assert_eq!(letters.len(), reasons.len(), "{letters:#?}");
    for (letter, reason) in letters.iter().zip(reasons) {
        assert_has(letter["error"].as_str().unwrap(), &[reason]);
    }
}

/// `peer.py`, in the environment that has its libraries.
struct Peer(PathBuf);

impl Peer {
    fn new() -> Option<Self> {
        let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        let installed =
            Command::new(repository.join("scripts/servers")).args(["installed", "confluent-python"]).status();
        if !installed.unwrap().success() {
            tailrace_servers::skip("confluent-python is not installed: scripts/servers install confluent-python");
            return None;
        }
        let servers = std::env::var_os("SERVERS_DIR").map_or(repository.join("target/servers"), PathBuf::from);
        Some(Self(servers.join("confluent-python/home/env/bin/python")))
    }

    /// The lines that it prints, given these.
    #[track_caller]
    fn run(&self, project: &Project, arguments: &[&str], lines: &[&str]) -> Vec<String> {
        project.write("lines", lines.iter().flat_map(|line| [*line, "\n"]).collect::<String>());
        let mut command = Command::new(&self.0);
        command.arg(here().join("peer.py")).args(arguments).current_dir(project.path("")).env("PYTHONUTF8", "1");
        let output = command.stdin(File::open(project.path("lines")).unwrap()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().lines().map(str::to_owned).collect()
    }
}
