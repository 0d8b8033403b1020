//! Windows, in whole pipelines. What `check` refuses of them is in the `sql` crate's cases.

mod cases;
mod patterns;
mod patterns_property;
mod property;
mod resetting;
mod resuming;
mod running_property;
mod running_state;
mod several_files;
mod timing;

use std::time::Duration;

use serde_json::{Value, json};

use crate::project::{Project, assert_has};
use crate::queries::*;

/// A pipeline in which query number N is `qN`, and writes to `qN.jsonl` with its timestamps in seconds.
fn side_by_side(queries: impl IntoIterator<Item = String>, mut file: Value) -> String {
    (file["state"], file["checkpoint"]) = ("state".into(), json!({"interval": "50ms"}));
    for (number, query) in queries.into_iter().enumerate() {
        let (name, format) = (format!("q{number}"), json!({"type": "json", "timestamp_format": "epoch_s"}));
        file["processors"][&name] = json!({"type": "sql", "query": query});
        file["sinks"][format!("{name}-out")] =
            json!({"type": "file", "input": name, "path": format!("{name}.jsonl"), "format": format});
    }
    file.to_string()
}

/// Starts a run, and kills it after so many commits. A slow machine may get to the end first.
fn kill_after(project: &Project, commits: u64, arguments: &str) {
    let goal = generation(project) + commits;
    let mut run = Running::start(project, arguments);
    run.until(|| generation(project) >= goal || project.read("stderr").contains("finished after"));
}

#[test]
fn the_example_finds_the_warm_room_and_the_silence() {
    let (project, example) = (Project::new(""), concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/cold-rooms"));
    for name in ["pipeline.yaml", "readings.jsonl", "sensors.csv"] {
        std::fs::copy(format!("{example}/{name}"), project.path(name)).unwrap();
    }
    assert_has(&project.exits(0, "run pipeline.yaml").stderr, &["late"]);
    let alerts = written(&project, "out/alerts");
    assert!(!alerts.is_empty() && alerts.iter().all(|alert| alert.contains("fish")), "{alerts:?}");
    assert_eq!(Vec::from_iter(written(&project, "out/heard").iter().map(|row| &row[2..4])), ["s1", "s2", "s3", "s3"]);
    assert_eq!(project.read("out/minutes.csv").lines().count(), 1 + 8);
}
