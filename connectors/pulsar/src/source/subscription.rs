//! The subscription that a source keeps at the brokers, until it is retired.

use serde::{Deserialize, Serialize};
use tailrace_core::database::Held;
use tailrace_core::{Context, Error, Result};

use super::Plan;
use crate::client::{Client, count_partitions};
use crate::proto::{Command, EXCLUSIVE, Handle, Subscribe};
use crate::topic;

#[derive(Serialize, Deserialize)]
struct Details {
    subscription: String,
    topics: Vec<String>,
}

pub(super) fn name(plan: &Plan, cx: &Context) -> String {
    let own = || format!("tailrace-{}-{}-{}", cx.pipeline, cx.operator, cx.state_id);
    plan.subscription.clone().unwrap_or_else(own)
}

/// With no state, no later run has the default name, and the broker would keep messages for nobody.
pub(super) fn is_durable(plan: &Plan, cx: &Context) -> bool {
    plan.subscription.is_some() || cx.keeps_state()
}

pub(super) fn describe(name: &str, plan: &Plan) -> String {
    let mut topics = plan.topics.clone();
    topics.sort();
    format!("the subscription `{name}` of `{}` at {}", topics.join("`, `"), plan.service)
}

pub(super) fn held(plan: &Plan, cx: &Context) -> Held {
    let subscription = name(plan, cx);
    Held {
        what: describe(&subscription, plan),
        by_hand: format!("run `pulsar-admin topics unsubscribe --subscription {subscription} TOPIC`"),
        details: serde_json::json!(Details { subscription, topics: plan.topics.clone() }),
    }
}

/// The request to join a durable subscription, or to create it at the latest message.
pub(super) fn request(subscription: &str, partition: &str, consumer_id: u64) -> Subscribe {
    let (topic, subscription) = (partition.to_owned(), subscription.to_owned());
    // A partitioned topic's partitions may be created only when they are first used.
    Subscribe {
        topic,
        subscription,
        consumer_id,
        kind: EXCLUSIVE,
        is_durable: true,
        may_create: true,
        ..Default::default()
    }
}

/// Deletes the subscription. Only its consumer can do that.
pub(super) async fn release(plan: &Plan, held: &Held) -> Result<()> {
    let Ok(Details { subscription, topics }) = Details::deserialize(&held.details) else {
        return Err(Error::fatal(format_args!("{} is not a Pulsar subscription", held.what)));
    };
    let (mut client, mut partitions) = (Client::connect(&plan.service).await?, Vec::new());
    for topic in &topics {
        let count = count_partitions(&client.first, topic, false).await?;
        partitions.extend(count.into_iter().flat_map(|count| topic::partitions(topic, count)));
    }
    for ((_, partition), id) in partitions.iter().zip(0..) {
        let (broker, subscribe) = (client.broker_of(partition).await?, request(&subscription, partition, id));
        broker.request(|request_id| Command::Subscribe(Subscribe { request_id, ..subscribe })).await?;
        broker.request(|request_id| Command::Unsubscribe(Handle { id, request_id })).await?;
    }
    Ok(())
}
