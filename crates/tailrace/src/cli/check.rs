//! `tailrace check`: all that can be said of a pipeline without a socket, a child or a write.

use std::io::{self, Write};

use clap::Args;
use tailrace_core::{Guarantee, Registry, schema};
use tailrace_engine::{Node, NodeRole, SinkNode};

use super::Failure;
use super::console::{Console, printed};
use super::pipeline::PipelineArguments;
use crate::plan::Planned;

#[derive(Args)]
pub(super) struct Check {
    #[command(flatten)]
    pipeline: PipelineArguments,
}

impl Check {
    pub async fn execute(self, registry: &Registry, console: &Console) -> Result<(), Failure> {
        let mut pipeline = self.pipeline.read(console)?;
        pipeline.may_connect = false;
        let planned = pipeline.plan(registry, console, |_| false, |source| source.discovery_reads_files).await?;
        printed(report(&planned, &mut io::stdout().lock()))
    }
}

/// A promise, and the operator that makes it.
type Promise<'a> = (&'a Guarantee, &'a str);

fn report(planned: &Planned, out: &mut impl Write) -> io::Result<()> {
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
        let own = own.map(|guarantee| (guarantee, node.name.as_str()));
        let promise = own.into_iter().chain(upstream).min_by_key(|(guarantee, _)| guarantee.delivery);
        if let (NodeRole::Sink(sink), Some(promise)) = (&node.role, promise) {
            report_sink(node, sink, promise, out)?;
        }
        weakest.push(promise);
    }
    if !planned.unjudged.is_empty() {
        writeln!(out, "not judged: {}", planned.unjudged.join(", "))?;
        writeln!(
            out,
            "  their columns depend on input that `check` does not read; give each source and table a `schema`"
        )?;
    }
    out.flush()
}

fn report_sink(node: &Node, sink: &SinkNode, (guarantee, by): Promise<'_>, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "{} ({}): {} ({by}: {})", node.name, node.kind, guarantee.delivery, guarantee.cause)?;
    let fields = sink.schema.fields();
    let width = fields.iter().map(|field| field.name().chars().count()).max().unwrap_or(0);
    fields.iter().try_for_each(|field| {
        let required = if field.is_nullable() { "" } else { " not null" };
        writeln!(out, "  {:width$}  {}{required}", field.name(), schema::type_name(field.data_type()))
    })
}
