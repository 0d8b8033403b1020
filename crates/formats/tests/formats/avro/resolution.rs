//! A writer's schema against a reader's, or against plain columns.

use super::*;

fn resolved(writer: Value, reader: Value, records: &[Vec<u8>]) -> Read {
    read(&avro(), &columns_of(&record(reader)), container(&record(writer), records)).unwrap()
}

#[test]
fn fields_meet_by_name_or_alias_and_the_others_are_dropped_or_take_their_default() {
    let point = json!({"type": "record", "name": "P", "fields": [{"name": "x", "type": "int", "default": 4}]});
    let reader = json!({
        "symbol": {"type": "string", "aliases": ["name"]},
        "n": "long",
        "venue": {"type": "string", "default": "NYSE"},
        "maybe": {"type": ["null", "int"], "default": null},
        "points": {"type": {"type": "array", "items": point}, "default": [{"x": 1}, {}]},
        "raw": {"type": "bytes", "default": "\u{ff}"},
        "day": {"type": logical("int", "date"), "default": 1},
    });
    let writer = json!({"n": "int", "gone": {"type": "map", "values": "string"}, "name": "string"});
    let bytes = [long(7), long(1), sized("k"), sized("v"), long(0), sized("A")].concat();
    assert_eq!(resolved(writer, reader, &[bytes]).rows, ["A|7|NYSE|∅|[{x: 1}, {x: 4}]|ff|1970-01-02"]);
}

#[test]
fn only_the_promotions_of_the_specification_are_made() {
    let values = [
        ("int", long(3)),
        ("long", long(3)),
        ("float", 3f32.to_le_bytes().into()),
        ("double", 3f64.to_le_bytes().into()),
    ];
    for (from, (written, bytes)) in values.iter().enumerate() {
        for (to, (wanted, _)) in values.iter().enumerate() {
            let read = resolved(json!({"v": written}), json!({"v": wanted}), std::slice::from_ref(bytes));
            match to >= from {
                true => assert_eq!(read.rows, [if to < 2 { "3" } else { "3.0" }]),
                false => assert_failed(&read.failed, &[(1, &format!("`v` was written as {written}"))]),
            }
        }
    }
    assert_eq!(resolved(json!({"v": "string"}), json!({"v": "bytes"}), &[sized("a")]).rows, ["61"]);
    assert_eq!(resolved(json!({"v": "bytes"}), json!({"v": "string"}), &[sized("a")]).rows, ["a"]);
}

#[test]
fn a_field_with_no_default_and_a_renamed_record_say_what_to_add() {
    let read_with =
        |reader: &Value| read(&avro(), &columns_of(reader), container(&record(json!({"a": "int"})), &[long(1)]));
    assert_failed(
        &read_with(&record(json!({"b": "int"}))).unwrap().failed,
        &[(1, "no field `b`: give it a `default`")],
    );
    let mut renamed = record(json!({"a": "int"}));
    renamed["name"] = "S".into();
    assert_failed(&read_with(&renamed).unwrap().failed, &[(1, "a former name belongs in `aliases`")]);
    renamed["aliases"] = json!(["R"]);
    assert_eq!(read_with(&renamed).unwrap().rows, ["1"]);
}

#[test]
fn symbols_meet_by_name_and_an_unknown_one_takes_the_default_or_fails_alone() {
    let suit = |symbols: Value| json!({"type": "enum", "name": "E", "symbols": symbols});
    let (writer, mut reader) = (json!({"v": suit(json!(["A", "B", "C"]))}), suit(json!(["C", "A"])));
    let read = resolved(writer.clone(), json!({"v": reader}), &[0, 1, 2].map(long));
    assert_eq!(read.rows, ["A", "C"]);
    assert_failed(&read.failed, &[(2, "no symbol `B`")]);
    reader["default"] = "C".into();
    assert_eq!(resolved(writer, json!({"v": reader}), &[0, 1, 2].map(long)).rows, ["A", "C", "C"]);
}

#[test]
fn a_union_meets_branch_by_branch() {
    let array = |items: Value| json!({"type": "array", "items": items});
    let (writer, reader) =
        (json!({"a": array(json!("int")), "n": "int"}), json!({"a": array(json!(["null", "int"])), "n": "int"}));
    assert_eq!(resolved(writer, reader, &[[3, 0, 1, 7, 0, 9].map(long).concat()]).rows, ["[0, 1, 7]|9"]);

    let (writer, records) =
        (json!({"v": ["int", "null", "string"]}), [vec![0, 2], vec![2], [long(2), sized("a")].concat()]);
    let read = resolved(writer.clone(), json!({"v": "long"}), &records);
    assert_eq!(read.rows, ["1"]);
    assert_failed(&read.failed, &[(2, "`v` is `not null`"), (3, "written as string")]);
    let read = resolved(writer, json!({"v": ["string", "null", "long"]}), &records);
    assert_eq!(read.rows, ["{string: , long: 1}", "∅", "{string: a, long: }"]);
}

#[test]
fn a_time_is_read_in_its_writers_unit() {
    let (millis, micros) = (logical("long", "timestamp-millis"), logical("long", "timestamp-micros"));
    let expected = ["1969-12-31T23:59:59.999Z", "1970-01-01T00:00:00Z", "1970-01-01T00:00:01.500Z"];
    for (writer, unit) in [(&millis, 1), (&micros, 1000)] {
        for reader in [json!({"v": millis}), json!({"v": ["null", micros]})] {
            let plain = [-1, 0, 1500].map(|time| long(time * unit));
            assert_eq!(resolved(json!({"v": writer}), reader.clone(), &plain).rows, expected);
            let in_union = plain.map(|time| [long(1), time].concat());
            assert_eq!(resolved(json!({"v": ["null", writer]}), reader, &in_union).rows, expected);
        }
    }
}

#[test]
fn a_decimal_keeps_its_value_at_another_scale_or_fails() {
    let decimal = |scale| json!({"v": {"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": scale}});
    let records = [sized([120]), sized([125])];
    assert_eq!(resolved(decimal(2), decimal(3), &records).rows, ["1.200", "1.250"]);
    let read = resolved(decimal(2), decimal(1), &records);
    assert_eq!(read.rows, ["1.2"]);
    assert_failed(&read.failed, &[(2, "more digits after the point")]);
}

#[test]
fn plain_columns_meet_fields_loosely_and_take_what_they_hold_exactly() {
    let writer = record(
        json!({"OrderId": "long", "day": "string", "total": "double", "tags": {"type": "array", "items": "int"}}),
    );
    let order = |id, day, total: f64| [long(id), sized(day), total.to_le_bytes().into(), vec![2, 2, 0]].concat();
    let orders = [
        order(1, "2024-03-04", 2.0),
        order(1 << 40, "2024-03-04", 2.0),
        order(3, "soon", 2.0),
        order(4, "2024-03-04", 2.5),
    ];
    let columns =
        columns(json!({"order_id": "int", "day": "date", "total": "bigint", "tags": "text", "absent": "int"}));
    let read = read(&avro(), &columns, container(&writer, &orders)).unwrap();
    assert_eq!(read.rows, ["1|2024-03-04|2|[1]|∅"]);
    assert_failed(&read.failed, &[(2, "`order_id`"), (3, "`day`"), (4, "`total`")]);
}
