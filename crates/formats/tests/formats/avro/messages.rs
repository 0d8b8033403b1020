//! Bare and single-object messages.

use super::*;

#[test]
fn a_bare_message_has_the_formats_schema_or_else_the_readers() {
    let columns = columns_of(&record(json!({"n": "long", "tag": {"type": "string", "default": "none"}})));
    assert_eq!(read_messages(&avro(), &columns, &[[long(1), sized("a")].concat()]).rows, ["1|a"]);
    let read = read_messages(&avro_of(&record(json!({"n": "int"}))), &columns, &[long(1), vec![], vec![2, 2], long(4)]);
    assert_eq!(read.rows, ["1|none", "4|none"]);
    assert_failed(&read.failed, &[(2, "end too soon"), (3, "1 bytes are left")]);
}

#[test]
fn a_bare_message_with_no_schema_stops_the_run() {
    let mut decoder = avro().format().decoder(&columns(json!({"n": "bigint"}))).unwrap();
    let error = block_on(decoder.decode(&Frames::from_iter([long(1)]))).unwrap_err();
    assert!(!error.is_about_a_record() && error.to_string().contains(".avsc"), "{error}");
}

#[test]
fn single_objects_of_several_versions_mix() {
    let (schemas, versions) =
        (Schemas::new(), [json!({"n": "int"}), json!({"tag": {"type": "string", "default": "none"}, "n": "long"})]);
    let [old, new] = versions.map(|fields| schemas.add(&record(fields)));
    let message = |path: &str, bytes| {
        let rows = read_messages(&avro(), &schemas.columns(path).unwrap(), &[bytes]).batches.remove(0);
        writing::write(&reader(json!({"type": "avro", "schemas": path})), &rows).0.remove(0)
    };
    let (first, second) = (message(&old, long(1)), message(&new, [sized("b"), long(2)].concat()));
    let stranger = [&[0xc3, 0x01][..], &[7; 8], &[2]].concat();
    let format = reader(json!({"type": "avro", "schemas": [old, new]}));
    let messages = [first.clone(), second, stranger, long(1), first];
    let read = read_messages(&format, &format.format().schema().unwrap(), &messages);
    assert_eq!(read.rows, ["none|1", "b|2", "none|1"]);
    assert_failed(&read.failed, &[(3, "0707070707070707"), (4, "does not begin with C3 01")]);
}

#[test]
fn a_fingerprint_is_the_one_that_fastavro_gives() {
    let schema = json!({"type": "record", "name": "Row", "namespace": "a.b", "doc": "x", "fields": [
        {"name": "n", "type": logical("long", "timestamp-millis"), "default": 1},
        {"name": "e", "type": ["null", {"type": "enum", "name": "E", "symbols": ["A"]}]},
        {"name": "f", "type": {"type": "map", "values": {"type": "array", "items": "E"}}},
        {"name": "g", "type": {"type": "fixed", "name": "c.F", "size": 1}},
    ]});
    let schemas = Schemas::new();
    let format = reader(json!({"type": "avro", "schemas": schemas.add(&schema)}));
    let message = [&[0xc3, 0x01][..], &0x054f_6a3f_2564_5113_u64.to_be_bytes(), &[0, 0, 0, 9]].concat();
    assert_eq!(read_messages(&format, &columns_of(&schema), &[message]).rows, ["1970-01-01T00:00:00Z|∅|{}|09"]);
}

#[test]
fn an_option_of_the_registry_needs_one() {
    let error = crate::stream::plan(json!({"format": {"type": "avro", "subject": "s"}})).err().unwrap();
    assert_eq!(error.to_string(), "format.subject: `subject` needs a `registry`");
}
