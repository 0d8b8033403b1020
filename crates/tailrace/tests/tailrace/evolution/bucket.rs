//! Parquet objects whose columns change, into a folder in the bucket.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, Int64Array, RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;
use serde_json::json;
use tailrace_servers::s3::Place;

use crate::running::pipeline;

fn parquet(columns: Vec<(&str, ArrayRef)>) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn duckdb_reads_the_old_and_the_new_files_by_name() {
    let Some(place) = Place::shared() else { return };
    let at = |folder| json!({"type": "file", "path": place.url(folder), "format": "parquet", "s3": place.options()});
    let project = pipeline(at("in/"), at("out/"));
    let id = |id: i32| ("id", Arc::new(Int32Array::from(vec![id])) as ArrayRef);
    place.put("in/1.parquet", parquet(vec![id(1)]));
    project.exits(0, "run p.yaml");
    // The second object's row is in an open upload when the third one's columns come.
    place.put("in/2.parquet", parquet(vec![id(2)]));
    let (wide, note) = (Int64Array::from(vec![1 << 40]), StringArray::from(vec!["new"]));
    place.put("in/3.parquet", parquet(vec![("note", Arc::new(note)), ("id", Arc::new(wide))]));
    project.exits(0, "run p.yaml");

    let found = place.query("out/", "from read_parquet('**', union_by_name = true) order by id");
    let expected = json!([{"id": 1, "note": null}, {"id": 2, "note": null}, {"id": 1_i64 << 40, "note": "new"}]);
    assert_eq!((found, place.uploads().len()), (expected, 0));
}
