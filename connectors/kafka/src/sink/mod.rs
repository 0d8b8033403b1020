//! The `kafka` sink.

mod envelope;
mod epochs;
mod key;
mod plan;
mod publisher;
mod spelled;
mod target;
mod transactional;

use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tailrace_core::format::{FormatOption, Writer};
use tailrace_core::options::List;
use tailrace_core::{Delivery, Operator, PlanError, Planning, SinkPlan};

use super::aside::aside;
use super::cluster::{Cluster, ClusterOptions};
use super::topics;
use envelope::Envelope;
use key::Key;
use plan::Plan;
use publisher::Publisher;
use target::Missing;
use transactional::Transactional;

/// The default of `epoch_topic`.
pub(super) const EPOCH_TOPIC: &str = "tailrace-epochs";

/// Writes each row as a message of a Kafka topic. With an updating input, a delete is a tombstone.
#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct KafkaSink {
    #[serde(flatten)]
    cluster: ClusterOptions,
    /// The topic.
    topic: String,
    /// Creates the topic if it is missing, with the brokers' default numbers of partitions and replicas.
    #[serde(default)]
    create: bool,
    /// A format's name, or a map of its `type` and options. The default is `json`.
    format: Option<FormatOption>,
    /// The columns of a message's key, which stay in the value. The default is the key of an updating input.
    key: Option<List<String>>,
    /// The format of the key. The default is plain text for one column, and `json` for several.
    key_format: Option<FormatOption>,
    /// Headers, each as its name and the column whose plain text is its value.
    #[serde(default)]
    headers: IndexMap<String, String>,
    /// The column that is a message's timestamp. The default is the time of writing.
    timestamp: Option<String>,
    /// What it promises.
    #[serde(default)]
    delivery: Promise,
    /// The compacted topic in which each transaction stores its epoch. It is created if it is missing.
    #[serde(default = "default_epoch_topic")]
    epoch_topic: String,
}

fn default_epoch_topic() -> String {
    EPOCH_TOPIC.to_owned()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Promise {
    /// Each epoch is one transaction, which readers of committed data see at the checkpoint.
    #[default]
    ExactlyOnce,
    /// Messages are visible at once, and may be repeated after a crash.
    AtLeastOnce,
}

/// The sink of an exchange's `topic`. Each row is the number of a partition and a message.
pub(super) fn of_exchange(cluster: Cluster, topic: String) -> SinkPlan {
    let (envelope, epoch_topic) = (Envelope::addressed(), Some(default_epoch_topic()));
    let plan = Arc::new(Plan { cluster, topic, create: false, envelope, applies_changes: false, epoch_topic });
    SinkPlan::transactional(None, move || Transactional::new(plan.clone(), EPOCH_TOPIC))
}

impl Operator for KafkaSink {
    const TYPE: &'static str = "kafka";
    type Plan = SinkPlan;

    fn plan(self, cx: &mut Planning<'_>) -> Result<SinkPlan, PlanError> {
        topics::check_name(&self.topic).map_err(|error| error.at("topic"))?;
        topics::check_name(&self.epoch_topic).map_err(|error| error.at("epoch_topic"))?;
        if self.topic == self.epoch_topic {
            return Err(PlanError::new("rows and epochs cannot share a topic").at("topic"));
        }
        let (cluster, input) = (self.cluster.plan(cx)?, cx.changes()?);
        if self.delivery == Promise::AtLeastOnce && cluster.property("transactional.id").is_some() {
            let error = PlanError::new("`delivery: at_least_once` uses no transactions");
            return Err(error.at_key("transactional.id").at("properties"));
        }
        if cluster.property("acks").or(cluster.property("request.required.acks")) == Some("0") {
            let error = PlanError::new("with `acks` at 0, messages may be lost in silence");
            return Err(error.hint("remove it").at("properties"));
        }
        let format = cx.format(self.format.as_ref(), Some("json"))?;
        let writer = Writer::new(format.for_topic(&self.topic).unwrap_or(format), &input.schema, None)?;
        let key = Key::plan(cx, &input, &self.key.unwrap_or_default(), self.key_format, &self.topic)?;
        let plan = Arc::new(Plan {
            cluster,
            envelope: Envelope::new(&input.schema, key, &self.headers, self.timestamp.as_deref())?,
            applies_changes: input.mode.is_updating(),
            topic: self.topic,
            create: self.create,
            epoch_topic: (self.delivery == Promise::ExactlyOnce).then_some(self.epoch_topic),
        });
        let probed = plan.clone();
        let sink = match plan.epoch_topic.clone() {
            Some(epochs) => SinkPlan::transactional(Some(writer), move || Transactional::new(plan.clone(), &epochs)),
            None => SinkPlan::new(move || Publisher::new(plan.clone()))
                .encoded(writer)
                .guarantee(Delivery::AtLeastOnce, "its `delivery` is `at_least_once`")
                .single()
                .overlaps(),
        };
        let sink = match &probed.envelope.key {
            Some(key) if probed.applies_changes => {
                sink.applies_changes(format!("{} with keys as {}", probed.topic, key.spelling()), key.columns.clone())
            }
            Some(key) => sink.key(key.columns.clone()),
            None => sink,
        };
        let claim = probed.cluster.property("transactional.id").map(|id| format!("the transactional id `{id}`"));
        Ok(claim.into_iter().fold(sink, SinkPlan::claims).probe(move || {
            let plan = probed.clone();
            aside(move || target::inspect(&plan, Missing::Leave).map(drop))
        }))
    }
}
