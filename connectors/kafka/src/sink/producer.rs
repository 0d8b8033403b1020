//! librdkafka's producer: making one, and waiting for it.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::ClientConfig;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::metadata::MetadataTopic;
use rdkafka::producer::{Producer as _, PurgeConfig, ThreadedProducer};
use tailrace_core::Result;

use super::plan::Plan;
use crate::aside::aside;
use crate::cluster::Cluster;
use crate::watch::Watch;

pub(super) type Producer = ThreadedProducer<Watch>;

/// The brokers count as unavailable when they have taken no message for this long.
const STALL: Duration = Duration::from_secs(10);

pub(super) fn config(cluster: &Cluster, transactional_id: Option<&str>) -> ClientConfig {
    // Java's partitioner, and no limit on the queue but the publisher's.
    let mut defaults = vec![("partitioner", "murmur2_random"), ("queue.buffering.max.messages", "0")];
    defaults.extend(transactional_id.map(|id| ("transactional.id", id)));
    if cluster.property("acks").or(cluster.property("request.required.acks")).is_none() {
        defaults.push(("enable.idempotence", "true"));
    }
    let mut config = cluster.config(&defaults);
    config.set("delivery.report.only.error", "true");
    config
}

/// A producer that has found the sink's topics. It blocks.
pub(super) fn connect(plan: &Plan, config: &ClientConfig) -> Result<Producer> {
    let producer: Producer = plan.cluster.client(config)?;
    plan.epoch_topic.iter().try_for_each(|epochs| find(&producer, &plan.cluster, &[epochs]))?;
    find(&producer, &plan.cluster, &plan.topic_names()).map(|()| producer)
}

/// For many topics, one question about all is quicker than one about each.
fn find(producer: &Producer, cluster: &Cluster, topics: &[&str]) -> Result<()> {
    if topics.is_empty() {
        return Ok(());
    }
    let asked = if let [only] = topics { Some(*only) } else { None };
    let what = asked.map_or("list the topics".to_owned(), |topic| format!("look up the topic `{topic}`"));
    let metadata = producer.context().ask(what, |timeout| producer.client().fetch_metadata(asked, timeout))?;
    let is_known = |topic: &&MetadataTopic| topic.error().map(Code::from) != Some(Code::UnknownTopicOrPartition);
    let known = HashSet::<_>::from_iter(metadata.topics().iter().filter(is_known).map(MetadataTopic::name));
    for topic in topics {
        if !known.contains(topic) {
            return Err(cluster.absences.missing(topic, " any more"));
        }
        cluster.absences.found(topic);
    }
    Ok(())
}

/// Waits until every message is delivered or given up on.
pub(super) async fn drain(producer: &Arc<Producer>, what: String) -> Result<()> {
    let (mut left, mut since) = (producer.in_flight_count(), Instant::now());
    while left > 0 {
        let held = producer.clone();
        aside(move || {
            // A transaction that has failed sends nothing more, yet puts messages back in its queue to try them again.
            if held.context().has_undelivered() {
                held.purge(PurgeConfig::default().queue());
            }
            // SAFETY: the client lives. The Rust `flush` looks only ten times a second, and sits out `linger.ms`.
            unsafe { rdkafka::bindings::rd_kafka_flush(held.client().native_ptr(), 250) };
            Ok(())
        })
        .await?;
        let before = std::mem::replace(&mut left, producer.in_flight_count());
        if left < before {
            since = Instant::now();
        } else if since.elapsed() >= STALL {
            return Err(producer.context().failure(what, Code::RequestTimedOut, "no broker takes the messages"));
        }
    }
    Ok(())
}
