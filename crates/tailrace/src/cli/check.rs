//! `tailrace check`: all that can be said of a pipeline without a child or a write, and by default without a socket.

use std::io::{self, Write};

use clap::Args;
use tailrace_core::{Guarantee, Registry, schema};
use tailrace_engine::{Graph, Node, NodeRole, SinkNode};
use tokio::time::timeout;

use super::console::{Console, printed};
use super::failure::Failure;
use super::modes;
use super::pipeline::{PipelineArguments, can_be_sampled};
use super::probes::{PATIENCE, Probes};
use crate::plan::{Planned, Spread, without_adapters};
use crate::store;
use crate::testing::check_cases;

#[derive(Args)]
pub(super) struct Check {
    #[command(flatten)]
    pipeline: PipelineArguments,
    /// Also try each service once, changing nothing
    #[arg(long)]
    connect: bool,
}

impl Check {
    pub async fn execute(self, registry: &Registry, console: &Console) -> Result<(), Failure> {
        let mut pipeline = self.pipeline.read(console)?;
        pipeline.may_connect = false;
        let mut planned = pipeline.plan(registry, console, |_| false, |source| source.discovery_reads_files).await?;
        let file = &pipeline.file;
        check_cases(&pipeline.settings, &file.to_value()).map_err(|error| Failure::Mistake(file.show(error)))?;
        let mut probes = Probes::default();
        probes.add_sources(&pipeline.undeclared(registry)?);
        probes.add_graph(&planned.graph);
        if let Some(Spread::Shards { brokers, .. }) = &planned.spread {
            probes.add_cluster(*brokers.clone());
        }
        if let Some(url) = store::url(&pipeline.state) {
            probes.add_state(url);
        }
        if self.connect {
            probes.try_all().await;
        }
        if self.connect && !planned.unjudged.is_empty() && probes.failures().is_empty() {
            // The services may tell the columns, and with those there may be further operators to try.
            pipeline.may_connect = true;
            if let Ok(whole) = timeout(PATIENCE, pipeline.plan(registry, console, |_| false, can_be_sampled)).await {
                planned = whole?;
                probes.add_graph(&planned.graph);
                probes.try_all().await;
            }
        }

        let mut out = Vec::new();
        printed(report(&planned, &mut out).and_then(|()| self.report_services(&planned, &probes, &mut out)))?;
        let shown = pipeline.file.secrets().mask_message(&String::from_utf8_lossy(&out));
        printed(io::stdout().write_all(shown.as_bytes()))?;
        match probes.failures() {
            failures if failures.is_empty() => Ok(()),
            failures => Err(Failure::Running(failures.join("\n"))),
        }
    }

    fn report_services(&self, planned: &Planned, probes: &Probes, out: &mut impl Write) -> io::Result<()> {
        let ends = planned.graph.operators().filter(|node| !matches!(node.role, NodeRole::Processor(_)));
        let names = ends.map(Node::operator).chain(planned.graph.tables.iter().map(|table| &*table.name));
        let lists = [
            ("not tried", probes.untried(), "; `check --connect` tries each service once"),
            ("connected", probes.answered(), ""),
            ("no service to try", names.filter(|name| self.connect && !probes.has(name)).collect(), ""),
        ];
        let mut lists = lists.iter().filter(|(_, names, _)| !names.is_empty());
        lists.try_for_each(|(label, names, note)| writeln!(out, "{label}: {}{note}", names.join(", ")))
    }
}

/// A promise, and the operator that makes it.
type Promise<'a> = (&'a Guarantee, &'a str);

fn report(planned: &Planned, out: &mut impl Write) -> io::Result<()> {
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
