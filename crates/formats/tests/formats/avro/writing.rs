//! Rows as records of a given schema, or of one that is derived.

use arrow::array::RecordBatch;
use tailrace_core::format::{Encoding, FileSoFar};

use super::*;

/// The messages of `rows`, and the errors of those that failed, numbered from 1.
pub fn write(format: &Reader, rows: &RecordBatch) -> (Vec<Vec<u8>>, Vec<String>) {
    let mut out = Encoding::new(None, 0);
    block_on(format.format().encoder(&rows.schema()).unwrap().encode(rows, &mut out)).unwrap();
    let (messages, failed) = out.finish();
    (
        messages.iter().map(Vec::from).collect(),
        failed.iter().map(|(row, error)| format!("{}: {error}", row + 1)).collect(),
    )
}

fn rows(kinds: Value, rows: &[Value]) -> RecordBatch {
    let lines: String = rows.iter().map(|row| format!("{row}\n")).collect();
    read(&reader(json!("json")), &columns(kinds), lines).unwrap().batches.remove(0)
}

#[test]
fn columns_meet_fields_by_name_and_the_others_take_their_default() {
    let schema = record(
        json!({"Date": "string", "AdjClose": "float", "venue": {"type": "string", "default": "X"}, "note": ["null", "int"]}),
    );
    let rows = rows(json!({"adj_close": "double", "date": "date"}), &[json!({"adj_close": 0.5, "date": "2024-03-04"})]);
    let expected = [sized("2024-03-04"), 0.5f32.to_le_bytes().into(), sized("X"), long(0)].concat();
    assert_eq!(write(&avro_of(&schema), &rows), (vec![expected], vec![]));
}

#[test]
fn a_row_that_does_not_fit_fails_alone_in_a_message_and_in_a_file() {
    let suit = json!({"type": "enum", "name": "E", "symbols": ["A", "B"]});
    let format =
        avro_of(&record(json!({"n": "int", "suit": suit, "at": ["null", logical("long", "timestamp-millis")]})));
    let given = [
        json!({"n": 1, "suit": "A"}),
        json!({"n": 1i64 << 31, "suit": "A"}),
        json!({"suit": "A"}),
        json!({"n": 4, "suit": "C"}),
        json!({"n": 5, "suit": "A", "at": "1970-01-01T00:00:00.0001Z"}),
        json!({"n": 6, "suit": "B", "at": "1970-01-01T00:00:00.001Z"}),
    ];
    let rows = rows(json!({"n": "bigint", "suit": "text", "at": "timestamp"}), &given);
    let (messages, failed) = write(&format, &rows);
    assert_eq!(messages, [vec![2, 0, 0], vec![12, 2, 2, 2]]);
    assert_failed(&failed, &[(2, "`n`"), (3, "`n`"), (4, "`C` is not among"), (5, "`at`")]);
    let refused = format.format().file_writing(&rows.schema()).unwrap().unwrap().refused(&rows).unwrap();
    assert_eq!(Vec::from_iter(refused.iter().map(|(row, _)| *row)), [1, 2, 3, 4]);
}

#[test]
fn what_no_row_could_fit_is_refused_beforehand() {
    let format = avro_of(&record(json!({"n": "int"})));
    for (format, kinds, words) in [
        (&format, json!({"n": "int", "more": "int"}), "no field for the column `more`"),
        (&format, json!({"n": "text"}), "`n` is text"),
        (&avro_of(&record(json!({"n": "int", "m": "int"}))), json!({"n": "int"}), "requires `m`"),
        (&avro(), json!({"count(*)": "bigint"}), "cannot be the name of an Avro field"),
    ] {
        let error = format.format().encoder(&columns(kinds)).err().unwrap().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn a_plain_column_takes_the_branch_that_holds_it_best() {
    let format = avro_of(&record(json!({"v": ["null", "float", "int", "long", "string"]})));
    for (kind, value, expected) in
        [("bigint", json!(1), vec![6, 2]), ("text", json!(""), vec![8, 0]), ("int", json!(null), vec![0])]
    {
        assert_eq!(write(&format, &rows(json!({"v": kind}), &[json!({"v": value})])).0, [expected]);
    }
}

#[test]
fn a_derived_schema_gives_the_columns_back() {
    let (schema, bytes) = types::of_every_type();
    let rows = read_messages(&avro(), &columns_of(&schema), &[bytes]).batches;
    let writing = avro().format().file_writing(&rows[0].schema()).unwrap().unwrap();
    let file = writing.group(FileSoFar::new(0, &[]), &rows).unwrap().bytes;
    assert_eq!(read(&avro(), &inferred(&[&file]), &file).unwrap().rows, show(&rows[0]));
}

#[test]
fn a_decimal_takes_the_fewest_bytes_that_keep_its_sign() {
    let rows = rows(json!({"v": "decimal(5,0) not null"}), &[0, 127, 128, -128, -129].map(|v| json!({"v": v})));
    assert_eq!(write(&avro(), &rows).0, [&[0][..], &[127], &[0, 128], &[128], &[255, 127]].map(sized));
}

#[test]
fn text_fills_a_decimal_that_no_other_column_holds() {
    let schema = record(json!({"v": {"type": "bytes", "logicalType": "decimal", "precision": 42, "scale": 2}}));
    let (longest, too_long) = (format!("-{}.99", "9".repeat(40)), "9".repeat(41));
    let given = [&longest, "0", "1.500", "1.001", &too_long, "1e3", "-"].map(|v| json!({"v": v}));
    let (messages, failed) = write(&avro_of(&schema), &rows(json!({"v": "text"}), &given));
    assert_eq!(read_messages(&avro(), &columns_of(&schema), &messages).rows, [&longest, "0.00", "1.50"]);
    assert_failed(&failed, &[4, 5, 6, 7].map(|row| (row, "not a number that its decimal holds")));
}
