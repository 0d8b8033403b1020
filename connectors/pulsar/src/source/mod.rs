//! The `pulsar` source.
//!
//! The state has each partition's position, and the subscription keeps the messages after it from being deleted. The
//! source acknowledges after each commit, so a crash leaves the subscription behind the state, never ahead. What the
//! broker then delivers again is passed over.

mod consumer;
mod entry;
mod metadata;
mod partition;
mod position;
mod reading;
mod session;
mod subscription;

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tailrace_core::framing::{MessageOptions, Reader};
use tailrace_core::options::{List, Period};
use tailrace_core::{Delivery, Error, Operator, PlanError, Planning, Result, SourcePlan};

use crate::client::{Client, count_partitions};
use crate::service::{Service, ServiceOptions};
use crate::topic;
use reading::Reading;

/// Reads Pulsar topics, one record a message. The default `format` is `json`.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct PulsarSource {
    #[serde(flatten)]
    service: ServiceOptions,
    /// One or more topics, each as `TOPIC` or `TENANT/NAMESPACE/TOPIC`.
    topic: List<String>,
    /// The exclusive subscription that keeps unread messages. The default is made of the pipeline's names and its state's id.
    subscription: Option<String>,
    /// Where a new subscription begins.
    #[serde(default)]
    start: Start,
    /// With `end`, the input ends at the last messages that the topics had at the start of the run.
    until: Option<Until>,
    /// How often to look for new partitions.
    #[serde(default = "default_refresh")]
    refresh: Period,
    #[serde(flatten)]
    messages: MessageOptions,
}

fn default_refresh() -> Period {
    Period::seconds(30)
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Start {
    #[default]
    Earliest,
    Latest,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Until {
    End,
}

struct Plan {
    service: Arc<Service>,
    topics: Vec<String>,
    subscription: Option<String>,
    start: Start,
    ends: bool,
    refresh: Duration,
    reader: Reader,
    max_record_bytes: usize,
}

impl Plan {
    /// The number of partitions of each topic.
    async fn survey(&self, client: &Client) -> Result<Vec<u32>> {
        let mut counts = Vec::new();
        for topic in &self.topics {
            let missing = || Error::fatal(format_args!("there is no topic `{topic}` at {}", self.service));
            counts.push(count_partitions(&client.first, topic, false).await?.ok_or_else(missing)?);
        }
        Ok(counts)
    }
}

fn topics(texts: &[String]) -> Result<Vec<String>, PlanError> {
    let mut topics = Vec::new();
    for text in texts {
        let topic = topic::full_name(text)?;
        if topics.contains(&topic) {
            return Err(PlanError::new(format_args!("`{text}` is written twice")));
        }
        topics.push(topic);
    }
    if topics.is_empty() { Err(PlanError::new("there is no topic")) } else { Ok(topics) }
}

impl Operator for PulsarSource {
    const TYPE: &'static str = "pulsar";
    type Plan = SourcePlan;

    fn plan(self, cx: &mut Planning<'_>) -> Result<SourcePlan, PlanError> {
        if self.subscription.as_ref().is_some_and(|name| name.trim().is_empty()) {
            let error = PlanError::new("this is not the name of a subscription");
            return Err(error.hint("leave it out for the default").at("subscription"));
        }
        let (reader, ends) = (self.messages.plan(cx, Some("json"))?, self.until.is_some());
        let plan = Arc::new(Plan {
            service: Arc::new(self.service.plan(cx)?),
            topics: topics(&self.topic).map_err(|error| error.at("topic"))?,
            subscription: self.subscription,
            start: self.start,
            ends,
            refresh: self.refresh.0,
            reader: reader.clone(),
            max_record_bytes: self.messages.max_record_size.0 as usize,
        });
        let claim = plan.subscription.as_ref().map(|name| subscription::describe(name, &plan));
        let (probed, retired) = (plan.clone(), plan.clone());
        let source = SourcePlan::new(move || Reading::new(plan.clone()))
            .frames(reader)
            .guarantee(Delivery::ExactlyOnce, "its message ids are kept in state")
            .ends(ends)
            .sharing(Err("its subscription takes one consumer at a time"))
            .commits()
            .probe(move || {
                let plan = probed.clone();
                async move { plan.survey(&Client::connect(&plan.service).await?).await.map(drop) }
            })
            .retires(move |held| {
                let plan = retired.clone();
                async move { subscription::release(&plan, &held).await }
            });
        let source = claim.into_iter().fold(source, SourcePlan::claims);
        Ok(metadata::fields().into_iter().fold(source, |source, (name, kind)| source.metadata(name, kind)))
    }
}
