//! A sink whose topic is in a column.

use std::time::Duration;

use tailrace_servers::unique_name;

use super::*;
use crate::project::assert_has;

fn routed(kafka: &Kafka, options: Value) -> Value {
    with(with(operator(kafka, ""), json!({"topic": {"column": "to"}})), options)
}

fn append(project: &Project, rows: impl IntoIterator<Item = Value>) {
    let before = std::fs::read_to_string(project.path("in.jsonl")).unwrap_or_default();
    project.write("in.jsonl", before + &String::from_iter(rows.into_iter().map(|row| format!("{row}\n"))));
}

fn file(options: Value) -> Value {
    with(json!({"type": "file", "path": "in.jsonl", "schema": {"n": "bigint", "to": "text", "note": "text"}}), options)
}

/// Each dead letter's `n` and its reason.
fn reasons(project: &Project) -> Vec<(i64, String)> {
    let n = |letter: &Value| rows(letter["payload"].as_str().unwrap())[0]["n"].as_i64().unwrap();
    let mut reasons = Vec::from_iter(dead_letters(project).iter().map(|it| (n(it), it["error"].to_string())));
    reasons.sort();
    reasons
}

#[test]
fn each_row_reaches_its_topic_once_through_kills() {
    let Some(kafka) = Kafka::shared() else { return };
    let (topics, mut chance) = ([(); 3].map(|()| unique_name()), fastrand::Rng::with_seed(1));
    let sink = routed(&kafka, json!({"topic": {"column": "to", "omit": true}, "create": true, "key": "n"}));
    let (project, mut count) = (pipeline(file(json!({"max_rate": 1000})), sink), 0);
    for kill in 0..crate::running::kills() as usize {
        append(&project, (count..count + 3000).map(|n| json!({"n": n, "to": topics[n % 3]})));
        count += 3000;
        let client: rdkafka::consumer::BaseConsumer = kafka.client(&[("isolation.level", "read_uncommitted")]);
        let sent = || {
            let ends =
                rdkafka::consumer::Consumer::fetch_watermarks(&client, &topics[kill % 3], 0, Duration::from_secs(1));
            ends.map_or(0, |(_, high)| high)
        };
        let before = sent();
        Running::start(&project, "run p.yaml").until("it writes", || sent() > before + 100);
        std::thread::sleep(Duration::from_millis(chance.u64(..100)));
    }
    project.exits(0, "run p.yaml --option sources.in.max_rate=1000000");
    for (first, topic) in topics.iter().enumerate() {
        assert!(committed(&kafka, topic) == Vec::from_iter((first as i64..count as i64).step_by(3)), "{topic}");
    }
    assert_eq!(kafka.committed(&topics[0])[0].payload().unwrap(), br#"{"n":0,"note":null}"#);
}

#[test]
fn a_row_with_no_topic_that_takes_it_is_a_dead_letter_and_can_be_replayed() {
    let Some(kafka) = Kafka::shared() else { return };
    let [small, large, compacted] =
        [("max.message.bytes", "2000"), ("max.message.bytes", "3000000"), ("cleanup.policy", "compact")]
            .map(|setting| kafka.topic(1, &[setting]));
    for delivery in ["exactly_once", "at_least_once"] {
        let (missing, project) =
            (unique_name(), pipeline(file(json!({})), routed(&kafka, json!({"delivery": delivery}))));
        let bad = [
            (json!({"to": null}), "`to` is null"),
            (json!({"to": ""}), "not a topic's name"),
            (json!({"to": "a/b c"}), "not a topic's name"),
            (json!({"to": "x".repeat(250)}), "not a topic's name"),
            (json!({"to": "__consumer_offsets"}), "own use"),
            (json!({"to": "tailrace-epochs"}), "own use"),
            (json!({"to": compacted}), "needs a `key`"),
            (json!({"to": small, "note": "x".repeat(3000)}), "too large"),
            (json!({"to": missing}), "there is no topic"),
        ];
        append(&project, (100..400).map(|n| json!({"n": n, "to": small})));
        append(&project, bad.iter().zip(0..).map(|((row, _), n)| with(row.clone(), json!({"n": n}))));
        append(&project, [json!({"n": 50, "to": large, "note": "x".repeat(2_000_000)})]);
        project.exits(0, "run p.yaml");
        let found = reasons(&project);
        assert_eq!(Vec::from_iter(found.iter().map(|(n, _)| *n)), Vec::from_iter(0..bad.len() as i64), "{found:?}");
        found.iter().zip(&bad).for_each(|((_, reason), (_, words))| assert_has(reason, &[words]));
        assert_eq!(kafka.partitions(&missing), 0);

        kafka.create(&missing, 1, &[]);
        project.command("dead-letters replay p.yaml").output().unwrap();
        assert_eq!((committed(&kafka, &missing), reasons(&project).len()), (vec![8], bad.len() - 1));
    }
    assert_eq!(committed(&kafka, &small), Vec::from_iter((100..400).flat_map(|n| [n, n])));
    assert_eq!(committed(&kafka, &large), [50, 50]);
}

#[test]
fn rows_create_no_more_than_max_topics() {
    let Some(kafka) = Kafka::shared() else { return };
    let base = unique_name();
    // Brokers refuse a name that differs from another's only in `.` and `_`.
    let topics = ["a.b", "a_b", "c", "d"].map(|name| format!("{base}-{name}"));
    let sink = routed(&kafka, json!({"topic": {"column": "to", "max_topics": 2}, "create": true}));
    let project = pipeline(file(json!({})), sink);
    append(&project, topics.iter().zip(0..).map(|(topic, n)| json!({"n": n, "to": topic})));
    project.exits(0, "run p.yaml");
    assert_eq!(topics.each_ref().map(|topic| kafka.partitions(topic)), [1, 0, 1, 0]);
    let [(1, clash), (3, too_many)] = &reasons(&project)[..] else { panic!("{:?}", reasons(&project)) };
    assert_has(clash, &["cannot create the topic"]);
    assert_has(too_many, &["max_topics"]);
}

#[test]
fn a_row_that_moves_leaves_a_tombstone_in_its_old_topic() {
    let Some(kafka) = Kafka::shared() else { return };
    let [open, paid] = [(); 2].map(|()| kafka.topic(1, &[("cleanup.policy", "compact")]));
    let options = json!({
        "checkpoint": {"interval": "1h"},
        "sources": {"log": file(json!({}))},
        "processors": {"orders": {"type": "upsert", "input": "log", "key": "n", "op": "note"}},
        "sinks": {"out": routed(&kafka, json!({"input": "orders"}))},
    });
    let project = Project::new(options.to_string());
    for changes in [
        vec![json!({"n": 1, "to": open}), json!({"n": 2, "to": null})],
        vec![json!({"n": 1, "to": paid})],
        vec![json!({"n": 2, "to": open}), json!({"n": 1, "note": "delete"})],
    ] {
        append(&project, changes);
        project.exits(0, "run p.yaml");
    }
    let messages = |topic: &str| {
        let seen = |message: &rdkafka::message::OwnedMessage| (message.key().unwrap()[0], message.payload().is_some());
        Vec::from_iter(kafka.committed(topic).iter().map(seen))
    };
    assert_eq!(messages(&open), [(b'1', true), (b'1', false), (b'2', true)]);
    assert_eq!(messages(&paid), [(b'1', true), (b'1', false)]);
    assert_eq!(dead_letters(&project).len(), 1);
}

#[test]
#[cfg(feature = "registry")]
fn each_topic_has_its_own_subjects() {
    let (Some(kafka), Some(url)) = (Kafka::shared(), tailrace_servers::variable("apicurio", "SCHEMA_REGISTRY")) else {
        return;
    };
    let (topics, avro) = ([(); 2].map(|()| kafka.topic(1, &[])), json!({"type": "avro", "registry": url}));
    let project = pipeline(file(json!({})), routed(&kafka, json!({"format": avro, "key": "n", "key_format": avro})));
    append(&project, (0..4).map(|n| json!({"n": n, "to": topics[n % 2]})));
    project.exits(0, "run p.yaml");
    for (first, topic) in (0..).zip(&topics) {
        assert_eq!(
            printed(&pipeline(with(source(&kafka, topic), json!({"format": avro})), stdout())),
            [first, first + 2]
        );
        // This fails unless both subjects have the schemas.
        let known = with(avro.clone(), json!({"register": false}));
        let fixed = with(operator(&kafka, topic), json!({"format": known, "key": "n", "key_format": known}));
        let again = pipeline(file(json!({})), fixed);
        append(&again, [json!({"n": 9})]);
        again.exits(0, "run p.yaml");
    }
}
