//! The options `start` and `until`, and the offsets that they stand for.

use std::collections::BTreeMap;

use arrow::compute::kernels::cast_utils::string_to_datetime;
use chrono::{DateTime, Utc};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Offset, TopicPartitionList};
use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::{Error, PlanError, Result};

use super::partitions::name;
use super::selection::{Extent, Selection, offsets};
use crate::cluster::Cluster;
use crate::fetcher;
use crate::watch::{Watch, ask};

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub(super) enum BoundOption {
    /// A word, or a time such as `2026-03-01T00:00:00Z`.
    Word(String),
    /// One of `offsets` and `group`.
    Map(BoundMap),
}

#[derive(Debug, Deserialize, JsonSchema)]
pub(super) struct BoundMap {
    /// An offset for each partition, under `TOPIC/PARTITION`. With one topic, the partition's number is enough.
    offsets: Option<BTreeMap<String, u64>>,
    /// The consumer group whose committed offsets are taken.
    group: Option<String>,
}

/// A place between two messages of each partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Bound {
    Earliest,
    Latest,
    /// Before the first message whose timestamp is this or later.
    Time(DateTime<Utc>),
    /// By the partition's name.
    Offsets(BTreeMap<String, i64>),
    Group(String),
}

impl BoundOption {
    /// An option that is null or empty is read as an empty map.
    pub fn is_set(&self) -> bool {
        !matches!(self, Self::Map(BoundMap { offsets: None, group: None }))
    }

    /// `words` are those that the option takes.
    pub fn plan(self, words: &[(&str, Bound)], selection: &Selection) -> Result<Bound, PlanError> {
        match self {
            Self::Word(text) => match words.iter().find(|(word, _)| word.eq_ignore_ascii_case(&text)) {
                Some((_, bound)) => Ok(bound.clone()),
                None => string_to_datetime(&Utc, &text).map(Bound::Time).map_err(|_| {
                    let words = Vec::from_iter(words.iter().map(|(word, _)| *word));
                    let error = PlanError::new(format_args!("`{text}` is not `{}` or a time", words.join("`, `")));
                    match tailrace_core::nearest(&text, words) {
                        Some(near) => error.hint(format_args!("did you mean `{near}`?")),
                        None => {
                            error.hint("write a time as `2026-03-01T00:00:00Z`, and offsets as `{offsets: {0: 17}}`")
                        }
                    }
                }),
            },
            Self::Map(BoundMap { offsets: Some(offsets), group: None }) => {
                let entry = |(key, offset): (String, u64)| {
                    let offset =
                        i64::try_from(offset).map_err(|_| PlanError::new("no offset is that large").at(&key))?;
                    Ok((selection.partition(&key).map_err(|error| error.at_key(&key))?, offset))
                };
                let count = offsets.len();
                match offsets.into_iter().map(entry).collect::<Result<BTreeMap<_, _>, PlanError>>() {
                    Ok(offsets) if offsets.len() < count => Err(PlanError::new("a partition is written twice")),
                    Ok(offsets) if offsets.is_empty() => Err(PlanError::new("it names no partition")),
                    other => other.map(Bound::Offsets),
                }
                .map_err(|error| error.at("offsets"))
            }
            Self::Map(BoundMap { offsets: None, group: Some(group) }) if group.is_empty() || group.contains('\0') => {
                Err(PlanError::new("this is not a group's name").at("group"))
            }
            Self::Map(BoundMap { offsets: None, group: Some(group) }) => Ok(Bound::Group(group)),
            Self::Map(_) => Err(PlanError::new("expected either `offsets` or `group`")),
        }
    }
}

impl Bound {
    /// Whether it is known, with no broker, to be later than `other` in some partition.
    pub fn is_after(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Time(own), Self::Time(other)) => own > other,
            (Self::Offsets(own), Self::Offsets(other)) => {
                own.iter().any(|(name, own)| other.get(name).is_some_and(|other| own > other))
            }
            _ => false,
        }
    }

    /// Refuses offsets for a partition that the brokers do not have.
    pub fn check_partitions(&self, option: &str, all: &[Extent]) -> Result<()> {
        let Self::Offsets(offsets) = self else { return Ok(()) };
        let mut unknown = offsets.clone();
        all.iter().for_each(|extent| _ = unknown.remove(&name(&extent.topic, extent.number)));
        match unknown.keys().next() {
            Some(name) => {
                Err(Error::fatal(format_args!("`{option}` has an offset for `{name}`, which does not exist")))
            }
            None => Ok(()),
        }
    }

    /// Its offset in each of these partitions. It blocks.
    pub fn resolve(&self, option: &str, cluster: &Cluster, extents: &[&Extent]) -> Result<Vec<i64>> {
        let partitions = Vec::from_iter(extents.iter().map(|extent| (extent.topic.clone(), extent.number)));
        match self {
            _ if extents.is_empty() => Ok(Vec::new()),
            Self::Earliest => Ok(extents.iter().map(|extent| extent.low).collect()),
            Self::Latest => Ok(extents.iter().map(|extent| extent.high).collect()),
            Self::Offsets(offsets) => {
                let missing = |name| {
                    let remedy = "add one, or leave the partition out with `partitions`";
                    Error::fatal(format_args!("`{option}` has no offset for `{name}`: {remedy}"))
                };
                let names = partitions.iter().map(|(topic, number)| name(topic, *number));
                names.map(|name| offsets.get(&name).copied().ok_or_else(|| missing(name))).collect()
            }
            Self::Time(time) if *time > Utc::now() => {
                Err(Error::fatal(format_args!("`{option}` is {time}, which is in the future")))
            }
            Self::Time(time) => at_time(&eager_consumer(cluster, None)?, &partitions, *time),
            Self::Group(group) => {
                let found = of_group(&eager_consumer(cluster, Some(group))?, group, &partitions)?;
                if found.iter().all(Option::is_none) {
                    return Err(Error::fatal(format_args!(
                        "the group `{group}` has no offsets in `{}`: check its name in `{option}`. Brokers forget those \
                         of an unused group, by default after a week",
                        partitions[0].0
                    )));
                }
                // A group commits nothing for a partition in which it has read nothing.
                Ok(found.into_iter().zip(extents).map(|(found, extent)| found.unwrap_or(extent.low)).collect())
            }
        }
    }
}

/// A consumer that also sees the messages of open transactions, so that a time has the same offset once they commit.
pub(super) fn eager_consumer(cluster: &Cluster, group: Option<&str>) -> Result<BaseConsumer<Watch>> {
    let mut config = fetcher::config(cluster, group.unwrap_or_default());
    config.set("isolation.level", "read_uncommitted");
    if group.is_none() {
        config.remove("group.id");
    }
    cluster.client(&config)
}

fn at_time(consumer: &BaseConsumer<Watch>, partitions: &[(String, i32)], time: DateTime<Utc>) -> Result<Vec<i64>> {
    // Timestamps are whole milliseconds, and the brokers take a negative one for a command.
    let time_ms =
        (time.timestamp_millis() + i64::from(!time.timestamp_subsec_nanos().is_multiple_of(1_000_000))).max(0);
    // The ends come first, so that a message which arrives meanwhile is after them.
    let ends = offsets(consumer, partitions, Offset::End)?;
    let found = ask(consumer, "ask for the offsets at a time", |timeout| {
        let mut question = list(partitions);
        question.set_all_offsets(Offset::Offset(time_ms))?;
        answers(&consumer.offsets_for_times(question, timeout)?)
    })?;
    Ok(found.into_iter().zip(ends).map(|(found, end)| found.unwrap_or(end)).collect())
}

fn of_group(consumer: &BaseConsumer<Watch>, group: &str, partitions: &[(String, i32)]) -> Result<Vec<Option<i64>>> {
    let what = format!("ask for the offsets of the group `{group}`");
    ask(consumer, what, |timeout| answers(&consumer.committed_offsets(list(partitions), timeout)?))
}

fn list(partitions: &[(String, i32)]) -> TopicPartitionList {
    let mut list = TopicPartitionList::with_capacity(partitions.len());
    partitions.iter().for_each(|(topic, number)| _ = list.add_partition(topic, *number));
    list
}

fn answers(list: &TopicPartitionList) -> rdkafka::error::KafkaResult<Vec<Option<i64>>> {
    let offset = |offset: Offset| offset.to_raw().filter(|offset| *offset >= 0);
    list.elements().iter().map(|partition| partition.error().map(|()| offset(partition.offset()))).collect()
}
