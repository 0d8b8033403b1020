//! Kafka as a cluster's transport.

use std::time::Duration;

use tailrace_connectors::kafka::KafkaTransport;
use tailrace_core::options::List;
use tailrace_core::{PlanError, Planning, Result, SinkPlan, SourcePlan, async_trait};
use tailrace_engine::cluster::{Assignment, ClusterState, Transport};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

#[derive(Clone)]
pub(crate) struct Brokers(KafkaTransport);

struct Attendance<'a> {
    transport: &'a KafkaTransport,
    state: &'a ClusterState,
    member: (&'a str, Duration),
}

impl Brokers {
    pub fn plan(
        brokers: List<String>,
        properties: std::collections::BTreeMap<String, String>,
        cx: &mut Planning<'_>,
    ) -> Result<Self, PlanError> {
        KafkaTransport::plan(brokers, properties, cx).map(Self)
    }

    pub async fn probe(self) -> Result<()> {
        self.0.probe().await
    }

    pub fn transport<'a>(
        &'a self,
        state: &'a ClusterState,
        instance: &'a str,
        session_timeout: Duration,
    ) -> Box<dyn Transport + Send + 'a> {
        Box::new(Attendance { transport: &self.0, state, member: (instance, session_timeout) })
    }
}

#[async_trait]
impl Transport for Attendance<'_> {
    async fn prepare(&self, exchanges: &[String]) -> Result<()> {
        self.transport.prepare(&self.state.id, exchanges, self.state.shards).await
    }

    fn sink(&self, exchange: &str) -> SinkPlan {
        self.transport.sink(&self.state.id, exchange)
    }

    fn source(&self, exchange: &str) -> Result<SourcePlan> {
        self.transport.source(&self.state.id, exchange)
    }

    fn first_reader(&self, exchange: &str) -> usize {
        self.transport.first_reader(&self.state.id, exchange)
    }

    async fn attend(&self, assignment: watch::Sender<Assignment>, leave: CancellationToken) -> Result<()> {
        self.transport.attend(&self.state.id, self.member, leave, move |shards| drop(assignment.send(shards))).await
    }
}
