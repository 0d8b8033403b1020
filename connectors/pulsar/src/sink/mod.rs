//! The `pulsar` sink.

mod entries;
mod publisher;

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::format::{FormatOption, Writer};
use tailrace_core::{Delivery, Error, Operator, PlanError, Planning, Result, SinkPlan, schema};

use crate::client::{Client, count_partitions};
use crate::compression::Compression;
use crate::service::{Service, ServiceOptions};
use crate::topic;
use publisher::Publisher;

/// Publishes each row as a message of a Pulsar topic.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct PulsarSink {
    #[serde(flatten)]
    service: ServiceOptions,
    /// The topic, as `TOPIC` or `TENANT/NAMESPACE/TOPIC`.
    topic: String,
    /// Lets the broker create the topic if it is missing.
    #[serde(default)]
    create: bool,
    /// A format's name, or a map of its `type` and options. The default is `json`.
    format: Option<FormatOption>,
    /// The column of text or integers that is each message's key, and chooses its partition. It stays in the payload.
    key: Option<String>,
    /// Batches messages with different keys together. That is faster, but a `Key_Shared` subscription then routes them wrongly.
    #[serde(default)]
    mix_keys: bool,
    /// How batches are compressed.
    #[serde(default)]
    compression: Compression,
}

struct Plan {
    service: Arc<Service>,
    topic: String,
    create: bool,
    key: Option<usize>,
    mix_keys: bool,
    compression: Compression,
}

impl Plan {
    fn missing(&self) -> Error {
        let remedy =
            if self.create { "create it, or let the broker create topics" } else { "create it, or set `create: true`" };
        Error::fatal(format_args!("there is no topic `{}` at {}: {remedy}", self.topic, self.service))
    }

    async fn probe(&self) -> Result<()> {
        match count_partitions(&Client::connect(&self.service).await?.first, &self.topic, false).await? {
            None if !self.create => Err(self.missing()),
            _ => Ok(()),
        }
    }
}

fn key_column(input: &Schema, name: &str) -> Result<usize, PlanError> {
    let index = schema::column(input, name)?;
    match input.field(index).data_type() {
        DataType::Utf8 | DataType::Int32 | DataType::Int64 => Ok(index),
        kind => Err(PlanError::new(format_args!("`{name}` is a {}, not text or an integer", schema::type_name(kind)))
            .hint("make text of it in a query")),
    }
}

impl Operator for PulsarSink {
    const TYPE: &'static str = "pulsar";
    type Plan = SinkPlan;

    fn plan(self, cx: &mut Planning<'_>) -> Result<SinkPlan, PlanError> {
        let input = cx.input()?.schema;
        let writer = Writer::new(cx.format(self.format.as_ref(), Some("json"))?, &input, None)?;
        let plan = Arc::new(Plan {
            service: Arc::new(self.service.plan(cx)?),
            topic: topic::full_name(&self.topic).map_err(|error| error.at("topic"))?,
            create: self.create,
            key: self.key.map(|name| key_column(&input, &name)).transpose().map_err(|error| error.at("key"))?,
            mix_keys: self.mix_keys,
            compression: self.compression,
        });
        let probed = plan.clone();
        Ok(SinkPlan::new(move || Publisher::new(plan.clone()))
            .encoded(writer)
            .single()
            .overlaps()
            .guarantee(Delivery::AtLeastOnce, "a message is published before its epoch is committed")
            .probe(move || {
                let plan = probed.clone();
                async move { plan.probe().await }
            }))
    }
}
