//! Whether a stream's rows change, and how an operator takes the changes, in words.

use tailrace_core::host::Make;
use tailrace_core::{Feed, Mode, Stage, Takes};
use tailrace_engine::{ADAPTER, Graph, Node, NodeRole};

/// What the main output of a source or a processor is.
pub(super) fn given(node: &Node) -> Option<String> {
    match &node.role {
        NodeRole::Source(source) => Some(node.mode().describe(&source.output())),
        NodeRole::Processor(plan) => Some(plan.mode.describe(&plan.schema)),
        NodeRole::Sink(_) => None,
    }
}

/// What one of a processor's stages gives.
pub(super) fn of_stage(stages: &[Stage], stage: &Stage) -> String {
    let is_updating = |feed: &Feed| matches!(feed, Feed::Stage(earlier) if stages[*earlier].plan.mode.is_updating());
    match (&stage.plan.make, &stage.plan.mode) {
        // Nothing asks a stage with no state for its key, so that is not declared.
        (Make::Plain(_), Mode::Retract { key: None }) => "updating".to_owned(),
        (Make::Plain(_), Mode::Append) if stage.feeds.iter().any(is_updating) => "changes to its groups".to_owned(),
        (_, mode) => mode.describe(&stage.plan.schema),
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
