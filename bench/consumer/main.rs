//! The baseline of `bench/kafka`: a bare rdkafka consumer, which counts a topic's messages and their bytes.
//!
//! Its arguments are the brokers and the topic.

use std::error::Error;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

const PATIENCE: Duration = Duration::from_secs(60);

fn main() -> Result<(), Box<dyn Error>> {
    let [_, brokers, topic] = &Vec::from_iter(std::env::args())[..] else { return Err("usage: BROKERS TOPIC".into()) };
    let consumer: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", brokers)
        .set("group.id", "bare-consumer")
        .set("enable.auto.commit", "false")
        .set("enable.auto.offset.store", "false")
        .set("enable.partition.eof", "true")
        // As the source has them. With the defaults it would mostly sleep, and be no baseline.
        .set("fetch.queue.backoff.ms", "5")
        .set("fetch.wait.max.ms", "100")
        .create()?;
    let mut assignment = TopicPartitionList::new();
    for partition in consumer.fetch_metadata(Some(topic), PATIENCE)?.topics()[0].partitions() {
        assignment.add_partition_offset(topic, partition.id(), Offset::Offset(0))?;
    }
    consumer.assign(&assignment)?;
    let (mut unread, mut messages, mut size_bytes) = (assignment.count(), 0u64, 0);
    while unread > 0 {
        match consumer.poll(PATIENCE).ok_or("the broker does not answer")? {
            Err(KafkaError::PartitionEOF(_)) => unread -= 1,
            message => (messages, size_bytes) = (messages + 1, size_bytes + message?.payload_len()),
        }
    }
    println!("{messages} {size_bytes}");
    Ok(())
}
