//! The metrics of the rows that pass through a node.

use tailrace_core::changes;

use crate::lineage::Traced;
use crate::watermark::WatermarkAdvance;
use crate::{Edge, Graph, Node};

/// An operator with an adapter, or with a key in a cluster, is several nodes, and rows between those are not counted again.
pub fn count_in(graph: &Graph, node: &Node, inputs: &[(&Edge, &Traced)]) {
    let outer = inputs.iter().filter(|(edge, _)| graph.nodes[edge.node].operator() != node.operator());
    node.metrics.records_in.add(outer.map(|(_, input)| input.rows.num_rows()).sum());
}

/// Each of `made` comes with its stream.
pub fn count_out(node: &Node, made: &[(usize, Traced)], advance: Option<WatermarkAdvance>) {
    // The row that clears a table is no record.
    let made = made.iter().filter(|(_, made)| node.source().is_none() || changes::weights(&made.rows) != Some(&[0]));
    node.metrics.records_out.add(made.clone().map(|(_, made)| made.rows.num_rows()).sum());
    made.for_each(|(stream, made)| node.gauges.count_out(*stream, made.rows.num_rows()));
    advance.and_then(|advance| advance.watermarks).into_iter().for_each(|(_, after)| node.gauges.reach(after));
}
