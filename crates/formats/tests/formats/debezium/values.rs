//! Decimals and times, with a schema to tell what they are and without one.

use super::*;

fn named(kind: &str, name: &str) -> Value {
    json!({"type": kind, "name": name})
}

fn decimal(precision: u32, scale: i32) -> Value {
    let parameters = json!({"scale": scale.to_string(), "connect.decimal.precision": precision.to_string()});
    json!({"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": parameters})
}

/// The one row or the one failure.
fn outcome(options: &Value, columns: &SchemaRef, event: Value) -> String {
    let read = shown(decode(&*format(options.clone()), columns, &[], &frames_of(&[event])));
    [read.rows, read.failed].concat().concat()
}

#[test]
fn a_schema_gives_each_value_its_unit_and_its_column() {
    let time = |kind, name: &str| named(kind, &format!("io.debezium.time.{name}"));
    let variable = || named("struct", "io.debezium.data.VariableScaleDecimal");
    let cases = [
        (decimal(5, 2), json!("/zg="), "decimal(5,2)", "-2.00"),
        (decimal(5, 2), json!(1.5), "decimal(5,2)", "1.50"),
        (decimal(5, -2), json!("DA=="), "text", "1200"),
        (variable(), json!({"scale": 5, "value": "/w=="}), "text", "-0.00001"),
        (time("int32", "Date"), json!(-1), "date", "1969-12-31"),
        (time("string", "IsoDate"), json!("2024-02-29Z"), "date", "2024-02-29"),
        (named("int64", "org.apache.kafka.connect.data.Timestamp"), json!(-1), "timestamp", "1969-12-31T23:59:59.999Z"),
        (time("int64", "MicroTimestamp"), json!(1), "timestamp", "1970-01-01T00:00:00.000001Z"),
        (time("int64", "NanoTimestamp"), json!(-1), "timestamp(9)", "1969-12-31T23:59:59.999999999Z"),
        (time("string", "ZonedTimestamp"), json!("2024-01-01T02:00:00+02:00"), "timestamp", "2024-01-01T00:00:00Z"),
        (time("int32", "Time"), json!(36_000_000), "text", "10:00:00"),
        (time("int64", "MicroTime"), json!(-3_020_399_000_000_i64), "text", "-838:59:59"),
        (time("int64", "NanoTime"), json!(10), "text", "00:00:00.00000001"),
        (named("string", "io.debezium.data.Json"), json!("null"), "json", "null"),
        (
            json!({"type": "map", "keys": {"type": "string"}, "values": decimal(3, 1)}),
            json!({"a": "Dw=="}),
            "map(text, decimal(3,1))",
            "{a: 1.5}",
        ),
        (json!("double"), json!("NaN"), "double", "NaN"),
    ];
    for (field, value, kind, text) in cases {
        let event = typed(json!({"v": field}), json!({"v": value}));
        let columns = format(json!({})).infer(&[frames_of(std::slice::from_ref(&event))]).unwrap();
        assert_eq!(
            (schema::describe(columns.fields()), outcome(&json!({}), &columns, event)),
            (format!("v: {kind}"), text.into())
        );
    }
    let misfits = [
        (time("int64", "MicroTimestamp"), json!(i64::MAX), "timestamp", "is infinite"),
        (time("int32", "Date"), json!(2_146_033_979), "date", "is infinite"),
        (time("int64", "NanoTimestamp"), json!(1), "timestamp", "timestamp(9)"),
        (decimal(9, 3), json!("AQ=="), "decimal(9,2)", "the column `v`"),
        (variable(), json!({"scale": i32::MIN, "value": "AQ=="}), "text", "too many digits"),
    ];
    for (field, value, kind, words) in misfits {
        let said = outcome(&json!({}), &columns(json!({"v": kind})), typed(json!({"v": field}), json!({"v": value})));
        assert!(said.contains(words), "{said}");
    }
}

#[test]
fn with_no_schema_no_unit_is_guessed() {
    let (none, precise, string) = (json!({}), json!({"decimals": "precise"}), json!({"decimals": "string"}));
    let (ms, us) = (json!({"time_units": {"v": "ms"}}), json!({"time_units": {"v": "us"}}));
    let cases = [
        // These four characters are a number, and also base64.
        (&none, "decimal(9,2)", json!("1234"), "`decimals: precise`"),
        (&none, "bigint", json!("1234"), "`decimals: precise`"),
        (&precise, "double", json!("1234"), "declare the column as a `decimal`"),
        (&precise, "decimal(9,2)", json!("1234"), "-26588.24"),
        (&string, "decimal(9,2)", json!("1234"), "1234.00"),
        (&none, "decimal(9,2)", json!("12.5"), "12.50"),
        (&none, "decimal(9,2)", json!(12.5), "12.50"),
        (&none, "decimal(9,2)", json!({"scale": 1, "value": "fQ=="}), "12.50"),
        (&none, "double", json!("Infinity"), "inf"),
        (&none, "date", json!(19723), "2024-01-01"),
        (&none, "timestamp", json!(1_700_000_000_000_i64), "`time_units: {v: us}`"),
        (&ms, "timestamp", json!(1_700_000_000_000_i64), "2023-11-14T22:13:20Z"),
        (&us, "timestamp[]", json!([1_000_000]), "[1970-01-01T00:00:01Z]"),
        (&us, "text", json!(1_000_000), "00:00:01"),
    ];
    for (options, kind, value, words) in cases {
        let said = outcome(options, &columns(json!({"v": kind})), insert(json!({"v": value})));
        assert!(said == words || said.starts_with("1: ") && words.contains('`') && said.contains(words), "{said}");
    }
}

#[test]
fn the_placeholder_is_known_in_each_of_its_forms() {
    let columns =
        columns(json!({"id": "int", "t": "text", "y": "bytes", "n": "int[]", "h": "map(text, text)", "j": "json"}));
    let event = insert(json!({"id": 1, "t": "é?", "y": "w6k/", "n": [-61, -87, 63], "h": {"é?": "é?"}, "j": "é?"}));
    let options = json!({"key": "id", "placeholder": "é?"});
    assert_eq!(outcome(&options, &columns, event), "1|∅|∅|∅|∅|∅|[t, y, n, h, j]|1");
}
