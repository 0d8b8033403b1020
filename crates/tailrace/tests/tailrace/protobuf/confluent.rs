//! Topics that Confluent's serializers write and read, with a real registry.

use tailrace_servers::kafka::Kafka;

use super::*;

struct Cluster {
    kafka: Kafka,
    registry: String,
    peer: Peer,
    topic: String,
}

impl Cluster {
    fn new() -> Option<Self> {
        let (kafka, registry) = (Kafka::shared()?, tailrace_servers::variable("apicurio", "SCHEMA_REGISTRY")?);
        Some(Self { topic: kafka.topic(1, &[]), kafka, registry, peer: Peer::new()? })
    }

    fn operator(&self, format: Value) -> Value {
        let format = with(format, json!({"registry": self.registry}));
        json!({"type": "kafka", "brokers": self.kafka.0, "topic": self.topic, "format": format})
    }

    fn reading(&self, format: Value) -> Project {
        project(with(self.operator(format), json!({"until": "end"})), stdout())
    }

    fn publish(&self, format: Value, columns: Value, rows: &[Value]) -> Project {
        let project = project(json!({"type": "file", "path": "in.jsonl", "schema": columns}), self.operator(format));
        project.write("in.jsonl", String::from_iter(rows.iter().map(|row| format!("{row}\n"))));
        run(&project);
        project
    }
}

fn protobuf() -> Value {
    json!({"type": "protobuf"})
}

#[test]
fn confluents_messages_are_read_by_their_indexes_and_references() {
    let Some(cluster) = Cluster::new() else { return };
    let orders = cluster.reading(with(protobuf(), json!({"message": "Order"})));
    let lines = [
        "shop/every.proto shop.Order id: 1 by_number { key: 2 value { sku: \"a\" } } address { country: DE }",
        "shop/every.proto shop.Order.Line sku: \"b\" count: 3",
        "shop/every.proto shop.Scalars i32: 4",
    ];
    cluster.peer.run(&orders, &["produce", &cluster.topic], &lines);
    cluster.kafka.produce(&cluster.topic, [(0, "bare".to_owned()), (0, "\0\x7f\0\0\0\0".to_owned())]);
    let headless = ["does not begin with a zero byte", "does not have it"];

    let rows = run(&orders);
    assert_eq!(rows.len(), 1);
    assert_eq!((&rows[0]["by_number"]["2"]["sku"], &rows[0]["address"]["country"]), (&json!("a"), &json!("DE")));
    assert_dead(&orders, &[["is a `shop.Order.Line`, not a `Order`", "is a `shop.Scalars`"], headless].concat());

    let rows = run(&cluster.reading(protobuf()));
    let picked = rows.iter().map(|row| json!([row["id"], row["count"], row["i32"]]));
    assert_eq!(Value::from_iter(picked), json!([[1, null, null], [null, 3, null], [null, null, 4]]));
    assert_eq!(run(&cluster.reading(format("Line"))), [json!({"sku": "b", "count": 3})]);
}

#[test]
fn confluent_reads_a_proto_file_that_a_sink_registered_with_its_imports() {
    let Some(cluster) = Cluster::new() else { return };
    let columns = json!({"id": "int", "address": {"country": "text"}});
    let project = cluster.publish(format("Order"), columns, &[json!({"id": 1, "address": {"country": "DE"}})]);
    let newest = with(protobuf(), json!({"register": false, "message": "Order"}));
    cluster.publish(newest, json!({"card": "text"}), &[json!({"card": "c"})]);
    let read = cluster.peer.run(&project, &["consume", &cluster.topic, "2", "shop.Order"], &[]);
    assert_eq!(read, ["id: 1 address { country: DE }", "card: \"c\""]);
    assert_eq!(run(&cluster.reading(with(protobuf(), json!({"message": "Order"})))).len(), 2);
}

#[test]
fn confluent_reads_a_schema_that_is_derived_from_columns() {
    let Some(cluster) = Cluster::new() else { return };
    let columns = json!({"n": "int not null", "full name": "text", "price": "decimal(5,2)", "day": "date",
        "at": "timestamp", "tags": "map(text, double)", "lines": [{"ok": "boolean"}], "doc": "json"});
    let row = json!({"n": 1, "full name": "", "price": 1.5, "day": "2024-02-29", "at": "1970-01-01T00:00:01Z",
        "tags": {"a": 0.5}, "lines": [{"ok": false}], "doc": [1]});
    let project = cluster.publish(protobuf(), columns, &[row, json!({"n": 0})]);
    let first = "n: 1 full_name: \"\" price: \"1.50\" day { year: 2024 month: 2 day: 29 } at { seconds: 1 } \
                 tags { key: \"a\" value: 0.5 } lines { ok: false } doc: \"[1]\"";
    assert_eq!(cluster.peer.run(&project, &["consume", &cluster.topic, "2", "Row"], &[]), [first, ""]);
}

#[test]
fn a_column_keeps_its_number_between_versions_and_a_source_follows_them() {
    let Some(cluster) = Cluster::new() else { return };
    let following = cluster.reading(protobuf());
    cluster.publish(protobuf(), json!({"a": "int", "b": "text", "c": "text"}), &[json!({"a": 1, "b": "x", "c": "y"})]);
    assert_eq!(run(&following), [json!({"a": 1, "b": "x", "c": "y"})]);

    for _ in 0..2 {
        let row = json!({"d": "new", "b": "z", "a": 1_i64 << 40});
        cluster.publish(protobuf(), json!({"d": "text", "b": "text", "a": "bigint"}), &[row]);
    }
    assert_eq!(run(&following), vec![json!({"a": 1_i64 << 40, "b": "z", "c": null, "d": "new"}); 2]);
    let messages = cluster.kafka.committed(&cluster.topic);
    let [_, second, third] = [0, 1, 2].map(|index| rdkafka::Message::payload(&messages[index]).unwrap());
    assert_eq!(second, third);
    assert_eq!(&second[5..], b"\0\x08\x80\x80\x80\x80\x80\x20\x12\x01z\x22\x03new");

    // A reader's own file meets every version by number.
    let own = cluster.reading(json!({"type": "protobuf", "schema": "row.proto"}));
    own.write("row.proto", "syntax = 'proto3'; message Row { string renamed = 2; }");
    assert_eq!(run(&own), ["x", "z", "z"].map(|text| json!({"renamed": text})));
}

#[test]
fn confluents_json_messages_are_read() {
    let Some(cluster) = Cluster::new() else { return };
    let reading = cluster.reading(json!({"type": "json"}));
    let schema = json!({"title": "Order", "type": "object", "properties": {"n": {"type": "integer"}}}).to_string();
    cluster.kafka.produce(&cluster.topic, [(0, "{\"n\": 0}".to_owned())]);
    cluster.peer.run(&reading, &["produce_json", &cluster.topic, &schema], &["{\"n\": 1}"]);
    assert_eq!(run(&reading), [json!({"n": 1})]);
    cluster.peer.run(&reading, &["produce_json", &cluster.topic, &schema], &["{\"n\": 2, \"tag\": \"ü\"}"]);
    assert_eq!(run(&reading), [json!({"n": 2, "tag": "ü"})]);
    assert_dead(&reading, &["does not begin with a zero byte"]);
}

#[tokio::test]
async fn confluent_validates_our_json_and_a_new_column_is_a_compatible_version() {
    let Some(cluster) = Cluster::new() else { return };
    let columns = json!({"n": "int not null", "x": "double[]", "price": "decimal(5,2)", "at": "timestamp",
        "tags": "map(text, bytes)", "nested": {"ok": "boolean"}, "doc": "json"});
    let full = json!({"n": 1, "x": [0.5, null], "price": 1.5, "at": "1970-01-01T00:00:01Z", "tags": {"a": "AP8="},
        "nested": {"ok": true}, "doc": [1]});
    let rows = [json!({"n": 0, "x": ["NaN"]}), full.clone()];
    let project = cluster.publish(json!({"type": "json"}), columns.clone(), &rows);
    assert_dead(&project, &["`x`: JSON Schema has no number for NaN"]);

    let rule = crate::avro::registry::client().put(format!("{}/config/{}-value", cluster.registry, cluster.topic));
    rule.json(&json!({"compatibility": "BACKWARD"})).send().await.unwrap().error_for_status().unwrap();
    cluster.publish(json!({"type": "json"}), with(columns, json!({"tag": "text"})), &[json!({"n": 2, "tag": "b"})]);
    let read = cluster.peer.run(&project, &["consume_json", &cluster.topic, "2"], &[]);
    let read = crate::project::rows(&read.join("\n"));
    assert_eq!((&read[0], &read[1]["tag"], &read[1]["x"]), (&full, &json!("b"), &Value::Null));
}
