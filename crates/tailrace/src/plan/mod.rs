//! The planner: a tree of plain values in, a [`Graph`] out, and no I/O.
//!
//! It works in two steps, because a source's columns may have to be found in its input or in state. A [`Draft`] names
//! the sources in that position, the caller finds what it can, and [`Draft::plan`] judges all that those columns allow.

mod adapter;
pub(crate) mod case;
mod clashes;
mod cluster;
mod event_time;
mod function;
mod limits;
mod mirror;
mod operator;
mod retention;
mod settings;
mod shown;
mod sink;
mod source;
mod table;
#[cfg(test)]
mod tests;
mod wiring;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use serde_json::Value;
use tailrace_core::function::NamedFunction;
use tailrace_core::host::{Opaque, PlannedSource, Streams};
use tailrace_core::options::Period;
use tailrace_core::{PlanError, Planning, ProcessorPlan, Registry, SinkPlan, evolution};
use tailrace_engine::{DeadLetter, Graph, Node, NodeRole, SinkNode};

pub(crate) use adapter::NEEDS_APPENDS;
pub(crate) use cluster::Spread;
use limits::DEAD_LETTERS;
use limits::positive;
pub(crate) use operator::shared_options;
use operator::{DeadLetterOptions, OnLate, ProcessorOptions, Written};
use retention::Retention;
pub(crate) use settings::Settings;
pub(crate) use shown::without_adapters;
use sink::Part;
use source::Source;
use table::TableDraft;
use wiring::{Obstacle, PartialGraph, Wiring};

/// Columns that were found from the input, by source or table.
pub(crate) type Found = BTreeMap<String, SchemaRef>;

/// A pipeline whose sources and tables are planned.
pub(crate) struct Draft<'a> {
    registry: &'a Registry,
    settings: &'a Settings,
    name: &'a str,
    folder: &'a Path,
    sources: Vec<Source>,
    tables: Vec<TableDraft>,
    functions: Vec<NamedFunction>,
}

/// A pipeline, as far as it could be planned.
pub(crate) struct Planned {
    /// It may run only if nothing is `unjudged`.
    pub graph: Graph,
    /// The operators that are not in the graph, because they depend on columns that are unknown.
    pub unjudged: Vec<String>,
    /// How its cluster shares it, if it has one.
    pub spread: Option<Spread>,
    /// The columns that it was planned with.
    pub found: Found,
}

impl<'a> Draft<'a> {
    /// Relative paths start from `folder`.
    pub fn new(
        registry: &'a Registry,
        settings: &'a Settings,
        name: &'a str,
        folder: &'a Path,
    ) -> Result<Self, PlanError> {
        let sources = settings.sources.iter().map(|(name, options)| {
            Source::plan(name, options, registry, folder).map_err(|error| error.at(name).at("sources"))
        });
        let tables = settings.tables.iter().map(|(name, options)| {
            TableDraft::plan(name, options, registry, folder).map_err(|error| error.at(name).at("tables"))
        });
        let (sources, tables) = (sources.collect::<Result<_, _>>()?, tables.collect::<Result<_, _>>()?);
        let functions =
            function::plan_all(&settings.functions, registry, folder).map_err(|error| error.at("functions"))?;
        Ok(Self { registry, settings, name, folder, sources, tables, functions })
    }

    pub fn sources(&self) -> impl Iterator<Item = (&str, &PlannedSource)> {
        self.sources.iter().map(|source| (source.written.name.as_str(), &source.plan))
    }

    /// The sources and tables whose columns depend on their input.
    pub fn undeclared(&self) -> impl Iterator<Item = (&str, &PlannedSource)> {
        let undeclared = self.sources.iter().filter(|source| source.declared.is_none());
        let tables = self.tables.iter().filter(|table| table.declared.is_none());
        let tables = tables.map(|table| (table.written.name.as_str(), &table.plan.source));
        undeclared.map(|source| (source.written.name.as_str(), &source.plan)).chain(tables)
    }

    pub fn plan(&self, found: &Found) -> Result<Planned, PlanError> {
        // `select *` goes on giving a dropped column, as null. Whatever names it would get wrong answers.
        let live =
            Found::from_iter(found.iter().map(|(name, columns)| (name.clone(), evolution::without_dropped(columns))));
        if live.values().zip(found.values()).any(|(live, all)| live.fields() != all.fields()) {
            self.plan_all(&live)?;
        }
        self.plan_all(found)
    }

    fn plan_all(&self, found: &Found) -> Result<Planned, PlanError> {
        let mut progress = PartialGraph { functions: self.functions.clone(), ..PartialGraph::default() };
        for source in &self.sources {
            let name = &source.written.name;
            match source.node(found.get(name)).map_err(|error| error.at(name).at("sources"))? {
                Some(node) => mirror::add(&mut progress.nodes, node).map_err(|error| error.at(name).at("sources"))?,
                None => progress.unjudged.push(name.clone()),
            }
        }
        for table in &self.tables {
            let name = &table.written.name;
            match table.table(found.get(name)).map_err(|error| error.at(name).at("tables"))? {
                Some(table) => progress.tables.push(table),
                None => progress.unjudged.push(name.clone()),
            }
        }
        for name in self.settings.processors.keys() {
            self.add_processor(name, &mut progress)?;
        }
        for (name, options) in &self.settings.sinks {
            match self.sink(name, options, &progress).map_err(|error| error.at(name).at("sinks"))? {
                Ok(parts) => {
                    parts.into_iter().for_each(|(node, before)| adapter::add(&mut progress.nodes, node, before))
                }
                Err(_) => progress.unjudged.push(name.clone()),
            }
        }
        let dead_letters = self.settings.dead_letters.as_ref().map(|options| self.dead_letters(options));
        let mut graph = Graph {
            name: self.name.to_owned(),
            nodes: progress.nodes,
            tables: progress.tables,
            dead_letters: dead_letters.transpose().map_err(|error| error.at(DEAD_LETTERS))?,
            json: self.planning(&mut Arc::new(Schema::empty())).format(None, Some("json"))?,
            checkpoint_interval: self.settings.checkpoint.interval.0,
            message_timeout: self.settings.message_timeout.0,
            max_state_bytes: self.settings.max_state_memory.map(|size| size.0),
        };
        if progress.unjudged.is_empty() {
            mirror::prune(&mut graph)?;
        }
        graph.note_definitions();
        clashes::check(&graph)?;
        let mut no_input = Arc::new(Schema::empty());
        let spread = self.settings.cluster.as_ref();
        let spread = spread.map(|cluster| cluster.plan(&self.sources, &graph, &mut self.planning(&mut no_input)));
        Ok(Planned { spread: spread.transpose()?, graph, unjudged: progress.unjudged, found: found.clone() })
    }

    fn planning<'b>(&'b self, streams: &'b mut dyn Streams) -> Planning<'b> {
        Planning::new(self.registry, self.folder, streams)
    }

    /// Adds a processor after those that it reads. Only planning it tells which those are, so it is tried again each
    /// time that it asks for one that is missing. A list in place of recursion lets a chain be of any length.
    fn add_processor(&self, name: &str, progress: &mut PartialGraph) -> Result<(), PlanError> {
        if progress.nodes.iter().map(|node| &node.name).chain(&progress.unjudged).any(|done| done == name) {
            return Ok(());
        }
        progress.waiting.push(name.to_owned());
        while let Some(name) = progress.waiting.last().cloned() {
            match self.processor(&name, progress).map_err(|error| error.at(&name).at("processors"))? {
                Ok((node, before)) => adapter::add(&mut progress.nodes, node, before),
                Err(Obstacle::Unjudged) => progress.unjudged.push(name),
                Err(Obstacle::Waits(input)) => {
                    progress.waiting.push(input);
                    continue;
                }
            }
            progress.waiting.pop();
        }
        Ok(())
    }

    fn processor(&self, name: &str, progress: &PartialGraph) -> Result<Result<Part, Obstacle>, PlanError> {
        let options = &self.settings.processors[name];
        let written = Written::<ProcessorOptions>::read::<ProcessorPlan>(name, options, self.registry)?;
        let mut wiring = Wiring::new(self.settings, progress, &written.common.input);
        (wiring.logs, wiring.retention) = (written.common.changelog, Retention::of(&written.common)?);
        let plan = written.plan(self.registry, &mut self.planning(&mut wiring));
        if let Some(obstacle) = wiring.obstacle {
            return Ok(Err(obstacle));
        }
        let plan = ProcessorPlan::into_inner(plan.map_err(adapter::in_processor)?);
        if wiring.ignored_input() {
            let error = PlanError::new(format_args!("the {} processor takes no `input`", written.kind));
            return Err(error.hint("remove it: its other options name what it reads").at_key("input"));
        }
        if wiring.edges.is_empty() {
            return Err(PlanError::new(format_args!("the processor `{name}` reads no source or processor")));
        }
        if wiring.logs && wiring.adapters.is_empty() {
            let error = PlanError::new("`changelog` is about the `input`, and this processor has none");
            return Err(error.hint("name the stream in `input`, and read `from input`").at_key("changelog"));
        }
        // The rows of an `upsert` are those of its log, so each has the time of its change.
        if plan.mode.is_updating() && written.kind != "upsert" && written.common.event_time.is_some() {
            let error = PlanError::new("its rows change, so no watermark can say that they are complete");
            return Err(error.hint("remove it: a window over updating rows needs none").at_key("event_time"));
        }
        wiring.retention.check()?;
        let ends = wiring.edges.iter().all(|edge| progress.ends(edge.node));
        let event_time =
            written.common.event_time.as_ref().map(|option| option.plan(&plan.schema, ends)).transpose()?;
        let skips_late = written.common.on_late == OnLate::Skip;
        let node = written.node(wiring.edges, written.common.on_error, NodeRole::Processor(plan));
        Ok(Ok((Node { event_time, skips_late, ..node }, wiring.adapters.into_iter().collect())))
    }

    fn dead_letters(&self, options: &Value) -> Result<Node, PlanError> {
        let written = Written::<DeadLetterOptions>::read::<SinkPlan>(DEAD_LETTERS, options, self.registry)?;
        let plan = written.plan(self.registry, &mut self.planning(&mut DeadLetter::schema()))?;
        Ok(written.node(Vec::new(), None, self.sink_role(plan, DeadLetter::schema(), written.common.commit_timeout)?))
    }

    fn sink_role(&self, plan: SinkPlan, schema: SchemaRef, timeout: Option<Period>) -> Result<NodeRole, PlanError> {
        let plan = plan.into_inner();
        let timeout = positive(timeout.unwrap_or(self.settings.checkpoint.commit_timeout));
        let commit_timeout = timeout.map_err(|error| error.at("commit_timeout"))?;
        Ok(NodeRole::Sink(SinkNode { plan, schema, commit_timeout }))
    }
}

impl Planned {
    /// Whether anything that it writes outlasts the run.
    pub fn needs_state(&self) -> bool {
        let mut nodes = self.graph.nodes.iter().chain(&self.graph.dead_letters);
        nodes.any(|node| matches!(&node.role, NodeRole::Sink(sink) if !sink.plan.ephemeral))
    }

    /// The sources, tables and processors whose rows go nowhere.
    pub fn unread(&self) -> impl Iterator<Item = &str> {
        let nodes = &self.graph.nodes;
        let is_read = |index| nodes.iter().flat_map(|node| &node.inputs).any(|edge| edge.node == index);
        let unread = nodes.iter().enumerate().filter(move |(index, node)| {
            self.unjudged.is_empty() && !matches!(node.role, NodeRole::Sink(_)) && !is_read(*index)
        });
        let tables = self.graph.tables.iter().map(|table| table.name.as_str());
        let tables = tables.filter(|name| self.unjudged.is_empty() && self.graph.views_of(name).is_empty());
        unread.map(|(_, node)| node.operator()).chain(tables)
    }
}
