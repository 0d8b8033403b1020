//! How one operator finds its inputs among the nodes planned so far.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::{Fields, Schema, SchemaRef};
use tailrace_changes::Upstream;
use tailrace_core::database::TableName;
use tailrace_core::function::NamedFunction;
use tailrace_core::host::{Opaque, Streams};
use tailrace_core::{Input, LateRows, Mode, PlanError, ProcessorPlan, Table, TimeColumn, changes, evolution, schema};
use tailrace_engine::{Edge, Graph, MIRROR, Node, NodeRole};

use super::Settings;
use super::adapter::Stream;
use super::retention::Retention;

/// What a query calls the streams of its `input` option.
const INPUT: &str = "input";

/// Why an operator cannot be planned yet. It outranks whatever the operator made of being refused an input.
pub(super) enum Obstacle {
    /// This processor must be planned first.
    Waits(String),
    /// An input's columns are unknown.
    Unjudged,
}

/// The graph so far.
#[derive(Default)]
pub(super) struct PartialGraph {
    pub nodes: Vec<Node>,
    pub tables: Vec<Table>,
    pub functions: Vec<NamedFunction>,
    /// The operators that depend on unknown columns.
    pub unjudged: Vec<String>,
    /// The processors being planned, each of which reads the next.
    pub waiting: Vec<String>,
}

impl PartialGraph {
    /// Whether every source that feeds a node ends.
    pub fn ends(&self, node: usize) -> bool {
        self.sources(node).all(|source| source.source().is_some_and(|source| source.plan.ends))
    }

    /// The sources that feed a node.
    fn sources(&self, node: usize) -> impl Iterator<Item = &Node> {
        let mut is_upstream = vec![false; node + 1];
        is_upstream[node] = true;
        self.nodes[..=node].iter().enumerate().rev().filter_map(move |(index, node)| {
            if is_upstream[index] && node.kind == MIRROR {
                is_upstream[index - 1] = true;
            } else if is_upstream[index] {
                node.inputs.iter().for_each(|edge| is_upstream[edge.node] = true);
            }
            node.source().filter(|_| is_upstream[index]).map(|_| node)
        })
    }

    /// Whether the columns of a source that feeds a stream have changed.
    fn has_evolved(&self, edge: &Edge) -> bool {
        if let Some(table) = self.nodes[edge.node].tables.get(edge.stream) {
            return evolution::has_evolved(&table.source.schema);
        }
        let mut sources =
            self.sources(edge.node).flat_map(|node| (0..node.tables.len().max(1)).filter_map(|at| node.source_of(at)));
        sources.any(|source| evolution::has_evolved(&source.schema))
    }

    fn mode(&self, edge: &Edge) -> Mode {
        self.nodes[edge.node].mode_of(edge.stream)
    }

    fn only_inserts(&self, edge: &Edge) -> bool {
        matches!(&self.nodes[edge.node].role, NodeRole::Processor(plan) if plan.only_inserts && edge.stream == 0)
    }

    /// The node that the readers of a source or a processor read, which is a source's mirror if it has one.
    fn output_of(&self, operator: &str) -> Option<usize> {
        let node = self.nodes.iter().position(|node| node.name == operator)?;
        Some(node + usize::from(self.nodes.get(node + 1).is_some_and(|next| next.kind == MIRROR)))
    }

    /// The columns of a stream that hold its event time. Those of an `upsert` tell when each change was made.
    fn times(&self, edge: &Edge) -> Vec<TimeColumn> {
        let node = &self.nodes[edge.node];
        match (&node.event_time, &node.role) {
            _ if edge.stream > 0 => Vec::new(),
            (Some(declared), _) => vec![TimeColumn::new(declared.path.clone(), 0)],
            (None, NodeRole::Processor(plan)) => plan.times.clone(),
            _ => Vec::new(),
        }
    }
}

pub(super) struct Wiring<'a> {
    settings: &'a Settings,
    progress: &'a PartialGraph,
    /// The operator's `input` option.
    option: &'a [String],
    /// For each port, the stream that was asked for by name; none for the port of `input`.
    ports: Vec<(Option<String>, Input)>,
    pub edges: Vec<Edge>,
    pub obstacle: Option<Obstacle>,
    /// Whether the operator gets the changelog of its `input`.
    pub logs: bool,
    /// What makes that changelog, by the port that it goes to.
    pub adapters: BTreeMap<usize, ProcessorPlan>,
    /// Whether the operator has asked for all tables of its `input`.
    pub takes_tables: bool,
    /// The one table of its `input` that it is planned for, if it is planned once for each.
    pub only_table: Option<Edge>,
    pub retention: Retention,
}

impl<'a> Wiring<'a> {
    pub fn new(settings: &'a Settings, progress: &'a PartialGraph, option: &'a [String]) -> Self {
        let (ports, edges, obstacle, logs, adapters, takes_tables, only_table, retention) = Default::default();
        Self { settings, progress, option, ports, edges, obstacle, logs, adapters, takes_tables, only_table, retention }
    }

    pub fn ignored_input(&self) -> bool {
        !self.option.is_empty() && self.port(None).is_none()
    }

    fn port(&self, name: Option<&str>) -> Option<Input> {
        self.ports.iter().find(|(other, _)| other.as_deref() == name).map(|(_, input)| input.clone())
    }

    fn connect(&mut self, name: Option<&str>, edges: Vec<Edge>, schema: SchemaRef) -> Input {
        let mut input = Input::new(self.ports.len(), changes::columns(&schema));
        input.mode = edges.first().map(|first| self.progress.mode(first)).unwrap_or_default();
        input.times = edges.first().map(|first| self.progress.times(first)).unwrap_or_default();
        input.times.retain(|time| edges.iter().all(|edge| self.progress.times(edge).contains(time)));
        input.has_evolved = edges.iter().any(|edge| self.progress.has_evolved(edge));
        if let [edge] = edges[..] {
            input.table = self.progress.nodes[edge.node].tables.get(edge.stream).map(|table| table.name.clone());
        }
        self.edges.extend(edges);
        self.ports.push((name.map(str::to_owned), input.clone()));
        input
    }

    /// The stream that comes to a port.
    pub fn stream<'b>(&self, input: &'b Input) -> Stream<'b> {
        let (nodes, mode) = (&self.progress.nodes, &input.mode);
        let Some(edge) = self.edges.iter().find(|edge| edge.port == input.port).filter(|_| mode.is_updating()) else {
            return Stream { batches: input.schema.clone(), mode, upstream: Upstream::Fixed, is_mirrored: false };
        };
        let is_inferred = |node: &Node| node.source().is_some_and(|source| source.inferred);
        let upstream = match () {
            () if self.settings.cluster.is_some() => Upstream::Cluster,
            () if Graph::can_rebuild(nodes, edge) => Upstream::Rebuildable,
            () if self.progress.sources(edge.node).any(is_inferred) => Upstream::Evolving,
            () => Upstream::Fixed,
        };
        let from = &nodes[edge.node];
        Stream { batches: from.columns(edge.stream), mode, upstream, is_mirrored: from.kind == MIRROR }
    }

    /// `input`, or its changelog if the operator gets that.
    fn logged(&mut self, input: Input) -> Result<Input, PlanError> {
        if !self.logs {
            return Ok(input);
        }
        let Stream { batches, upstream, .. } = self.stream(&input);
        let mut edges = self.edges.iter().filter(|edge| edge.port == input.port);
        let plan = match upstream != Upstream::Cluster && edges.all(|edge| self.progress.only_inserts(edge)) {
            true => tailrace_changes::changelog_of_inserts(&batches),
            false => tailrace_changes::changelog(&batches, &input.mode, upstream),
        };
        let plan = plan.map_err(|error| error.at("input"))?;
        let mut log = Input::new(input.port, plan.inner().schema.clone());
        (log.table, log.has_evolved) = (input.table, input.has_evolved);
        self.adapters.insert(input.port, plan);
        Ok(log)
    }

    /// The tables of a database that `input` names, and whether it names their source and so all of them.
    pub fn named_tables(&mut self) -> (Vec<(Edge, TableName)>, bool) {
        let [name] = self.option else { return (Vec::new(), false) };
        let nodes = &self.progress.nodes;
        let edges = match self.progress.output_of(name) {
            Some(node) => Vec::from_iter((0..nodes[node].tables.len()).map(|stream| Edge { node, stream, port: 0 })),
            None => Vec::from_iter(self.find(name).ok().map(|(edge, _)| edge)),
        };
        let tables =
            edges.into_iter().filter_map(|edge| Some((edge, nodes[edge.node].tables.get(edge.stream)?.name.clone())));
        (tables.collect(), self.progress.output_of(name).is_some())
    }

    /// The edge from the stream `name` to the next free port, with its columns.
    fn find(&mut self, name: &str) -> Result<(Edge, SchemaRef), PlanError> {
        let PartialGraph { nodes, unjudged, waiting, .. } = self.progress;
        let operator = name.split_once('.').map_or(name, |(operator, _)| operator);
        let unknown = |names: Vec<String>| {
            let others = names.into_iter().filter(|other| Some(other) != waiting.last() && other != INPUT);
            PlanError::new(format_args!("no source or processor is named `{name}`")).suggest(name, others)
        };
        if self.settings.sinks.contains_key(operator) {
            return Err(PlanError::new(format_args!("`{operator}` is a sink, and cannot be read")));
        }
        if self.settings.tables.contains_key(operator) {
            let error = PlanError::new(format_args!("`{operator}` is a table, and cannot be read as a stream"));
            return Err(error.hint("`join` it to a stream in a query, or move it to `sources`"));
        }
        if let Some(node) = self.progress.output_of(operator) {
            let names = stream_names(&nodes[node]);
            let mut found = names.iter().filter(|(other, _)| other == name).map(|(_, stream)| *stream);
            return match (found.next(), found.next()) {
                (Some(stream), None) => {
                    Ok((Edge { node, stream, port: self.ports.len() }, nodes[node].columns(stream)))
                }
                (Some(first), Some(_)) => Err(PlanError::new(format_args!("several schemas have the table `{name}`"))
                    .hint(format_args!("name one, as in `{operator}.{}`", nodes[node].tables[first].name))),
                _ if name == operator && !names.is_empty() => {
                    Err(PlanError::new(format_args!("`{name}` has several tables"))
                        .hint(format_args!("name one, as in `{}`. Only a sink can take them all", names[0].0)))
                }
                _ => Err(unknown(self.names())),
            };
        }
        if let Some(start) = waiting.iter().position(|other| other == operator) {
            let cycle = waiting[start..].join("` reads `");
            let error = PlanError::new(format_args!("the processors form a cycle: `{cycle}` reads `{operator}`"));
            return Err(error.hint("a processor cannot read what is made from its own output"));
        }
        let obstacle = match operator {
            _ if unjudged.iter().any(|other| other == operator) => Obstacle::Unjudged,
            _ if self.settings.processors.contains_key(operator) => Obstacle::Waits(operator.to_owned()),
            _ => return Err(unknown(self.names())),
        };
        self.obstacle.get_or_insert(obstacle);
        Err(PlanError::new(format_args!("the columns of `{name}` are not known yet")))
    }
}

/// The names of a node's outputs, each with its stream. A table has one name without its schema and one with it.
fn stream_names(node: &Node) -> Vec<(String, usize)> {
    let operator = node.operator();
    let tables = node.tables.iter().enumerate().flat_map(|(stream, table)| {
        [(format!("{operator}.{}", table.name.table), stream), (format!("{operator}.{}", table.name), stream)]
    });
    match &node.role {
        _ if !node.tables.is_empty() => tables.collect(),
        NodeRole::Source(_) => vec![(operator.to_owned(), 0)],
        NodeRole::Processor(plan) => {
            let further = plan.streams.iter().map(|(name, _)| format!("{operator}.{name}"));
            std::iter::once(operator.to_owned()).chain(further).zip(0..).collect()
        }
        NodeRole::Sink(_) => Vec::new(),
    }
}

/// The columns that hold the rows of both, if their names and types are equal.
fn merged(one: &Schema, other: &Schema) -> Option<SchemaRef> {
    let fields = one.fields().iter().zip(other.fields()).map(|(one, other)| {
        (one.name() == other.name() && one.data_type() == other.data_type())
            .then(|| one.as_ref().clone().with_nullable(one.is_nullable() || other.is_nullable()))
    });
    let fields = fields.collect::<Option<Fields>>().filter(|_| one.fields().len() == other.fields().len())?;
    Some(Arc::new(Schema::new_with_metadata(fields, one.metadata().clone())))
}

impl Streams for Wiring<'_> {
    fn input(&mut self) -> Result<Input, PlanError> {
        if let Some(input) = self.port(None) {
            return self.logged(input);
        }
        if let Some(edge) = self.only_table {
            let input = self.connect(None, vec![edge], self.progress.nodes[edge.node].columns(edge.stream));
            return self.logged(input);
        }
        let names = self.option;
        let (mut edges, mut columns) = (Vec::new(), None::<SchemaRef>);
        for (index, name) in names.iter().enumerate() {
            let here = |error: PlanError| error.at(index).at("input");
            let (edge, schema) = self.find(name).map_err(here)?;
            if edges.contains(&edge) {
                return Err(here(PlanError::new(format_args!("`{name}` is written twice"))));
            }
            if names.len() > 1 && self.progress.mode(&edge).is_updating() {
                let error = PlanError::new(format_args!("`{name}` is updating, so it must be the only input"));
                return Err(here(error.hint("combine the streams in a query, with `union all`")));
            }
            edges.push(edge);
            columns = Some(match columns {
                None => schema,
                Some(first) => merged(&first, &schema).ok_or_else(|| {
                    let (wanted, found) = (schema::describe(first.fields()), schema::describe(schema.fields()));
                    here(PlanError::new(format_args!("`{}` and `{name}` have different columns", names[0])))
                        .hint(format_args!("expected {{{wanted}}}, found {{{found}}}"))
                })?,
            });
        }
        let missing = || PlanError::new("`input` is missing").suggest("", self.names());
        let columns = columns.ok_or_else(missing)?;
        let input = self.connect(None, edges, columns);
        self.logged(input)
    }

    fn tables(&mut self) -> Result<Vec<Input>, PlanError> {
        self.takes_tables = true;
        let (tables, true) = self.named_tables() else { return Ok(vec![self.input()?]) };
        if tables.is_empty() {
            return Ok(vec![self.input()?]);
        }
        for (port, (edge, _)) in tables.into_iter().enumerate().skip(self.ports.len()) {
            self.connect(None, vec![Edge { port, ..edge }], self.progress.nodes[edge.node].columns(edge.stream));
        }
        let inputs = Vec::from_iter(self.ports.iter().map(|(_, input)| input.clone()));
        inputs.into_iter().map(|input| self.logged(input)).collect()
    }

    fn each_input(&mut self) -> Result<Vec<(String, Input)>, PlanError> {
        let names = self.option;
        if names.len() < 2 {
            let input = self.input()?;
            let name = match (&names[0], &input.table) {
                (source, Some(table)) if !source.contains('.') => format!("{source}.{}", table.table),
                (name, _) => name.clone(),
            };
            return Ok(vec![(name, input)]);
        }
        for (index, name) in names.iter().enumerate().skip(self.ports.len()) {
            let here = |error: PlanError| error.at(index).at("input");
            let (edge, schema) = self.find(name).map_err(here)?;
            if names[..index].contains(name) {
                return Err(here(PlanError::new(format_args!("`{name}` is written twice"))));
            }
            self.connect(None, vec![edge], schema);
        }
        let inputs = Vec::from_iter(self.ports.iter().map(|(_, input)| input.clone()));
        names.iter().zip(inputs).map(|(name, input)| Ok((name.clone(), self.logged(input)?))).collect()
    }

    fn changelog(&mut self) -> Result<Input, PlanError> {
        self.logs |= self.input()?.mode.is_updating();
        self.input()
    }

    fn state_ttl(&mut self) -> Option<Duration> {
        self.retention.state_ttl()
    }

    fn late_rows(&mut self) -> LateRows {
        self.retention.late_rows()
    }

    fn named(&mut self, name: &str) -> Result<Input, PlanError> {
        if name == INPUT && !self.option.is_empty() {
            return self.input();
        }
        if let Some(input) = self.port(Some(name)) {
            return Ok(input);
        }
        let (edge, schema) = self.find(name)?;
        Ok(self.connect(Some(name), vec![edge], schema))
    }

    fn names(&self) -> Vec<String> {
        let streams = self.progress.nodes.iter().flat_map(stream_names).map(|(name, _)| name);
        let operators = self.settings.sources.keys().chain(self.settings.processors.keys());
        let names =
            indexmap::IndexSet::<_>::from_iter(operators.cloned().chain(streams.filter(|name| name.contains('.'))));
        let mut names = Vec::from_iter(names);
        if !self.option.is_empty() && !names.iter().any(|name| name == INPUT) {
            names.push(INPUT.to_owned());
        }
        names
    }

    fn table(&mut self, name: &str) -> Result<Table, PlanError> {
        self.progress.tables.iter().find(|table| table.name == name).cloned().ok_or_else(|| {
            self.obstacle.get_or_insert(Obstacle::Unjudged);
            PlanError::new(format_args!("the columns of `{name}` are not known yet"))
        })
    }

    fn table_names(&self) -> Vec<String> {
        self.settings.tables.keys().cloned().collect()
    }

    fn functions(&self) -> Vec<NamedFunction> {
        self.progress.functions.clone()
    }
}
