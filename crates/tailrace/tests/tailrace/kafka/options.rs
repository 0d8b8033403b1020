//! What `check` says, which needs no broker.

use serde_json::json;

use super::*;
use crate::project::assert_has;

fn check(status: i32, source_options: Value, sink_options: Value) -> String {
    let kafka = Kafka("broker.invalid:9092".to_owned());
    let schema = json!({"schema": {"n": "bigint", "tags": "text[]"}});
    let source = with(with(source(&kafka, "in"), schema), source_options);
    let done = pipeline(source, with(operator(&kafka, "out"), sink_options)).exits(status, "check p.yaml");
    done.stdout + &done.stderr
}

#[test]
fn the_guarantee_follows_the_delivery() {
    assert_has(&check(0, json!({}), json!({})), &["exactly once"]);
    assert_has(&check(0, json!({}), json!({"delivery": "at_least_once"})), &["at least once"]);
}

#[test]
fn a_mistake_is_found_without_a_broker() {
    let of_source = [
        (json!({"topik": "a"}), "did you mean `topic`"),
        (json!({"topic": "orders.*"}), "starts with `^`"),
        (json!({"topic": "^orders("}), "unclosed group"),
        (json!({"topic": []}), "there is no topic"),
        (json!({"brokers": "host:port"}), "as `HOST:PORT`"),
        (json!({"partitions": -1}), "out of range"),
        (json!({"properties": {"group.id": "g"}}), "write the source's `group`"),
        (json!({"properties": {"sasl.mechanizm": "PLAIN"}}), "No such configuration property"),
        (json!({"properties": {"fetch.wait.max.ms": "soon"}}), "Invalid value"),
        (json!({"metadata": {"k": "keys"}}), "did you mean `key`"),
        (json!({"start": "lates"}), "did you mean `latest`"),
        (json!({"start": "2025-13-01"}), "or a time"),
        (json!({"start": "2025-03-02", "until": "2025-03-01"}), "before `start`"),
        (json!({"start": {"offsets": {"0": -1}}}), "out of range"),
        (json!({"start": {"offsets": {"other/0": 1}}}), "does not read `other`"),
        (json!({"start": {"offsets": {"0": 1, "in/0": 2}}}), "written twice"),
        (json!({"topic": ["in", "more"], "until": {"offsets": {"0": 1}}}), "`TOPIC/PARTITION`"),
        (json!({"start": {"offsets": {"0": 1}, "group": "g"}}), "either `offsets` or `group`"),
        (json!({"key": "m"}), "no column `m`"),
        (json!({"key": "tags"}), "key_format: json"),
        (json!({"key_format": "json"}), "needs a `key`"),
        (json!({"key": "n", "key_format": "jsn"}), "did you mean `json`"),
        (json!({"key": "n", "format": "debezium"}), "an option of the format"),
    ];
    let of_sink = [
        (json!({"topic": {"column": "m"}}), "no column `m`"),
        (json!({"topic": {"column": "n"}}), "make text of it"),
        (json!({"topic": "a/b"}), "not a topic's name"),
        (json!({"topic": "shop.{table}"}), "has `tables`"),
        (json!({"format": {"type": "debezium", "key": "n"}}), "a `key` of its own"),
        (json!({"key": "m"}), "no column `m`"),
        (json!({"key": "tags"}), "key_format: json"),
        (json!({"key_format": "json"}), "needs a `key`"),
        (json!({"headers": {"h": "tags"}}), "make text of it"),
        (json!({"timestamp": "n"}), "not a timestamp"),
        (json!({"format": "parquet"}), "only be written to files"),
        (json!({"delivery": "at_least_once", "properties": {"acks": 0}}), "lost in silence"),
    ];
    of_source.into_iter().for_each(|(options, words)| assert_has(&check(2, options, json!({})), &[words]));
    of_sink.into_iter().for_each(|(options, words)| assert_has(&check(2, json!({}), options), &[words]));
}

#[test]
fn a_message_shows_no_secret_property() {
    let properties = json!({"sasl.password": "hunter-two", "ssl.key.pem": "the-private-part", "nonsense": 1});
    let said = check(2, json!({"properties": properties}), json!({}));
    assert!(said.contains("nonsense") && !said.contains("hunter-two") && !said.contains("the-private-part"), "{said}");
}
