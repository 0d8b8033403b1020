//! How one operator finds its inputs among the nodes planned so far.

use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::{Fields, Schema, SchemaRef};
use tailrace_core::host::{Opaque, Streams};
use tailrace_core::{Input, LateRows, Mode, PlanError, ProcessorPlan, Table, TimeColumn, changes, schema};
use tailrace_engine::{Edge, Node, NodeRole};

use super::Settings;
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
    /// The operators that depend on unknown columns.
    pub unjudged: Vec<String>,
    /// The processors being planned, each of which reads the next.
    pub waiting: Vec<String>,
}

impl PartialGraph {
    /// Whether every source that feeds a node ends.
    pub fn ends(&self, node: usize) -> bool {
        let mut is_upstream = vec![false; node + 1];
        is_upstream[node] = true;
        self.nodes[..=node].iter().enumerate().rev().all(|(index, node)| {
            if is_upstream[index] {
                node.inputs.iter().for_each(|edge| is_upstream[edge.node] = true);
            }
            !is_upstream[index] || !matches!(&node.role, NodeRole::Source(source) if !source.plan.ends)
        })
    }

    fn mode(&self, edge: &Edge) -> Mode {
        if edge.stream == 0 { self.nodes[edge.node].mode() } else { Mode::Append }
    }

    /// The columns of a stream that hold its event time.
    fn times(&self, edge: &Edge) -> Vec<TimeColumn> {
        let node = &self.nodes[edge.node];
        match (&node.event_time, &node.role) {
            _ if edge.stream > 0 || node.mode().is_updating() => Vec::new(),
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
    /// What makes that changelog, with the port that it goes to.
    pub adapter: Option<(usize, ProcessorPlan)>,
    pub retention: Retention,
}

impl<'a> Wiring<'a> {
    pub fn new(settings: &'a Settings, progress: &'a PartialGraph, option: &'a [String]) -> Self {
        let (ports, edges, obstacle, logs, adapter, retention) = Default::default();
        Self { settings, progress, option, ports, edges, obstacle, logs, adapter, retention }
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
        self.edges.extend(edges);
        self.ports.push((name.map(str::to_owned), input.clone()));
        input
    }

    /// The columns of the batches that come to a port, with their hidden ones.
    pub fn batches(&self, input: &Input) -> SchemaRef {
        let edge = self.edges.iter().find(|edge| edge.port == input.port).filter(|_| input.mode.is_updating());
        edge.map_or_else(|| input.schema.clone(), |edge| streams(&self.progress.nodes[edge.node]).swap_remove(0).1)
    }

    /// `input`, or its changelog if the operator gets that.
    fn logged(&mut self, input: Input) -> Result<Input, PlanError> {
        if !self.logs {
            return Ok(input);
        }
        let plan = tailrace_changes::changelog(&self.batches(&input), &input.mode, self.settings.cluster.is_some())
            .map_err(|error| error.at("input"))?;
        let log = Input::new(input.port, plan.inner().schema.clone());
        self.adapter = Some((input.port, plan));
        Ok(log)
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
        if let Some(node) = nodes.iter().position(|node| node.name == operator) {
            let mut streams = streams(&nodes[node]).into_iter().enumerate();
            let found = streams.find(|(_, (other, _))| other == name);
            let (stream, (_, schema)) = found.ok_or_else(|| unknown(self.names()))?;
            return Ok((Edge { node, stream, port: self.ports.len() }, schema));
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

/// A node's outputs by name, the main one first.
fn streams(node: &Node) -> Vec<(String, SchemaRef)> {
    match &node.role {
        NodeRole::Source(source) => vec![(node.name.clone(), source.output())],
        NodeRole::Processor(plan) => {
            let further = plan.streams.iter().map(|(name, schema)| (format!("{}.{name}", node.name), schema.clone()));
            std::iter::once((node.name.clone(), plan.schema.clone())).chain(further).collect()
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
        let further = self.progress.nodes.iter().flat_map(|node| streams(node).into_iter().skip(1));
        let operators = self.settings.sources.keys().chain(self.settings.processors.keys());
        let mut names: Vec<_> = operators.cloned().chain(further.map(|(name, _)| name)).collect();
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
}
