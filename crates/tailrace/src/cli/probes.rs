//! `check --connect`: one try at each service, all at the same time.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use indexmap::IndexMap;
use tailrace_core::format::{Format, Writer};
use tailrace_core::framing::Reader;
use tailrace_core::host::PlannedSource;
use tailrace_core::{BoxFuture, Result};
use tailrace_engine::{Graph, NodeRole};

use crate::cluster::Brokers;
use crate::store::{self, Access};

/// How long a service has to answer.
pub(super) const PATIENCE: Duration = Duration::from_secs(20);

type Probe = Arc<dyn Fn() -> BoxFuture<Result<()>> + Send + Sync>;

/// What is known of an operator's service.
enum Finding {
    Untried(BoxFuture<Result<()>>),
    Answered,
    Failed(String),
}

/// The operators that have a service, by name.
#[derive(Default)]
pub(super) struct Probes(IndexMap<String, Finding>);

impl Probes {
    fn add(&mut self, name: &str, probe: &Option<Probe>) {
        if let Some(probe) = probe.clone() {
            self.0.entry(name.to_owned()).or_insert_with(|| Finding::Untried(Box::pin(async move { probe().await })));
        }
    }

    /// Adds what an operator's format needs beside the operator's own service.
    fn add_format(&mut self, name: &str, format: Option<&Arc<dyn Format>>) {
        if let Some(probe) = format.and_then(|format| format.probe()) {
            self.0.entry(format!("the format of {name}")).or_insert(Finding::Untried(probe));
        }
    }

    fn add_source(&mut self, name: &str, plan: &PlannedSource) {
        self.add(name, &plan.probe);
        self.add_format(name, plan.reader.as_ref().map(Reader::format));
    }

    /// Adds sources and tables that a graph may lack, since their columns are unknown.
    pub fn add_sources(&mut self, sources: &[(String, PlannedSource)]) {
        sources.iter().for_each(|(name, plan)| self.add_source(name, plan));
    }

    pub fn add_graph(&mut self, graph: &Graph) {
        graph.tables.iter().for_each(|table| self.add_source(&table.name, &table.plan.source));
        for node in graph.operators() {
            match &node.role {
                NodeRole::Source(source) => self.add_source(&node.name, &source.plan),
                NodeRole::Sink(sink) => {
                    self.add(node.operator(), &sink.plan.probe);
                    self.add_format(node.operator(), sink.tables()[0].writer.as_ref().map(Writer::format));
                }
                NodeRole::Processor(_) => {}
            }
        }
    }

    pub fn add_cluster(&mut self, brokers: Brokers) {
        self.add("the cluster", &Some(Arc::new(move || Box::pin(brokers.clone().probe()))));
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
            *finding = match tokio::time::timeout(PATIENCE, probe).await {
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
