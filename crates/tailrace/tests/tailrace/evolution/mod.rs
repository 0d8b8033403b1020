//! Files whose columns change, into files and folders.

#[cfg(feature = "s3")]
mod bucket;
mod kills;

use std::fs::File;

use parquet::file::reader::SerializedFileReader;
use serde_json::{Value, json};

use crate::project::{Project, assert_has, rows};
use crate::running::{dead_letters, pipeline};

/// A pipeline from the files in `in/` to `sink`.
fn project(format: &str, sink: Value) -> Project {
    let project = pipeline(json!({"type": "file", "path": "in/", "format": format}), sink);
    std::fs::create_dir(project.path("in")).unwrap();
    project
}

/// Adds a file of input, and runs.
#[track_caller]
fn run(project: &Project, status: i32, content: impl AsRef<[u8]>) -> String {
    project.write(&format!("in/{:03}", project.path("in").read_dir().unwrap().count()), content);
    project.exits(status, "run p.yaml").stderr
}

/// Puts a query before the sink.
fn select_id(project: &Project) {
    let mut edited: Value = project.read("p.yaml").parse().unwrap();
    edited["processors"] = json!({"old": {"type": "sql", "query": "select id from \"in\""}});
    edited["sinks"]["out"]["input"] = json!("old");
    project.write("p.yaml", edited.to_string());
}

/// Each row of a folder's visible Parquet files as `{name: value, …}`, sorted.
fn parquet_rows(project: &Project, folder: &str) -> Vec<String> {
    let mut found = Vec::new();
    for entry in project.path(folder).read_dir().unwrap().map(Result::unwrap) {
        match entry.file_name().to_str().unwrap() {
            name if entry.path().is_dir() => found.extend(parquet_rows(project, &format!("{folder}/{name}"))),
            name if name.starts_with('.') => {}
            _ => {
                let file = SerializedFileReader::new(File::open(entry.path()).unwrap()).unwrap();
                found.extend(file.into_iter().map(|row| row.unwrap().to_string()));
            }
        }
    }
    found.sort();
    found
}

#[test]
fn one_json_file_goes_on_with_new_and_wider_columns() {
    let project = project("json", json!({"type": "file", "path": "out.jsonl"}));
    run(&project, 0, r#"{"id":1,"at":{"x":1}}"#);
    let log = run(&project, 0, "{\"id\":\"x\",\"junk\":1}\n{\"id\":2.5,\"at\":{\"y\":true},\"coupon\":\"spring\"}");
    assert_has(&log, &["`coupon` was added", "`at.y` was added", "`id` went from bigint to double"]);
    run(&project, 0, r#"{"id":3}"#);
    let expected = [
        json!({"id": 1, "at": {"x": 1}}),
        json!({"id": 2.5, "at": {"x": null, "y": true}, "coupon": "spring"}),
        json!({"id": 3.0, "at": null, "coupon": null}),
    ];
    assert_eq!((rows(&project.read("out.jsonl")), dead_letters(&project).len()), (expected.into(), 1));
}

#[test]
fn an_integer_that_a_double_would_round_is_remembered_across_runs() {
    let project = project("json", json!({"type": "file", "path": "out.jsonl"}));
    for record in [r#"{"n":1}"#, r#"{"n":9007199254740993}"#, r#"{"n":1.5}"#, r#"{"n":9007199254740995}"#] {
        run(&project, 0, record);
    }
    let expected = "{\"n\":1}\n{\"n\":9007199254740993}\n{\"n\":1.5}\n{\"n\":9007199254740995.0}\n";
    assert_eq!(project.read("out.jsonl"), expected);
}

#[test]
fn a_folder_begins_a_new_file_for_a_new_csv_header() {
    let project = project("csv", json!({"type": "file", "path": "out/", "format": "parquet"}));
    run(&project, 0, "id,price\n1,5\n");
    run(&project, 0, "zip,id\n12345,2\n01067,3\n");
    run(&project, 0, "id,price\n4,2.5\n");
    let expected = [
        "{id: 1, price: 5}",
        "{id: 2, price: null, zip: \"12345\"}",
        "{id: 3, price: null, zip: \"01067\"}",
        "{id: 4, price: 2.5, zip: null}",
    ];
    assert_eq!(parquet_rows(&project, "out"), expected);
}

#[test]
fn one_csv_file_stops_the_run_and_another_path_gets_the_rest() {
    let project = project("json", json!({"type": "file", "path": "out.csv"}));
    run(&project, 0, r#"{"id":1}"#);
    assert_has(&run(&project, 1, r#"{"id":2,"coupon":"spring"}"#), &["out.csv", "`coupon`", "another `path`"]);
    assert_has(&project.exits(1, "run p.yaml").stderr, &["`coupon`"]);
    project.write("p.yaml", project.read("p.yaml").replace("out.csv", "more.csv"));
    project.exits(0, "run p.yaml");
    assert_eq!([project.read("out.csv"), project.read("more.csv")], ["id\n1\n", "id,coupon\n2,spring\n"]);
}

#[test]
fn one_csv_file_goes_on_when_a_query_selects_its_old_columns() {
    let project = project("json", json!({"type": "file", "path": "out.csv"}));
    run(&project, 0, r#"{"id":1}"#);
    run(&project, 1, r#"{"id":2,"coupon":"spring"}"#);
    select_id(&project);
    project.exits(0, "run p.yaml");
    assert_eq!(project.read("out.csv"), "id\n1\n2\n");
}

#[test]
fn a_flood_of_keys_stops_the_run_and_a_schema_with_a_map_goes_on() {
    let project = project("json", json!({"type": "file", "path": "out.jsonl"}));
    run(&project, 0, r#"{"seen":{"a":1}}"#);
    let flood = String::from_iter((0..5000).map(|n| format!("{{\"seen\":{{\"k{n}\":1}}}}\n")));
    assert_has(&run(&project, 1, flood), &["over 1000 columns", "`map(text, TYPE)` or `json`"]);
    let mut edited: Value = project.read("p.yaml").parse().unwrap();
    edited["sources"]["in"]["schema"] = json!({"seen": "map(text, bigint)"});
    project.write("p.yaml", edited.to_string());
    project.exits(0, "run p.yaml");
    let written = rows(&project.read("out.jsonl"));
    assert_eq!((written.len(), &written[5000]), (5001, &json!({"seen": {"k4999": 1}})));
}

#[test]
fn a_partition_column_keeps_its_integers_and_a_fraction_is_a_dead_letter() {
    let project = project("json", json!({"type": "file", "path": "out/", "format": "parquet", "partition_by": "year"}));
    run(&project, 0, r#"{"year":2024,"n":1}"#);
    run(&project, 0, "{\"year\":2024.5,\"n\":2}\n{\"year\":2024,\"n\":3}");
    assert_eq!(parquet_rows(&project, "out/year=2024"), ["{n: 1}", "{n: 3}"]);
    assert_eq!((project.path("out").read_dir().unwrap().count(), dead_letters(&project).len()), (1, 1));
}

#[test]
fn keys_that_no_query_reads_may_vary_without_limit() {
    let project = project("json", json!({"type": "file", "path": "out.csv"}));
    select_id(&project);
    run(&project, 0, r#"{"id":0,"other":1}"#);
    run(&project, 0, String::from_iter((1..3000).map(|n| format!("{{\"id\":{n},\"k{n}\":1}}\n"))));
    assert_eq!(project.read("out.csv").lines().count(), 3001);
}
