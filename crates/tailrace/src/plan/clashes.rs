//! Operators that are each right, and cannot be in one pipeline.

use std::collections::BTreeMap;

use tailrace_core::PlanError;
use tailrace_engine::{Graph, Node, NodeRole, Then};

use super::limits::DEAD_LETTERS;

pub(super) fn check(graph: &Graph) -> Result<(), PlanError> {
    check_nacks(graph)?;
    let mut claimed = BTreeMap::new();
    for node in graph.operators() {
        let claims = match &node.role {
            NodeRole::Source(source) => source.plan.claim.as_slice(),
            NodeRole::Sink(sink) => &sink.plan.claims,
            NodeRole::Processor(_) => continue,
        };
        let mut taken = claims.iter().filter_map(|claim| Some((claim, claimed.insert(claim, node.operator())?)));
        if let Some((claim, first)) = taken.find(|(_, first)| *first != node.operator()) {
            let error = PlanError::new(format_args!("`{first}` and `{}` both use {claim}", node.operator()));
            return Err(in_node(error.hint("keep one: a stream can have many readers, and a sink many inputs"), node));
        }
        let Some(written) = node.sink().and_then(|sink| sink.plan.written_file.as_ref()) else { continue };
        for (_, reader, source) in graph.sources() {
            if source.plan.reads_file.as_ref().is_some_and(|reads| reads(written)) {
                let error = PlanError::new(format_args!("`{}` would read what `{}` writes", reader.name, node.name));
                return Err(in_node(
                    error.hint("write elsewhere, or add this to the source's `exclude`").at("path"),
                    node,
                ));
            }
        }
    }
    Ok(())
}

/// `then: nack` needs a message behind each row, and a source that can be told of it.
fn check_nacks(graph: &Graph) -> Result<(), PlanError> {
    for (index, node) in graph.nodes.iter().enumerate().filter(|(_, node)| node.on_error.then == Then::Nack) {
        for other in graph.upstream(index).into_iter().map(|other| &graph.nodes[other]) {
            let why = match &other.role {
                NodeRole::Source(source) if !source.can_be_told() => "cannot be told that a message failed",
                _ if other.detaches() => "holds rows back, so what follows it comes from no one message",
                _ => continue,
            };
            let error = PlanError::new(format_args!(
                "`nack` cannot work here: the {} `{}` {why}",
                other.described(),
                other.name
            ));
            return Err(in_node(
                error.hint("use `dead_letter`, which keeps the record").at("then").at("on_error"),
                node,
            ));
        }
    }
    Ok(())
}

/// Puts the path of `node` before that of `error`.
pub(super) fn in_node(error: PlanError, node: &Node) -> PlanError {
    let error = error.at(node.operator());
    match node.role {
        _ if node.name == DEAD_LETTERS => error,
        NodeRole::Source(_) => error.at("sources"),
        NodeRole::Processor(_) => error.at("processors"),
        NodeRole::Sink(_) => error.at("sinks"),
    }
}
