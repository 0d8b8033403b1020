//! `check` refuses what `run` would, and changes nothing.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use tailrace_servers::port::Port;

use super::*;

const TOTALS: &str = "state: state
sources: {src: {type: file, path: in.jsonl, schema: {k: text, n: bigint}}}
processors:
  totals: {type: sql, query: 'select k, sum(n) as total from src group by k'}
  plain: {type: sql, query: 'select k, n from src'}
sinks:
  result: {type: file, input: totals, path: totals.jsonl}
  copy: {type: file, input: plain, path: copy.csv}
";

/// Every file under a folder, with its content.
fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let each = |path: PathBuf| {
        if path.is_dir() { files(&path) } else { [(path.clone(), std::fs::read(path).unwrap())].into() }
    };
    paths.flat_map(each).collect()
}

fn after_a_run() -> Project {
    let project = Project::new(TOTALS);
    project.write("in.jsonl", "{\"k\": \"a\", \"n\": 1}\n");
    project.exits(0, "run p.yaml");
    project
}

/// `check` must write nothing, and then end as `run` does, with the same message.
#[track_caller]
fn assert_both_refuse(project: &Project, flags: &str, status: i32, words: &str) {
    let before = files(&project.path(""));
    let checked = project.exits(status, &format!("check p.yaml{flags}")).stderr;
    assert_eq!(files(&project.path("")), before);
    assert_has(&checked, &[words]);
    assert_has(&project.exits(status, &format!("run p.yaml{flags}")).stderr, &[words]);
}

#[test]
fn each_edit_that_run_refuses_is_refused_by_check() {
    let edits = [
        ("sum(n)", "max(n)", 2, "`totals` was edited"),
        ("type: file, path: in.jsonl", "type: stdin", 2, "--fresh"),
        ("state: state", "state: state\ncluster: {}", 2, "cluster"),
        ("select k, n from", "select k, n, n + 1 as more from", 1, "no place for `more`"),
        ("copy.csv", "foreign.csv", 1, "this pipeline did not write it"),
        ("path: totals.jsonl", "path: foreign.csv", 1, "this pipeline did not write it"),
        ("path: in.jsonl", "path: absent.jsonl", 1, "no file matches"),
    ];
    for (old, new, status, words) in edits {
        let project = after_a_run();
        project.write("foreign.csv", "theirs\n");
        project.write("p.yaml", TOTALS.replace(old, new));
        assert_both_refuse(&project, "", status, words);
    }
}

#[test]
fn check_takes_the_flags_of_the_run_that_is_planned() {
    let project = after_a_run();
    assert_has(&project.exits(0, "check p.yaml").stdout, &["the pipeline fits its state"]);
    assert_both_refuse(&project, " --reset total", 2, "did you mean `totals`?");
    assert_both_refuse(&project, " --instance a", 2, "has no `cluster`");
    project.write("p.yaml", TOTALS.replace("sum(n)", "max(n)"));
    let before = files(&project.path(""));
    project.exits(0, "check p.yaml --fresh");
    assert_eq!(files(&project.path("")), before);
    project.exits(0, "run p.yaml --fresh");
}

#[test]
fn a_damaged_state_and_a_changed_output_are_refused() {
    let project = after_a_run();
    project.write("copy.csv", "");
    assert_both_refuse(&project, "", 1, "was shortened");
    let manifests = files(&project.path("state/manifests"));
    manifests.keys().for_each(|path| std::fs::write(path, "tailrace").unwrap());
    assert_both_refuse(&project, "", 1, "damaged");
}

#[test]
fn a_missing_input_or_a_bad_table_fails_with_connect_and_is_otherwise_a_warning() {
    let project =
        lookups::shop(json!({"type": "file", "path": "customers.csv", "schema": {"id": "int", "name": "text"}}));
    assert_has(&project.exits(0, "check p.yaml").stderr, &["warning: a run would not start here", "no file matches"]);
    project.write("customers.csv", "id,name\none,Ada\n");
    assert_has(&project.exits(1, "check p.yaml --connect").stderr, &["the table `customers`", "customers.csv:2"]);
    project.write("customers.csv", "id,name\n1,Ada\n");
    assert_eq!(project.exits(0, "check p.yaml --connect").stderr, "");
}

#[test]
fn check_works_beside_a_pipeline_that_commits_all_the_time() {
    let port = Port::reserve();
    let running = format!(
        "state: state
checkpoint: {{interval: 20ms}}
sources:
  ticks: {{type: generate, max_rate: 200}}
  port: {{type: tcp, listen: '{port}', schema: {{n: bigint}}}}
processors: {{totals: {{type: sql, query: 'select n % 3 as k, count(*) as total from ticks group by 1'}}}}
sinks:
  result: {{type: file, input: totals, path: totals.jsonl}}
  received: {{type: blackhole, input: port}}
  copy: {{type: file, input: ticks, path: copy.jsonl}}"
    );
    let project = Project::new(&running);
    let mut run = Running::start(&project, "run p.yaml");
    run.says("listening on");
    run.until("it has a result", || lines_of(&project, "totals.jsonl").len() == 3);
    for _ in 0..5 {
        assert_has(&project.exits(0, "check p.yaml --connect").stdout, &["fits its state", "port in use: port"]);
    }
    project.write("p.yaml", running.replace("n % 3", "n % 4"));
    assert_has(&project.exits(2, "check p.yaml").stderr, &["`totals` was edited"]);

    // Whether a sink may go depends on how the running pipeline ends.
    project.write("p.yaml", running.rsplit_once('\n').unwrap().0);
    assert_has(&project.exits(2, "check p.yaml").stderr, &["has output to finish", "`--after-stop`"]);
    project.exits(0, "check p.yaml --after-stop");
    run.stop();
    project.exits(0, "check p.yaml");
    let copied = lines_of(&project, "copy.jsonl");
    assert!(copied.iter().zip(0..).all(|(row, n)| row["n"] == n));
}

#[test]
fn check_reads_the_state_of_each_instance_of_a_cluster() {
    let port = Port::reserve();
    let cluster = format!(
        "state: state
cluster: {{}}
sources: {{src: {{type: tcp, listen: '{port}', schema: {{n: bigint}}}}}}
sinks: {{out: {{type: file, input: src, path: out/, format: json}}}}"
    );
    let project = Project::new(&cluster);
    project.exits(0, "check p.yaml");
    assert_eq!(project.entries(), 1);
    Running::start(&project, "run p.yaml --instance a").says("listening on");
    assert_has(&project.exits(0, "check p.yaml").stdout, &["fits its state"]);
    project.write("p.yaml", cluster.replace("{out:", "{renamed:"));
    assert_both_refuse(&project, " --instance a", 2, "has output to finish");
    project.write("p.yaml", cluster.replace("cluster: {}", ""));
    assert_both_refuse(&project, "", 2, "is a cluster's");
}

#[test]
fn with_connect_nothing_stays_not_judged() {
    let project = Project::new(
        "sources: {src: {type: stdin}}
processors: {q: {type: sql, query: select n + 1 as next from src}}
sinks: {out: {type: stdout, input: q}}",
    );
    assert_has(&project.exits(0, "check p.yaml").stdout, &["not judged: src, q, out"]);
    assert_has(&project.exits(1, "check p.yaml --connect").stderr, &["standard input has no record"]);
    project.write("sample", "{\"n\": 1}\n");
    let sample = std::fs::File::open(project.path("sample")).unwrap();
    let output = project.command("check p.yaml --connect").stdin(sample).output().unwrap();
    let report = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success() && report.contains("next  bigint") && !report.contains("not judged"), "{report}");
}
