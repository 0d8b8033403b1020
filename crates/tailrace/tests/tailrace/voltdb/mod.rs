//! The `voltdb` sink and table, against a real server. Its own Java client says what it holds.

mod lookups;
mod options;
mod outages;
mod writing;

use std::fs::File;
use std::process::Child;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tailrace_servers::voltdb::Database;

use crate::project::{Project, assert_has, rows};

const RUN: &str = "run p.yaml --workers 2";

fn voltdb(database: &Database, options: Value) -> Value {
    let mut options = database.options(options);
    options["type"] = json!("voltdb");
    options
}

/// Writes `in.jsonl`, of these columns, to the sink `out`.
fn writing(database: &Database, schema: Value, sink: Value, records: &[Value]) -> Project {
    let (source, mut sink) = (json!({"type": "file", "path": "in.jsonl", "schema": schema}), voltdb(database, sink));
    sink["input"] = json!("src");
    let project = Project::new(json!({"sources": {"src": source}, "sinks": {"out": sink}}).to_string());
    project.write("in.jsonl", lines(records));
    project
}

fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

/// There is a dead letter for each of these lines of `in.jsonl`, and for no other. Its error has these words.
#[track_caller]
fn assert_dead(project: &Project, expected: &[(usize, &[&str])]) {
    let letters = rows(&project.exits(0, "dead-letters list p.yaml").stdout);
    assert_eq!(letters.len(), expected.len(), "{letters:#?}");
    for (line, words) in expected {
        let letter = letters.iter().find(|letter| letter["position"] == format!("in.jsonl:{line}"));
        assert_has(letter.unwrap_or_else(|| panic!("{line}: {letters:#?}"))["error"].as_str().unwrap(), words);
    }
}

#[test]
fn the_example_keeps_each_meters_last_reading() {
    let Some(database) = Database::shared() else { return };
    let example = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/voltdb-meters");
    let read = |name: &str| std::fs::read_to_string(example.join(name)).unwrap();
    database.sql("drop procedure TariffOf if exists; drop table meters if exists; drop table latest if exists;");
    database.sql(&read("schema.sql"));
    database.sql(&read("meters.sql"));
    let project = Project::new(read("pipeline.yaml"));
    project.write("readings.csv", read("readings.csv"));
    let options = database.options(json!({}));
    let [servers, user, password] = ["servers", "username", "password"].map(|key| options[key].as_str().unwrap());
    project.exits(0, "test p.yaml");
    project.exits(
        0,
        &format!("{RUN} --set VOLTDB_SERVERS={servers} --set VOLTDB_USER={user} --set VOLTDB_PASSWORD={password}"),
    );
    let latest = database.sql("select meter_id, cost from latest order by meter_id");
    assert_eq!(json!(latest), json!([[1, "0.420000000000"], [2, "0.550000000000"], [3, "0.112000000000"]]));
    assert_has(&project.exits(0, "dead-letters list p.yaml").stdout, &["readings.csv:5", "not null"]);
}
