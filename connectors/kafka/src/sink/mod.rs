//! The `kafka` sink.

mod deletes;
mod envelope;
mod epochs;
mod key;
mod plan;
mod producer;
mod publisher;
mod routing;
mod spelled;
mod tables;
mod target;
mod transactional;

use std::sync::Arc;

use futures::future::OptionFuture;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tailrace_core::format::FormatOption;
use tailrace_core::options::List;
use tailrace_core::{Delivery, Operator, PlanError, Planning, SinkPlan};

use super::aside::aside;
use super::cluster::{Cluster, ClusterOptions};
use super::key_format;
use super::topics::{self, EPOCH_TOPIC};
use envelope::Envelope;
use key::KeyFormat;
use plan::{Plan, Topic};
use publisher::Publisher;
use routing::{Routing, TopicColumn};
use tables::Layout;
use target::Missing;
use transactional::Transactional;

/// Writes each row as a message of a Kafka topic. With an updating input, a delete is a tombstone.
#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct KafkaSink {
    #[serde(flatten)]
    cluster: ClusterOptions,
    /// The topic, or `{column: NAME}` for the column that names each row's topic. For an input that has `tables`, it
    /// holds `{table}` and may hold `{schema}`.
    topic: TopicOption,
    /// Creates a topic if it is missing, with the brokers' default numbers of partitions and replicas.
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

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
enum TopicOption {
    /// A topic's name.
    Name(String),
    /// The column that names each row's topic.
    Column(TopicColumn),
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
    let topic = Topic { name: topic, envelope: Envelope::addressed(), applies_changes: false, deletes: None };
    let (topics, epoch_topic) = (vec![topic.into()], Some(default_epoch_topic()));
    let plan = Arc::new(Plan { cluster, topics, routing: None, create: false, epoch_topic });
    SinkPlan::transactional(None, move || Transactional::new(plan.clone(), EPOCH_TOPIC))
}

impl Operator for KafkaSink {
    const TYPE: &'static str = "kafka";
    type Plan = SinkPlan;

    fn plan(self, cx: &mut Planning<'_>) -> Result<SinkPlan, PlanError> {
        topics::check_name(&self.epoch_topic).map_err(|error| error.at("epoch_topic"))?;
        let (cluster, inputs) = (self.cluster.plan(cx)?, cx.tables()?);
        if self.delivery == Promise::AtLeastOnce && cluster.property("transactional.id").is_some() {
            let error = PlanError::new("`delivery: at_least_once` uses no transactions");
            return Err(error.at_key("transactional.id").at("properties"));
        }
        if cluster.property("acks").or(cluster.property("request.required.acks")) == Some("0") {
            let error = PlanError::new("with `acks` at 0, messages may be lost in silence");
            return Err(error.hint("remove it").at("properties"));
        }
        let (topic, routed) = match (self.topic, &inputs[..]) {
            (TopicOption::Name(name), _) => (name, None),
            (TopicOption::Column(option), [input]) => {
                let column = option.index(input).map_err(|error| error.at("column").at("topic"))?;
                (format!("the topics in the column {}", option.column), Some((column, option)))
            }
            (TopicOption::Column(_), _) => {
                let error = PlanError::new("a column can name the topic for one table, and its input has several");
                return Err(error.hint("name one table in `input`, or write `shop.{table}`").at("topic"));
            }
        };
        let layout = Layout {
            topic,
            epoch_topic: self.epoch_topic.clone(),
            format: cx.format(self.format.as_ref(), Some("json"))?,
            key: self.key.map(|key| key.0).unwrap_or_default(),
            key_format: KeyFormat {
                format: key_format::plan(cx, self.key_format.as_ref())?,
                is_set: self.key_format.is_some(),
            },
            headers: self.headers,
            timestamp: self.timestamp,
            omitted: routed.as_ref().filter(|(_, option)| option.omit).map(|(column, _)| *column),
        };
        let (target, topics, tables, routing) = match routed {
            Some((column, TopicColumn { max_topics, .. })) => {
                let ((target, table), input) = (layout.plan_routed(&inputs[0], column)?, inputs[0].clone());
                (target, Vec::new(), vec![table], Some(Routing { layout, input, column, max_topics }))
            }
            None => {
                let (topics, tables) = layout.plan(&inputs)?;
                (layout.target(&inputs, &topics), topics, tables, None)
            }
        };
        let epoch_topic = (self.delivery == Promise::ExactlyOnce).then_some(self.epoch_topic);
        let plan = Arc::new(Plan { cluster, topics, routing, create: self.create, epoch_topic });
        let probed = plan.clone();
        let writer = tables.iter().find(|table| table.name.is_none()).and_then(|table| table.writer.clone());
        let sink = match plan.epoch_topic.clone() {
            Some(epochs) => SinkPlan::transactional(writer, move || Transactional::new(plan.clone(), &epochs)),
            None => SinkPlan::new(move || Publisher::new(plan.clone()))
                .guarantee(Delivery::AtLeastOnce, "its `delivery` is `at_least_once`")
                .single()
                .overlaps(),
        };
        let sink = sink.tables(target, tables);
        let claim = probed.cluster.property("transactional.id").map(|id| format!("the transactional id `{id}`"));
        Ok(claim.into_iter().fold(sink, SinkPlan::claims).probe(move || {
            let (plan, format) = (probed.clone(), probed.routing.as_ref().and_then(|it| it.layout.format.probe()));
            async move {
                aside(move || target::inspect(&plan, Missing::Leave)).await?;
                OptionFuture::from(format).await.unwrap_or(Ok(()))
            }
        }))
    }
}
