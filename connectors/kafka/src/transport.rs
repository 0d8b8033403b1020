//! The brokers at which a cluster's processes meet: a group that shares out the shards, and a topic for each exchange.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rdkafka::admin::AdminClient;
use rdkafka::consumer::BaseConsumer;
use tailrace_core::framing::{MessageOptions, Reader};
use tailrace_core::options::{List, Size};
use tailrace_core::{Error, ErrorKind, PlanError, Planning, Result, SinkPlan, SourcePlan};
use tokio_util::sync::CancellationToken;

use super::aside::aside;
use super::cluster::{Cluster, ClusterOptions};
use super::group::Member;
use super::watch::Watch;
use super::{sink, source, topics};
use crate::topics::TOPIC_PREFIX;

/// The largest row that can cross an exchange takes about this much.
const MESSAGE_BYTES: u64 = 32 << 20;
/// The most that the smaller clusters of Confluent Cloud allow.
const HOSTED_MESSAGE_BYTES: &str = "8388608";
/// The time between tries to join the group while the OAuth server is unavailable.
const BACKOFF: Duration = Duration::from_secs(2);

/// A cluster's brokers. Its methods take the `id` of the cluster's state, so that one which starts anew shares nothing.
#[derive(Clone)]
pub struct KafkaTransport {
    cluster: Cluster,
    reader: Reader,
}

/// A name that Kafka takes. Two that differ stay apart, also where Kafka holds `.` and `_` to be the same.
fn topic_of(id: &str, exchange: &str) -> String {
    let (operator, number) = exchange.split_once('.').unwrap_or((exchange, ""));
    let spell = |byte: u8| match byte {
        b'_' => "__".to_owned(),
        _ if byte.is_ascii_alphanumeric() || byte == b'-' => char::from(byte).to_string(),
        _ => format!("_{byte:02x}"),
    };
    format!("{TOPIC_PREFIX}{id}-{}-{number}", operator.bytes().map(spell).collect::<String>())
}

impl KafkaTransport {
    /// Checks the options, which are those of the `kafka` source.
    pub fn plan(
        brokers: List<String>,
        properties: BTreeMap<String, String>,
        cx: &mut Planning<'_>,
    ) -> Result<Self, PlanError> {
        if let Some(name) =
            ["transactional.id", "group.instance.id"].iter().find(|name| properties.contains_key(**name))
        {
            let error = PlanError::new(format_args!("the property `{name}` must differ between the clients"));
            return Err(error.hint("remove it").at_key(name).at("properties"));
        }
        let mut messages = MessageOptions::default();
        messages.max_record_size = Size(MESSAGE_BYTES);
        let cluster = ClusterOptions::new(brokers, properties).plan(cx)?;
        Ok(Self { cluster, reader: messages.plan(cx, Some("bytes"))? })
    }

    /// Tries the brokers, and changes nothing.
    pub async fn probe(&self) -> Result<()> {
        let cluster = self.cluster.clone();
        aside(move || topics::all(&cluster.client(&cluster.config(&[]))?).map(drop)).await
    }

    /// Makes the topics that are missing, each with a partition for each shard.
    pub async fn prepare(&self, id: &str, exchanges: &[String], shards: usize) -> Result<()> {
        let names = exchanges.iter().map(|exchange| topic_of(id, exchange)).chain([format!("{TOPIC_PREFIX}{id}")]);
        let (cluster, names, wanted) = (self.cluster.clone(), names.collect::<Vec<_>>(), shards as i32);
        let prepare = move || {
            let (config, limit) = (cluster.config(&[]), MESSAGE_BYTES.to_string());
            let (probe, admin): (BaseConsumer<Watch>, AdminClient<Watch>) =
                (cluster.client(&config)?, cluster.client(&config)?);
            for name in &names {
                topics::check_name(name).map_err(Error::fatal)?;
                match topics::partitions(&probe, name)? {
                    None => {
                        let [large, hosted] = [&*limit, HOSTED_MESSAGE_BYTES].map(|it| ("max.message.bytes", it));
                        let delete = ("cleanup.policy", "delete");
                        topics::create(
                            &admin,
                            &probe,
                            &[name],
                            wanted,
                            &[&[delete, large], &[delete, hosted], &[delete]],
                        )?;
                    }
                    Some(count) if count == wanted => {}
                    Some(count) => {
                        let why = format!("the topic `{name}` has {count} partitions, and the cluster {wanted} shards");
                        return Err(Error::fatal(why));
                    }
                }
            }
            Ok(())
        };
        aside(prepare).await
    }

    /// The transactional sink of an exchange, whose rows are the number of a partition and a message.
    pub fn sink(&self, id: &str, exchange: &str) -> SinkPlan {
        sink::of_exchange(self.cluster.clone().preferring("compression.type", "lz4"), topic_of(id, exchange))
    }

    /// The source of an exchange, which gives each shard one partition.
    pub fn source(&self, id: &str, exchange: &str) -> Result<SourcePlan> {
        source::of_exchange(self.cluster.clone(), topic_of(id, exchange), self.reader.clone())
    }

    /// A number that, modulo the number of shards, is the shard that reads an exchange's first partition.
    pub fn first_reader(&self, id: &str, exchange: &str) -> usize {
        source::first_reader(&topic_of(id, exchange))
    }

    /// Is in the cluster's group as `instance` until `stop`, and tells each change of its shards. It tells `None`
    /// while they are being shared out.
    pub async fn attend(
        &self,
        id: &str,
        (instance, session_timeout): (&str, Duration),
        stop: CancellationToken,
        tell: impl Fn(Option<BTreeSet<usize>>) + Send + 'static,
    ) -> Result<()> {
        let member = loop {
            let (cluster, group, instance) = (self.cluster.clone(), format!("{TOPIC_PREFIX}{id}"), instance.to_owned());
            match aside(move || Member::new(&cluster, &group, &instance, session_timeout)).await {
                Err(error) if error.kind() == ErrorKind::Unavailable => tracing::warn!("{error}; trying again"),
                other => break other?,
            }
            if stop.run_until_cancelled(tokio::time::sleep(BACKOFF)).await.is_none() {
                return Ok(());
            }
        };
        aside(move || member.attend(&stop, tell)).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_operator_has_a_topic_of_its_own() {
        assert_eq!(topic_of("1f", "per-minute.1"), "tailrace-cluster-1f-per-minute-1");
        assert_eq!(topic_of("1f", "zähl_er.2"), "tailrace-cluster-1f-z_c3_a4hl__er-2");
    }
}
