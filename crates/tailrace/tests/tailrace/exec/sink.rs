//! The sink's `lines` protocol.

use tailrace::Registry;
use tailrace_conformance::{Record, SinkSuite};

use super::*;

fn shell(script: &str, options: Value) -> Value {
    with(json!({"type": "exec", "command": ["sh", "-c", script]}), options)
}

fn of_numbers(count: i64, sink: Value) -> Project {
    let project = pipeline(numbers(json!({})), sink);
    write_numbers(&project, count);
    project
}

/// Tries a sink that appends JSON to `out.jsonl`.
pub async fn conforms(sink: Value) {
    SinkSuite::new(Registry::standard(), |_| sink.clone())
        .read_back(async |case| {
            let text = std::fs::read_to_string(case.folder.join("out.jsonl")).unwrap_or_default();
            text.lines().map(|line| Record::from_json(line.as_bytes())).collect()
        })
        .unopenable(|_| with(sink.clone(), json!({"command": ["./missing"]})))
        .run()
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn both_lifetimes_conform() {
    for child in ["per_run", "per_commit"] {
        conforms(shell("cat >>out.jsonl", json!({"child": child}))).await;
    }
}

#[test]
fn one_child_gets_the_rows_of_a_run_in_order_and_may_finish_at_their_end() {
    let project = of_numbers(50_000, shell("tac >out.csv; echo reversed", json!({"format": "csv"})));
    assert_has(&project.exits(0, "check p.yaml").stdout, &["at most once", "child: per_commit"]);
    assert_has(&project.exits(0, "run p.yaml").stderr, &["out: reversed"]);
    assert!(project.read("out.csv") == String::from_iter((0..50_000).rev().map(|n| format!("{n}\n"))) + "n\n");
}

#[test]
fn a_child_of_the_run_that_ends_early_or_fails_ends_the_run() {
    for (script, words) in [
        ("head -1 >/dev/null", "status 0 before the end of its input"),
        ("cat >/dev/null; exit 3", "at the end of its input, the child exited with status 3"),
    ] {
        assert_has(&of_numbers(50_000, shell(script, json!({}))).exits(1, "run p.yaml").stderr, &[words]);
    }
}

#[test]
fn a_child_for_each_commit_loses_nothing_through_kills() {
    // It keeps only what it has read to the end.
    let sink = shell("rows=$(cat) && echo \"$rows\" >>out.jsonl", json!({"child": "per_commit"}));
    let (project, count) = (pipeline(numbers(json!({"max_rate": 500})), sink), 2000 * i64::from(kills()));
    write_numbers(&project, count);
    assert_has(&project.exits(0, "check p.yaml").stdout, &["at least once"]);
    for _ in 0..kills() {
        let before = written(&project, "out.jsonl").len();
        Running::start(&project, "run p.yaml")
            .until("it writes", || written(&project, "out.jsonl").len() > before + 100);
    }
    project.exits(0, "run p.yaml --option sources.in.max_rate=1000000");
    let mut found = column(&project, "out.jsonl");
    found.dedup();
    assert!(found == Vec::from_iter(0..count), "{} rows of {count}", found.len());
}

#[test]
fn exit_75_is_an_outage_and_any_other_failure_fails_the_rows() {
    let options = json!({"child": "per_commit", "on_error": {"retries": 1, "backoff": "1ms"}});
    let project = of_numbers(3, shell("test -e up || exit 75; cat >>out.jsonl", options.clone()));
    let mut run = Running::start(&project, "run p.yaml");
    run.says("status 75");
    project.write("up", "");
    assert_eq!((run.status(), column(&project, "out.jsonl")), (0, vec![0, 1, 2]));

    let project = of_numbers(3, shell("test -e up && cat >>out.jsonl", options));
    project.command("run p.yaml").output().unwrap();
    let letters = dead_letters(&project);
    assert_eq!(letters.len(), 3);
    assert_has(letters[0]["error"].as_str().unwrap(), &["status 1"]);
    project.write("up", "");
    project.exits(0, "dead-letters replay p.yaml");
    assert_eq!(column(&project, "out.jsonl"), [0, 1, 2]);
}

#[test]
fn check_refuses_what_cannot_work() {
    for (options, words) in [
        (json!({"tick": "1s"}), "has no `tick`"),
        (json!({"protocol": "storm", "format": "csv"}), "has no `format`"),
        (json!({"protocol": "storm", "child": "per_commit"}), "has no `child`"),
        (json!({"protocol": "storm", "stream_column": "n"}), "not text"),
        (json!({"format": "parquet"}), "only be written to files"),
    ] {
        assert_has(&of_numbers(1, shell("cat", options)).exits(2, "check p.yaml").stderr, &[words]);
    }
    let missing = of_numbers(1, shell("", json!({"command": ["no-such-program"]})));
    let done = missing.exits(1, "check p.yaml --connect");
    assert_has(&(done.stdout + &done.stderr), &["cannot start `no-such-program`"]);
}
