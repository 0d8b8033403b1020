//! The edges that the page draws. All the tables that an operator reads of one source are one.

use std::collections::{BTreeMap, BTreeSet};

use tailrace_engine::{Graph, Node};

/// What an operator reads of another.
pub(super) struct Link {
    /// The index of the other.
    pub from: usize,
    pub streams: BTreeSet<usize>,
    /// It stays the same when the pipeline is planned again with other tables.
    pub name: String,
    /// Such as `rejected`, `orders` or `12 tables`. The main stream has none.
    pub label: Option<String>,
}

impl Link {
    pub fn all_into(node: &Node, graph: &Graph) -> Vec<Self> {
        let (mut links, mut tables) = (Vec::new(), BTreeMap::<usize, BTreeSet<usize>>::new());
        for edge in &node.inputs {
            if graph.nodes[edge.node].tables.is_empty() {
                let name = graph.stream_name(edge);
                let label = name.split_once('.').map(|(_, stream)| stream.to_owned());
                links.push(Self { from: edge.node, streams: [edge.stream].into(), name, label });
            } else {
                tables.entry(edge.node).or_default().insert(edge.stream);
            }
        }
        links.extend(tables.into_iter().map(|(from, streams)| {
            let source = &graph.nodes[from];
            let label = match streams.first() {
                Some(only) if streams.len() == 1 => source.tables[*only].name.table.clone(),
                _ => format!("{} tables", streams.len()),
            };
            Self { from, streams, name: source.name.clone(), label: Some(label) }
        }));
        links
    }

    /// The rows that have passed it, counted from any number.
    pub fn rows(&self, graph: &Graph) -> f64 {
        let Node { metrics, gauges, .. } = &graph.nodes[self.from];
        let further = gauges.further_out.lock();
        let of_stream = |stream: &usize| match stream.checked_sub(1) {
            None => metrics.records_out.get() as f64 - further.iter().sum::<u64>() as f64,
            Some(index) => further.get(index).map_or(0.0, |rows| *rows as f64),
        };
        self.streams.iter().map(of_stream).sum()
    }
}
