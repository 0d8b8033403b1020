//! Inferred columns, when a later file has another schema.

use arrow::datatypes::Field;
use tailrace_core::database::ColumnInfo;
use tailrace_core::schema;

use super::*;

/// The columns that a decoder which follows its input asks for, given a file of one record.
fn needed(columns: &SchemaRef, fields: Value, record_bytes: &[u8]) -> Option<String> {
    let file = container(&record(fields), &[record_bytes.to_vec()]);
    let mut decoder = avro().format().decoder(columns).unwrap();
    decoder.follow_columns();
    let chunks = cut(&avro(), None, None, [&file[..]], 1000).unwrap().0;
    let chunk = chunks.iter().find(|chunk| !chunk.is_empty()).unwrap();
    block_on(decoder.decode(frames(chunk))).unwrap().columns.map(|columns| schema::describe(columns.fields()))
}

fn nested(fields: Value) -> Value {
    let mut nested = record(fields);
    nested["name"] = "Inner".into();
    nested
}

#[test]
fn new_and_wider_fields_are_told_of_and_nothing_else_is() {
    let first = json!({"n": "int", "o": nested(json!({"a": "int"}))});
    let known = inferred(&[&container(&record(first.clone()), &[vec![0, 0]])]);
    assert_eq!(needed(&known, first, &[0, 0]), None);
    assert_eq!(needed(&known, json!({"n": "string"}), &[0]), None);
    let later = json!({"new": "string", "n": "long", "o": nested(json!({"b": "boolean"}))});
    let wider = "n: bigint, o: {a: int, b: boolean}, new: text";
    assert_eq!(needed(&known, later.clone(), &[0, 0, 0]).as_deref(), Some(wider));

    assert_eq!(needed(&schema::pruned(&known, &[0]), later.clone(), &[0, 0, 0]).as_deref(), Some("n: bigint, o: null"));
    let fixed =
        known.fields().iter().map(|it| ColumnInfo { is_fixed: true, ..Default::default() }.on(Field::clone(it)));
    let fixed = Arc::new(Schema::new_with_metadata(Vec::from_iter(fixed), known.metadata().clone()));
    assert_eq!(needed(&fixed, later.clone(), &[0, 0, 0]).as_deref(), Some("n: int, o: {a: int}, new: text"));
    assert_eq!(needed(&columns(json!({"n": "int"})), later, &[0, 0, 0]), None);
}
