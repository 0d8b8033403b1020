use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::project::{Project, assert_has, rows};

const COPY: &str = "\
sources: {src: {type: file, path: in.jsonl}}
sinks: {out: {type: file, input: src, path: out.jsonl}}
";

#[test]
fn check_gives_columns_and_the_weakest_guarantee_and_writes_nothing() {
    let project = Project::new(
        "sources:\n  a: {type: file, path: in.jsonl}\n  b: {type: stdin, format: json, schema: {id: bigint}}\n\
         sinks:\n  x: {type: file, input: a, path: x.jsonl}\n  \
         y: {type: file, input: [a, b], path: y.jsonl}",
    );
    project.write("in.jsonl", "{\"id\": 1}\n");
    let report = project.exits(0, "check p.yaml").stdout;
    assert_has(&report, &["x (file): exactly once", "id  bigint", "y (file): at most once (b: "]);
    project.write("p.yaml", "sources: {c: {type: stdin}}\nsinks: {z: {type: stdout, input: c}}");
    assert_has(&project.exits(0, "check p.yaml").stdout, &["not judged: c, z"]);
    assert_eq!(project.entries(), 2);
}

#[test]
fn a_run_accounts_for_each_record_and_lists_those_that_failed() {
    let project = Project::new(COPY.replace("in.jsonl", "in.jsonl, schema: {id: int}"));
    project.write("in.jsonl", "{\"id\": 1}\nbad\n{\"id\": 2}\n");
    assert_has(&project.exits(0, "run p.yaml --summary s.json").stderr, &["warning: 1 record failed"]);
    let summary: Value = serde_json::from_str(&project.read("s.json")).unwrap();
    assert_eq!(summary["operators"]["src"], json!({"in": 3, "out": 2, "dead_lettered": 1, "skipped": 0, "late": 0}));
    let letters = rows(&project.exits(0, "dead-letters list p.yaml").stdout);
    assert_eq!(letters.iter().map(|letter| &letter["payload"]).collect::<Vec<_>>(), ["bad"]);
}

#[test]
fn a_fresh_start_infers_the_columns_anew() {
    let project = Project::new(COPY);
    project.write("in.jsonl", "{\"id\": 1}\n");
    project.exits(0, "run p.yaml");
    project.write("in.jsonl", "{\"id\": 1}\n{\"id\": 2, \"more\": true}\n");
    project.exits(0, "run p.yaml");
    assert_eq!(rows(&project.read("out.jsonl")), [json!({"id": 1}), json!({"id": 2, "more": true})]);
    assert_has(&project.exits(2, "run p.yaml --reset scr").stderr, &["did you mean `src`?"]);
    assert_has(&project.exits(0, "run p.yaml --fresh").stderr, &["the same rows again"]);
    assert_eq!(rows(&project.read("out.jsonl")), [json!({"id": 1, "more": null}), json!({"id": 2, "more": true})]);
}

#[test]
fn reset_drops_the_state_of_an_operator_that_has_left_the_pipeline() {
    let kept = "sources: {src: {type: stdin, schema: {id: int}}}\nsinks:\n  shown: {type: stdout, input: src}\n";
    let project = Project::new(format!("state: state\n{kept}  gone: {{type: file, input: src, path: gone.jsonl}}"));
    assert_has(&project.exits(2, "run p.yaml --reset gon").stderr, &["did you mean `gone`?"]);
    assert_eq!(project.entries(), 1);

    // Once a row has passed, the opening epoch is committed, and a kill leaves the file sink with work to finish.
    let mut child = project.command("run p.yaml").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(b"{\"id\":1}\n").unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    child.kill().unwrap();
    child.wait().unwrap();

    project.write("p.yaml", format!("state: state\n{kept}"));
    assert_has(&project.exits(2, "run p.yaml").stderr, &["no longer in the pipeline", "`--reset gone`"]);
    assert_has(&project.exits(2, "run p.yaml --reset gon").stderr, &["did you mean `gone`?"]);
    project.exits(0, "run p.yaml --reset gone");
    project.exits(0, "run p.yaml");
}

#[test]
fn a_signal_stops_a_run_that_waits_for_input_and_no_state_is_left() {
    let project = Project::new("sources: {src: {type: stdin, format: json}}\nsinks: {out: {type: stdout, input: src}}");
    let mut child = project.command("run p.yaml").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    // Held until the end, since `wait` would close it.
    let mut input = child.stdin.take().unwrap();
    input.write_all(b"{\"id\":1}\n").unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    assert_eq!(lines.next().unwrap().unwrap(), "{\"id\":1}");
    Command::new("sh").args(["-c", "kill $0", &child.id().to_string()]).status().unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(0));
    assert_eq!(project.entries(), 1);
}

#[test]
fn a_closed_standard_output_is_no_failure_of_check() {
    let project = Project::new(COPY.replace("in.jsonl", "in.jsonl, schema: {id: int}"));
    let (_, closed) = std::io::pipe().unwrap();
    assert!(project.command("check p.yaml").stdout(closed).status().unwrap().success());
}

#[test]
fn a_second_signal_exits_at_once() {
    // Nobody reads the output, so the first signal cannot commit.
    let project = Project::new("sources: {src: {type: generate}}\nsinks: {out: {type: stdout, input: src}}");
    let mut child = project.command("run p.yaml").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut output, mut log) = (child.stdout.take().unwrap(), BufReader::new(child.stderr.take().unwrap()).lines());
    std::io::Read::read_exact(&mut output, &mut vec![0; 1 << 20]).unwrap();
    let signal = || Command::new("sh").args(["-c", "kill $0", &child.id().to_string()]).status().unwrap();
    signal();
    assert_has(&log.next().unwrap().unwrap(), &["stopping"]);
    signal();
    assert_eq!(child.wait().unwrap().code(), Some(1));
    assert!(log.next().is_none());
}
