//! The node after a source whose tables may be cleared, which its readers read in its place.

use std::sync::Arc;

use arrow::datatypes::Schema;
use tailrace_changes::{Keeps, Mirrored};
use tailrace_core::host::Opaque;
use tailrace_core::{PlanError, changes, schema};
use tailrace_engine::{Edge, Graph, MIRROR, Node, NodeRole, SourceNode};

/// What a source's mirror keeps of its rows, if it has one.
pub(super) fn keeps(source: &SourceNode) -> Option<Keeps> {
    match &source.plan {
        plan if !plan.mode.is_updating() => None,
        // Its format gives the changes.
        plan if plan.find_mode.is_none() => Some(Keeps::Rows),
        plan => plan.clears.then_some(Keeps::Keys),
    }
}

/// Adds a source, and any mirror, which counts as part of it.
pub(super) fn add(nodes: &mut Vec<Node>, source: Node) -> Result<(), PlanError> {
    let (index, role) = (nodes.len(), role(&source, |_| None)?);
    let mirror = role.map(|role| {
        let inputs = (0..source.tables.len().max(1)).map(|stream| Edge { node: index, stream, port: stream });
        let mirror = Node::new(format!("{}.{MIRROR}", source.name), MIRROR, inputs.collect(), role);
        let (metrics, on_error) = (source.metrics.of_inner_step().into(), source.on_error.clone());
        Node { on_error, metrics, tables: source.tables.clone(), ..mirror }
    });
    nodes.extend([source].into_iter().chain(mirror));
    Ok(())
}

/// Has each mirror keep only the columns that its readers look at, so that the source decodes no others.
pub(super) fn prune(graph: &mut Graph) -> Result<(), PlanError> {
    for index in 0..graph.nodes.len() {
        if graph.nodes[index].kind == MIRROR
            && let Some(role) = role(&graph.nodes[index - 1], |stream| graph.columns_read(index, stream))?
        {
            graph.nodes[index].role = role;
        }
    }
    Ok(())
}

fn role(node: &Node, read: impl Fn(usize) -> Option<Vec<usize>>) -> Result<Option<NodeRole>, PlanError> {
    let Some(keeps) = node.source().and_then(keeps) else { return Ok(None) };
    let tables = (0..node.tables.len().max(1)).filter_map(|stream| {
        let source = node.source_of(stream)?;
        let (key, columns) = (source.plan.mode.key(), changes::columns(&source.output()));
        let fields = columns.fields().iter().enumerate();
        let fields =
            fields.map(|(at, field)| field.as_ref().clone().with_nullable(!key.is_some_and(|key| key.contains(&at))));
        let mut columns = Arc::new(Schema::new_with_metadata(Vec::from_iter(fields), columns.metadata().clone()));
        if let Some((read, key)) = read(stream).zip(key) {
            columns = schema::pruned(&columns, &[&read[..], key].concat());
        }
        let name = node.tables.get(stream).map_or_else(String::new, |table| serde_json::json!(table.name).to_string());
        Some(Mirrored { name, columns, key: key.map(<[usize]>::to_vec), keeps })
    });
    Ok(Some(NodeRole::Processor(tailrace_changes::mirror(tables.collect())?.into_inner())))
}
