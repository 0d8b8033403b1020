//! `tailrace dead-letters`.

use std::process::Stdio;
use std::time::Duration;

use super::*;

const BROKEN: &str = "\
sources:
  src: {type: file, path: in.jsonl, schema: {a: bigint, b: bigint}}
processors:
  ratio: {type: sql, query: 'select cast(a / b as double) as q from src'}
sinks:
  out: {type: file, input: ratio, path: out.jsonl}
";

fn fixed() -> String {
    BROKEN.replace("a: bigint", "a: double").replace("a / b", "a / greatest(b, 1)")
}

fn after_a_run() -> Project {
    let project = Project::new(BROKEN);
    project.write("in.jsonl", "{\"a\": 6, \"b\": 2}\n{\"a\": 7, \"b\": 0}\n{\"a\": 1.5, \"b\": 1}\nhopeless\n");
    project.exits(0, "run p.yaml");
    project
}

fn letters(project: &Project, flags: &str) -> Vec<Value> {
    rows(&project.exits(0, format!("dead-letters list p.yaml {flags}").trim()).stdout)
}

fn lines(project: &Project, flags: &str) -> Value {
    let mut positions = Vec::from_iter(letters(project, flags).iter().map(|letter| letter["position"].to_string()));
    positions.sort();
    positions.iter().map(|text| text.trim_matches('"').rsplit(':').next().unwrap().parse::<u64>().unwrap()).collect()
}

fn written(project: &Project) -> Vec<f64> {
    let mut numbers = Vec::from_iter(rows(&project.read("out.jsonl")).iter().map(|row| row["q"].as_f64().unwrap()));
    numbers.sort_by(f64::total_cmp);
    numbers
}

#[test]
fn a_listed_letter_meets_every_filter() {
    let project = after_a_run();
    let id = letters(&project, "--operator ratio")[0]["id"].as_str().unwrap().to_owned();
    let filters = [
        ("--operator src", json!([3, 4])),
        ("--operator src --operator ratio", json!([2, 3, 4])),
        ("--operator out", json!([])),
        ("--error ZERO", json!([2])),
        ("--error zero --operator src", json!([])),
        ("--since 1h", json!([2, 3, 4])),
        ("--since 0s", json!([])),
        ("--since 2020-01-01", json!([2, 3, 4])),
        ("--since 2999-01-01T00:00:00+01:00", json!([])),
        (&format!("--id {id}"), json!([2])),
    ];
    filters.iter().for_each(|(flags, expected)| assert_eq!(lines(&project, flags), *expected, "{flags}"));
    assert_has(&project.exits(2, "dead-letters list p.yaml --operator scr").stderr, &["did you mean `src`?"]);
    assert_has(&project.exits(2, "dead-letters list p.yaml --since yesterday").stderr, &["`2h`"]);
}

#[test]
fn a_replay_delivers_what_now_passes_once_and_reads_no_source() {
    let project = after_a_run();
    let before = letters(&project, "");
    assert_has(&project.exits(0, "dead-letters replay p.yaml").stderr, &["0 of 3 dead letters passed"]);
    assert_eq!(column(&letters(&project, ""), "id"), column(&before, "id"));
    assert_eq!(column(&letters(&project, ""), "attempts"), json!([2, 2, 2]));

    project.write("p.yaml", fixed());
    project.write("in.jsonl", project.read("in.jsonl") + "{\"a\": 9, \"b\": 1}\n");
    assert_has(&project.exits(0, "dead-letters replay p.yaml --error zero").stderr, &["1 of 1 dead letter passed"]);
    assert_eq!((written(&project), lines(&project, "")), (vec![3.0, 7.0], json!([3, 4])));
    for _ in 0..2 {
        assert_has(&project.exits(0, "dead-letters replay p.yaml").stderr, &["1 did not"]);
        assert_eq!((written(&project), lines(&project, "")), (vec![1.5, 3.0, 7.0], json!([4])));
    }
    project.exits(0, "run p.yaml");
    assert_eq!(written(&project), [1.5, 3.0, 7.0, 9.0]);
}

#[test]
fn a_record_reaches_only_the_branch_in_which_it_failed() {
    let project = Project::new(format!("{BROKEN}  all: {{type: file, input: src, path: all.jsonl}}"));
    project.write("in.jsonl", "{\"a\": 6, \"b\": 2}\n{\"a\": 7, \"b\": 0}\n");
    project.exits(0, "run p.yaml");
    project.write("p.yaml", project.read("p.yaml").replace("a / b", "a / greatest(b, 1)"));
    project.exits(0, "dead-letters replay p.yaml");
    assert_eq!((written(&project), column(&rows(&project.read("all.jsonl")), "a")), (vec![3.0, 7.0], json!([6, 7])));
}

#[test]
fn a_row_of_csv_is_read_by_the_header_that_its_file_had_and_may_fail_further_on() {
    let project = Project::new(BROKEN.replace("in.jsonl", "in.csv"));
    project.write("in.csv", "Report\nB;A\n2;6\n2;0.5\n0;0.5\n");
    project.exits(0, "run p.yaml");
    std::fs::remove_file(project.path("in.csv")).unwrap();
    project.write("p.yaml", project.read("p.yaml").replace("a: bigint", "a: double"));
    assert_has(&project.exits(0, "dead-letters replay p.yaml").stderr, &["1 failed further on"]);
    assert_eq!((written(&project), lines(&project, "--operator ratio")), (vec![0.25, 3.0], json!([5])));
}

#[test]
fn a_letter_stays_when_its_operator_is_gone_or_would_now_skip_it() {
    let project = after_a_run();
    project.write("p.yaml", BROKEN.replace("ratio", "renamed").replace("in.jsonl", "in.jsonl, on_error: {then: skip}"));
    assert_has(&project.exits(0, "dead-letters replay p.yaml").stderr, &["no longer has `ratio`", "3 did not"]);
    assert_eq!(lines(&project, "--operator ratio"), json!([2]));
}

#[test]
fn a_replay_is_refused_where_its_results_would_be_lost_or_the_state_is_held_by_no_pipeline() {
    let project = after_a_run();
    project.write("p.yaml", fixed().replace("file, input: ratio, path: out.jsonl", "blackhole, input: ratio"));
    assert_has(&project.exits(2, "dead-letters replay p.yaml").stderr, &["keep nothing"]);
    project.write("p.yaml", fixed());
    let lock = tailrace_engine::LocalStore::lock(&project.path(".tailrace/p")).unwrap();
    assert_has(
        &project.exits(1, "dead-letters replay p.yaml").stderr,
        &["no pipeline has answered", "in use by another process"],
    );
    assert_eq!(lines(&project, ""), json!([2, 3, 4]));
    drop(lock);
}

#[test]
fn discard_deletes_only_what_is_named_and_delivers_nothing() {
    let project = after_a_run();
    project.write("p.yaml", fixed());
    assert_has(&project.exits(2, "dead-letters discard p.yaml").stderr, &["--all"]);
    assert_has(&project.exits(0, "dead-letters discard p.yaml --operator src").stderr, &["discarded 2 of 2"]);
    assert_eq!(lines(&project, ""), json!([2]));
    project.exits(0, "dead-letters discard p.yaml --all");
    assert_eq!((written(&project), lines(&project, "")), (vec![3.0], json!([])));
    assert_has(&project.exits(0, "dead-letters replay p.yaml").stderr, &["no dead letters"]);
}

/// `TAILRACE_KILLS` is the number of kills.
#[test]
fn no_letter_is_lost_or_delivered_twice_through_kills_of_a_replay() {
    let kills = u64::from(crate::running::kills());
    let (count, mut chance) = (kills * 9000, fastrand::Rng::with_seed(8));
    let project = Project::new(BROKEN.replace("in.jsonl", "in.jsonl, on_error: {then: dead_letter}"));
    let record = |n| match n % 1000 {
        0 => format!("hopeless {n}\n"),
        1..500 => format!("{{\"a\": {n}.5, \"b\": 1}}\n"),
        _ => format!("{{\"a\": {n}, \"b\": 0}}\n"),
    };
    project.write("in.jsonl", String::from_iter((0..count).map(record)));
    project.exits(0, "run p.yaml");
    project.write("p.yaml", fixed() + "checkpoint: {interval: 5ms}");

    let size = || project.path("out.jsonl").metadata().map_or(0, |file| file.len());
    let mut killed = 0;
    for _ in 0..kills {
        let goal = size() + chance.u64(1..30_000);
        let mut replay = project.command("dead-letters replay p.yaml").stderr(Stdio::null()).spawn().unwrap();
        while size() < goal && replay.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_millis(1));
        }
        replay.kill().unwrap();
        killed += u64::from(replay.wait().unwrap().code().is_none());
    }
    project.exits(0, "dead-letters replay p.yaml");
    let passing = (0..count).filter(|n| n % 1000 > 0).map(|n| n as f64 + if n % 1000 < 500 { 0.5 } else { 0.0 });
    assert!(written(&project).into_iter().eq(passing));
    let mut left = Vec::from_iter(letters(&project, "").iter().map(|letter| letter["payload"].to_string()));
    let mut hopeless = Vec::from_iter((0..count).step_by(1000).map(|n| format!("\"hopeless {n}\"")));
    left.sort();
    hopeless.sort();
    assert_eq!(left, hopeless);
    assert!(killed > 0, "each replay ended before its kill");
    println!("{count} dead letters through {killed} kills");
}
