//! What stands for a cluster's brokers in a build without Kafka.

use std::collections::BTreeMap;
use std::time::Duration;

use tailrace_core::options::List;
use tailrace_core::{PlanError, Planning, Result};
use tailrace_engine::cluster::{ClusterState, Transport};

#[derive(Clone)]
pub(crate) enum Brokers {}

impl Brokers {
    pub fn plan(_: List<String>, _: BTreeMap<String, String>, _: &mut Planning<'_>) -> Result<Self, PlanError> {
        Err(PlanError::new("this build cannot reach Kafka").hint("build it with the Cargo feature `kafka`"))
    }

    pub async fn probe(self) -> Result<()> {
        match self {}
    }

    pub fn transport(&self, _: &ClusterState, _: &str, _: Duration) -> Box<dyn Transport + Send> {
        match *self {}
    }
}
