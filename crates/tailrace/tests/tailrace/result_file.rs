//! One file that holds the current result of an updating input.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Stdio;
use std::time::Duration;

use serde_json::json;

use crate::project::{Project, assert_has, rows};

fn pipeline(source: &str, sink: &str) -> String {
    format!(
        "checkpoint: {{interval: 20ms}}
sources:
  log: {{type: file, path: in.csv, schema: {{op: text, id: bigint, n: bigint}}, {source}}}
processors:
  latest: {{type: upsert, input: log, key: id, op: op}}
sinks:
  out: {{input: latest, {sink}}}
"
    )
}

fn project(sink: &str) -> Project {
    let project = Project::new(pipeline("", sink));
    project.write("in.csv", "op,id,n\n");
    project
}

fn change(project: &Project, lines: &str) {
    project.write("in.csv", project.read("in.csv") + lines);
}

fn drafts(project: &Project) -> usize {
    let names = fs::read_dir(project.path("")).unwrap().map(|entry| entry.unwrap().file_name());
    names.filter(|name| name.to_string_lossy().ends_with(".tmp")).count()
}

#[test]
fn every_format_follows_the_result_down_to_no_rows_and_back() {
    for name in ["out.jsonl", "out.csv", "out.parquet", "out.avro"] {
        let project = project(&format!("type: file, path: {name}"));
        let steps = [
            ("", vec![]),
            ("insert,1,1\ninsert,2,2\nupdate,1,3\n", vec![(1, 3), (2, 2)]),
            ("delete,1,\n", vec![(2, 2)]),
            ("delete,2,\n", vec![]),
            ("insert,1,4\n", vec![(1, 4)]),
        ];
        let read = format!("{{type: file, path: {name}, schema: {{id: bigint, n: bigint}}}}");
        project.write("read.yaml", format!("sources: {{src: {read}}}\nsinks: {{out: {{type: stdout, input: src}}}}"));
        for (lines, expected) in steps {
            change(&project, lines);
            project.exits(0, "run p.yaml");
            let mut found = rows(&project.exits(0, "run read.yaml").stdout);
            found.sort_by_key(|row| row["id"].as_i64());
            assert_eq!(found, Vec::from_iter(expected.iter().map(|(id, n)| json!({"id": id, "n": n}))), "{name}");
            assert!(name != "out.csv" || project.read(name).starts_with("id,n\n"));
        }
        assert_eq!(drafts(&project), 0);
    }
}

#[test]
fn a_reader_sees_only_whole_results_through_kills() {
    const KEYS: i64 = 500;
    let project = project("type: file, path: out.jsonl");
    project.write("p.yaml", pipeline("max_rate: 20000", "type: file, path: out.jsonl"));
    change(&project, &String::from_iter((0..20_000).map(|n| format!("update,{},{n}\n", n % KEYS))));
    // How many changes the file shows, which must be exactly the first so many.
    let shown = || {
        let found = rows(&fs::read_to_string(project.path("out.jsonl")).unwrap_or_default());
        let table =
            BTreeMap::from_iter(found.iter().map(|row| (row["id"].as_i64().unwrap(), row["n"].as_i64().unwrap())));
        let count = table.values().max().map_or(0, |last| last + 1);
        assert_eq!(table, BTreeMap::from_iter(((count - KEYS).max(0)..count).map(|n| (n % KEYS, n))));
        assert_eq!(found.len(), table.len());
        count
    };
    let mut seen = 0;
    for kill in 0..8 {
        let mut run = project.command(&format!("run p.yaml --workers {}", 1 + kill % 3));
        let (mut run, start) = (run.stderr(Stdio::null()).spawn().unwrap(), seen);
        while seen == start && run.try_wait().unwrap().is_none() {
            let now = shown();
            assert!(now >= seen, "the result went back from {seen} to {now}");
            seen = now;
        }
        std::thread::sleep(Duration::from_millis(4 * kill));
        run.kill().unwrap();
        run.wait().unwrap();
    }
    assert!(seen > 0);
    project.exits(0, "run p.yaml");
    assert_eq!((shown(), drafts(&project)), (20_000, 0));
}

#[test]
fn a_file_that_is_not_its_own_is_left_alone() {
    let project = project("type: file, path: out.csv");
    change(&project, "insert,1,1\n");
    project.write("out.csv", "mine\n");
    assert_has(&project.exits(1, "run p.yaml").stderr, &["out.csv", "did not write it"]);
    assert_eq!(project.read("out.csv"), "mine\n");
    project.exits(0, "run p.yaml --fresh");
    assert_eq!(project.read("out.csv"), "id,n\n1,1\n");

    project.write("out.csv", "id,n\n1,7\n");
    assert_has(&project.exits(1, "run p.yaml").stderr, &["out.csv", "was changed", "move it away"]);
    assert_eq!(project.read("out.csv"), "id,n\n1,7\n");
}

#[test]
fn a_file_that_is_gone_or_has_a_new_path_is_written_again_from_the_state() {
    let project = project("type: file, path: out.csv");
    change(&project, "insert,1,1\n");
    project.exits(0, "run p.yaml");
    fs::remove_file(project.path("out.csv")).unwrap();
    project.exits(0, "run p.yaml");
    assert_eq!(project.read("out.csv"), "id,n\n1,1\n");

    project.write("p.yaml", pipeline("", "type: file, path: new/out.jsonl"));
    project.exits(0, "run p.yaml");
    assert_eq!(rows(&project.read("new/out.jsonl")), [json!({"id": 1, "n": 1})]);
}

#[test]
fn a_replaced_file_keeps_its_link_and_its_permissions() {
    let project = project("type: file, path: out.csv");
    change(&project, "insert,1,1\n");
    project.write("real.csv", "");
    fs::set_permissions(project.path("real.csv"), Permissions::from_mode(0o600)).unwrap();
    symlink("real.csv", project.path("out.csv")).unwrap();
    project.exits(0, "run p.yaml");
    assert_eq!(project.read("real.csv"), "id,n\n1,1\n");
    assert_eq!(fs::metadata(project.path("real.csv")).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_sink_that_only_appends_needs_the_changelog() {
    let sinks = [
        (true, "type: file, path: out/, format: parquet"),
        (true, "type: tcp, connect: '127.0.0.1:9'"),
        (cfg!(feature = "http"), "type: http, url: 'http://127.0.0.1:9'"),
        (cfg!(feature = "mqtt"), "type: mqtt, url: 'mqtt://127.0.0.1:9', topic: t"),
    ];
    for (_, sink) in sinks.into_iter().filter(|(is_built, _)| *is_built) {
        assert_has(&project(sink).exits(2, "check p.yaml").stderr, &["updating", "changelog: true"]);
        project(&format!("{sink}, changelog: true")).exits(0, "check p.yaml");
    }
    let project = project("type: file, path: log.csv, changelog: true");
    for lines in ["insert,1,1\n", "update,1,2\n"] {
        change(&project, lines);
        project.exits(0, "run p.yaml");
    }
    assert_eq!(project.read("log.csv"), "op,id,n\ninsert,1,1\ndelete,1,1\ninsert,1,2\n");
}

#[cfg(feature = "sql")]
#[test]
fn the_rows_are_in_the_order_of_the_query() {
    let project = project("type: file, path: out.csv");
    let top = "  top: {type: sql, query: select * from latest order by n desc limit 3}\nsinks:\n  out: {input: top,";
    project.write("p.yaml", project.read("p.yaml").replace("sinks:\n  out: {input: latest,", top));
    change(&project, "insert,1,5\ninsert,2,300\ninsert,3,-1\ninsert,4,20\n");
    project.exits(0, "run p.yaml --workers 3");
    assert_eq!(project.read("out.csv"), "id,n\n2,300\n4,20\n1,5\n");
    change(&project, "delete,4,\nupdate,1,400\n");
    project.exits(0, "run p.yaml --workers 2");
    assert_eq!(project.read("out.csv"), "id,n\n1,400\n2,300\n3,-1\n");
}
