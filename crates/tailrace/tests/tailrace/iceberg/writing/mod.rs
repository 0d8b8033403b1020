//! The sink: its changes, its columns, its upkeep, and its life with other writers.

mod changes;
mod columns;
mod conformance;
#[cfg(feature = "postgres")]
mod database;
mod options;
mod others;
mod upkeep;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use serde_json::{Value, json};

use crate::project::{Project, assert_has, rows};
use crate::queries::lines;
use crate::running::{Running, dead_letters, kills, with};

/// The rows that the table `lake` should have, in a pipeline that applies the changes in `log.jsonl` to it.
struct Orders {
    expected: BTreeMap<i64, Value>,
    chance: fastrand::Rng,
}

impl Orders {
    fn new(sink: Value) -> (Project, Self) {
        let project = Project::new(pipeline(sink));
        project.write("log.jsonl", "");
        (project, Self { expected: BTreeMap::new(), chance: fastrand::Rng::with_seed(18) })
    }

    /// Updates or adds the rows with these ids, and deletes every fifth or so.
    fn change(&mut self, project: &Project, ids: impl IntoIterator<Item = i64>) {
        let changes = ids.into_iter().map(|id| {
            if self.chance.u8(..5) == 0 {
                self.expected.remove(&id);
                return json!({"op": "delete", "id": id});
            }
            let row = json!({"id": id, "part": self.chance.u8(..3), "n": self.chance.u32(..)});
            self.expected.insert(id, row.clone());
            row
        });
        append(project, "log.jsonl", changes);
    }

    fn change_some(&mut self, project: &Project, count: usize, of: i64) {
        let ids = Vec::from_iter((0..count).map(|_| self.chance.i64(0..of)));
        self.change(project, ids);
    }

    fn are_in(&self, project: &Project) -> bool {
        project.path("lake/metadata/version-hint.text").exists()
            && query(project, "select * from 'lake' order by id").iter().eq(self.expected.values())
    }
}

const FOLLOW: &str = "run p.yaml --option sources.log.follow=true --option sources.log.poll_interval=10ms";

fn pipeline(sink: Value) -> String {
    let schema = json!({"op": "text", "id": "bigint", "part": "int", "n": "bigint"});
    let pipeline = json!({
        "state": "state",
        "checkpoint": {"interval": "30ms"},
        "sources": {"log": {"type": "file", "path": "log.jsonl", "schema": schema}},
        "processors": {"orders": {"type": "upsert", "input": "log", "key": "id", "op": "op"}},
        "sinks": {"out": with(json!({"type": "iceberg", "input": "orders", "path": "lake"}), sink)},
    });
    pipeline.to_string()
}

fn append(project: &Project, name: &str, rows: impl IntoIterator<Item = Value>) {
    let mut file = std::fs::File::options().create(true).append(true).open(project.path(name)).unwrap();
    file.write_all(lines(rows).as_bytes()).unwrap();
}

#[track_caller]
fn query(project: &Project, query: &str) -> Vec<Value> {
    let output = project.command("sql --output json").arg(query).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    rows(&String::from_utf8(output.stdout).unwrap())
}

fn version(project: &Project, table: &str) -> u64 {
    project.read(&format!("{table}/metadata/version-hint.text")).trim().parse().unwrap()
}

fn metadata(project: &Project, table: &str) -> Value {
    serde_json::from_str(&project.read(&format!("{table}/metadata/v{}.metadata.json", version(project, table))))
        .unwrap()
}

/// Commits a change of the metadata of `lake`, as another engine would.
fn edit_metadata(project: &Project, edit: impl FnOnce(&mut Value)) {
    let (mut edited, next) = (metadata(project, "lake"), version(project, "lake") + 1);
    edit(&mut edited);
    project.write(&format!("lake/metadata/v{next}.metadata.json"), edited.to_string());
    project.write("lake/metadata/version-hint.text", next.to_string());
}

fn snapshots(project: &Project) -> Vec<Value> {
    metadata(project, "lake")["snapshots"].as_array().unwrap().clone()
}

/// A count in the summary of the newest snapshot, such as `data-files`.
fn total(project: &Project, what: &str) -> u64 {
    snapshots(project).last().unwrap()["summary"][format!("total-{what}")].as_str().unwrap().parse().unwrap()
}

/// Each column's name and type, such as `id long`.
fn columns(project: &Project, table: &str) -> Vec<String> {
    let metadata = metadata(project, table);
    let schemas = metadata["schemas"].as_array().unwrap();
    let schema = schemas.iter().find(|schema| schema["schema-id"] == metadata["current-schema-id"]).unwrap();
    let column = |field: &Value| format!("{} {}", field["name"], field["type"].get("type").unwrap_or(&field["type"]));
    schema["fields"].as_array().unwrap().iter().map(|field| column(field).replace('"', "")).collect()
}

fn files(folder: &Path) -> Vec<String> {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}
