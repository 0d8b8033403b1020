//! `start` and `until`.

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{Offset, TopicPartitionList};
use tailrace_servers::{PATIENCE, unique_name};

use super::*;
use crate::project::assert_has;

/// 2025-03-01T00:00:00Z.
pub const MARCH_MS: i64 = 1_740_787_200_000;
/// Retention goes by the messages' timestamps.
pub const KEPT: &[(&str, &str)] = &[("retention.ms", "-1")];

/// Sends each value to its partition with its timestamp.
pub fn send(producer: &BaseProducer, topic: &str, messages: impl IntoIterator<Item = (i32, i64, Value)>) {
    for (partition, time_ms, value) in messages {
        let value = value.to_string();
        producer.send(BaseRecord::<(), _>::to(topic).partition(partition).timestamp(time_ms).payload(&value)).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
}

/// Each is that many seconds into March, and in the partition of its parity.
fn timed(numbers: impl IntoIterator<Item = i64>) -> impl Iterator<Item = (i32, i64, Value)> {
    numbers.into_iter().map(|n| ((n % 2) as i32, MARCH_MS + n * 1000, json!({"n": n})))
}

/// A topic of the numbers to 9, with a third partition that is empty.
fn topic(kafka: &Kafka) -> String {
    let topic = kafka.topic(3, KEPT);
    send(&kafka.client(&[]), &topic, timed(0..10));
    topic
}

/// Gives a new group these offsets in the first partitions.
pub fn group(kafka: &Kafka, topic: &str, offsets: &[i64]) -> String {
    let (name, mut list) = (unique_name(), TopicPartitionList::new());
    offsets
        .iter()
        .zip(0..)
        .for_each(|(at, number)| list.add_partition_offset(topic, number, Offset::Offset(*at)).unwrap());
    let consumer: BaseConsumer = kafka.client(&[("group.id", &name)]);
    tailrace_servers::eventually("the group has offsets", || consumer.commit(&list, CommitMode::Sync).is_ok());
    name
}

#[test]
fn a_range_includes_its_start_and_excludes_its_end() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = topic(&kafka);
    let group = group(&kafka, &topic, &[4]);
    for (range, expected) in [
        (json!({"start": "2025-03-01T00:00:03Z", "until": "2025-03-01T01:00:07+01:00"}), vec![3, 4, 5, 6]),
        (json!({"start": "2025-03-01 00:00:07.0001", "until": "2025-03-02"}), vec![8, 9]),
        (json!({"start": "2025-03-02"}), vec![]),
        (json!({"start": "1960-01-01", "until": {"offsets": {"0": 1, "1": 2, "2": 0}}}), vec![0, 1, 3]),
        (json!({"partitions": 1, "start": {"offsets": {format!("{topic}/1"): 3}}}), vec![7, 9]),
        (json!({"start": {"group": group}}), vec![1, 3, 5, 7, 8, 9]),
        (json!({"until": {"group": group}}), vec![0, 2, 4, 6]),
    ] {
        let project = pipeline(with(source(&kafka, &topic), range.clone()), stdout());
        assert_eq!(printed(&project), expected, "{range}");
        assert_eq!(printed(&project), [0; 0], "{range}");
    }
    assert_eq!(kafka.group_offsets(&group, &topic, 3), 4);
}

#[test]
fn start_is_not_looked_at_once_there_is_a_position() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = topic(&kafka);
    let project =
        pipeline(with(source(&kafka, &topic), json!({"start": {"group": group(&kafka, &topic, &[5, 4])}})), stdout());
    assert_eq!(printed(&project), [9]);
    send(&kafka.client(&[]), &topic, timed(10..12));
    let again = project.exits(0, "run p.yaml --option sources.in.start.group=forgotten");
    assert_eq!(sorted(rows(&again.stdout)), [10, 11]);
}

#[test]
fn a_range_waits_for_a_transaction_that_is_open_within_it() {
    let Some(kafka) = Kafka::shared() else { return };
    let (topic, producer) = (topic(&kafka), kafka.client::<BaseProducer>(&[("transactional.id", &unique_name())]));
    producer.init_transactions(PATIENCE).and_then(|()| producer.begin_transaction()).unwrap();
    send(&producer, &topic, timed([10, 12, 14]));
    let projects = [json!({"until": "2025-03-01T00:00:13Z"}), json!({"start": "2025-03-01T00:00:13Z"})]
        .map(|range| pipeline(with(source(&kafka, &topic), range), stdout()));
    let mut runs = projects.each_ref().map(|project| Running::start(project, "run p.yaml"));
    runs[0].says("waiting for it to reach 7");
    runs[1].says("an open transaction");
    producer.commit_transaction(PATIENCE).unwrap();
    assert_eq!(runs.map(Running::status), [0, 0]);
    let found = projects.map(|project| sorted(rows(&project.read("stdout"))));
    assert_eq!(found, [Vec::from_iter((0..11).chain([12])), vec![14]]);
}

#[test]
fn a_range_that_the_topic_does_not_have_is_refused() {
    let Some(kafka) = Kafka::shared() else { return };
    let topic = topic(&kafka);
    kafka.expire(&topic, 2);
    for (range, words) in [
        (json!({"start": {"offsets": {"0": 3}}}), "has no offset for"),
        (json!({"until": {"offsets": {"0": 3, "7": 3}}}), "/7`, which does not exist"),
        (json!({"partitions": 0, "start": {"offsets": {"0": 6}}}), "which ends at 5"),
        (json!({"partitions": 0, "start": {"offsets": {"0": 1}}}), "were deleted"),
        (json!({"start": {"group": "misspelt"}}), "the group `misspelt` has no offsets"),
        (json!({"until": "2200-01-01"}), "in the future"),
    ] {
        let project = pipeline(with(source(&kafka, &topic), range), stdout());
        for done in ["check p.yaml --connect", "run p.yaml"].map(|command| project.exits(1, command)) {
            assert_has(&(done.stdout + &done.stderr), &[words]);
        }
    }
    let project = pipeline(with(source(&kafka, &topic), json!({"start": "2025-03-01"})), stdout());
    assert_has(&project.exits(0, "run p.yaml").stderr, &["retention may have deleted"]);
}
