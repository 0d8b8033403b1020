//! The commands, on a pipeline whose rows change.

use super::*;

const ORDERS: &str = "\
sources:
  log: {type: file, path: log.jsonl, schema: {op: text, id: bigint, total: bigint}}
processors:
  orders: {type: upsert, input: log, key: id, op: op}
sinks:
  current: {type: file, input: orders, path: current.jsonl}
  history: {type: file, input: orders, path: history.jsonl, changelog: true}
";

const LOG: &str = r#"{"op": "insert", "id": 1, "total": 5}
{"op": "insert", "id": 2, "total": 6}
{"op": "update", "id": 1, "total": 7}
{"op": "delete", "id": 2}
"#;

#[track_caller]
fn assert_shows_nothing_inner(text: &str) {
    assert!(!text.contains('$') && !text.contains(".changes"), "{text}");
}

#[test]
fn check_says_what_each_operator_gives_and_how_each_sink_takes_it() {
    let shown = Project::new(ORDERS).exits(0, "check p.yaml").stdout;
    assert_has(&shown, &["log (file): append-only\norders (upsert): updating, by (id)\n"]);
    assert_has(&shown, &["takes the whole result, whenever it changes\n  id ", "takes the changelog\n  op "]);
    assert_shows_nothing_inner(&shown);
    assert!(!shown.contains("cluster"), "{shown}");
}

#[test]
#[cfg(feature = "kafka")]
fn check_says_when_a_clusters_results_are_exact() {
    let project = Project::new(
        "
state: state
cluster: {brokers: 'localhost:1'}
sources:
  log: {type: kafka, brokers: 'localhost:1', topic: log, schema: {id: bigint}}
processors:
  orders: {type: upsert, input: log, key: id}
sinks:
  out: {type: blackhole, input: orders}
",
    );
    assert_has(&project.exits(0, "check p.yaml").stdout, &["exact once the input rests"]);
}

#[test]
fn explain_shows_an_adapter_as_part_of_its_sink() {
    let project = Project::new(ORDERS);
    let shown = project.exits(0, "explain p.yaml").stdout;
    let facts = [
        "  rows        append-only\n",
        "  columns     id: bigint, total: bigint\n  rows        updating, by (id)\n",
        "history: file sink\n  reads       orders\n  takes       the changelog\n  state       keep the newest row of",
    ];
    assert_has(&shown, &facts);
    assert_shows_nothing_inner(&shown);
    let diagram = project.exits(0, "explain p.yaml --mermaid").stdout;
    assert_has(&diagram, &["n2([\"current<br>", "n1 --> n2", "n3([\"history<br>", "n1 --> n3"]);
}

#[test]
fn explain_gives_each_stage_of_a_query_its_state_and_mode() {
    let query = "  top: {type: sql, query: 'select total, count(*) as n from orders group by total order by n limit 3'}
sinks:
  best: {type: blackhole, input: top}
";
    let shown = Project::new(ORDERS.replace("sinks:\n", query)).exits(0, "explain p.yaml").stdout;
    let stages = Vec::from_iter(shown.lines().filter(|line| line.starts_with("  stage ")));
    assert!(stages.iter().any(|stage| stage.contains("keep ") && stage.contains("→ updating, by (")), "{shown}");
    assert_has(&shown, &["  columns     total: bigint, n: bigint\n  rows        updating"]);
    assert_shows_nothing_inner(&shown);
}

#[test]
fn the_summary_counts_a_sinks_changes_in_and_its_rows_out() {
    let project = Project::new(format!("{ORDERS}checkpoint: {{interval: 1h}}"));
    project.write("log.jsonl", LOG);
    assert_shows_nothing_inner(&project.exits(0, "run p.yaml --summary summary.json").stderr);
    let summary: Value = serde_json::from_str(&project.read("summary.json")).unwrap();
    let counts = summary["operators"].as_object().unwrap().iter();
    let counts = Value::from_iter(counts.map(|(name, counts)| json!([name, counts["in"], counts["out"]])));
    assert_eq!(counts, json!([["log", 4, 4], ["orders", 4, 4], ["current", 4, 1], ["history", 4, 1]]));
}

#[test]
fn a_test_expects_the_final_result_or_the_changelog() {
    let tests = "  printed: {type: stdout, input: orders}
tests:
- name: the newest row counts
  given:
    log: [{id: 1, total: 5}, {id: 2, total: 6}, {$wait: 5s}, {id: 1, total: 7}, {op: delete, id: 2}]
  expect:
    current: [{id: 1, total: 7}]
    printed: [{id: 1, total: 7}]
    history:
    - {op: insert, id: 1, total: 5}
    - {op: insert, id: 2, total: 6}
    - {op: delete, id: 1, total: 5}
    - {op: insert, id: 1, total: 7}
    - {op: delete, id: 2, total: 6}
- name: changes are given in the place of a processor
  given: {orders: [{id: 1, total: 5}, {id: 2, total: 6}, {$wait: 5s}, {id: 1, total: 7}, {$delete: {id: 2}}]}
  expect: {current: [{id: 1, total: 7}]}
- name: no row is left, though the sink fails at first
  given: {log: [{id: 1, total: 5}, {$wait: 5s}, {op: delete, id: 1}]}
  fail: {current: 1}
  expect: {current: []}";
    Project::new(format!("{ORDERS}{tests}")).exits(0, "test p.yaml");
}

#[test]
#[cfg(feature = "postgres")]
fn a_test_gives_deletes_to_an_updating_source_and_a_keyed_sink_applies_them() {
    let project = Project::new(
        "
sources:
  orders:
    {type: postgres, url: 'postgres://localhost/shop', table: orders, mode: cdc, key: id, schema: {id: bigint, total: bigint}}
sinks:
  copy: {type: postgres, input: orders, url: 'postgres://localhost/reports', table: orders}
tests:
- name: a deleted order goes
  given:
    orders: [{id: 1, total: 5}, {id: 2, total: 6}, {id: 3}, {$wait: 5s}, {id: 1, total: 7}, {$delete: {id: 2}}]
  expect: {copy: [{id: 1, total: 7}, {id: 3, total: null}]}",
    );
    project.exits(0, "test p.yaml");
}

#[test]
fn a_delete_is_refused_where_it_cannot_be_played() {
    let tested = |item, status| {
        let project = Project::new(format!("{ORDERS}tests: [{{name: t, given: {{log: [{item}]}}}}]"));
        let done = project.exits(status, "test p.yaml");
        done.stdout + &done.stderr
    };
    assert_has(&tested("{$delete: {id: 1}}", 1), &["log: it is append-only", "`op`"]);
    assert_has(&tested("{$delete: 1}", 2), &["{$delete: {id: 1}}"]);
}

fn with_program(options: &str) -> Project {
    let answer = "while read -r line; do echo \"[$line]\"; done";
    let program = "type: exec, input: orders, command: [sh, answer.sh], schema: {op: text, total: bigint}";
    let added = format!(
        "  program: {{{program}{options}}}\nsinks:\n  seen: {{type: file, input: program, path: seen.jsonl}}\n"
    );
    let project = Project::new(ORDERS.replace("sinks:\n", &added) + "checkpoint: {interval: 1h}");
    project.write("answer.sh", answer);
    project.write("log.jsonl", LOG);
    project
}

#[test]
fn a_program_gets_changes_only_if_it_asks() {
    let refusal = with_program("").exits(2, "check p.yaml").stderr;
    assert_has(&refusal, &["takes only append-only rows", "`changelog: true`"]);

    let project = with_program(", changelog: true");
    project.exits(0, "run p.yaml");
    project.write("log.jsonl", format!("{LOG}{{\"id\": 1, \"total\": 8}}\n"));
    project.exits(0, "run p.yaml");
    let seen = rows(&project.read("seen.jsonl"));
    assert_eq!(
        [column(&seen, "op"), column(&seen, "total")],
        [json!(["insert", "delete", "insert"]), json!([7, 7, 8])]
    );
}

#[test]
fn a_dead_letter_behind_an_adapter_names_the_operator_and_can_be_replayed() {
    let project = with_program(", changelog: true, on_error: {retries: 0}");
    let answer = project.read("answer.sh");
    project.write("answer.sh", r#"while read -r line; do echo '{"error": "no"}'; done"#);
    assert_has(&project.exits(0, "run p.yaml").stderr, &["1 record failed"]);
    let letters = rows(&project.exits(0, "dead-letters list p.yaml --operator program").stdout);
    assert_eq!(column(&letters, "payload"), json!([r#"{"op":"insert","id":1,"total":7}"#]));

    project.write("answer.sh", answer);
    assert_has(&project.exits(0, "dead-letters replay p.yaml").stderr, &["1 of 1 dead letter passed"]);
    assert_eq!(rows(&project.read("seen.jsonl")), [json!({"op": "insert", "total": 7})]);
    assert_eq!(rows(&project.read("current.jsonl")), [json!({"id": 1, "total": 7})]);
}

#[test]
fn the_dead_letter_of_a_change_has_its_weight() {
    let sink = "  lake: {type: file, input: orders, path: lake.jsonl, on_error: {retries: 0}}
dead_letters: {type: blackhole}
tests:
- name: the payload
  given: {orders: [{id: 1, total: 5}]}
  fail: {lake: 1}
  expect: {dead_letters: [{operator: lake, payload: '{\"id\":1,\"total\":5,\"$weight\":1}'}]}
  dead_letters: 1";
    Project::new(format!("{ORDERS}{sink}")).exits(0, "test p.yaml");
}
