//! Events in files, which need no server.

use super::*;

const UNAVAILABLE: &str = "__debezium_unavailable_value";

fn source(options: Value) -> Value {
    with(json!({"type": "file", "path": "in.jsonl", "format": {"type": "debezium", "key": "id"}}), options)
}

fn event(op: &str, row: Value) -> Value {
    json!({"op": op, (if op == "d" { "before" } else { "after" }): row})
}

fn append(project: &Project, events: &[Value]) {
    let before = std::fs::read_to_string(project.path("in.jsonl")).unwrap_or_default();
    project.write("in.jsonl", before + &String::from_iter(events.iter().map(|event| format!("{event}\n"))));
}

#[test]
fn the_table_follows_repeats_placeholders_new_columns_and_truncates_from_run_to_run() {
    let project = pipeline(source(json!({})), result_file());
    let first =
        [event("r", json!({"id": 1, "n": 1, "text": "large"})), event("c", json!({"id": 2, "n": 2, "text": "b"}))];
    append(&project, &[&first[..], &first].concat());
    assert_eq!(table(&project).len(), 2);

    let update = event("u", json!({"id": 1, "n": 1.5, "text": UNAVAILABLE, "coupon": "spring"}));
    append(&project, &[update, event("d", json!({"id": 2, "n": 0, "text": ""})), Value::Null]);
    assert_eq!(table(&project), [json!({"id": 1, "n": 1.5, "text": "large", "coupon": "spring"})]);

    append(&project, &[event("c", json!({"id": 3})), event("t", Value::Null), event("c", json!({"id": 4}))]);
    assert_eq!(table(&project), [json!({"id": 4, "n": null, "text": null, "coupon": null})]);
    assert!(dead_letters(&project).is_empty());
}

#[test]
fn a_placeholder_with_no_earlier_row_is_a_dead_letter_and_never_a_null() {
    let project = pipeline(source(json!({"schema": {"id": "bigint", "text": "text"}})), result_file());
    append(&project, &[event("c", json!({"id": 1, "text": "a"})), event("u", json!({"id": 2, "text": UNAVAILABLE}))]);
    assert_eq!(table(&project), [json!({"id": 1, "text": "a"})]);
    assert_has(dead_letters(&project)[0]["error"].as_str().unwrap(), &["`text`"]);
}

#[test]
fn a_changelog_is_written_as_events_with_whole_rows_that_read_back() {
    let sink = json!({"type": "file", "path": "events.jsonl", "format": "debezium", "changelog": true});
    let project = pipeline(source(json!({"schema": {"id": "bigint", "price": "decimal(5,2)"}})), sink);
    for events in [vec![event("c", json!({"id": 1, "price": 1.5}))], vec![event("u", json!({"id": 1, "price": -2}))]] {
        append(&project, &events);
        project.exits(0, "run p.yaml");
    }
    let parts = |event: &Value| ["op", "before", "after"].map(|part| event["payload"][part].clone()).into();
    let (old, new) = (json!({"id": 1, "price": "AJY="}), json!({"id": 1, "price": "/zg="}));
    assert_eq!(
        Vec::<Value>::from_iter(rows(&project.read("events.jsonl")).iter().map(parts)),
        [json!(["c", null, old]), json!(["d", old, null]), json!(["c", null, new])]
    );
    let back = pipeline(source(json!({"path": project.path("events.jsonl")})), result_file());
    assert_eq!(table(&back), [json!({"id": 1, "price": -2.0})]);
}

#[test]
fn a_source_is_a_table_or_a_log_and_check_says_which_it_lacks() {
    let check = |status, options| {
        let done = pipeline(source(with(json!({"schema": {"id": "int"}}), options)), result_file())
            .exits(status, "check p.yaml");
        done.stdout + &done.stderr
    };
    assert_has(&check(0, json!({})), &["updating, by (id)"]);
    check(0, json!({"format": "debezium", "metadata": {"op": "op", "at": "committed_at"}}));
    for (options, words) in [
        (json!({"format": "debezium"}), "needs a `key`"),
        (json!({"metadata": {"op": "op"}}), "has no `key`"),
        (json!({"format": {"type": "debezium", "key": "idd"}}), "did you mean `id`"),
        (json!({"format": {"type": "debezium", "key": "id", "time_units": {"at": "us"}}}), "no column `at`"),
        (json!({"format": {"type": "debezium", "key": "id", "user": "me"}}), "needs a `registry`"),
    ] {
        assert_has(&check(2, options), &[words]);
    }
}
