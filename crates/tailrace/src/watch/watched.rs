//! The run that the page and the metrics show.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use tailrace_engine::{Graph, Node, Status};
use tokio_util::sync::CancellationToken;

use super::access::{Access, Payloads};
use super::sample::{MUCH, PERIOD, Period, Samples};
use super::viewer::Viewer;
use crate::cli::Console;

/// What requests are answered from.
pub(super) struct Watched {
    pub status: Status,
    /// Empty while the pipeline is planned, which may wait for a first record.
    pub run: Mutex<Option<Arc<Run>>>,
    pub started: DateTime<Utc>,
    pub stop: CancellationToken,
    pub access: Access,
    /// It knows the secrets.
    pub console: Console,
}

/// One plan of the run. There is another whenever a source's columns change.
pub(super) struct Run {
    pub graph: Graph,
    pub workers: usize,
    pub samples: Mutex<Samples>,
    /// The sources that opened under an earlier plan.
    opened: Vec<String>,
}

impl Run {
    /// A source that only opens again for a new plan counts as open, so that a migration does not fail `/readyz`.
    pub fn has_opened(&self, source: &Node) -> bool {
        source.gauges.has_opened.load(Relaxed) || self.opened.contains(&source.name)
    }
}

impl Watched {
    pub fn run(&self) -> Option<Arc<Run>> {
        self.run.lock().clone()
    }

    pub fn show(&self, graph: &Graph, workers: usize) {
        let (samples, opened) = match self.run() {
            None => (Samples::new(graph), Vec::new()),
            Some(earlier) => {
                let opened = earlier.graph.sources().filter(|(_, node, _)| earlier.has_opened(node));
                let opened = opened.map(|(_, node, _)| node.name.clone()).collect();
                (earlier.samples.lock().continued(&earlier.graph, graph), opened)
            }
        };
        *self.run.lock() = Some(Arc::new(Run { graph: graph.clone(), workers, samples: samples.into(), opened }));
    }

    pub async fn keep_sampling(self: Arc<Self>) {
        loop {
            tokio::time::sleep(PERIOD).await;
            self.run().inspect(|run| run.samples.lock().take(&run.graph));
        }
    }

    pub fn viewer(&self, payloads: Payloads) -> Viewer<'_> {
        Viewer::new(payloads, &self.console)
    }
}

impl Period<'_> {
    /// For each operator, the share of its instances' time that it took.
    pub fn busy(self, run: &Run) -> Vec<f64> {
        let working = |index| self.rate(index, |totals| totals.working) / run.workers as f64;
        let workers_are_full = (0..run.graph.nodes.len()).map(working).sum::<f64>() >= ALL;
        let share = |(index, node): (usize, &Node)| {
            let instances = match node.sink() {
                Some(sink) if sink.plan.single || node.inputs.is_empty() => 1,
                // An instance on a worker's thread also waits for that, and its time would be the other operators'.
                _ if workers_are_full => return working(index).min(1.0),
                _ => run.workers,
            };
            working(index).max(self.rate(index, |totals| totals.writing) / instances as f64).min(1.0)
        };
        run.graph.operators().enumerate().map(share).collect()
    }

    /// The operator that takes the most time, if that or the workers have little to spare.
    pub fn busiest(self, run: &Run) -> Option<&Node> {
        let busy = self.busy(run);
        let (node, _) = run.graph.operators().zip(&busy).max_by(|one, other| one.1.total_cmp(other.1))?;
        (busy.iter().sum::<f64>() >= MUCH).then_some(node)
    }

    /// The operator that the sources are waiting for, if they are.
    pub fn bottleneck(self, run: &Run) -> Option<&Node> {
        self.busiest(run).filter(|_| self.backpressure(&run.graph) >= MUCH)
    }
}

/// The share of their time from which the workers count as having none to spare.
pub(super) const ALL: f64 = 0.8;
