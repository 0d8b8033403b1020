//! `tailrace explain`: the plan, as text or as a Mermaid diagram. It shows no option, so it shows no secret.

use std::io::{self, Write};

use arrow::datatypes::Schema;
use clap::Args;
use tailrace_core::host::Make;
use tailrace_core::options::Period;
use tailrace_core::{Feed, Guarantee, Registry, Stage, Table, changes, schema};
use tailrace_engine::cluster::exchanges;
use tailrace_engine::{ADAPTER, Edge, Graph, MIRROR, Node, NodeRole, SourceTable, Then};

use super::console::{Console, printed};
use super::failure::Failure;
use super::mermaid::work;
use super::pipeline::PipelineArguments;
use super::{mermaid, modes};
use crate::plan::{Spread, without_adapters};

#[derive(Args)]
pub(super) struct Explain {
    #[command(flatten)]
    pipeline: PipelineArguments,
    /// Print the plan as a Mermaid flowchart.
    #[arg(long)]
    mermaid: bool,
}

impl Explain {
    pub async fn execute(self, registry: &Registry, console: &Console) -> Result<(), Failure> {
        let mut pipeline = self.pipeline.read(console)?;
        pipeline.may_connect = false;
        let planned = pipeline.plan(registry, console, |_| false, |source| source.discovery_reads_files).await?;
        if !planned.unjudged.is_empty() {
            let names = planned.unjudged.join(", ");
            console.warn(format_args!("not shown: {names}; give each source and table a `schema`"));
        }
        let lines = if self.mermaid {
            mermaid::flowchart(&without_adapters(&planned.graph))
        } else {
            text(&planned.graph, planned.spread.as_ref())
        };
        // A stage may quote its query, and a query may hold a variable.
        printed(writeln!(io::stdout(), "{}", pipeline.file.secrets().mask_message(&lines.join("\n"))))
    }
}

fn text(graph: &Graph, spread: Option<&Spread>) -> Vec<String> {
    let mut lines = vec![format!("pipeline {}, committed every {}", graph.name, Period(graph.checkpoint_interval))];
    let mut add = |title: String, facts: Vec<(String, String)>| {
        lines.extend([String::new(), title]);
        lines.extend(facts.iter().map(|(label, fact)| format!("  {label:10}  {fact}")));
    };
    if let Some(spread) = spread {
        add("cluster".to_owned(), of_cluster(graph, spread));
    }
    for table in &graph.tables {
        add(format!("{}: {} table", table.name, table.kind), of_table(table));
    }
    for (index, node) in graph.operators().enumerate().filter(|(_, node)| node.kind != ADAPTER && node.kind != MIRROR) {
        add(format!("{}: {}", node.name, node.described()), of_node(graph, index, node));
    }
    lines
}

fn fact(label: &str, fact: impl ToString) -> (String, String) {
    (label.to_owned(), fact.to_string())
}

fn columns(schema: &Schema) -> String {
    schema::describe(changes::columns(schema).fields())
}

fn promise(guarantee: &Guarantee) -> (String, String) {
    fact("guarantee", format_args!("{} ({})", guarantee.delivery, guarantee.cause))
}

fn of_cluster(graph: &Graph, spread: &Spread) -> Vec<(String, String)> {
    let Spread::Shards { count, .. } = spread else {
        return vec![fact("shared as", "a whole: each instance runs all of it, on the records that reach it")];
    };
    let cuts = graph.nodes.iter().flat_map(exchanges);
    let cuts = cuts.map(|(name, kept)| fact("exchange", format_args!("{name}: a topic, by key, then keep {kept}")));
    [fact("shared as", format_args!("{count} shards, each with its share of the partitions"))]
        .into_iter()
        .chain(cuts)
        .collect()
}

fn of_table(table: &Table) -> Vec<(String, String)> {
    let held = if table.plan.lookup.is_some() { "asked by key, and cached" } else { "held in memory" };
    let follows = if table.plan.version.is_some() { ", and follows changes while the input is live" } else { "" };
    let refresh = table.refresh.map_or(follows.to_owned(), |time| format!(", read again after {}", Period(time)));
    vec![fact("columns", columns(&table.schema)), fact("rows", format_args!("{held}{refresh}"))]
}

fn of_node(graph: &Graph, index: usize, node: &Node) -> Vec<(String, String)> {
    let mut facts = Vec::new();
    if !node.inputs.is_empty() {
        facts.push(fact("reads", Vec::from_iter(node.inputs.iter().map(|edge| stream(graph, edge))).join(", ")));
    }
    facts.extend(modes::taken(graph, node, 0).map(|form| fact("takes", form)));
    let prepared = modes::adapter(graph, node).and_then(Node::processor).map(|plan| plan.stateful_stages());
    facts.extend(prepared.into_iter().flatten().map(|stage| fact("state", work(stage))));
    match &node.role {
        NodeRole::Source(source) if !node.tables.is_empty() => {
            let tables = node.tables.iter().map(|SourceTable { name, source }| {
                format!("{name} ({}): {}", columns(&source.output()), source.plan.mode.describe(&source.output()))
            });
            facts.extend(tables.map(|table| fact("table", table)).chain([promise(&source.plan.guarantee)]));
        }
        NodeRole::Source(source) => {
            facts.push(fact("columns", columns(&source.output()) + if source.inferred { " (inferred)" } else { "" }));
            if let Some(read) = graph.columns_read(index, 0).filter(|_| source.plan.reader.is_some()) {
                let unread = source.schema.fields().iter().enumerate().filter(|(column, _)| !read.contains(column));
                let unread: Vec<_> = unread.map(|(_, field)| field.name().as_str()).collect();
                facts.extend((!unread.is_empty()).then(|| fact("not needed", unread.join(", "))));
            }
            facts.push(promise(&source.plan.guarantee));
        }
        NodeRole::Processor(plan) => {
            match &plan.make {
                Make::Staged(stages) => facts.extend(stages.iter().enumerate().map(|(number, stage)| {
                    let work = format!("{} → {}", feeds(graph, node, stage), work(&stage.plan));
                    let work = format!("{work} → {}", modes::of_stage(stages, stage));
                    fact(&format!("stage {}", number + 1), work)
                })),
                Make::Plain(_) if plan.steps.is_empty() && plan.keys.is_empty() => {}
                _ => facts.push(fact("does", work(plan))),
            }
            facts.extend(plan.views.iter().map(|view| fact("looks up", view.table())));
            facts.push(fact("columns", columns(&plan.schema)));
            let further = plan.streams.iter().map(|(name, schema)| format!("{name}: {}", columns(schema)));
            facts.extend(further.map(|stream| fact("stream", stream)));
        }
        NodeRole::Sink(sink) => facts.push(promise(&sink.plan.guarantee)),
    }
    facts.extend(modes::given(node).filter(|_| node.tables.is_empty()).map(|mode| fact("rows", mode)));
    if let Some(time) = &node.event_time {
        let delay = time.max_delay.map_or("in any order".to_owned(), |delay| format!("up to {} late", Period(delay)));
        facts.push(fact("event time", format_args!("{}, {delay}", time.column)));
    }
    if node.on_error.written {
        let then = match node.on_error.then {
            Then::Skip => "skip",
            Then::Stop => "stop",
            Then::Nack => "nack",
            _ => "dead_letter",
        };
        facts.push(fact("on_error", format_args!("{} retries, then {then}", node.on_error.retries)));
    }
    facts
}

/// What the user calls the stream on an edge. From an adapter, that is the adapter's input.
fn stream(graph: &Graph, edge: &Edge) -> String {
    match &graph.nodes[edge.node] {
        from if from.kind == ADAPTER => Vec::from_iter(from.inputs.iter().map(|it| graph.stream_name(it))).join(", "),
        _ => graph.stream_name(edge),
    }
}

fn feeds(graph: &Graph, node: &Node, stage: &Stage) -> String {
    let names = stage.feeds.iter().flat_map(|feed| match feed {
        Feed::Stage(earlier) => vec![format!("stage {}", earlier + 1)],
        _ => {
            let edges = node.inputs.iter().filter(|edge| *feed == Feed::Port(edge.port));
            edges.map(|edge| stream(graph, edge)).collect()
        }
    });
    names.collect::<Vec<_>>().join(", ")
}
