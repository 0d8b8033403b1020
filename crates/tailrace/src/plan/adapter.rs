//! The node before an operator that takes an updating stream in another form: as a changelog, by key, or whole.

use arrow::datatypes::SchemaRef;
use tailrace_changes::Upstream;
use tailrace_core::host::{Opaque, only_appends};
use tailrace_core::{Mode, PlanError, ProcessorPlan, SinkTable, Takes};
use tailrace_engine::{ADAPTER, Edge, Node, NodeRole};

/// The stream that an adapter reads.
pub(super) struct Stream<'a> {
    /// The columns of its batches.
    pub batches: SchemaRef,
    pub mode: &'a Mode,
    pub upstream: Upstream,
    /// It comes straight from a mirror, which gives each key at most once a commit.
    pub is_mirrored: bool,
}

/// What turns a stream into what a sink takes for one of its tables, if it needs that.
pub(super) fn for_sink(table: &SinkTable, stream: &Stream<'_>) -> Result<Option<ProcessorPlan>, PlanError> {
    let Stream { batches, mode, upstream, is_mirrored } = stream;
    match (table.takes, &table.key) {
        _ if !mode.is_updating() => Ok(None),
        (Takes::ChangesByRow, _) if *is_mirrored && mode.key().is_none() => Ok(None),
        (Takes::ChangesByKey, Some(key))
            if *is_mirrored && mode.key() == Some(key) && *upstream != Upstream::Cluster =>
        {
            Ok(None)
        }
        (Takes::ChangesByKey, Some(key)) => tailrace_changes::by_key(batches, mode, key, *upstream).map(Some),
        (Takes::EachResult | Takes::LastResult, _) => {
            tailrace_changes::result(batches, mode, table.takes == Takes::LastResult, *upstream).map(Some)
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

/// Adds `node`, and before it its adapters, each of which takes over the inputs of a port and counts as part of it.
pub(super) fn add(nodes: &mut Vec<Node>, mut node: Node, adapters: impl IntoIterator<Item = (usize, ProcessorPlan)>) {
    for (port, plan) in adapters {
        let inputs =
            node.inputs.extract_if(.., |edge| edge.port == port).map(|edge| Edge { port: 0, ..edge }).collect();
        let table = node.sink().and_then(|sink| sink.plan.tables.get(port)?.name.as_ref());
        let name = table.map_or_else(|| node.name.clone(), |table| super::sink::part_name(&node.name, table));
        let adapter = Node::new(format!("{name}.{ADAPTER}"), ADAPTER, inputs, NodeRole::Processor(plan.into_inner()));
        node.inputs.push(Edge { node: nodes.len(), stream: 0, port });
        let (metrics, gauges) = (node.metrics.of_inner_step().into(), node.gauges.clone());
        nodes.push(Node { on_error: node.on_error.clone(), metrics, gauges, ..adapter });
    }
    nodes.push(node);
}
