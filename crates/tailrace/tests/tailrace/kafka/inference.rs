//! A source with no `schema`, which takes its columns from the messages and follows them.

use super::*;
use crate::project::assert_has;

fn produce(kafka: &Kafka, topic: &str, messages: impl IntoIterator<Item = Value>) {
    kafka.produce(topic, messages.into_iter().map(|message| (0, message.to_string())));
}

fn ending(kafka: &Kafka, topic: &str) -> Value {
    with(operator(kafka, topic), json!({"until": "end"}))
}

#[test]
fn the_sample_has_both_ends_and_moves_no_offset_and_a_field_between_them_is_kept() {
    let Some(kafka) = Kafka::shared() else { return };
    let (topic, group) = (kafka.topic(2, &[]), tailrace_servers::unique_name());
    let message = |n: i64| match n {
        0 => json!({"n": n, "first": true}),
        5000 => json!({"n": n, "middle": "x"}),
        9999 => json!({"n": n, "last": 1.5}),
        _ => json!({"n": n}),
    };
    produce(&kafka, &topic, (0..10_000).map(message));
    let project = pipeline(with(ending(&kafka, &topic), json!({"group": group})), stdout());
    assert_has(&project.exits(0, "check p.yaml --connect").stdout, &["first", "last"]);
    assert_eq!(kafka.group_offsets(&group, &topic, 2), 0);

    let read = rows(&project.exits(0, "run p.yaml").stdout);
    assert_eq!(read[5000], json!({"n": 5000, "first": null, "last": null, "middle": "x"}));
    assert_eq!(sorted(read), Vec::from_iter(0..10_000));
}

#[test]
fn it_waits_for_a_first_message_and_reads_that_even_when_it_starts_at_the_latest() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = kafka.topic(1, &[]);
    assert_has(&pipeline(ending(&kafka, &topic), stdout()).exits(1, "run p.yaml").stderr, &["add a `schema`"]);

    let project = pipeline(with(operator(&kafka, &topic), json!({"start": "latest"})), stdout());
    let mut run = Running::start(&project, "run p.yaml");
    run.says("no message yet");
    produce(&kafka, &topic, [json!({"n": 1})]);
    run.until("the first is read", || !project.read("stdout").is_empty());
    produce(&kafka, &topic, [json!({"n": 2, "coupon": "spring"})]);
    run.until("the second is read", || project.read("stdout").contains("spring"));
    run.stop();
    assert_eq!(rows(&project.read("stdout")), [json!({"n": 1}), json!({"n": 2, "coupon": "spring"})]);
}

#[test]
fn a_table_by_key_follows_its_columns_and_csv_has_numbered_ones() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = kafka.topic(1, &[]);
    let project =
        pipeline(with(ending(&kafka, &topic), json!({"key": "n"})), json!({"type": "file", "path": "out.jsonl"}));
    for message in [json!({"n": 1, "a": 1}), json!({"n": 1, "a": 2, "b": "new"})] {
        produce(&kafka, &topic, [message.clone()]);
        project.exits(0, "run p.yaml");
        assert_eq!(rows(&project.read("out.jsonl")), [message]);
    }

    let topic = kafka.topic(1, &[]);
    kafka.produce(&topic, [(0, "1,a".to_owned()), (0, "2,b".to_owned())]);
    let read = pipeline(with(ending(&kafka, &topic), json!({"format": "csv"})), stdout()).exits(0, "run p.yaml");
    assert_eq!(rows(&read.stdout)[1], json!({"column_1": 2, "column_2": "b"}));
}
