//! `check --connect`: one try at each service, all at the same time.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use indexmap::IndexMap;
use tailrace_core::{BoxFuture, Result, SourcePlan};
use tailrace_engine::{Graph, NodeRole};

use crate::store::{self, Access};

/// How long a service has to answer.
pub(super) const PATIENCE: Duration = Duration::from_secs(20);

type Probe = Arc<dyn Fn() -> BoxFuture<Result<()>> + Send + Sync>;

/// What is known of an operator's service.
enum Finding {
    Untried(Probe),
    Answered,
    Failed(String),
}

/// The operators that have a service, by name.
#[derive(Default)]
pub(super) struct Probes(IndexMap<String, Finding>);

impl Probes {
    fn add(&mut self, name: &str, probe: &Option<Probe>) {
        if let Some(probe) = probe {
            self.0.entry(name.to_owned()).or_insert_with(|| Finding::Untried(probe.clone()));
        }
    }

    /// Adds sources and tables that a graph may lack, since their columns are unknown.
    pub fn add_sources(&mut self, sources: &[(String, SourcePlan)]) {
        sources.iter().for_each(|(name, plan)| self.add(name, &plan.probe));
    }

    pub fn add_graph(&mut self, graph: &Graph) {
        graph.tables.iter().for_each(|table| self.add(&table.name, &table.plan.source.probe));
        for node in graph.operators() {
            match &node.role {
                NodeRole::Source(source) => self.add(&node.name, &source.plan.probe),
                NodeRole::Sink(sink) => self.add(&node.name, &sink.plan.probe),
                NodeRole::Processor(_) => {}
            }
        }
    }

    /// Adds the bucket that holds the state.
    pub fn add_state(&mut self, url: &str) {
        let location = PathBuf::from(url);
        let probe: Probe = Arc::new(move || {
            let store = store::open(&location, Access::Read);
            Box::pin(async move { store?.list("manifests").await.map(drop) })
        });
        self.add("the state", &Some(probe));
    }

    pub async fn try_all(&mut self) {
        join_all(self.0.values_mut().map(async |finding| {
            let Finding::Untried(probe) = finding else { return };
            *finding = match tokio::time::timeout(PATIENCE, probe()).await {
                Ok(Ok(())) => Finding::Answered,
                Ok(Err(error)) => Finding::Failed(error.to_string()),
                Err(_) => Finding::Failed(format!("its service did not answer within {PATIENCE:?}")),
            };
        }))
        .await;
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn untried(&self) -> Vec<&str> {
        self.names(|finding| matches!(finding, Finding::Untried(_)))
    }

    pub fn answered(&self) -> Vec<&str> {
        self.names(|finding| matches!(finding, Finding::Answered))
    }

    fn names(&self, is_wanted: impl Fn(&Finding) -> bool) -> Vec<&str> {
        self.0.iter().filter(|(_, finding)| is_wanted(finding)).map(|(name, _)| name.as_str()).collect()
    }

    /// A message for each operator whose service failed.
    pub fn failures(&self) -> Vec<String> {
        let failures = self.0.iter().filter_map(|(name, finding)| match finding {
            Finding::Failed(why) => Some(format!("error: {name}: {why}")),
            _ => None,
        });
        failures.collect()
    }
}
