//! Indices that follow an updating input.

use super::*;
use crate::running::{Running, dead_letters, with};

fn servers() -> impl Iterator<Item = (Search, String)> {
    [Search::elasticsearch(), Search::opensearch()].into_iter().flatten().map(|server| (server, unique_index()))
}

/// A pipeline from the log `in.jsonl`, by way of `upsert`, to `sinks`.
fn copying(key: Value, sinks: impl IntoIterator<Item = Value>) -> Project {
    let columns = json!({"op": "text", "id": "bigint", "shop": "text", "day": "date", "n": "text"});
    let sinks = sinks.into_iter().zip(1..).map(|(sink, n)| (format!("out{n}"), with(sink, json!({"input": "table"}))));
    let project = Project::new(
        json!({
            "checkpoint": {"interval": "1h"},
            "sources": {"log": {"type": "file", "path": "in.jsonl", "schema": columns}},
            "processors": {"table": {"type": "upsert", "input": "log", "key": key, "op": "op"}},
            "sinks": Value::from_iter(sinks),
        })
        .to_string(),
    );
    project.write("in.jsonl", "");
    project
}

fn append(project: &Project, changes: Value) {
    let lines = String::from_iter(changes.as_array().unwrap().iter().map(|change| format!("{change}\n")));
    project.write("in.jsonl", project.read("in.jsonl") + &lines);
}

fn commit(project: &Project, changes: Value) {
    append(project, changes);
    project.exits(0, "run p.yaml");
}

/// Each document as the end of its index's name, its id and its column `n`.
fn documents(server: &Search, prefix: &str) -> Vec<String> {
    let describe = |hit: &Value| {
        let [index, id, n] = [&hit["_index"], &hit["_id"], &hit["_source"]["n"]].map(|it| it.as_str().unwrap());
        format!("{}/{id}={n}", &index[prefix.len()..])
    };
    let mut found = Vec::from_iter(server.documents(prefix).iter().map(describe));
    found.sort();
    found
}

#[test]
fn a_delete_deletes_its_document_and_a_missing_one_is_no_error() {
    for (server, index) in servers() {
        let project = copying(json!(["shop", "id"]), [server.sink(json!({"index": index}))]);
        let change = |id: i64, op: &str, n: &str| json!({"shop": "a", "id": id, "op": op, "n": n});
        commit(&project, json!([change(9, "delete", "")]));
        commit(&project, json!([change(1, "insert", "x"), change(2, "insert", "x")]));
        commit(&project, json!([change(1, "delete", ""), change(2, "update", "y"), change(2, "update", "z")]));
        commit(&project, json!([change(1, "delete", "")]));
        assert_eq!(documents(&server, &index), [r#"/["a","2"]=z"#]);
        assert_dead(&project, &[]);
    }
}

#[test]
fn every_value_of_a_key_has_an_id_of_its_own() {
    for (server, index) in servers() {
        let project = copying(json!("id"), [server.sink(json!({"index": index, "id": "shop"}))]);
        let shops = [json!("a"), json!(null), json!(""), json!("[null]")];
        commit(&project, shops.iter().zip(0..).map(|(shop, id)| json!({"id": id, "shop": shop, "n": "x"})).collect());
        assert_eq!(documents(&server, &index), [r#"/[""]=x"#, r#"/["[null]"]=x"#, "/[null]=x", "/a=x"]);
        commit(&project, json!([{"id": 1, "op": "delete"}, {"id": 2, "op": "delete"}]));
        assert_eq!(documents(&server, &index), [r#"/["[null]"]=x"#, "/a=x"]);
    }
}

#[test]
fn a_row_that_moves_to_another_index_leaves_no_document_behind() {
    for (server, index) in servers() {
        let project = copying(json!("id"), [server.sink(json!({"index": format!("{index}-{{shop}}")}))]);
        commit(&project, json!([{"id": 1, "shop": "a", "n": "x"}, {"id": 2, "shop": "a", "n": "x"}, {"id": 3}]));
        commit(
            &project,
            json!([{"id": 1, "shop": "b", "n": "y"}, {"id": 2, "op": "delete"}, {"id": 3, "op": "delete"}]),
        );
        assert_eq!(documents(&server, &index), ["-b/1=y"]);
        assert_eq!(dead_letters(&project).len(), 1);
    }
}

#[test]
fn the_dead_letter_of_a_refused_row_says_that_the_old_document_stands() {
    for (server, index) in servers() {
        server.ask("PUT", &index, json!({"mappings": {"properties": {"n": {"type": "integer"}}}}));
        let project = copying(json!("id"), [server.sink(json!({"index": index}))]);
        commit(&project, json!([{"id": 1, "n": "1"}]));
        commit(&project, json!([{"id": 1, "n": "many"}]));
        assert_eq!(documents(&server, &index), ["/1=1"]);
        let [letter] = &dead_letters(&project)[..] else { panic!("expected one dead letter") };
        assert_has(letter["error"].as_str().unwrap(), &["failed to parse", "still there and out of date"]);
    }
}

#[test]
fn changes_that_were_written_before_a_kill_are_corrected_even_if_later_ones_cancel_them() {
    let Some((server, index)) = servers().next() else { return };
    let (open, blocked) = (format!("{index}-open"), format!("{index}-blocked"));
    let sinks = [&open, &blocked].map(|index| server.sink(json!({"index": index, "id": "shop"})));
    let project = copying(json!("id"), sinks);
    commit(&project, json!([{"id": 1, "shop": "a", "n": "old"}]));

    // One sink holds the commit back, while the other has written its changes.
    let block =
        |is_set: bool| server.ask("PUT", &format!("{blocked}/_settings"), json!({"index.blocks.write": is_set}));
    block(true);
    append(&project, json!([{"id": 1, "shop": "a", "n": "new"}, {"id": 2, "shop": "b", "n": "new"}]));
    Running::start(&project, "run p.yaml").until("it writes", || documents(&server, &open) == ["/a=new", "/b=new"]);
    block(false);
    commit(&project, json!([{"id": 1, "shop": "a", "n": "old"}, {"id": 2, "op": "delete"}]));
    assert_eq!(documents(&server, &index), ["-blocked/a=old", "-open/a=old"]);
}

#[test]
fn options_that_would_leave_stale_documents_are_refused() {
    let check = |status, options| {
        let sink = with(json!({"type": "elasticsearch", "url": "http://localhost:9200", "index": "i"}), options);
        copying(json!("id"), [sink]).exits(status, "check p.yaml").stderr
    };
    assert_has(&check(2, json!({"action": "create"})), &["never replaces", "changelog: true"]);
    assert_has(&check(2, json!({"index": "i-{day:%Y}"})), &["no pattern", "in a query"]);
    assert_has(&check(2, json!({"index": "i-{shop}-{n}"})), &["only one column"]);
    check(0, json!({"index": "i-{day:%Y}", "id": ["id", "day"]}));
    check(0, json!({"index": "i-{day:%Y}", "action": "create", "changelog": true}));
}
