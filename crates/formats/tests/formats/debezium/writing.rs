//! Rows to events, and back.

use tailrace_core::format::Encoding;

use super::*;
use crate::stream::read;

fn rows(columns: &SchemaRef, lines: &str) -> RecordBatch {
    read(&reader(json!("json")), columns, lines).unwrap().batches.remove(0)
}

/// The events, and the rows that gave none.
fn write(options: Value, rows: &RecordBatch) -> (Vec<Value>, Vec<usize>) {
    let mut out = Encoding::new(None, 0);
    block_on(format(options).encoder(&rows.schema()).unwrap().encode(rows, &mut out)).unwrap();
    let (events, failed) = out.finish();
    (
        events.iter().map(|event| serde_json::from_slice(event).unwrap()).collect(),
        failed.iter().map(|it| it.0).collect(),
    )
}

#[test]
fn every_type_reads_back_with_the_schema_and_without_it() {
    let columns = columns(json!({"b": "boolean", "i": "int", "n": "bigint", "f": "float", "x": "double", "s": "text",
        "m": "decimal(38,2)[]", "y": "bytes", "d": "date", "t": "timestamp", "j": "json", "h": "map(text, date)",
        "o": {"m": "decimal(3,1)", "l": [{"t": "timestamp"}]}}));
    let lines = r#"{"b": true, "i": -1, "n": 9007199254740993, "f": 0.1, "x": "NaN", "s": "é\n", "y": "AP8=",
        "m": [0, 1.27, 1.28, -1.28, -1.29, null, -999999999999999999999999999999999999.99], "d": "1969-12-31",
        "t": "2024-01-01T00:00:00.000001Z", "j": {"a": "b"}, "h": {"k": "2024-01-01"},
        "o": {"m": 1.5, "l": [{"t": "2024-01-01T00:00:00Z"}]}}"#;
    let rows = rows(&columns, &(lines.replace("\n ", "") + "\n{}\n"));
    assert_eq!(rows.num_rows(), 2);
    for options in
        [json!({}), json!({"include_schema": false}), json!({"include_schema": false, "decimals": "precise"})]
    {
        let events = frames_of(&write(options.clone(), &rows).0);
        assert_eq!(shown(decode(&*format(options), &columns, &[], &events)).rows, show(&rows));
    }
    let events = write(json!({}), &rows).0;
    assert_eq!(events[0]["payload"]["after"]["m"].as_array().unwrap()[..5], ["AA==", "fw==", "AIA=", "gA==", "/38="]);
    let inferred = format(json!({})).infer(&[frames_of(&events)]).unwrap();
    assert_eq!(schema::describe(inferred.fields()), schema::describe(columns.fields()));
}

#[test]
fn the_column_op_of_a_log_says_what_each_event_is() {
    let words = ["read", "insert", "UPDATE", "login", "delete", "truncate"];
    let lines = String::from_iter(words.map(|op| format!("{}\n", json!({"id": 1, "op": op}))));
    let (events, failed) =
        write(json!({"include_schema": false}), &rows(&columns(json!({"id": "int", "op": "text"})), &lines));
    let parts =
        events.iter().map(|event| format!("{} {} {}", event["op"].as_str().unwrap(), event["before"], event["after"]));
    let expected =
        [r#"r null {"id":1}"#, r#"c null {"id":1}"#, r#"u null {"id":1}"#, r#"d {"id":1} null"#, "t null null"];
    assert_eq!((Vec::from_iter(parts), failed), (expected.map(String::from).to_vec(), vec![3]));
}
