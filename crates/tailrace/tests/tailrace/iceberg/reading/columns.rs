//! Types, and schemas that change.

use std::sync::Arc;

use parquet::arrow::ArrowWriter;
use tailrace::arrow::array::{ArrayRef, Int16Array, RecordBatch, StringArray};

use super::*;
use crate::running::dead_letters;

#[test]
fn every_type_is_read_and_may_be_a_partition() {
    let columns = [
        ("boolean", json!(true), json!(true)),
        ("int", json!(-7), json!(-7)),
        ("long", json!(i64::MIN), json!(i64::MIN)),
        ("float", json!(1.5), json!(1.5)),
        ("double", json!(-0.25), json!(-0.25)),
        ("decimal(9, 2)", json!("-47.25"), json!(-47.25)),
        ("decimal(38, 1)", json!("0.5"), json!(0.5)),
        ("date", json!("1969-12-31"), json!("1969-12-31")),
        ("time", json!("23:59:59.000001"), json!("23:59:59.000001")),
        ("timestamp", json!("9999-12-31T23:59:59"), json!("9999-12-31T23:59:59Z")),
        ("timestamptz", json!("1969-12-31T23:59:59.999999Z"), json!("1969-12-31T23:59:59.999999Z")),
        ("timestamptz_ns", json!("2024-02-29T00:00:00.000000001Z"), json!("2024-02-29T00:00:00.000000001Z")),
        ("string", json!("é"), json!("é")),
        ("uuid", json!("f79c3e09-677c-4bbd-a479-3f349cb785e7"), json!("f79c3e09-677c-4bbd-a479-3f349cb785e7")),
        ("fixed[16]", json!("00".repeat(16)), json!("AAAAAAAAAAAAAAAAAAAAAA==")),
        ("binary", json!("00FF"), json!("AP8=")),
    ];
    let names = Vec::from_iter((0..columns.len()).map(|index| format!("größe {index}")));
    let object = |part: &dyn Fn(usize) -> Value| Value::from_iter(names.iter().cloned().zip((0..).map(part)));
    // Java writes a manifest that is not valid Avro for a partition of the type `fixed`.
    let partition_by = Vec::from_iter(names.iter().zip(&columns).filter(|(_, it)| it.0 != "fixed[16]").map(|it| it.0));
    let nested = json!({"id": "int", "tags": ["string"], "to": {"lines": ["string", ["long"]]}});
    let table = json!({"create": with(object(&|index| columns[index].0.into()), nested), "partition_by": partition_by,
        "properties": {"format-version": 3}});
    let Some(lake) = Lake::of_orders(table, json!({})) else { return };
    let nested = json!({"id": 1, "tags": ["a", null], "to": {"lines": {"k": [1], "none": null}}});
    lake.java(json!({"append": [with(object(&|index| columns[index].1.clone()), nested.clone()), {"id": 2}]}));
    let nulls = with(object(&|_| Value::Null), json!({"id": 2, "tags": null, "to": null}));
    assert_eq!(lake.run(), [with(object(&|index| columns[index].2.clone()), nested), nulls]);
}

#[test]
fn old_files_are_read_by_field_id_with_initial_defaults() {
    let columns = json!({"id": "int", "a": "string", "b": "string", "to": {"x": "float", "y": "int"}});
    let table = json!({"create": columns, "properties": {"format-version": 3}});
    let Some(lake) = Lake::of_orders(table, json!({})) else { return };
    lake.java(json!({"append": [{"id": 1, "a": "was a", "b": "was b", "to": {"x": 0.5, "y": 2}}]}));
    lake.java(
        json!({"alter": [["drop", "b"], ["widen", "id", "long"], ["widen", "to.x", "double"], ["drop", "to.y"]]}),
    );
    lake.java(json!({"alter": [["rename", "a", "b"], ["rename", "to.x", "z"], ["add_to", "to", "y", "int"]]}));
    lake.java(json!({"alter": [["add", "a", "string"], ["add_default", "since", "date", "2020-01-02"],
        ["add_default", "at", "timestamptz", "2020-01-02T03:04:05+01:00"], ["add_default", "kind", "string", "old"]]}));
    lake.java(json!({"append": [{"id": 1_i64 << 40}]}));
    let old = json!({"id": 1, "b": "was a", "to": {"z": 0.5, "y": null}, "a": null, "since": "2020-01-02",
        "at": "2020-01-02T02:04:05Z", "kind": "old"});
    let new = json!({"id": 1_i64 << 40, "b": null, "to": null, "a": null, "since": null, "at": null, "kind": null});
    assert_eq!(lake.all(), [old, new]);
}

#[test]
fn an_imported_file_is_read_by_the_name_mapping_and_its_partition() {
    let Some(lake) = Lake::of_orders(json!({"partition_by": ["region"]}), json!({})) else { return };
    let columns: [(_, ArrayRef); 2] =
        [("status", Arc::new(StringArray::from(vec!["new"; 2]))), ("id", Arc::new(Int16Array::from(vec![0, 3])))];
    let (batch, path) = (RecordBatch::try_from_iter(columns).unwrap(), lake.0.path("hive.parquet"));
    let mut writer = ArrowWriter::try_new(std::fs::File::create(&path).unwrap(), batch.schema(), None).unwrap();
    writer.write(&batch).and_then(|()| writer.close()).unwrap();
    lake.java(json!({"import": path, "partition": "region=eu", "rows": 2}));
    lake.java(json!({"alter": [["rename", "status", "state"]]}));
    assert_eq!(lake.query("select id, region, state as status from 'lake'"), orders([0, 3], "new"));

    lake.java(json!({"import": path, "partition": "region=us", "rows": 5}));
    lake.fails(&["hive.parquet", "does not have the 5 rows"]);
}

#[test]
fn a_running_source_follows_new_renamed_widened_and_dropped_columns() {
    let table = json!({"create": {"id": "int", "old": "string", "gone": "int", "to": {"city": "string"}}});
    let Some(lake) = Lake::of_orders(table, json!({"follow": true})) else { return };
    let first = json!({"id": 1, "old": "a", "gone": 5, "to": {"city": "Oslo"}});
    lake.java(json!({"append": [first]}));
    let mut run = Running::start(&lake.0, "run p.yaml");
    run.until("the first row has come", || lake.output().len() == 1);
    lake.java(json!({"alter": [["rename", "old", "new"], ["widen", "id", "long"], ["drop", "gone"],
        ["add", "coupon", "string"], ["add_to", "to", "zip", "int"]]}));
    let second = json!({"id": 1_i64 << 40, "new": "b", "gone": null, "to": {"city": "Rome", "zip": 7}, "coupon": "c"});
    lake.java(json!({"append": [second]}));
    run.until("the second row has come", || lake.output().len() == 2);
    run.says("`old` was renamed to `new`");
    run.stop();
    assert_eq!(lake.output(), [first, second]);
}

#[test]
fn cdc_reads_all_rows_again_when_a_new_column_has_a_default() {
    let table = json!({"key": "id", "properties": {"format-version": 3}});
    let Some(lake) = Lake::of_orders(table, json!({"mode": "cdc"})) else { return };
    lake.append(0..3);
    lake.run();
    lake.java(json!({"alter": [["add_default", "kind", "string", "old"]]}));
    assert_eq!(lake.run(), Vec::from_iter(orders(0..3, "new").into_iter().map(|it| with(it, json!({"kind": "old"})))));
}

#[test]
fn a_schema_picks_columns_and_a_value_that_does_not_fit_is_a_dead_letter() {
    let lake = Lake::new(json!({"schema": {"id": "int"}}));
    lake.write(&orders([1, 2, 3, 1 << 40, 4], "new"), json!({}));
    assert_eq!(lake.run(), [1, 2, 3, 4].map(|id| json!({"id": id})));
    assert_has(&Value::from(dead_letters(&lake.0)).to_string(), &["1099511627776 does not fit int"]);

    let lake = Lake::new(json!({"schema": {"id": "bigint", "state": "text"}}));
    lake.write(&orders([1], "new"), json!({}));
    lake.fails(&["no column `state`", "id, region, status"]);
}

#[test]
fn a_column_of_an_unsupported_type_fails_only_what_reads_it() {
    let Some(lake) = Lake::of_orders(json!({"properties": {"format-version": 3}}), json!({})) else { return };
    lake.append(0..3);
    lake.java(json!({"alter": [["add", "extra", "variant"]]}));
    assert_eq!(ids(&lake.query("select id from 'lake'")), [0, 1, 2]);
    lake.fails(&["`extra` has the type variant", "`schema`"]);
}
