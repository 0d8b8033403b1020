use rdkafka::message::Headers;
use serde_json::json;
use tailrace_servers::unique_name;

use super::*;
use crate::project::assert_has;

/// A pipeline that writes these rows.
fn publishing(schema: Value, rows: impl IntoIterator<Item = Value>, sink: Value) -> Project {
    let project = pipeline(json!({"type": "file", "path": "in.jsonl", "schema": schema}), sink);
    project.write("in.jsonl", rows.into_iter().map(|row| format!("{row}\n")).collect::<String>());
    project
}

#[test]
fn a_key_goes_to_the_partition_that_java_gives_it() {
    let Some(kafka) = Kafka::shared() else { return };
    // The hashes are those that the Java client's `Utils.murmur2` gives.
    let hashes =
        [("21", -973932308), ("foobar", -790332482), ("a-little-bit-long-string", -985981536), ("abc", 479470107)];
    let topic = kafka.topic(7, &[]);
    let sink = with(operator(&kafka, &topic), json!({"key": "k"}));
    publishing(json!({"k": "text"}), hashes.map(|(key, _)| json!({"k": key})), sink).exits(0, "run p.yaml");
    let messages = kafka.committed(&topic);
    for (key, hash) in hashes {
        let message = messages.iter().find(|message| message.key() == Some(key.as_bytes())).unwrap();
        assert_eq!(message.partition(), (hash & i32::MAX) % 7, "{key}");
    }
}

#[test]
fn columns_become_the_key_the_headers_and_the_timestamp() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = kafka.topic(1, &[]);
    let options = json!({"key": "n", "headers": {"day": "d", "raw": "b"}, "timestamp": "at"});
    let rows = [
        json!({"n": -5, "d": "2024-02-29", "b": "/w==", "at": "2024-01-01T00:00:00.123Z"}),
        json!({"n": 1, "at": "1969-12-31T00:00:00Z"}),
        json!({"n": 2, "at": "2999-01-01T00:00:00Z"}),
        json!({}),
    ];
    let schema = json!({"n": "bigint", "d": "date", "b": "bytes", "at": "timestamp"});
    let project = publishing(schema, rows, with(operator(&kafka, &topic), options));
    project.exits(0, "run p.yaml");
    let [full, empty] = &kafka.committed(&topic)[..] else { panic!("expected two messages") };
    let headers: Vec<_> = full.headers().unwrap().iter().map(|header| (header.key, header.value.unwrap())).collect();
    assert_eq!(headers, [("day", &b"2024-02-29"[..]), ("raw", b"\xff")]);
    assert_eq!((full.key(), full.timestamp().to_millis()), (Some(&b"-5"[..]), Some(1_704_067_200_123)));
    assert_eq!((empty.key(), empty.headers().unwrap().get(0).value), (None, None));
    assert_has(&json!(dead_letters(&project)).to_string(), &["after the start of 1970", "outside what"]);
}

#[test]
fn every_compression_is_written_and_read() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = kafka.topic(1, &[]);
    for (codec, first) in ["gzip", "snappy", "lz4", "zstd"].into_iter().zip((0..).step_by(500)) {
        let sink = with(operator(&kafka, &topic), json!({"properties": {"compression.type": codec}}));
        publishing(json!({"n": "bigint"}), (first..first + 500).map(|n| json!({"n": n})), sink).exits(0, "run p.yaml");
    }
    assert_eq!(committed(&kafka, &topic).len(), 2000);
    assert_eq!(printed(&pipeline(source(&kafka, &topic), stdout())), Vec::from_iter(0..2000));
}

#[test]
fn a_message_that_is_too_large_fails_alone_whoever_finds_out() {
    let Some(kafka) = Kafka::shared() else { return };
    // With these the sink takes the limit for far higher than it is, so the broker also refuses good messages' batches.
    let misled = json!({"message.max.bytes": 1_000_000, "batch.size": 50_000});
    for (properties, finder) in [(json!({}), "the limit for"), (misled, "the broker refused")] {
        for delivery in ["exactly_once", "at_least_once"] {
            let topic = kafka.topic(1, &[("max.message.bytes", "20000")]);
            let size = |n| [(7, 30_000), (300, 100_000)].iter().find(|large| large.0 == n).map_or(100, |large| large.1);
            let rows = (0..500).map(|n| json!({"n": n, "text": "x".repeat(size(n))}));
            let sink = with(operator(&kafka, &topic), json!({"delivery": delivery, "properties": properties}));
            let project = publishing(json!({"n": "bigint", "text": "text"}), rows, sink);
            project.exits(0, "run p.yaml");
            assert_eq!(committed(&kafka, &topic), Vec::from_iter((0..500).filter(|n| size(*n) == 100)), "{delivery}");
            let letters = dead_letters(&project);
            assert_eq!(letters.len(), 2);
            letters.iter().for_each(|letter| assert_has(&letter["error"].to_string(), &["too large", finder]));
        }
    }
}

#[test]
fn a_missing_topic_is_made_only_when_asked_for() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = unique_name();
    let project = publishing(json!({"n": "bigint"}), [json!({"n": 1})], operator(&kafka, &topic));
    assert_has(&project.exits(1, "run p.yaml").stderr, &[&topic, "create: true"]);
    assert_eq!(kafka.partitions(&topic), 0);
    project.exits(0, "run p.yaml --option sinks.out.create=true");
    assert_eq!(committed(&kafka, &topic), [1]);
}

#[test]
fn a_compacted_topic_needs_keys_and_the_epochs_need_a_compacted_topic() {
    let Some(kafka) = Kafka::shared() else { return };
    let (topic, forgetful) = (kafka.topic(1, &[("cleanup.policy", "compact")]), kafka.topic(1, &[]));
    let project = publishing(json!({"n": "bigint"}), [json!({"n": 1}), json!({})], operator(&kafka, &topic));
    assert_has(&project.exits(1, "run p.yaml").stderr, &["compacted", "`key`"]);
    let keyed = "run p.yaml --option sinks.out.key=n";
    assert_has(&project.exits(1, &format!("{keyed} --option sinks.out.epoch_topic={forgetful}")).stderr, &["forget"]);
    project.exits(0, keyed);
    assert_eq!((committed(&kafka, &topic), dead_letters(&project).len()), (vec![1], 1));
}

#[test]
fn two_sinks_and_a_dead_letter_topic_each_get_their_rows_once_across_empty_epochs() {
    let Some(kafka) = Kafka::shared() else { return };
    let [input, first, second, dead] = [(); 4].map(|()| kafka.topic(1, &[]));
    let sink = |topic| with(operator(&kafka, topic), json!({"input": "few"}));
    let project = Project::new(
        json!({
            "checkpoint": {"interval": "20ms"},
            "sources": {"in": with(source(&kafka, &input), json!({"max_rate": 1000}))},
            "processors": {"few": {"type": "sql", "query": "select n from \"in\" where n % 300 = 299"}},
            "sinks": {"first": sink(&first), "second": sink(&second)},
            "dead_letters": operator(&kafka, &dead),
        })
        .to_string(),
    );
    kafka.produce(&input, numbered(0..600, 1).chain([(0, "broken".to_owned())]));
    for _ in 0..2 {
        project.exits(0, "run p.yaml");
        assert_eq!([committed(&kafka, &first), committed(&kafka, &second)], [[299, 599]; 2]);
        assert_eq!(kafka.committed(&dead).len(), 1);
    }
}

#[test]
fn check_tries_the_brokers_and_creates_nothing() {
    let Some(kafka) = Kafka::shared() else { return };
    let (input, output) = (kafka.topic(1, &[]), unique_name());
    let project = pipeline(source(&kafka, &input), with(operator(&kafka, &output), json!({"create": true})));
    project.exits(0, "check p.yaml --connect");
    assert_eq!(kafka.partitions(&output), 0);
    let refused = |option: &str| project.exits(1, &format!("check p.yaml --connect --option {option}")).stderr;
    assert_has(&refused("sinks.out.create=false"), &["out", "there is no topic", &output]);
    assert_has(&refused("sources.in.topic=never-made"), &["in", "there is no topic `never-made`"]);
}
