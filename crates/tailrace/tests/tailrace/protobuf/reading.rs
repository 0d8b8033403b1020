//! Messages that no library would write but any must read, bad ones, and declared columns.

use super::*;

fn reading(message: &str, columns: Value, messages: &[&[u8]]) -> Project {
    let columns = if columns.is_null() { json!({}) } else { json!({"schema": columns}) };
    let project = project(with(file("in.pb", message), columns), stdout());
    project.write("in.pb", Vec::from_iter(messages.iter().flat_map(|message| sized(message))));
    project
}

#[test]
fn fields_come_in_any_order_and_more_than_once() {
    let message = [
        &b"\x42\x03\x0a\x01x"[..],    // address { city: "x" }
        b"\x20\x02\x08\x01",          // sizes: 1, not packed; id: 1
        b"\x4a\x01c\x50\x07",         // card, and then voucher
        b"\x32\x05\x0a\x01k\x10\x01", // totals { key: "k" value: 1 }
        b"\x22\x02\x04\x06\x08\x02",  // sizes: [2, 3], packed; id: 2
        b"\x32\x05\x10\x02\x0a\x01k", // totals { value: 2 key: "k" }
        b"\x42\x02\x10\x31",          // address { country: DE }
        b"\x7b\x08\x01\x7c\x75abcd",  // an unknown group and an unknown number
    ];
    let columns = json!({"address": {"city": "text", "country": "int"}, "ID": "int", "sizes": "int[]", "card": "text",
        "totals": "map(text, bigint)"});
    let row = json!({"address": {"city": "x", "country": 49}, "ID": 2, "sizes": [1, 2, 3], "card": null,
        "totals": {"k": 2}});
    assert_eq!(run(&reading("Order", columns, &[&message.concat()])), [row]);
}

#[test]
fn a_bad_message_is_one_dead_letter_and_its_neighbours_pass() {
    let cases: [(&[u8], &str); 9] = [
        (b"\x1a\x02\x10\x01\x1a\x03\x0a\x01\xff", "`lines[].sku`: it is not UTF-8"),
        (b"\x08", "a varint is cut short"),
        (b"\x1a\x7f", "a field is cut short"),
        (b"\x0a\x00", "`id`: its wire type is 2"),
        (b"\x50\x80\x80\x80\x80\x10", "`voucher`: 4294967296 does not fit int32"),
        (b"\0\0\0\0\x01\0", "`registry`"),
        (b"\x7b\x74", "a group ends that has not begun"),
        (&[0x7b; 101], "nest over 100 deep"),
        (b"{\"id\": 1}", "not valid Protobuf"),
    ];
    let messages = Vec::from_iter(cases.iter().flat_map(|(bad, _)| [*bad, &b"\x08\x01\x1a\x00"[..]]));
    let project = reading("Order", json!({"id": "bigint", "lines": [{"sku": "text"}], "voucher": "bigint"}), &messages);
    assert_eq!(run(&project), vec![json!({"id": 1, "lines": [{"sku": ""}], "voucher": null}); cases.len()]);
    assert_dead(&project, &cases.map(|(_, reason)| reason));

    let project = reading("Legacy", Value::Null, &[b"\x08\x01", b"\x12\x00"]);
    assert_eq!(run(&project).len(), 1);
    assert_dead(&project, &["the required field `id` is missing"]);
}

#[test]
fn a_file_that_is_cut_short_gives_its_whole_messages() {
    for (ending, reason) in [(&b"\x05\x08"[..], "ends after 1 of"), (&b"\x80"[..], "within a message's length")] {
        let project = reading("Tree", json!({"n": "int"}), &[]);
        project.write("in.pb", [&b"\x02\x08\x01\x00"[..], ending].concat());
        assert_eq!(run(&project), [json!({"n": 1}), json!({"n": 0})]);
        assert_dead(&project, &[reason]);
    }
}

#[test]
fn messages_nest_to_the_stated_depth_and_no_further() {
    let nested = |depth: usize| (1..depth).fold(Vec::new(), |inner: Vec<u8>, _| [&[0x12][..], &sized(&inner)].concat());
    let project = reading("Tree", Value::Null, &[&nested(100), &nested(2000)]);
    assert_eq!(project.exits(0, "run p.yaml").stdout.matches("child").count(), 99);
    assert_dead(&project, &["`child`: messages nest over 100 deep"]);
}

#[test]
fn a_declared_column_takes_what_it_holds_exactly() {
    let columns = json!({"i64": "int", "u64": "text", "s": "date", "maybe": "bigint not null"});
    let maybe = b"\xf8\xff\xff\xff\x0f\x01";
    let good = [&b"\x38\x07\x50\x09\x72\x0a2024-02-29"[..], maybe].concat();
    let project = reading("Scalars", columns, &[&good, b"\x38\x80\x80\x80\x80\x10", &good[..16]]);
    assert_eq!(run(&project), [json!({"i64": 7, "u64": "9", "s": "2024-02-29", "maybe": 1})]);
    assert_dead(&project, &["`i64`: `4294967296`", "`maybe` is `not null`"]);

    let columns = json!({"status": "json", "sizes": "json", "address": "text"});
    let row = json!({"status": "PAID", "sizes": [1], "address": "{\"city\":\"\",\"country\":\"DE\"}"});
    assert_eq!(run(&reading("Order", columns, &[b"\x10\x01\x20\x02\x42\x02\x10\x31"])), [row]);
}

#[test]
fn a_timestamp_loses_digits_only_on_request() {
    // 1,001 ns after 1970, and the first instant of the year 1.
    let messages = [sized(b"\x0a\x03\x10\xe9\x07"), sized(b"\x0a\x0b\x08\x80\x92\xb8\xc3\x98\xfe\xff\xff\xff\x01")];
    let cases = [
        ("timestamp(9)", true, &["1970-01-01T00:00:00.000001001Z"][..], &["set `nanoseconds: false`"][..]),
        ("timestamp", true, &["0001-01-01T00:00:00Z"][..], &["has nanoseconds"][..]),
        ("timestamp", false, &["1970-01-01T00:00:00.000001Z", "0001-01-01T00:00:00Z"][..], &[][..]),
    ];
    for (kind, nanoseconds, instants, reasons) in cases {
        let format = with(format("Known"), json!({"nanoseconds": nanoseconds}));
        let source = json!({"type": "file", "path": "in.pb", "format": format, "schema": {"at": kind}});
        let project = project(source, stdout());
        project.write("in.pb", messages.concat());
        assert_eq!(run(&project), Vec::from_iter(instants.iter().map(|at| json!({"at": at}))));
        assert_dead(&project, reasons);
    }
}

#[test]
fn a_field_that_no_step_reads_is_not_decoded() {
    let query = json!({"type": "sql", "query": "select i32 from src"});
    let pipeline = json!({"sources": {"src": file("in.pb", "Scalars")}, "processors": {"q": query},
        "sinks": {"out": {"type": "stdout", "input": "q"}}});
    let project = reading("Scalars", Value::Null, &[b"\x10\x05\x72\x01\xff"]);
    project.write("p.yaml", pipeline.to_string());
    assert_eq!(run(&project), [json!({"i32": 5})]);
}

#[test]
fn a_schema_as_kafka_connect_registers_it_is_read_and_written() {
    let schema = r#"syntax = "proto3";
        import "confluent/meta.proto";
        import "confluent/type/decimal.proto";
        message Value {
          confluent.type.Decimal price = 1 [(confluent.field_meta) = { params: [{ value: "2", key: "scale" }] }];
          repeated TagsEntry tags = 2;
          message TagsEntry { option map_entry = true; string key = 1; int32 value = 2; }
        }"#;
    let message = sized(b"\x0a\x05\x0a\x01\xfb\x18\x02\x12\x05\x0a\x01k\x10\x01");
    let file = |path| json!({"type": "file", "path": path, "format": {"type": "protobuf", "schema": "value.proto"}});
    let [shown, copied] = [stdout(), file("out.pb")].map(|sink| project(file("in.pb"), sink));
    for project in [&shown, &copied] {
        project.write("value.proto", schema);
        project.write("in.pb", &message);
    }
    assert_eq!(run(&shown), [json!({"price": "-0.05", "tags": {"k": 1}})]);
    run(&copied);
    assert_eq!(std::fs::read(copied.path("out.pb")).unwrap(), message);
}

#[test]
fn an_import_is_found_in_a_named_folder_and_may_have_a_byte_order_mark() {
    let format = json!({"type": "protobuf", "schema": "own.proto", "imports": "proto"});
    let project = project(json!({"type": "file", "path": "in.pb", "format": format}), stdout());
    project.write("own.proto", "\u{feff}import 'unit.proto';\r\nmessage M { optional Unit unit = 1; }");
    project.write("proto/unit.proto", "\u{feff}enum Unit { KG = 1; }");
    project.write("in.pb", b"\x02\x08\x01");
    assert_eq!(run(&project), [json!({"unit": "KG"})]);
}

#[test]
fn a_mistake_in_the_options_or_the_schema_is_named() {
    let own = |path: &str| json!({"format": {"type": "protobuf", "schema": path}});
    for (options, words) in [
        (json!({"format": "protobuf"}), "schema: FILE.proto"),
        (own("proto/shop/every.proto"), "set `message` to one of the schema's: `shop.Scalars`, `shop.Order`"),
        (json!({"format": format("Ordr")}), "`Order`"),
        (own("typo.proto"), "typo.proto:2:"),
        (own("orphan.proto"), "'common/country.proto' not found"),
        (own("missing.proto"), "cannot read the Protobuf schema `missing.proto`"),
        (json!({"schema": {"statsu": "text"}}), "has no field `statsu`"),
        (json!({"schema": {"lines": "bigint"}}), "`lines` is repeated shop.Order.Line, which cannot be read as bigint"),
    ] {
        let project = project(with(file("in.pb", "Order"), options), stdout());
        project.write("typo.proto", "syntax = 'proto3';\nmessage M { int32 n = ; }");
        project.write("orphan.proto", "import 'common/country.proto'; message M { optional common.Country c = 1; }");
        assert_has(&project.exits(2, "check p.yaml").stderr, &[words]);
    }
}
