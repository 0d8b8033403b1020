//! Files that Google's library writes, and reads back once they have been through columns.

use super::*;

/// The rows of messages in the text format, and the text of what those rows are written as.
fn round_trip(message: &str, lines: &[&str]) -> Option<(Vec<Value>, Vec<String>)> {
    let (peer, name) = (Peer::new()?, message.rsplit('.').next()?);
    let copy = project(file("in.pb", name), file("out.pb", name));
    peer.run(&copy, &["write", file_of(name), message, "in.pb"], lines);
    run(&copy);
    assert_dead(&copy, &[]);
    let reading = project(file(copy.path("in.pb").to_str()?, name), stdout());
    Some((run(&reading), peer.run(&copy, &["read", file_of(name), message, "out.pb"], &[])))
}

#[test]
fn scalars_keep_their_extremes_and_only_an_optional_one_is_null() {
    let lines = [
        "b: true i32: -2147483648 s32: -2147483648 sf32: -2147483648 u32: 4294967295 f32: 4294967295 \
         i64: -9223372036854775808 s64: -9223372036854775808 sf64: 9223372036854775807 u64: 18446744073709551615 \
         f64: 18446744073709551615 f: 0.1 d: -inf s: \"Grüße\" y: \"\\000\\377\" maybe: 0",
        "",
        &format!("d: -0.0 s: \"{}\"", "long ".repeat(4000)),
    ];
    let Some((rows, again)) = round_trip("shop.Scalars", &lines) else { return };
    let extremes = json!({"b": true, "i32": i32::MIN, "s32": i32::MIN, "sf32": i32::MIN, "u32": u32::MAX,
        "f32": u32::MAX, "i64": i64::MIN, "s64": i64::MIN, "sf64": i64::MAX, "u64": u64::MAX, "f64": u64::MAX,
        "f": 0.1, "d": "-Infinity", "s": "Grüße", "y": "AP8=", "maybe": 0});
    let defaults = json!({"b": false, "i32": 0, "s32": 0, "sf32": 0, "u32": 0, "f32": 0, "i64": 0, "s64": 0, "sf64": 0,
        "u64": 0, "f64": 0, "f": 0.0, "d": 0.0, "s": "", "y": "", "maybe": null});
    assert_eq!(rows[..2], [extremes, defaults]);
    assert_eq!(again, lines);
}

#[test]
fn lists_maps_enums_and_a_oneof_survive() {
    let lines = [
        "id: 1 status: PAID lines { sku: \"a\" count: 2 } lines { } sizes: -1 sizes: 300 history: NEW history: 7 \
         totals { } totals { key: \"net\" value: 5 } by_number { key: -3 value { sku: \"b\" } } \
         address { city: \"Köln\" country: DE } voucher: 0",
        "status: -4 address { } card: \"\"",
    ];
    let Some((rows, again)) = round_trip("shop.Order", &lines) else { return };
    let first = json!({"id": 1, "status": "PAID", "lines": [{"sku": "a", "count": 2}, {"sku": "", "count": 0}],
        "sizes": [-1, 300], "history": ["NEW", "7"], "totals": {"": 0, "net": 5},
        "by_number": {"-3": {"sku": "b", "count": 0}}, "address": {"city": "Köln", "country": "DE"},
        "card": null, "voucher": 0});
    let second = json!({"id": 0, "status": "-4", "lines": [], "sizes": [], "history": [], "totals": {}, "by_number": {},
        "address": {"city": "", "country": "UNKNOWN"}, "card": "", "voucher": null});
    assert_eq!(rows, [first, second]);
    assert_eq!(again, lines);
}

#[test]
fn the_well_known_types_are_plain_values() {
    let lines = [
        "at { seconds: -1 nanos: 123456789 } took { seconds: -90 nanos: -5 } count { } note { value: \"n\" } \
         extra { fields { key: \"a\" value { list_value { values { number_value: 1.0 } values { bool_value: true } } } } \
         fields { key: \"b\" value { null_value: NULL_VALUE } } } values { string_value: \"v\" } \
         values { null_value: NULL_VALUE } any { type_url: \"t/other.Type\" value: \"\\010\\001\" } \
         mask { paths: \"a.b\" } nothing { } day { year: 2024 month: 2 day: 29 } time { hours: 23 nanos: 5000 }",
        "",
    ];
    let Some((rows, again)) = round_trip("shop.Known", &lines) else { return };
    let first = json!({"at": "1969-12-31T23:59:59.123456789Z", "took": -90.000000005, "count": 0, "note": "n",
        "extra": {"a": [1, true], "b": null}, "values": ["v", null], "any": {"type_url": "t/other.Type", "value": "CAE="},
        "mask": {"paths": ["a.b"]}, "nothing": {}, "day": "2024-02-29", "time": "23:00:00.000005"});
    assert_eq!(rows[0], first);
    assert!(rows[1].as_object().unwrap().iter().all(|(name, value)| value.is_null() || name == "values"));
    assert_eq!(again, lines);
}

#[test]
fn proto2_has_presence_defaults_and_groups() {
    let lines =
        ["id: 0 name: \"\" unit: \"g\" level: LOW loose: 1 loose: 2 tight: 3 Part { size: 4 } Part { }", "id: 1"];
    let Some((rows, again)) = round_trip("Legacy", &lines) else { return };
    let first = json!({"id": 0, "name": "", "unit": "g", "level": "LOW", "loose": [1, 2], "tight": [3],
        "part": [{"size": 4}, {"size": null}]});
    let second = json!({"id": 1, "name": null, "unit": "kg", "level": "HIGH", "loose": [], "tight": [], "part": []});
    assert_eq!(rows, [first, second]);
    assert_eq!(again, [lines[0], "id: 1 unit: \"kg\" level: HIGH"]);
}

#[test]
fn a_message_within_itself_is_json() {
    let lines = ["n: 1 child { n: 9007199254740993 child { child { n: 3 } } }"];
    let Some((rows, again)) = round_trip("shop.Tree", &lines) else { return };
    assert_eq!(rows, [json!({"n": 1, "child": {"n": 9007199254740993_i64, "child": {"n": 0, "child": {"n": 3}}}})]);
    assert_eq!(again, lines);
}
