//! JSON and CSV decoders that follow their input's columns.

use std::sync::Arc;

use arrow::datatypes::{Field, Fields, Schema, SchemaRef};
use fastrand::Rng;
use futures::executor::block_on;
use serde_json::json;
use tailrace_core::database::ColumnInfo;
use tailrace_core::evolution::{MOST_COLUMNS, grow};
use tailrace_core::format::Decoded;
use tailrace_core::schema::{describe, pruned};

use crate::stream::{cut, frames, infer, reader, show};

const LONG: &str = "9007199254740993";

fn decode(format: &str, columns: &SchemaRef, input: &str) -> Decoded {
    let reader = reader(json!(format));
    let chunks = cut(&reader, Some(columns), None, [format!("{input}\n").as_bytes()], usize::MAX).unwrap().0;
    let mut decoder = reader.format().decoder(columns).unwrap();
    decoder.follow_columns();
    assert_eq!(chunks.len(), 1);
    block_on(decoder.decode(frames(&chunks[0]))).unwrap()
}

/// The columns after one change at most, and what they make of `input`.
#[track_caller]
fn follow(format: &str, columns: &SchemaRef, input: &str) -> (SchemaRef, Decoded) {
    let needed = decode(format, columns, input).columns;
    let columns = needed.map_or(columns.clone(), |needed| grow(columns, &needed).unwrap());
    let decoded = decode(format, &columns, input);
    assert_eq!(decoded.columns, None, "it asks again for {input}");
    (columns, decoded)
}

/// Each case is later input, the columns after it, and the indexes of its bad records.
#[track_caller]
fn check(format: &str, sample: &str, cases: &[(&str, &str, &[usize])]) {
    for (input, expected, failed) in cases {
        let (columns, decoded) = follow(format, &infer(json!(format), &[sample]), input);
        let found = Vec::from_iter(decoded.failed.iter().map(|(index, _)| *index));
        assert_eq!((describe(columns.fields()).as_str(), &found[..]), (*expected, *failed), "{input}");
    }
}

#[test]
fn a_json_field_becomes_a_column_with_its_first_value() {
    let cases: &[(_, _, &[usize])] = &[
        ("{\"b\":1}\n{\"a\":\"x\",\"b\":2.5}", "user_id: bigint, b: double, a: text", &[]),
        (r#"{"a":null}"#, "user_id: bigint", &[]),
        (r#"{"userId":1}"#, "user_id: bigint", &[]),
        (r#"{"a":{"x":1,"y":null},"b":[[true]]}"#, "user_id: bigint, a: {x: bigint}, b: boolean[][]", &[]),
        (r#"{"a":[],"b":{}}"#, "user_id: bigint, a: text[], b: text", &[]),
        ("{\"a_b\":1}\n{\"aB\":2}", "user_id: bigint, a_b: bigint", &[]),
        (r#"{"a_b":1,"aB":2}"#, "user_id: bigint, a_b: bigint, aB: bigint", &[]),
        (r#"{"a":"03/04/2024","b":"25/12/2024"}"#, "user_id: bigint, a: text, b: date", &[]),
    ];
    check("json", r#"{"user_id":1}"#, cases);
    let nested = r#"{"at":{"y":true},"items":[{"n":1},{"n":0.5,"sku":"a"}]}"#;
    let expected = "at: {x: bigint, y: boolean}, items: {n: double, sku: text}[]";
    check("json", r#"{"at":{"x":1},"items":[{"n":1}]}"#, &[(nested, expected, &[])]);
}

#[test]
fn a_bad_record_changes_no_column() {
    let same = "n: bigint, ok: boolean";
    let cases: &[(_, _, &[usize])] = &[
        (r#"{"a":1,"n":"x"}"#, same, &[0]),
        (r#"{"a":1,"n":1} x"#, same, &[0]),
        (r#"{"n":1.5,"ok":7,"a":1}"#, same, &[0]),
        ("{\"n\":1}\n{\"a\":1,\"a\":2}\n{\"n\":1.5,\"b\":\"\\ud800\"}", same, &[1, 2]),
        ("{\"n\":1e30}\n{\"n\":NaN}\n{\"n\":0.1234567890123456789012}", same, &[0, 1, 2]),
        ("{\"a\":\"x\",\"ok\":7}\n{\"n\":\"x\"}\n{\"a\":1,\"n\":0.5}", "n: double, ok: boolean, a: bigint", &[0, 1]),
    ];
    check("json", r#"{"n":1,"ok":true}"#, cases);
}

#[test]
fn integers_widen_for_a_fraction_and_no_value_changes() {
    let record = |n: &str| format!("{{\"n\":{n}}}");
    let (short, long) = (infer(json!("json"), &[&record("1")]), infer(json!("json"), &[&record(LONG)]));
    let rows = |columns, values: &[&str]| {
        let input = Vec::from_iter(values.iter().map(|n| record(n))).join("\n");
        let (columns, decoded) = follow("json", columns, &input);
        (show(&decoded.rows).join(" "), columns)
    };
    let (shown, double) = rows(&short, &["7", "1.5"]);
    assert_eq!((&*shown, &*describe(double.fields())), ("7.0 1.5", "n: double"));
    assert_eq!(rows(&double, &[LONG, "2"]).0, "2.0", "it fails rather than be rounded");

    // The long integer is in the sample, in the same chunk, or in an earlier one.
    let noted = rows(&short, &[LONG]).1;
    assert_eq!(noted.fields(), short.fields());
    assert_eq!(rows(&short, &[LONG, "1.5"]).0, "9007199254740993.0 1.5");
    for columns in [&long, &noted] {
        assert_eq!(describe(rows(columns, &["1.25"]).1.fields()), "n: decimal(38,2)");
    }
    assert_eq!(rows(&short, &["0.1234567890123456789"]).0, "0.1234567890123456789");
}

#[test]
fn a_fixed_column_stays_and_nothing_is_added_beside_a_pruned_one() {
    let columns = infer(json!("json"), &[r#"{"n":1,"at":{"x":1}}"#]);
    let fixed = ColumnInfo { is_fixed: true, ..ColumnInfo::default() };
    let fields = Fields::from_iter(columns.fields().iter().map(|field| fixed.on(Field::clone(field))));
    let fixed = Arc::new(Schema::new_with_metadata(fields, columns.metadata().clone()));
    let decoded = decode("json", &fixed, "{\"n\":1.5}\n{\"at\":{\"x\":1.5}}\n{\"at\":{\"y\":1}}");
    assert_eq!((decoded.columns, decoded.frames), (None, vec![2]));

    let needed = decode("json", &pruned(&columns, &[1]), r#"{"n":1.5,"a":1,"at":{"y":1}}"#).columns.unwrap();
    assert_eq!(describe(grow(&columns, &needed).unwrap().fields()), "n: bigint, at: {x: bigint, y: bigint}");
}

#[test]
fn a_flood_of_keys_meets_the_limit_and_wide_records_do_not() {
    let flood = |wrap: fn(usize) -> String| String::from_iter((0..20_000).map(|n| wrap(n) + "\n"));
    let (flat, nested) = (flood(|n| format!("{{\"k{n}\":1}}")), flood(|n| format!("{{\"at\":{{\"k{n}\":1}}}}")));
    let columns = infer(json!("json"), &[r#"{"at":{"x":1}}"#]);
    for input in [&flat, &nested] {
        let needed = decode("json", &columns, input).columns.unwrap();
        assert!(describe(needed.fields()).matches("bigint").count() < MOST_COLUMNS + 10);
        assert!(grow(&columns, &needed).unwrap_err().to_string().contains("`map(text, TYPE)` or `json`"));
    }
    let reader = reader(json!("json"));
    let error = reader.format().infer(&[flat.lines().take(MOST_COLUMNS + 1).collect()]).unwrap_err().to_string();
    assert!(error.contains("over 1000 columns") && error.contains("`map(text, TYPE)` or `json`"), "{error}");

    let wide = serde_json::Map::from_iter((0..1500).map(|n| (format!("k{n}"), json!(1))));
    assert_eq!(infer(json!("json"), &[&json!(wide).to_string()]).fields().len(), 1500);
}

#[test]
fn a_csv_header_adds_its_new_columns() {
    let cases: &[(_, _, &[usize])] = &[
        ("zip,ID,price,note\n12345,1,2,\n01067,2,3,", "id: bigint, price: bigint, zip: text, note: text", &[]),
        ("id;day\n1;25.12.2024\n2;1.2.2024", "id: bigint, price: bigint, day: date", &[]),
        ("id,,price,\n1,x,2,", "id: bigint, price: bigint, column_2: text", &[]),
        ("id,price,qty\n1,2.5,3\nx,2,y", "id: bigint, price: double, qty: bigint", &[1]),
        ("id,price,qty\nx,2.5,3", "id: bigint, price: bigint", &[0]),
        ("id,price\n1,2.000\n007,1.5", "id: bigint, price: bigint", &[0, 1]),
    ];
    check("csv", "id,price\n1,2\n", cases);
    let (_, decoded) = follow("csv", &infer(json!("csv"), &["id,price\n1,2\n"]), "day,id\n25/12/2024,1\n1/2/2024,2");
    assert_eq!(show(&decoded.rows), ["1|∅|2024-12-25", "2|∅|2024-02-01"]);
}

#[test]
fn random_records_settle_and_each_gives_a_row_or_fails() {
    fn object(rng: &mut Rng, depth: usize) -> String {
        let member = |rng: &mut Rng| {
            let key = rng.choice(["a", "b", "c", "A", "d_e", "dE", "f"]).unwrap();
            let value = match rng.usize(..if depth < 2 { 8 } else { 6 }) {
                6 => object(rng, depth + 1),
                7 => format!("[{}]", object(rng, depth + 1)),
                0..3 => "1".to_owned(),
                _ => rng.choice(["null", "0.5", LONG, "1e30", "\"x\"", "\"1/2/2024\"", "[]", "true"]).unwrap().into(),
            };
            format!("\"{key}\":{value}")
        };
        format!("{{{}}}", Vec::from_iter((0..rng.usize(1..4)).map(|_| member(rng))).join(","))
    }
    for seed in 0..300 {
        let (mut rng, mut columns) = (Rng::with_seed(seed), infer(json!("json"), &[r#"{"a":1,"b":{"a":1}}"#]));
        for _ in 0..4 {
            let input = Vec::from_iter((0..6).map(|_| object(&mut rng, 0))).join("\n");
            let mut tried = vec![columns.clone()];
            let decoded = loop {
                let decoded = decode("json", &columns, &input);
                let Some(needed) = &decoded.columns else { break decoded };
                columns = grow(&columns, needed).unwrap();
                assert!(!tried.contains(&columns) && tried.len() < 5, "seed {seed}: {input}");
                tried.push(columns.clone());
            };
            assert_eq!(decoded.rows.num_rows() + decoded.failed.len(), 6, "seed {seed}");
        }
    }
}
