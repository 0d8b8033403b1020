//! Topics that hold a table: written from an updating input, and read back as one.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use tailrace_servers::PATIENCE;

use super::*;
use crate::project::assert_has;

const COMPACTED: &[(&str, &str)] = &[("cleanup.policy", "compact")];

fn columns() -> Value {
    json!({"id": "bigint", "shop": "text", "n": "bigint"})
}

/// A pipeline from the log `in.jsonl`, by way of `upsert`, to `sink`.
fn copying(key: Value, sink: Value) -> Project {
    let log = json!({"type": "file", "path": "in.jsonl", "schema": with(columns(), json!({"op": "text"}))});
    let project = Project::new(
        json!({
            "checkpoint": {"interval": "1h"},
            "sources": {"log": log},
            "processors": {"table": {"type": "upsert", "input": "log", "key": key, "op": "op"}},
            "sinks": {"out": with(sink, json!({"input": "table"}))},
        })
        .to_string(),
    );
    project.write("in.jsonl", "");
    project
}

fn append(project: &Project, changes: impl IntoIterator<Item = Value>) {
    let lines = String::from_iter(changes.into_iter().map(|change| format!("{change}\n")));
    project.write("in.jsonl", project.read("in.jsonl") + &lines);
}

fn commit(project: &Project, changes: impl IntoIterator<Item = Value>) {
    append(project, changes);
    project.exits(0, "run p.yaml");
}

/// Each message's key, and its column `n` unless it is a tombstone.
fn messages(kafka: &Kafka, topic: &str) -> Vec<(Option<String>, Option<i64>)> {
    let n = |value| serde_json::from_slice::<Value>(value).unwrap()["n"].as_i64().unwrap();
    let text = |key: &[u8]| String::from_utf8(key.to_vec()).unwrap();
    kafka.committed(topic).iter().map(|message| (message.key().map(text), message.payload().map(n))).collect()
}

fn message(key: &str, n: Option<i64>) -> (Option<String>, Option<i64>) {
    (Some(key.to_owned()), n)
}

fn produce(kafka: &Kafka, topic: &str, messages: &[(Option<&str>, Option<&str>)]) {
    let producer: BaseProducer = kafka.client(&[("enable.idempotence", "true")]);
    for &(key, payload) in messages {
        producer.send(BaseRecord { key, payload, ..BaseRecord::to(topic) }).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
}

/// A pipeline from a topic to `out.jsonl`.
fn reading(kafka: &Kafka, topic: &str, options: Value) -> Project {
    let source = with(with(source(kafka, topic), json!({"schema": columns()})), options);
    pipeline(source, json!({"type": "file", "path": "out.jsonl"}))
}

fn table(project: &Project) -> Vec<Value> {
    project.exits(0, "run p.yaml");
    let mut found = rows(&project.read("out.jsonl"));
    found.sort_by_key(|row| row["n"].as_i64());
    found
}

#[test]
fn another_topic_or_key_is_refused_since_it_would_lack_the_rows_so_far() {
    let Some(kafka) = Kafka::shared() else { return };
    let project = copying(json!("id"), operator(&kafka, &kafka.topic(1, COMPACTED)));
    commit(&project, [json!({"id": 7, "n": 1})]);
    let file: Value = serde_json::from_str(&project.read("p.yaml")).unwrap();
    for (option, value) in [("topic", &*kafka.topic(1, COMPACTED)), ("key", "n"), ("key_format", "json")] {
        let mut edited = file.clone();
        edited["sinks"]["out"][option] = value.into();
        project.write("p.yaml", edited.to_string());
        assert_has(&project.exits(2, "run p.yaml").stderr, &["`out` was edited", "`--fresh`"]);
    }
}

#[test]
fn a_key_is_written_once_a_commit_and_a_delete_is_a_tombstone() {
    let Some(kafka) = Kafka::shared() else { return };
    for delivery in ["exactly_once", "at_least_once"] {
        let topic = kafka.topic(1, COMPACTED);
        let sink = with(operator(&kafka, &topic), json!({"delivery": delivery, "headers": {"shop": "shop"}}));
        let project = copying(json!("id"), sink);
        commit(&project, (0..5000).map(|n| json!({"id": 7, "n": n})));
        commit(&project, [json!({"id": 7, "n": 1}), json!({"id": 7, "op": "delete"})]);
        commit(&project, [json!({"id": 7, "op": "delete"}), json!({"id": 7, "n": 2})]);
        assert_eq!(messages(&kafka, &topic), [message("7", Some(4999)), message("7", None), message("7", Some(2))]);
    }
}

#[test]
fn a_topic_that_the_sink_wrote_is_read_back_as_the_same_table() {
    let Some(kafka) = Kafka::shared() else { return };
    let cases = [
        (json!({"key": "id"}), "2"),
        (json!({"key": "shop"}), "é\"2"),
        (json!({"key": ["shop", "id"]}), r#"{"shop":"é\"2","id":2}"#),
        (json!({"key": "id", "key_format": "json"}), r#"{"id":2}"#),
        (json!({"key": ["id", "shop"], "key_format": "csv"}), r#"2,"é""2""#),
    ];
    for (options, deleted) in cases {
        let topic = kafka.topic(3, COMPACTED);
        let sink = with(operator(&kafka, &topic), options.clone());
        let (writer, reader) = (copying(options["key"].clone(), sink), reading(&kafka, &topic, options));
        let row = |id: i64, n: i64| json!({"id": id, "shop": format!("é\"{id}"), "n": n});
        commit(&writer, [row(1, 1), row(2, 2), row(3, 3)]);
        assert_eq!(table(&reader), [row(1, 1), row(2, 2), row(3, 3)]);
        commit(&writer, [row(1, 4), with(row(2, 0), json!({"op": "delete"}))]);
        assert_eq!(table(&reader), [row(3, 3), row(1, 4)]);
        assert!(messages(&kafka, &topic).contains(&message(deleted, None)), "{deleted}");
    }
}

#[test]
fn with_op_a_tombstone_is_a_row_in_its_place_and_otherwise_it_is_skipped() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = kafka.topic(1, &[]);
    let value = Some(r#"{"id":1,"n":5}"#);
    let round =
        [(Some("1"), value), (Some("1"), None), (Some("x"), None), (Some("1"), Some("{")), (None, None)].repeat(20);
    produce(&kafka, &topic, &round);
    let read = |options| {
        let project = reading(&kafka, &topic, options);
        project.exits(0, "run p.yaml");
        (rows(&project.read("out.jsonl")), dead_letters(&project))
    };
    let of =
        |found: &[Value], names: [&str; 2]| Value::from_iter(found.iter().map(|row| json!(names.map(|it| &row[it]))));
    let repeated = |round: Value| Value::from_iter((0..20).flat_map(|_| round.as_array().unwrap().clone()));

    let (found, letters) = read(json!({}));
    assert_eq!((of(&found, ["id", "n"]), letters.len()), (repeated(json!([[1, 5]])), 20));

    let (found, letters) = read(json!({"metadata": {"op": "op", "k": "key"}}));
    let expected = json!([["upsert", "1"], ["delete", "1"], ["delete", "x"], ["delete", null]]);
    assert_eq!((of(&found, ["op", "k"]), letters.len()), (repeated(expected), 20));

    let (found, letters) = read(json!({"key": "id", "metadata": {"op": "op"}}));
    assert_eq!((of(&found, ["op", "id"]), letters.len()), (repeated(json!([["upsert", 1], ["delete", 1]])), 60));
    for (offset, words) in [(2, "not the plain text of `id`"), (4, "the tombstone has no key")] {
        let letter = letters.iter().find(|letter| letter["position"] == format!("{topic}/0:{offset}")).unwrap();
        assert_has(letter["error"].as_str().unwrap(), &[words]);
    }
}

#[test]
fn a_null_key_keeps_its_order_or_fails_once_in_a_compacted_topic() {
    let Some(kafka) = Kafka::shared() else { return };
    let changed = |settings, options| {
        let topic = kafka.topic(8, settings);
        let project = copying(json!("id"), with(with(operator(&kafka, &topic), json!({"key": "shop"})), options));
        commit(&project, [json!({"id": 1, "n": 1})]);
        commit(&project, [json!({"id": 1, "op": "delete"})]);
        let partitions = BTreeSet::from_iter(kafka.committed(&topic).iter().map(Message::partition));
        assert!(partitions.len() <= 1, "{partitions:?}");
        (messages(&kafka, &topic), dead_letters(&project))
    };
    assert_eq!(changed(&[], json!({})), (vec![(None, Some(1)), (None, None)], vec![]));
    let in_json = [Some(1), None].map(|n| message(r#"{"shop":null}"#, n));
    assert_eq!(changed(COMPACTED, json!({"key_format": "json"})), (in_json.to_vec(), vec![]));
    let (written, letters) = changed(COMPACTED, json!({}));
    assert_eq!((written.len(), letters.len()), (0, 1));
    assert_has(letters[0]["error"].as_str().unwrap(), &["the key is null", "key_format: json"]);
}

#[test]
fn the_dead_letter_of_a_refused_row_says_that_the_old_row_stands() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = kafka.topic(1, &[("max.message.bytes", "2000")]);
    let project = copying(json!("id"), operator(&kafka, &topic));
    commit(&project, [json!({"id": 1, "n": 1})]);
    commit(&project, [json!({"id": 1, "n": 2, "shop": "x".repeat(3000)})]);
    assert_eq!(messages(&kafka, &topic), [message("1", Some(1))]);
    let [letter] = &dead_letters(&project)[..] else { panic!("expected one dead letter") };
    assert_has(letter["error"].as_str().unwrap(), &["too large", "still there and out of date"]);
}

#[test]
fn no_change_is_lost_or_repeated_through_kills() {
    const KEYS: i64 = 101;
    let Some(kafka) = Kafka::shared() else { return };
    let (kills, topics) = (i64::from(crate::running::kills()), [(); 2].map(|()| kafka.topic(3, &[])));
    let project = copying(json!("id"), operator(&kafka, &topics[0]));
    // The second sink does not decide the epoch, so a kill makes it write from the snapshot.
    let mut file: Value = serde_json::from_str(&project.read("p.yaml")).unwrap();
    file["sinks"]["second"] = with(operator(&kafka, &topics[1]), json!({"input": "table"}));
    file["sinks"]["progress"] = json!({"type": "file", "input": "table", "path": "out.jsonl"});
    project.write("p.yaml", file.to_string());
    let (count, is_delete) = (4000 * kills, |n: i64| n % 3 == 0);
    append(&project, (0..count).map(|n| json!({"id": n % KEYS, "n": n, "op": is_delete(n).then_some("delete")})));

    let progress = || std::fs::read(project.path("out.jsonl")).unwrap_or_default();
    for kill in 0..kills {
        let (before, slowly) = (progress(), "--option sources.log.max_rate=1000 --option checkpoint.interval=30ms");
        let mut run = Running::start(&project, &format!("run p.yaml --workers {} {slowly}", 1 + kill % 3));
        run.until("it commits", || progress() != before);
        std::thread::sleep(Duration::from_millis(100 + fastrand::u64(..200)));
    }
    project.exits(0, "run p.yaml");

    let expected = BTreeMap::from_iter((count - KEYS..count).map(|n| ((n % KEYS).to_string(), n)));
    let expected = BTreeMap::from_iter(expected.into_iter().map(|(key, n)| (key, (!is_delete(n)).then_some(n))));
    let [first, second] = topics.map(|topic| {
        let mut histories = BTreeMap::<_, Vec<_>>::new();
        messages(&kafka, &topic).into_iter().for_each(|(key, n)| histories.entry(key.unwrap()).or_default().push(n));
        histories
    });
    assert_eq!(first, second);
    assert!(first.values().all(|history| history.iter().flatten().is_sorted_by(|one, next| one < next)), "{first:?}");
    assert_eq!(BTreeMap::from_iter(first.into_iter().map(|(key, mut all)| (key, all.pop().unwrap()))), expected);
}

#[test]
fn an_updating_input_with_no_key_needs_one_or_the_changelog() {
    let kafka = Kafka("broker.invalid:9092".to_owned());
    let check = |status, options| {
        let file = json!({
            "sources": {"log": with(source(&kafka, "in"), json!({"schema": columns(), "key": "id"}))},
            "processors": {"shops": {"type": "sql", "query": "select shop from log"}},
            "sinks": {"out": with(with(operator(&kafka, "out"), json!({"input": "shops"})), options)},
        });
        Project::new(file.to_string()).exits(status, "check p.yaml").stderr
    };
    assert_has(&check(2, json!({})), &["has no key", "`key`", "changelog: true"]);
    check(0, json!({"key": "shop"}));
    check(0, json!({"changelog": true}));
}
