//! `.avsc` files, as people save them.

use tailrace_core::schema::describe;

use super::*;

#[test]
fn a_file_may_name_the_types_of_those_beside_it() {
    let schemas = Schemas::new();
    schemas.write("suit.avsc", json!({"type": "enum", "name": "cards.Suit", "symbols": ["A"]}).to_string());
    let card =
        json!({"type": "record", "name": "Card", "namespace": "cards", "fields": [{"name": "suit", "type": "Suit"}]});
    schemas.write("card.avsc", card.to_string());
    schemas.write("broken.avsc", "{");
    let hand = schemas.add(&record(json!({"first": "cards.Card", "second": "cards.Card", "trump": "cards.Suit"})));
    let columns = schemas.columns(&hand).unwrap();
    assert_eq!(describe(columns.fields()), "first: {suit: text}, second: {suit: text}, trump: text");
    assert_eq!(read_messages(&avro(), &columns, &[vec![0; 3]]).rows, ["{suit: A}|{suit: A}|A"]);

    let error = schemas.columns(&schemas.add(&record(json!({"a": "Missing"})))).unwrap_err().message;
    assert!(error.contains("no type `Missing`") && error.contains("`broken.avsc` was passed over"), "{error}");
}

#[test]
fn a_byte_order_mark_and_windows_line_ends_pass() {
    let (schemas, text) =
        (Schemas::new(), format!("\u{feff}{:#}\n", record(json!({"n": "int"}))).replace('\n', "\r\n"));
    for bytes in [text.clone().into_bytes(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        assert_eq!(describe(schemas.columns(&schemas.write("r.avsc", bytes)).unwrap().fields()), "n: int");
    }
}

#[test]
fn a_mistake_is_named() {
    let twice = |inner: Value, level: u32| {
        let (name, named) = (format!("L{level}"), inner.get("name").unwrap_or(&inner).clone());
        json!({"type": "record", "name": name, "fields": [{"name": "a", "type": inner}, {"name": "b", "type": named}]})
    };
    for (schema, words) in [
        (record(json!({"n": "strnig"})), "the field `n`: there is no type `strnig`: did you mean `string`?"),
        (record(json!({"n": {"type": "int", "default": "1"}})), "the default of `n`"),
        (record(json!({"n": ["int", "int"]})), "has int twice"),
        (record(json!({"n": {"type": "array"}})), "needs `items`"),
        (record(json!({"n": record(json!({}))})), "`R` is defined twice"),
        (record(json!({})), "has no fields"),
        ((0..40).fold(json!("int"), twice), "too many"),
    ] {
        let schemas = Schemas::new();
        let error = schemas.columns(&schemas.add(&schema)).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    assert!(Schemas::new().columns("absent.avsc").unwrap_err().message.contains("`absent.avsc`"));
}
