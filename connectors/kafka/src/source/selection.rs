//! Which partitions the options select, and what each holds. The questions block.

use std::collections::{BTreeMap, BTreeSet};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};
use regex::Regex;
use tailrace_core::{Error, PlanError, Result};

use super::partitions::name;
use crate::absence::Absences;
use crate::topics;
use crate::watch::{Watch, ask};

pub(super) struct Selection {
    names: BTreeSet<String>,
    patterns: Vec<Regex>,
    /// With none, every partition is read.
    pinned: BTreeSet<i32>,
    absences: Absences,
}

/// The offsets that a partition holds for a reader.
pub(super) struct Extent {
    pub topic: String,
    pub topic_id: Option<String>,
    pub number: i32,
    pub low: i64,
    /// One past the last.
    pub high: i64,
    /// Where `start` is, if the source has no position in the topic.
    pub start: Option<i64>,
    /// Where `until` is.
    pub until: Option<i64>,
}

impl Selection {
    pub fn new(topics: &[String], pinned: &[u16]) -> Result<Self, PlanError> {
        if topics.is_empty() {
            return Err(PlanError::new("there is no topic").hint("name one"));
        }
        let (mut names, mut patterns) = (BTreeSet::new(), Vec::new());
        for topic in topics {
            if topic.starts_with('^') {
                patterns.push(Regex::new(topic).map_err(PlanError::new)?);
            } else {
                topics::check_name(topic).map_err(|error| match topic.contains(['*', ',']) {
                    true => error.hint("write several as a list, or as a regular expression that starts with `^`"),
                    false => error,
                })?;
                names.insert(topic.clone());
            }
        }
        let pinned = pinned.iter().copied().map(i32::from).collect();
        Ok(Self { names, patterns, pinned, absences: Absences::default() })
    }

    /// Whether the options spell this topic out.
    pub fn names(&self, topic: &str) -> bool {
        self.names.contains(topic)
    }

    fn matches(&self, topic: &str) -> bool {
        !topics::is_internal(topic) && self.patterns.iter().any(|pattern| pattern.is_match(topic))
    }

    /// The name of the selected partition that an option spells as `TOPIC/PARTITION`, or as a number.
    pub fn partition(&self, text: &str) -> Result<String, PlanError> {
        let only = self.names.first().filter(|_| self.names.len() == 1 && self.patterns.is_empty());
        let parts = text.rsplit_once('/').or(only.map(|topic| (&**topic, text)));
        match parts.and_then(|(topic, number)| Some((topic, i32::from(number.parse::<u16>().ok()?)))) {
            None => Err(PlanError::new("expected `TOPIC/PARTITION`, or with one topic the partition's number")),
            Some((topic, _)) if !self.names(topic) && !self.matches(topic) => {
                Err(PlanError::new(format_args!("the source does not read `{topic}`")).suggest(topic, &self.names))
            }
            Some((_, number)) if !self.pinned.is_empty() && !self.pinned.contains(&number) => {
                Err(PlanError::new(format_args!("`partitions` leaves out partition {number}")))
            }
            Some((topic, number)) => Ok(name(topic, number)),
        }
    }

    /// Each selected partition's topic and number, in order.
    pub fn list(&self, consumer: &BaseConsumer<Watch>) -> Result<Vec<(String, i32)>> {
        let mut counts = BTreeMap::<String, i32>::new();
        if !self.patterns.is_empty() {
            let is_matched = |topic: &str| self.matches(topic) && !self.names(topic);
            counts.extend(topics::all(consumer)?.into_iter().filter(|(topic, count)| is_matched(topic) && *count > 0));
            counts.keys().for_each(|topic| self.absences.found(topic));
            // A topic that is taken for deleted ends its splits, which lets windows fire and a bounded run end.
            self.absences.confirm_deleted(|topic| is_matched(topic) && !counts.contains_key(topic))?;
        }
        for topic in &self.names {
            let count = topics::partitions(consumer, topic)?.ok_or_else(|| self.absences.missing(topic, ""))?;
            self.absences.found(topic);
            if let Some(number) = self.pinned.last().filter(|number| **number >= count) {
                return Err(Error::fatal(format_args!("the topic `{topic}` has no partition {number}, only {count}")));
            }
            counts.insert(topic.clone(), count);
        }
        let all = counts.iter().flat_map(|(topic, count)| (0..*count).map(move |number| (topic.clone(), number)));
        Ok(all.filter(|(_, number)| self.pinned.is_empty() || self.pinned.contains(number)).collect())
    }

    pub fn survey(&self, consumer: &BaseConsumer<Watch>) -> Result<Vec<Extent>> {
        let partitions = self.list(consumer)?;
        if partitions.is_empty() {
            return Ok(Vec::new());
        }
        let lows = offsets(consumer, &partitions, Offset::Beginning)?;
        let highs = offsets(consumer, &partitions, Offset::End)?;
        let mut names = Vec::from_iter(partitions.iter().map(|(topic, _)| &**topic));
        names.dedup();
        let ids = topics::ids(consumer, &names)?;
        let extent = |((topic, number), (low, high)): (&(String, i32), _)| Extent {
            topic: topic.clone(),
            topic_id: ids.get(&**topic).cloned(),
            number: *number,
            low,
            high,
            start: None,
            until: None,
        };
        Ok(partitions.iter().zip(lows.into_iter().zip(highs)).map(extent).collect())
    }
}

/// Where each partition begins or ends, in one request to each broker.
pub(super) fn offsets(consumer: &BaseConsumer<Watch>, partitions: &[(String, i32)], edge: Offset) -> Result<Vec<i64>> {
    ask(consumer, "ask for offsets", |timeout| {
        let mut question = TopicPartitionList::with_capacity(partitions.len());
        for (topic, number) in partitions {
            question.add_partition(topic, *number).set_offset(edge)?;
        }
        let answer = consumer.offsets_for_times(question, timeout)?;
        let offsets = answer.elements().into_iter().map(|partition| match (partition.error(), partition.offset()) {
            (Ok(()), Offset::Offset(offset)) => Ok(offset),
            (error, _) => error.and(Err(KafkaError::OffsetFetch(Code::OffsetNotAvailable))),
        });
        offsets.collect::<KafkaResult<_>>()
    })
}

#[cfg(test)]
mod tests {
    use rdkafka::ClientConfig;
    use rdkafka::mocking::MockCluster;
    use rdkafka::types::RDKafkaRespErr::{RD_KAFKA_RESP_ERR_NO_ERROR, RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART};
    use tailrace_core::ErrorKind;

    use super::*;

    /// A real broker answers so only for a moment as it starts, so this is librdkafka's mock.
    #[test]
    fn one_answer_of_unknown_topic_is_an_outage() {
        let cluster = MockCluster::new(1).unwrap();
        cluster.create_topic("orders", 1, 1).unwrap();
        let brokers = cluster.bootstrap_servers();
        let consumer = ClientConfig::new()
            .set("bootstrap.servers", &brokers)
            .create_with_context(Watch::new(&brokers, None))
            .unwrap();
        for topic in ["orders", "^ord.*"] {
            let selection = Selection::new(&[topic.to_owned()], &[]).unwrap();
            let list = || selection.list(&consumer).map_err(|error| error.kind());
            assert_eq!(list(), Ok(vec![("orders".to_owned(), 0)]));
            cluster.topic_error("orders", RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART).unwrap();
            assert_eq!(list(), Err(ErrorKind::Unavailable), "{topic}");
            cluster.topic_error("orders", RD_KAFKA_RESP_ERR_NO_ERROR).unwrap();
            assert_eq!(list(), Ok(vec![("orders".to_owned(), 0)]));
        }
    }
}
