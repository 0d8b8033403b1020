//! `cluster`: whether several processes can share a pipeline, and how.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::options::{List, Period};
use tailrace_core::{PlanError, Planning, Sharing};
use tailrace_engine::Graph;
use tailrace_engine::cluster::exchanges;

use super::clashes::in_node;
use super::limits::positive;
use super::source::Source;
use crate::cluster::Brokers;

const ALONE: &str = "change that, or run the pipeline without `cluster`";

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct ClusterOptions {
    /// The Kafka brokers at which the instances meet, each as `HOST:PORT`. Listening sources and MQTT need none.
    brokers: List<String>,
    /// Properties of librdkafka for those brokers, such as `security.protocol`.
    properties: BTreeMap<String, String>,
    /// The parts that the work is in, and so the most cores that can share it. It cannot change later.
    #[schemars(range(min = 1, max = 1024))]
    shards: usize,
    /// How long an instance may be silent before the others take its shards.
    session_timeout: Period,
}

impl Default for ClusterOptions {
    fn default() -> Self {
        let (brokers, properties) = Default::default();
        Self { brokers, properties, shards: 12, session_timeout: Period::seconds(10) }
    }
}

/// How a cluster shares a pipeline.
pub(crate) enum Spread {
    /// In shards, which move between the processes.
    Shards { count: usize, brokers: Box<Brokers>, session_timeout: Duration },
    /// Each process runs all of it, on the records that reach that process.
    Processes,
}

fn unshared(name: &str, reason: impl std::fmt::Display, remedy: &str) -> PlanError {
    PlanError::new(format_args!("a cluster cannot share `{name}`: {reason}")).hint(remedy)
}

/// How all of these are shared.
fn sharing(sources: &[Source]) -> Result<Sharing, PlanError> {
    let mut first = None;
    for source in sources {
        let name = &source.written.name;
        let refuse = |reason: &str, remedy| unshared(name, reason, remedy).at_key(name).at("sources");
        let sharing = source.plan.sharing.map_err(|reason| refuse(reason, ALONE))?;
        if source.declared.is_none() {
            return Err(refuse("the instances could infer different columns", "give it a `schema`"));
        }
        let (other, others) = *first.get_or_insert((name, sharing));
        if others != sharing {
            let reason = format!("it is shared in another way than `{other}`");
            return Err(refuse(&reason, "read them in two pipelines, joined by a topic"));
        }
    }
    Ok(first.map_or(Sharing::Splits, |(_, sharing)| sharing))
}

fn check_steps(graph: &Graph, sharing: Sharing) -> Result<(), PlanError> {
    let is_keyed = |node: usize| graph.nodes.get(node).is_some_and(|node| !exchanges(node).is_empty());
    for (index, node) in graph.operators().enumerate() {
        let refuse = |reason: &str, remedy| Err(in_node(unshared(&node.name, reason, remedy), node));
        if let Some(claim) = node.sink().and_then(|sink| sink.plan.claims.first()) {
            return refuse(&format!("every instance would use {claim}"), ALONE);
        }
        if sharing == Sharing::Processes && is_keyed(index) {
            let reason = "it needs all rows of a key, and each instance has only those that were sent to it";
            return refuse(reason, "write the records to Kafka, and read them in a second pipeline");
        }
        if node.event_time.is_some() && graph.upstream(index).into_iter().any(is_keyed) {
            let reason = "its `event_time` follows a step with a key, after which rows have no order";
            return refuse(reason, "declare `event_time` before that step");
        }
    }
    Ok(())
}

impl ClusterOptions {
    pub fn plan(&self, sources: &[Source], graph: &Graph, cx: &mut Planning<'_>) -> Result<Spread, PlanError> {
        let sharing = sharing(sources)?;
        check_steps(graph, sharing)?;
        if sharing == Sharing::Processes {
            return Ok(Spread::Processes);
        }
        let session_timeout =
            positive(self.session_timeout).map_err(|error| error.at("session_timeout").at("cluster"))?;
        let brokers = Brokers::plan(self.brokers.clone(), self.properties.clone(), cx);
        let brokers = brokers.map_err(|error| error.at("cluster"))?.into();
        Ok(Spread::Shards { count: self.shards, brokers, session_timeout })
    }
}
