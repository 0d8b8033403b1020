//! What each kind of message does, in a table and in a log.

use tailrace_core::format::TOMBSTONE;

use super::*;

const UNAVAILABLE: &str = "__debezium_unavailable_value";

fn row_columns() -> SchemaRef {
    columns(json!({"id": "bigint", "text": "text"}))
}

fn changes() -> Frames {
    let source = json!({"table": "t", "lsn": 7, "ts_ms": 1000});
    let event = |op: &str, before: Value, after: Value| {
        json!({"before": before, "after": after, "source": source, "op": op}).to_string().into_bytes()
    };
    Frames::from_iter([
        event("r", Value::Null, json!({"id": 1, "text": "a"})),
        event("u", Value::Null, json!({"id": 1, "text": UNAVAILABLE})),
        event("u", json!({"id": 1, "text": "a"}), json!({"id": 2, "text": "a"})),
        event("d", json!({"id": 2, "text": ""}), Value::Null),
        [TOMBSTONE, br#"{"schema":null,"payload":{"id":2}}"#].concat(),
        [TOMBSTONE, b"Struct{id=2}"].concat(),
        b"null".to_vec(),
        event("m", Value::Null, Value::Null),
        event("t", Value::Null, Value::Null),
    ])
}

#[test]
fn with_a_key_each_event_has_a_weight() {
    let decoded = decode(&*format(json!({"key": "id"})), &row_columns(), &[], &changes());
    assert_eq!(decoded.frames, [0, 1, 2, 2, 3, 4, 8]);
    let read = shown(decoded);
    assert_eq!(read.rows, ["1|a|[]|1", "1|∅|[text]|1", "1|∅|[]|-1", "2|a|[]|1", "2|∅|[]|-1", "2|∅|[]|-1", "∅|∅|[]|0"]);
    assert_failed(&read.failed, &[]);
}

#[test]
fn a_log_has_each_event_once_and_no_null_for_a_value_that_is_left_out() {
    let log = |metadata: &[&str]| shown(decode(&*format(json!({})), &row_columns(), metadata, &changes()));
    let read = log(&["op", "lsn", "table"]);
    assert_eq!(read.rows, ["1|a|read|∅|t", "2|a|update|7|t", "2||delete|7|t", "∅|∅|truncate|7|t"]);
    assert_failed(&read.failed, &[(2, "metadata: {unchanged: unchanged}")]);
    assert_eq!(log(&["op", "unchanged", "committed_at"]).rows[1], "1|∅|update|[text]|1970-01-01T00:00:01Z");
}

#[test]
fn what_is_no_event_fails_alone() {
    let cases = [
        (r#"{"id": 1}"#, "has no `op`"),
        (r#"{"op": "x"}"#, "its `op` is `x`"),
        (r#"{"op": "c"}"#, "no `after`"),
        (r#"{"op": "c", "after": "{}"}"#, "not a JSON object"),
        (r#"{"op": "c", "after": {"text": "a"}}"#, "no value for its key `id`"),
        (r#"{"op": "c", "after": {"id": 1, "id": 2}}"#, "a field twice"),
        (r#"{"op": "c", "after": {"id": 1, "txet": "a"}}"#, "correct the `schema`"),
        (r#"{"op": "u", "before": {"id": 1}, "after": {"id": "x"}}"#, "the column `id`"),
        (r#"{"op": "d", "before": {"id": null}}"#, "replica identity full"),
        (r#"{"op": "c", "after": {"id": 1}"#, "bad JSON"),
        ("\0\0\0\0\x01", "`registry`"),
    ];
    let frames = Frames::from_iter(cases.iter().map(|case| case.0).chain([r#"{"op": "c", "after": {"ID": 9}}"#]));
    let read = shown(decode(&*format(json!({"key": "id"})), &row_columns(), &[], &frames));
    assert_failed(&read.failed, &Vec::from_iter((1..).zip(cases.map(|case| case.1))));
    assert_eq!(read.rows, ["9|∅|[]|1"]);
}

#[test]
fn a_reader_that_would_take_a_delete_for_a_row_is_refused() {
    let mut decoder = format(json!({"key": "id"})).decoder(&row_columns()).unwrap();
    assert!(block_on(decoder.decode(&changes())).unwrap_err().to_string().contains("only a source"));
}

#[test]
fn inferred_columns_follow_the_schemas_or_else_the_values() {
    let format = format(json!({"key": "id", "time_units": {"at": "us"}}));
    let needed = |first: Value, later: Value| {
        let known = format.infer(&[frames_of(&[first])]).unwrap();
        decode(&*format, &known, &[], &frames_of(&[later])).columns.map(|columns| schema::describe(columns.fields()))
    };
    let first = || typed(json!({"id": "int32"}), json!({"id": 1}));
    let later = typed(json!({"new": "double", "id": "int64"}), json!({"id": 1, "new": null}));
    assert_eq!(needed(first(), later).as_deref(), Some("id: bigint, new: double"));
    assert_eq!(needed(first(), typed(json!({"id": "string"}), json!({"id": "x"}))), None);

    let first = || insert(json!({"id": 1, "n": 1}));
    let later = insert(json!({"id": 1, "n": 0.5, "none": null, "at": 5, "tags": []}));
    assert_eq!(needed(first(), later).as_deref(), Some("id: bigint, n: double, at: timestamp, tags: text[]"));
    assert_eq!(needed(first(), insert(json!({"id": 1, "n": true}))), None);
}
