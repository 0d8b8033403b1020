//! One operator's counts at one moment.

use std::collections::BTreeMap;

use tailrace_engine::{Graph, Node};

use super::links::Link;

/// Its records, and its time in seconds.
#[derive(Clone, Default)]
pub(super) struct Totals {
    pub records_in: f64,
    pub records_out: f64,
    /// The rows of each [`Link`] into it, by name.
    received: BTreeMap<String, f64>,
    pub working: f64,
    pub writing: f64,
    pub held_back: f64,
}

impl Totals {
    /// As the engine has them. It counts the times and the links anew for each plan.
    pub fn of(node: &Node, graph: &Graph) -> Self {
        let Node { metrics, gauges, .. } = node;
        Self {
            records_in: metrics.records_in.get() as f64,
            records_out: metrics.records_out.get() as f64,
            received: Link::all_into(node, graph).iter().map(|link| (link.name.clone(), link.rows(graph))).collect(),
            working: gauges.working.read().as_secs_f64(),
            writing: gauges.writing.read().as_secs_f64(),
            held_back: gauges.held_back.read().as_secs_f64(),
        }
    }

    pub fn received(&self, link: &str) -> f64 {
        self.received.get(link).copied().unwrap_or_default()
    }

    /// Each of these with the same one of `other`.
    pub fn combined(&self, other: &Self, combine: fn(f64, f64) -> f64) -> Self {
        let links = self.received.keys().chain(other.received.keys());
        Self {
            records_in: combine(self.records_in, other.records_in),
            records_out: combine(self.records_out, other.records_out),
            received: links.map(|link| (link.clone(), combine(self.received(link), other.received(link)))).collect(),
            working: combine(self.working, other.working),
            writing: combine(self.writing, other.writing),
            held_back: combine(self.held_back, other.held_back),
        }
    }
}
