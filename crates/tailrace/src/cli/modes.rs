//! Whether a stream's rows change, and how an operator takes the changes, in words.

use tailrace_core::host::Make;
use tailrace_core::{Feed, Mode, Stage, Takes};
use tailrace_engine::{ADAPTER, Graph, Node, NodeRole, SourceTable};

/// What the main output of a source or a processor is.
pub(super) fn given(node: &Node) -> Option<String> {
    match &node.role {
        NodeRole::Source(_) if !node.tables.is_empty() => {
            let tables = node.tables.iter().map(|SourceTable { name, source }| {
                format!("\n  {name}: {}", source.plan.mode.describe(&source.output()))
            });
            Some(format!("an output for each table{}", String::from_iter(tables)))
        }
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

/// The form in which an operator gets the input of a port, if that is updating or a changelog.
pub(super) fn taken(graph: &Graph, node: &Node, port: usize) -> Option<String> {
    let edge = node.inputs.iter().find(|edge| node.sink().is_some() && edge.port == port);
    let Some(sink) = node.sink().filter(|_| edge.is_some_and(|edge| graph.mode(edge).is_updating())) else {
        return adapter(graph, node).map(|_| "the changelog".to_owned());
    };
    let table = &sink.tables()[port];
    let key = Vec::from_iter(table.key.iter().flatten().map(|column| table.columns.field(*column).name().as_str()));
    Some(match table.takes {
        Takes::ChangesByKey if key.is_empty() => "the changes of its one row".to_owned(),
        Takes::ChangesByKey => format!("the changes, by ({})", key.join(", ")),
        Takes::ChangesByRow => "the changes, by whole rows".to_owned(),
        _ => "the whole result, whenever it changes".to_owned(),
    })
}
