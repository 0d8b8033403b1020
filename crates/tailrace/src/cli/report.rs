//! What `tailrace check` prints of a plan: each stream's mode, and each sink's columns and guarantee.

use std::io::{self, Write};

use tailrace_core::{Guarantee, schema};
use tailrace_engine::{Graph, Node, NodeRole, SinkNode};

use super::modes;
use crate::plan::{Planned, without_adapters};

/// A promise, and the operator that makes it.
type Promise<'a> = (&'a Guarantee, &'a str);

pub(super) fn report(planned: &Planned, out: &mut impl Write) -> io::Result<()> {
    report_streams(&without_adapters(&planned.graph), out)?;
    // For each node, the weakest promise on the way to it. Of equals, the one nearest the sink is named.
    let mut weakest: Vec<Option<Promise<'_>>> = Vec::new();
    for node in planned.graph.nodes.iter().chain(&planned.graph.dead_letters) {
        let own = match &node.role {
            NodeRole::Source(source) => Some(&source.plan.guarantee),
            NodeRole::Sink(sink) => Some(&sink.plan.guarantee),
            NodeRole::Processor(_) => None,
        };
        // Dead letters have no edges, and may come from anywhere.
        let upstream: Vec<_> = match &node.role {
            NodeRole::Sink(_) if node.inputs.is_empty() => {
                let sources = planned.graph.nodes.iter().zip(&weakest).filter(|(node, _)| node.inputs.is_empty());
                sources.filter_map(|(_, promise)| *promise).collect()
            }
            _ => node.inputs.iter().filter_map(|edge| weakest[edge.node]).collect(),
        };
        let own = own.map(|guarantee| (guarantee, node.operator()));
        let promise = own.into_iter().chain(upstream).min_by_key(|(guarantee, _)| guarantee.delivery);
        if let (NodeRole::Sink(sink), Some(promise)) = (&node.role, promise) {
            report_sink(&planned.graph, node, sink, promise, out)?;
        }
        weakest.push(promise);
    }
    if planned.spread.is_some() && planned.graph.nodes.iter().any(|node| node.mode().is_updating()) {
        writeln!(
            out,
            "in a cluster, updating results become exact once the input rests, since shards commit separately"
        )?;
    }
    if !planned.unjudged.is_empty() {
        writeln!(out, "not judged: {}", planned.unjudged.join(", "))?;
        writeln!(
            out,
            "  their columns depend on input that `check` does not read; give each source and table a `schema`, or use `--connect`"
        )?;
    }
    out.flush()
}

fn report_streams(graph: &Graph, out: &mut impl Write) -> io::Result<()> {
    let mut streams = graph.nodes.iter().filter_map(|node| Some((node, modes::given(node)?)));
    streams.try_for_each(|(node, mode)| writeln!(out, "{} ({}): {mode}", node.name, node.kind))
}

fn report_sink(
    graph: &Graph,
    node: &Node,
    sink: &SinkNode,
    (guarantee, by): Promise<'_>,
    out: &mut impl Write,
) -> io::Result<()> {
    let table_of = |node: &Node| {
        let from = modes::adapter(graph, node).unwrap_or(node).inputs.first()?;
        Some(graph.nodes[from.node].tables.get(from.stream)?.name.clone()).filter(|_| node.name != node.operator())
    };
    let name = table_of(node).map_or_else(|| node.name.clone(), |table| format!("{} for {table}", node.operator()));
    writeln!(out, "{name} ({}): {} ({by}: {})", node.kind, guarantee.delivery, guarantee.cause)?;
    for (port, table) in sink.tables().iter().enumerate() {
        table.name.iter().try_for_each(|name| writeln!(out, " {name}"))?;
        if let Some(form) = modes::taken(graph, node, port) {
            writeln!(out, "  takes {form}")?;
        }
        let fields = table.columns.fields();
        let width = fields.iter().map(|field| field.name().chars().count()).max().unwrap_or(0);
        for field in fields {
            let required = if field.is_nullable() { "" } else { " not null" };
            writeln!(out, "  {:width$}  {}{required}", field.name(), schema::type_name(field.data_type()))?;
        }
    }
    Ok(())
}
