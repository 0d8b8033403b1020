//! `/metrics`.

use std::collections::BTreeMap;

use super::*;

/// Each value by its name and its operator, as `NAME` or `NAME OPERATOR`. Every line must be in the text format.
fn scrape(run: &Watched) -> BTreeMap<String, f64> {
    let label = r#"[a-z_]+="(?:[^"\\]|\\.)*""#;
    let line = format!(r#"^tailrace_([a-z_]+)\{{{label}(?:,operator="([^"]*)")?(?:,{label})*\}} (\S+)$"#);
    let (pattern, text, mut values) = (regex::Regex::new(&line).unwrap(), run.get("/metrics").1, BTreeMap::new());
    for line in text.lines().filter(|line| !line.starts_with('#')) {
        let parts = pattern.captures(line).unwrap_or_else(|| panic!("{line}"));
        assert_eq!(text.matches(&format!("# TYPE tailrace_{} ", &parts[1])).count(), 1, "{line}");
        let name = parts.get(2).map_or_else(|| parts[1].to_owned(), |it| format!("{} {}", &parts[1], it.as_str()));
        assert_eq!(values.insert(name, parts[3].parse().unwrap()), None, "{line} is repeated");
    }
    values
}

fn counts(values: &BTreeMap<String, f64>, operator: &str) -> [Option<u64>; 5] {
    let count = |kind| values.get(&format!("records_{kind}_total {operator}")).map(|count| *count as u64);
    ["in", "out", "dead_lettered", "skipped", "late"].map(count)
}

#[test]
fn the_counts_account_for_every_record() {
    let mut run = Watched::start(DIVIDING);
    run.feed("{\"n\": 1}\nbad\n{\"n\": 0}\n{\"n\": 2}\n");
    let expected = [("src", [4, 3, 1, 0, 0]), ("divide", [3, 2, 1, 0, 0]), ("out", [2, 2, 0, 0, 0])];
    let adds_up = |values: &_| expected.iter().all(|(name, all)| counts(values, name) == all.map(Some));
    let values = run.until(|run| Some(scrape(run)).filter(adds_up));
    for name in
        ["checkpoints_total", "last_checkpoint_seconds", "worker_seconds_total divide", "sink_seconds_total out"]
    {
        assert!(values[name] > 0.0, "{name}");
    }
    assert_eq!([values["ready"], values["failing out"], values["workers"]], [1.0, 0.0, 2.0]);
}

#[test]
fn watermarks_state_late_rows_and_idle_splits_are_shown() {
    let mut run = Watched::start(
        "
sources:
  src:
    type: stdin
    format: {type: json, timestamp_format: epoch_s}
    schema: {ts: timestamp}
    event_time: {column: ts, max_delay: 5s, idle_after: 300ms}
processors:
  pairs: {type: sql, on_late: skip, query: 'select l.ts from src l join src r on l.ts = r.ts'}
sinks:
  out: {type: blackhole, input: pairs}
",
    );
    run.feed("{\"ts\": 100}\n{\"ts\": 200}\n{\"ts\": 150}\n");
    let is_settled = |values: &BTreeMap<String, f64>| {
        counts(values, "pairs") == [3, 2, 0, 1, 1].map(Some) && values.contains_key("watermark_timestamp_seconds out")
    };
    run.until(|run| Some(scrape(run)).filter(is_settled));
    run.shows("/status.json", |status| status["run"]["operators"][0]["splits"]["idle"] == json!(["stdin"]));
    let values = scrape(&run);
    assert_eq!([values["watermark_timestamp_seconds pairs"], values["active_splits src"]], [195.0, 0.0]);
    assert!(values["state_bytes pairs"] > 0.0);
}

#[test]
fn a_sink_that_hangs_shows_as_backpressure_while_it_does() {
    let run = Watched::start(CLOGGED);
    let rises = |name| run.until(|run| scrape(run).get(name).copied().filter(|seconds| *seconds > 1.0));
    assert!(rises("backpressure_seconds_total src") > 1.0 && rises("sink_seconds_total clogged") > 1.0);
}

#[test]
fn lag_names_its_unit() {
    let run = Watched::start(FOLLOWING);
    let line = "tailrace_source_lag{pipeline=\"p\",operator=\"src\",unit=\"bytes\"} 0";
    run.until(|run| run.get("/metrics").1.contains(line).then_some(()));
    run.shows("/status.json", |status| status["run"]["recent"]["lag"] == json!([{"amount": 0, "unit": "bytes"}]));
}

#[test]
fn state_in_memory_and_on_disk_counts_as_that_of_the_operator_that_the_user_wrote() {
    let mut run = Watched::start(
        "
checkpoint: {interval: 50ms}
sources:
  src: {type: stdin, schema: {id: bigint}}
processors:
  rows: {type: upsert, input: src, key: id}
sinks:
  out: {type: file, input: rows, path: out.jsonl, changelog: true}
",
    );
    run.feed("{\"id\": 1}\n{\"id\": 2}\n");
    let is_stored = |values: &BTreeMap<String, f64>| values.get("state_disk_bytes out") > Some(&0.0);
    let is_settled = |values: &_| is_stored(values) && counts(values, "out") == [2, 2, 0, 0, 0].map(Some);
    let values = run.until(|run| Some(scrape(run)).filter(is_settled));
    assert!(values["state_bytes out"] > 0.0);
    assert_eq!([values["state_bytes rows"], values["state_disk_bytes rows"]], [0.0, 0.0]);
    run.shows("/status.json", |status| {
        let (operators, edge) = (status["run"]["operators"].as_array().unwrap(), &status["run"]["edges"][1]);
        let is_direct = edge["from"] == "rows" && edge["to"] == "out";
        is_direct && operators.len() == 3 && operators[2]["stateDiskBytes"].as_u64() > Some(0)
    });
}

#[test]
fn counts_and_charts_go_on_when_the_columns_change() {
    let project = Project::new(
        "
checkpoint: {interval: 50ms}
sources:
  src: {type: file, path: '[01].jsonl', follow: true}
sinks:
  out: {type: file, input: src, path: out.jsonl}
",
    );
    project.write("0.jsonl", "{\"id\": 1}\n".repeat(20_000));
    let run = Watched::start_in(project, "");
    let seconds = |status: &Value| status["run"]["history"].as_array().map_or(0, Vec::len);
    let charted = seconds(&run.shows("/status.json", |status| seconds(status) >= 3));
    let has_written = |rows| run.until(|run| Some(scrape(run)).filter(|values| counts(values, "out")[1] == Some(rows)));
    let before = has_written(20_000);

    run.project.write("1.jsonl", "{\"id\": 2, \"coupon\": \"spring\"}\n");
    let after = has_written(20_001);
    assert!(seconds(&run.json("/status.json")) >= charted);
    assert!(run.project.read("stderr").contains("`coupon` was added"));
    for (name, value) in before.iter().filter(|(name, _)| name.contains("_total")) {
        assert!(after[name] >= *value, "{name} fell from {value} to {}", after[name]);
    }
}
