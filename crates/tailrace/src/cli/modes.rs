//! Whether a stream's rows change, and how an operator takes the changes, in words.

use tailrace_core::Takes;
use tailrace_engine::{ADAPTER, Graph, Node, NodeRole};

/// What the main output of a source or a processor is.
pub(super) fn given(node: &Node) -> Option<String> {
    match &node.role {
        NodeRole::Source(source) => Some(node.mode().describe(&source.output())),
        NodeRole::Processor(plan) => Some(plan.mode.describe(&plan.schema)),
        NodeRole::Sink(_) => None,
    }
}

/// The node that prepares an operator's input for it, if it has one.
pub(super) fn adapter<'a>(graph: &'a Graph, node: &Node) -> Option<&'a Node> {
    node.inputs.iter().map(|edge| &graph.nodes[edge.node]).find(|from| from.kind == ADAPTER)
}

/// The form in which an operator with an adapter gets its input.
pub(super) fn taken(graph: &Graph, node: &Node) -> Option<String> {
    let Some(sink) = node.sink().filter(|_| adapter(graph, node).is_some_and(|it| it.mode().is_updating())) else {
        return adapter(graph, node).map(|_| "the changelog".to_owned());
    };
    let key = Vec::from_iter(sink.plan.key.iter().flatten().map(|column| sink.schema.field(*column).name().as_str()));
    Some(match sink.plan.takes {
        Takes::ChangesByKey if key.is_empty() => "the changes of its one row".to_owned(),
        Takes::ChangesByKey => format!("the changes, by ({})", key.join(", ")),
        _ => "the whole result, whenever it changes".to_owned(),
    })
}
