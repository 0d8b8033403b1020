//! A Kafka broker as a test's own clients see it. Every method panics when it fails.

use std::collections::BTreeSet;

use futures::executor::block_on;
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::config::FromClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::OwnedMessage;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use crate::{PATIENCE, eventually, unique_name};

/// A broker's address.
#[derive(Clone)]
pub struct Kafka(pub String);

impl Kafka {
    /// The one that all tests share, or `None` if the test is to be skipped.
    pub fn shared() -> Option<Self> {
        crate::variable("kafka", "KAFKA_BROKERS").map(Self)
    }

    /// A client with these properties.
    pub fn client<C: FromClientConfig>(&self, properties: &[(&str, &str)]) -> C {
        let mut config = ClientConfig::new();
        config.extend(properties.iter().map(|(name, value)| (name.to_string(), value.to_string())));
        config.set("bootstrap.servers", &self.0).create().unwrap()
    }

    fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.client(&[])
    }

    /// Makes a topic of a new name.
    pub fn topic(&self, partitions: i32, settings: &[(&str, &str)]) -> String {
        let name = unique_name();
        self.create(&name, partitions, settings);
        name
    }

    /// Makes a topic with the brokers' default number of replicas, and waits until it can be used.
    pub fn create(&self, name: &str, partitions: i32, settings: &[(&str, &str)]) {
        let topic =
            NewTopic { config: settings.to_vec(), ..NewTopic::new(name, partitions, TopicReplication::Fixed(-1)) };
        block_on(self.admin().create_topics([&topic], &AdminOptions::new())).unwrap().remove(0).unwrap();
        eventually("the topic is there", || self.partitions(name) == partitions);
    }

    /// Deletes a topic, and waits until it is gone.
    pub fn delete(&self, topic: &str) {
        block_on(self.admin().delete_topics(&[topic], &AdminOptions::new())).unwrap().remove(0).unwrap();
        eventually("the topic is gone", || self.partitions(topic) == 0);
    }

    /// Raises a topic's number of partitions.
    pub fn widen(&self, topic: &str, partitions: i32) {
        let more = NewPartitions::new(topic, partitions as usize);
        block_on(self.admin().create_partitions([&more], &AdminOptions::new())).unwrap().remove(0).unwrap();
        eventually("the partitions are there", || self.partitions(topic) == partitions);
    }

    /// Deletes the messages of partition 0 before `offset`, as retention does.
    pub fn expire(&self, topic: &str, offset: i64) {
        let mut edge = TopicPartitionList::new();
        edge.add_partition_offset(topic, 0, Offset::Offset(offset)).unwrap();
        block_on(self.admin().delete_records(&edge, &AdminOptions::new())).unwrap().elements()[0].error().unwrap();
    }

    /// A topic's number of partitions; 0 if it is missing.
    pub fn partitions(&self, topic: &str) -> i32 {
        let metadata = self.client::<BaseConsumer>(&[]).fetch_metadata(Some(topic), PATIENCE).unwrap();
        metadata.topics()[0].partitions().len() as i32
    }

    /// Writes each value to its partition.
    pub fn produce(&self, topic: &str, messages: impl IntoIterator<Item = (i32, String)>) {
        let producer: BaseProducer = self.client(&[("enable.idempotence", "true")]);
        for (partition, value) in messages {
            producer.send(BaseRecord::<(), _>::to(topic).partition(partition).payload(&value)).unwrap();
        }
        producer.flush(PATIENCE).unwrap();
    }

    /// Waits until no transaction is open in a topic, and gives all that is committed.
    pub fn committed(&self, topic: &str) -> Vec<OwnedMessage> {
        let eager: BaseConsumer = self.client(&[("isolation.level", "read_uncommitted")]);
        let properties = [("group.id", topic), ("enable.partition.eof", "true"), ("fetch.wait.max.ms", "10")];
        let consumer: BaseConsumer = self.client(&[&properties[..], &[("enable.auto.commit", "false")]].concat());
        let (mut assignment, mut unread) = (TopicPartitionList::new(), BTreeSet::from_iter(0..self.partitions(topic)));
        for partition in &unread {
            let end = |reader: &BaseConsumer| reader.fetch_watermarks(topic, *partition, PATIENCE).map(|ends| ends.1);
            eventually("no transaction is open", || end(&eager).is_ok_and(|high| end(&consumer) == Ok(high)));
            assignment.add_partition_offset(topic, *partition, Offset::Beginning).unwrap();
        }
        consumer.assign(&assignment).unwrap();
        let mut messages = Vec::new();
        while !unread.is_empty() {
            match consumer.poll(PATIENCE).expect("the broker answers") {
                Err(KafkaError::PartitionEOF(partition)) => drop(unread.remove(&partition)),
                // One of several brokers may be dead.
                Err(KafkaError::MessageConsumption(RDKafkaErrorCode::BrokerTransportFailure)) => {}
                message => messages.push(message.unwrap().detach()),
            }
        }
        messages
    }

    /// The sum of a group's offsets in a topic's first partitions, as a lag tool reads them.
    pub fn group_offsets(&self, group: &str, topic: &str, partitions: i32) -> i64 {
        let mut asked = TopicPartitionList::new();
        asked.add_partition_range(topic, 0, partitions - 1);
        let found = self.client::<BaseConsumer>(&[("group.id", group)]).committed_offsets(asked, PATIENCE);
        let offsets = found.map(|found| found.to_topic_map()).unwrap_or_default();
        offsets.into_values().map(|offset| offset.to_raw().unwrap_or(0).max(0)).sum()
    }
}
