//! `check --connect`: one try at each service, all at the same time.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use indexmap::IndexMap;
use tailrace_core::format::{Format, Writer};
use tailrace_core::framing::Reader;
use tailrace_core::function::NamedFunction;
use tailrace_core::host::PlannedSource;
use tailrace_core::{BoxFuture, Context, Error, Result};
use tailrace_engine::{Graph, NodeRole};
use tokio::task::spawn_blocking;

use crate::cluster::Brokers;
use crate::store::{self, Access};

/// How long a service has to answer.
pub(super) const TIMEOUT: Duration = Duration::from_secs(20);

type Probe = Arc<dyn Fn() -> BoxFuture<Result<()>> + Send + Sync>;

/// What is known of an operator's service.
enum Finding {
    Untried(BoxFuture<Result<()>>),
    Answered,
    Failed(String),
    /// Its port is taken, while the pipeline may be running.
    Excused,
}

#[derive(Default)]
pub(super) struct Probes {
    /// The operators that have a service, by name.
    findings: IndexMap<String, Finding>,
    /// Trying one leaves it open.
    functions: Vec<NamedFunction>,
}

fn format_of(operator: &str) -> String {
    format!("the format of {operator}")
}

fn function_called(name: &str) -> String {
    format!("the function `{name}`")
}

impl Probes {
    fn add(&mut self, name: &str, probe: &Option<Probe>) {
        if let Some(probe) = probe.clone() {
            self.findings
                .entry(name.to_owned())
                .or_insert_with(|| Finding::Untried(Box::pin(async move { probe().await })));
        }
    }

    /// Adds what an operator's format needs beside the operator's own service.
    fn add_format(&mut self, name: &str, format: Option<&Arc<dyn Format>>) {
        if let Some(probe) = format.and_then(|format| format.probe()) {
            self.findings.entry(format_of(name)).or_insert(Finding::Untried(probe));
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
        self.functions = graph.functions();
        for NamedFunction { name, function } in graph.functions() {
            let cx = Context::detached(&name);
            let open = async move { spawn_blocking(move || function.open(&cx)).await.map_err(Error::fatal)? };
            self.findings.insert(function_called(&name), Finding::Untried(Box::pin(open)));
        }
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
        join_all(self.findings.values_mut().map(async |finding| {
            let Finding::Untried(probe) = finding else { return };
            *finding = match tokio::time::timeout(TIMEOUT, probe).await {
                Ok(Ok(())) => Finding::Answered,
                Ok(Err(error)) => Finding::Failed(error.to_string()),
                Err(_) => Finding::Failed(format!("its service did not answer within {TIMEOUT:?}")),
            };
        }))
        .await;
    }

    pub fn are_functions_open(&self) -> bool {
        self.functions.iter().all(|function| self.is_in_reach(&function_called(&function.name)))
    }

    pub async fn close_functions(&mut self) {
        for NamedFunction { name, function } in std::mem::take(&mut self.functions) {
            if !matches!(self.findings[&function_called(&name)], Finding::Untried(_)) {
                let _ = tokio::time::timeout(TIMEOUT, spawn_blocking(move || function.close())).await;
            }
        }
    }

    /// A running pipeline holds the ports that it listens on.
    pub fn excuse_taken_ports(&mut self) {
        let taken = io::Error::from_raw_os_error(libc::EADDRINUSE).to_string();
        for finding in self.findings.values_mut() {
            if matches!(finding, Finding::Failed(why) if why.contains(&taken)) {
                *finding = Finding::Excused;
            }
        }
    }

    /// Whether each service that an operator needs has answered. It may need none.
    pub fn is_in_reach(&self, name: &str) -> bool {
        let mut needed = [name.to_owned(), format_of(name)].into_iter().filter_map(|name| self.findings.get(&name));
        needed.all(|finding| matches!(finding, Finding::Answered))
    }

    pub fn excused(&self) -> Vec<&str> {
        self.names(|finding| matches!(finding, Finding::Excused))
    }

    pub fn has(&self, name: &str) -> bool {
        self.findings.contains_key(name)
    }

    pub fn untried(&self) -> Vec<&str> {
        self.names(|finding| matches!(finding, Finding::Untried(_)))
    }

    pub fn answered(&self) -> Vec<&str> {
        self.names(|finding| matches!(finding, Finding::Answered))
    }

    fn names(&self, is_wanted: impl Fn(&Finding) -> bool) -> Vec<&str> {
        self.findings.iter().filter(|(_, finding)| is_wanted(finding)).map(|(name, _)| name.as_str()).collect()
    }

    /// A message for each operator whose service failed.
    pub fn failures(&self) -> Vec<String> {
        let failures = self.findings.iter().filter_map(|(name, finding)| match finding {
            Finding::Failed(why) => Some(format!("error: {name}: {why}")),
            _ => None,
        });
        failures.collect()
    }
}
