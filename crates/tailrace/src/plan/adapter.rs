//! The node before an operator that takes an updating stream in another form: as a changelog, by key, or whole.

use arrow::datatypes::SchemaRef;
use tailrace_core::host::{Opaque, PlannedSink, only_appends};
use tailrace_core::{Mode, PlanError, ProcessorPlan, Takes};
use tailrace_engine::{ADAPTER, Edge, Node, NodeRole};

/// What turns a stream with these batches into what a sink takes, if it needs that.
pub(super) fn for_sink(
    sink: &PlannedSink,
    (schema, mode): (&SchemaRef, &Mode),
    is_cluster: bool,
) -> Result<Option<ProcessorPlan>, PlanError> {
    match (sink.takes, &sink.key) {
        _ if !mode.is_updating() => Ok(None),
        (Takes::ChangesByKey, Some(key)) => tailrace_changes::by_key(schema, mode, key, is_cluster).map(Some),
        (Takes::EachResult | Takes::LastResult, _) => {
            tailrace_changes::result(schema, mode, sink.takes == Takes::LastResult).map(Some)
        }
        _ => Err(only_appends()),
    }
}

/// Adds `node`, and before it any adapter, which takes over the inputs of its port.
pub(super) fn add(nodes: &mut Vec<Node>, mut node: Node, adapter: Option<(usize, ProcessorPlan)>) {
    if let Some((port, plan)) = adapter {
        let inputs = node.inputs.extract_if(.., |edge| edge.port == port).map(|edge| Edge { port: 0, ..edge });
        let name = format!("{}.{ADAPTER}", node.name);
        let adapter = Node::new(name, ADAPTER, inputs.collect(), NodeRole::Processor(plan.into_inner()));
        node.inputs.push(Edge { node: nodes.len(), stream: 0, port });
        nodes.push(Node { on_error: node.on_error.clone(), ..adapter });
    }
    nodes.push(node);
}
