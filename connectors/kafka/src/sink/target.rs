//! The topics that a sink writes to: that they exist, and what they take. This blocks.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use rdkafka::admin::AdminClient;
use rdkafka::consumer::{BaseConsumer, Consumer};
use tailrace_core::{Error, ErrorKind, Result};

use super::plan::Plan;
use crate::cluster::Cluster;
use crate::topics::{self, BROKERS_DEFAULT, Settings};
use crate::watch::Watch;

/// librdkafka's default for both `message.max.bytes` and `batch.size`.
pub(super) const DEFAULT_BYTES: usize = 1_000_000;

/// Only the last record of each sink matters, and the segment that is being written is never compacted. So small
/// segments make a start faster, but only compaction is needed. The second size is the least of Confluent Cloud.
const EPOCH_SETTINGS: [Settings<'static>; 3] = [
    &[("cleanup.policy", "compact"), ("segment.bytes", "1048576"), ("min.cleanable.dirty.ratio", "0.1")],
    &[("cleanup.policy", "compact"), ("segment.bytes", "52428800")],
    &[("cleanup.policy", "compact")],
];

/// What a producer keeps to in one topic.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// A larger message is not sent.
    pub message_bytes: usize,
    /// A message of this size or more travels alone.
    pub batch_bytes: usize,
    pub needs_key: bool,
    /// How far a message's timestamp may be behind the clock, and ahead of it.
    before_ms: Option<i64>,
    after_ms: Option<i64>,
}

impl Limits {
    /// The timestamps that the topic takes now.
    pub fn times(&self) -> RangeInclusive<i64> {
        let now = chrono::Utc::now().timestamp_millis();
        now - self.before_ms.unwrap_or(now)..=now.saturating_add(self.after_ms.unwrap_or(i64::MAX))
    }
}

/// What to do about a topic that is missing and that the sink may create.
#[derive(Clone, Copy)]
pub(super) enum Missing {
    Create,
    Leave,
}

fn clients(cluster: &Cluster) -> Result<(BaseConsumer<Watch>, AdminClient<Watch>)> {
    let mut config = cluster.config(&[]);
    config.remove("transactional.id").remove("message.max.bytes");
    Ok((cluster.client(&config)?, cluster.client(&config)?))
}

/// Checks the topics, and finds the limits of each.
pub(super) fn inspect(plan: &Plan, missing: Missing) -> Result<Vec<Limits>> {
    let (cluster, names) = (&plan.cluster, plan.topic_names());
    let (probe, admin) = clients(cluster)?;
    let create = |names: &[&str], partition_count, choices: &[Settings<'_>]| match missing {
        Missing::Create => topics::create(&admin, &probe, names, partition_count, choices),
        Missing::Leave => Ok(()),
    };
    let absent = topics::missing(&probe, &names)?;
    names.iter().filter(|name| !absent.contains(name)).for_each(|name| cluster.absences.found(name));
    match absent.first() {
        Some(_) if plan.create => create(&absent, BROKERS_DEFAULT, &[&[]])?,
        Some(name) => return Err(cluster.absences.missing(name, ": create it, or set `create: true`")),
        None => {}
    }
    if let Some(epochs) = &plan.epoch_topic {
        let forgets = |settings: &HashMap<_, String>| settings.get("cleanup.policy").is_some_and(|it| it != "compact");
        if topics::partitions(&probe, epochs)?.is_none() {
            create(&[epochs], 1, &EPOCH_SETTINGS)?;
        } else if topics::settings(&admin, &[epochs])?.iter().any(forgets) {
            return Err(Error::fatal(format_args!(
                "the topic `{epochs}` would forget which epoch was committed: set its `cleanup.policy` to `compact`"
            )));
        }
    }
    let settings = topics::settings(&admin, &names)?;
    let topics = plan.topics.iter().zip(&settings);
    topics.map(|(topic, settings)| limits(cluster, &topic.name, topic.envelope.has_key(), settings)).collect()
}

/// As [`inspect`], for topics that rows have named. A topic that cannot be written fails only its rows.
pub(super) fn inspect_each(plan: &Plan, names: &[String], has_key: bool) -> Result<Vec<Result<Limits>>> {
    let (cluster, (probe, admin)) = (&plan.cluster, clients(&plan.cluster)?);
    let listed = topics::all(&probe)?.into_iter().filter(|(_, partitions)| *partitions > 0);
    let listed = HashSet::<_>::from_iter(listed.map(|(name, _)| name));
    let (mut refusals, mut there, remedy) = (HashMap::new(), Vec::new(), ": create it, or set `create: true`");
    for name in names {
        let found = match listed.contains(name) {
            true => Ok(()),
            false if plan.create => topics::create(&admin, &probe, &[name], BROKERS_DEFAULT, &[&[]]),
            // A broker that knows other topics has finished starting.
            false if listed.is_empty() || cluster.absences.was_seen(name) => {
                Err(cluster.absences.missing(name, remedy))
            }
            false => Err(Error::invalid(format_args!("there is no topic `{name}`{remedy}"))),
        };
        match found {
            Ok(()) => there.push(&**name),
            Err(error) if error.kind() == ErrorKind::Unavailable => return Err(error),
            Err(error) => drop(refusals.insert(name, error)),
        }
    }
    probe.context().check_trust()?;
    there.iter().for_each(|name| cluster.absences.found(name));
    let settings = HashMap::<_, _>::from_iter(there.iter().copied().zip(topics::settings(&admin, &there)?));
    let outcome = |name: &String| match refusals.get(name) {
        Some(error) => Err(error.clone()),
        None => limits(cluster, name, has_key, &settings[&**name]),
    };
    Ok(names.iter().map(|name| outcome(name).map_err(Error::invalid)).collect())
}

fn limits(cluster: &Cluster, name: &str, has_key: bool, settings: &HashMap<String, String>) -> Result<Limits> {
    let needs_key = settings.get("cleanup.policy").is_some_and(|policy| policy.contains("compact"));
    if needs_key && !has_key {
        return Err(Error::fatal(format_args!("the topic `{name}` is compacted, so the sink needs a `key`")));
    }
    let size = |text: Option<&str>| text.and_then(|text| text.parse::<usize>().ok());
    let topic_bytes = size(settings.get("max.message.bytes").map(String::as_str)).unwrap_or(DEFAULT_BYTES);
    let message_bytes = size(cluster.property("message.max.bytes")).unwrap_or(topic_bytes.clamp(1000, 1_000_000_000));
    let batch_bytes = size(cluster.property("batch.size")).unwrap_or(DEFAULT_BYTES.min(topic_bytes).max(1));
    let keeps_times = settings.get("message.timestamp.type").is_some_and(|kind| kind == "CreateTime");
    let [before_ms, after_ms] = ["before", "after"]
        .map(|side| settings.get(&format!("message.timestamp.{side}.max.ms")).filter(|_| keeps_times)?.parse().ok());
    Ok(Limits { message_bytes, batch_bytes: batch_bytes.min(message_bytes), needs_key, before_ms, after_ms })
}
