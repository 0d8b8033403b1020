//! The node before an operator that takes an updating stream in another form: as a changelog, by key, or whole.

use arrow::datatypes::SchemaRef;
use tailrace_core::host::{Opaque, PlannedSink, only_appends};
use tailrace_core::{Mode, PlanError, ProcessorPlan, Takes};
use tailrace_engine::{ADAPTER, Edge, Graph, Node, NodeRole};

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

/// What a processor that did not ask for changes says of an updating input.
pub(crate) const NEEDS_APPENDS: &str =
    "its input is updating, so rows change and go, but it takes only append-only rows";

/// A processor's mistake. It has other ways on from an updating input than a sink has.
pub(super) fn in_processor(error: PlanError) -> PlanError {
    if error.message != only_appends().message {
        return error;
    }
    let hint = "add `changelog: true` to get each change as a row, with a first column `op` of `insert` or `delete`";
    PlanError::new(NEEDS_APPENDS).hint(hint).at("input")
}

/// Adds `node`, and before it any adapter, which takes over the inputs of its port and counts as part of it.
pub(super) fn add(nodes: &mut Vec<Node>, mut node: Node, adapter: Option<(usize, ProcessorPlan)>) {
    if let Some((port, plan)) = adapter {
        let inputs = node.inputs.extract_if(.., |edge| edge.port == port).map(|edge| Edge { port: 0, ..edge });
        let name = format!("{}.{ADAPTER}", node.name);
        let adapter = Node::new(name, ADAPTER, inputs.collect(), NodeRole::Processor(plan.into_inner()));
        node.inputs.push(Edge { node: nodes.len(), stream: 0, port });
        let (metrics, gauges) = (node.metrics.of_inner_step().into(), node.gauges.clone());
        nodes.push(Node { on_error: node.on_error.clone(), metrics, gauges, ..adapter });
    }
    nodes.push(node);
}

/// The graph as its user wrote it, to show and not to run. Each operator reads what its adapter does.
pub(crate) fn without_adapters(graph: &Graph) -> Graph {
    let is_shown = |node: &&Node| node.kind != ADAPTER;
    let moved = |edge: Edge| Edge { node: graph.nodes[..edge.node].iter().filter(is_shown).count(), ..edge };
    let inputs = |edge: &Edge| match &graph.nodes[edge.node] {
        from if is_shown(&from) => vec![moved(*edge)],
        adapter => adapter.inputs.iter().map(|outer| moved(Edge { port: edge.port, ..*outer })).collect(),
    };
    let shown = |node: &Node| Node { inputs: node.inputs.iter().flat_map(inputs).collect(), ..node.clone() };
    Graph { nodes: graph.nodes.iter().filter(is_shown).map(shown).collect(), ..graph.clone() }
}
