use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::json;
use tailrace_servers::{PATIENCE, eventually, unique_name};

use super::*;
use crate::project::assert_has;

#[test]
fn a_later_run_reads_what_is_new_and_the_group_shows_how_far() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = kafka.topic(3, &[]);
    let project = pipeline(with(source(&kafka, &topic), json!({"group": topic})), stdout());
    assert_eq!(printed(&project), [0; 0]);
    for numbers in [0..50, 50..70] {
        kafka.produce(&topic, numbered(numbers.clone(), 3));
        assert_eq!(printed(&project), Vec::from_iter(numbers.clone()));
        assert_eq!(kafka.group_offsets(&topic, &topic, 3), numbers.end);
    }
}

#[test]
fn latest_holds_for_the_first_run_only_and_not_for_a_new_partition() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = kafka.topic(1, &[]);
    kafka.produce(&topic, numbered(0..10, 1));
    let project = pipeline(with(source(&kafka, &topic), json!({"start": "latest"})), stdout());
    assert_eq!(printed(&project), [0; 0]);
    kafka.widen(&topic, 2);
    kafka.produce(&topic, numbered(10..20, 2));
    assert_eq!(printed(&project), Vec::from_iter(10..20));
}

#[test]
fn only_pinned_partitions_are_read() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = kafka.topic(3, &[]);
    kafka.produce(&topic, numbered(0..6, 3));
    let project = pipeline(with(source(&kafka, &topic), json!({"partitions": [0, 2]})), stdout());
    assert_eq!(printed(&project), [0, 2, 3, 5]);
    assert_has(&project.exits(1, "run p.yaml --option sources.in.partitions=3").stderr, &[&topic, "no partition 3"]);
}

#[test]
fn a_running_source_finds_new_partitions_and_matching_topics_and_outlives_one() {
    let Some(kafka) = Kafka::shared() else { return };
    let (named, prefix) = (kafka.topic(1, &[]), unique_name());
    let options = json!({"topic": [named, format!("^{prefix}-[ab]$")], "until": null, "refresh": "200ms"});
    let project = pipeline(with(source(&kafka, ""), options), stdout());
    let mut run = Running::start(&project, "run p.yaml");
    let mut give = |topic: &str, numbers: Range<i64>, partitions| {
        kafka.produce(topic, numbered(numbers.clone(), partitions));
        run.until("all is printed", || project.read("stdout").matches('\n').count() >= numbers.end as usize);
    };
    give(&named, 0..10, 1);
    kafka.widen(&named, 2);
    give(&named, 10..20, 2);
    let [first, second, other] = ["a", "b", "c"].map(|suffix| format!("{prefix}-{suffix}"));
    [&first, &second, &other].into_iter().for_each(|topic| kafka.create(topic, 1, &[]));
    kafka.produce(&other, numbered(100..110, 1));
    give(&first, 20..30, 1);
    kafka.delete(&first);
    eventually("the log tells of it", || project.read("stderr").contains("was deleted"));
    give(&second, 30..40, 1);
    assert_eq!(sorted(rows(&project.read("stdout"))), Vec::from_iter(0..40));
}

#[test]
fn offsets_lost_to_retention_or_to_a_new_topic_stop_the_run_unless_it_may_skip() {
    let Some(kafka) = Kafka::shared() else { return };
    let (topic, skipping) = (kafka.topic(1, &[]), "run p.yaml --option sources.in.on_gap=skip");
    let project = pipeline(source(&kafka, &topic), stdout());
    kafka.produce(&topic, numbered(0..30, 1));
    assert_eq!(printed(&project).len(), 30);
    kafka.produce(&topic, numbered(30..100, 1));
    kafka.expire(&topic, 70);
    assert_has(&project.exits(1, "run p.yaml").stderr, &[&topic, "partition 0", "offsets 30 to 69", "on_gap"]);
    let done = project.exits(0, skipping);
    assert_has(&done.stderr, &["offsets 30 to 69"]);
    assert_eq!(sorted(rows(&done.stdout)), Vec::from_iter(70..100));

    kafka.delete(&topic);
    assert_has(&project.exits(1, "run p.yaml").stderr, &["there is no topic", &topic]);
    kafka.create(&topic, 1, &[]);
    // It is short of the old position, and then past it.
    for numbers in [0..10, 10..150] {
        kafka.produce(&topic, numbered(numbers, 1));
        assert_has(&project.exits(1, "run p.yaml").stderr, &[&topic, "made anew", "read up to offset 100"]);
    }
    assert_eq!(sorted(rows(&project.exits(0, skipping).stdout)), Vec::from_iter(0..150));
    assert_eq!(printed(&project), [0; 0]);
}

#[test]
fn aborted_messages_and_markers_are_no_loss_and_the_position_passes_them() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = kafka.topic(1, &[]);
    let producer: BaseProducer = kafka.client(&[("transactional.id", &topic)]);
    producer.init_transactions(PATIENCE).unwrap();
    for (n, (_, value)) in numbered(0..4, 1).enumerate() {
        producer.begin_transaction().unwrap();
        producer.send(BaseRecord::<(), _>::to(&topic).payload(&value)).unwrap();
        producer.flush(PATIENCE).unwrap();
        if n % 2 == 0 { producer.commit_transaction(PATIENCE) } else { producer.abort_transaction(PATIENCE) }.unwrap();
    }
    assert_eq!(committed(&kafka, &topic), [0, 2]);
    let project = pipeline(with(source(&kafka, &topic), json!({"group": topic})), stdout());
    assert_eq!(printed(&project), [0, 2]);
    assert_eq!(kafka.group_offsets(&topic, &topic, 1), 8);
    kafka.expire(&topic, 8);
    assert_eq!(printed(&project), [0; 0]);
}

#[test]
fn a_tombstone_is_skipped_and_an_empty_message_is_not() {
    let Some(kafka) = Kafka::shared() else { return };
    let (topic, producer) = (kafka.topic(1, &[]), kafka.client::<BaseProducer>(&[]));
    for payload in [Some(r#"{"n":1}"#), Some(""), None] {
        producer.send(BaseRecord { payload, ..BaseRecord::to(&topic).key("k") }).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
    let project = pipeline(with(source(&kafka, &topic), json!({"group": topic})), stdout());
    assert_eq!(sorted(rows(&project.exits(0, "run p.yaml --summary summary.json").stdout)), [1]);
    let summary: Value = serde_json::from_str(&project.read("summary.json")).unwrap();
    assert_eq!(["in", "skipped", "dead_lettered"].map(|count| &summary["operators"]["in"][count]), [3, 1, 1]);
    assert_eq!(dead_letters(&project)[0]["position"], format!("{topic}/0:1"));
    assert_eq!(kafka.group_offsets(&topic, &topic, 1), 3);
}

#[test]
fn a_messages_fields_become_columns_and_one_that_is_no_text_fails_alone() {
    let Some(kafka) = Kafka::shared() else { return };
    let (topic, producer) = (kafka.topic(2, &[]), kafka.client::<BaseProducer>(&[]));
    let send = |n: u8, key: Option<&[u8]>, headers: &[(&str, Option<&[u8]>)]| {
        let add = |all: OwnedHeaders, &(key, value)| all.insert(Header { key, value });
        let (value, headers) = (json!({"n": n}).to_string(), headers.iter().fold(OwnedHeaders::new(), add));
        let record = BaseRecord::to(&topic).partition(1).timestamp(1500).payload(&value).headers(headers);
        producer.send(BaseRecord { key, ..record }).unwrap();
    };
    send(0, Some("é".as_bytes()), &[("a", Some(b"old")), ("b", None), ("a", Some(b"new"))]);
    send(1, Some(b"\xff"), &[]);
    send(2, None, &[("a", Some(b"\xff"))]);
    send(3, None, &[]);
    producer.flush(PATIENCE).unwrap();

    let metadata =
        json!({"t": "topic", "p": "partition", "o": "offset", "at": "timestamp", "k": "key", "h": "headers"});
    let project = pipeline(with(source(&kafka, &topic), json!({"metadata": metadata})), stdout());
    let row = |n, k, h| json!({"n": n, "t": topic, "p": 1, "o": n, "at": "1970-01-01T00:00:01.500Z", "k": k, "h": h});
    let expected = [row(0, Some("é"), json!({"a": "new", "b": null})), row(3, None, json!({}))];
    assert_eq!(rows(&project.exits(0, "run p.yaml").stdout), expected);
    assert_has(&json!(dead_letters(&project)).to_string(), &["key_bytes", "header_bytes"]);

    let metadata = json!({"k": "key_bytes", "h": "header_bytes"});
    let project = pipeline(with(source(&kafka, &topic), json!({"metadata": metadata})), stdout());
    let found = rows(&project.exits(0, "run p.yaml").stdout);
    assert_eq!([&found[1]["k"], &found[2]["h"]["a"]], ["/w==", "/w=="]);
}
