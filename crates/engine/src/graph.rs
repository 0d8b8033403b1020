//! A planned pipeline: the operators, in an order in which each comes after its inputs.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::{Field, SchemaRef};
use tailrace_core::database::TableName;
use tailrace_core::format::{Decoder, Format};
use tailrace_core::host::{Make, PlannedProcessor, PlannedSink, PlannedSource};
use tailrace_core::{Feed, InputOrder, Kind, Metrics, Mode, PlanError, SinkTable, SourcePlan, Stage, Table};

use crate::cluster::Exchange;
use crate::state::names::operator_of;
use crate::{EventTime, Gauges, OnError, Then};

/// A planned pipeline, ready to run.
#[derive(Clone)]
pub struct Graph {
    /// The pipeline's name.
    pub name: String,
    /// Each node comes after those that it reads.
    pub nodes: Vec<Node>,
    /// What its queries look rows up in.
    pub tables: Vec<Table>,
    /// The sink that gets a copy of each dead letter, planned for [`DeadLetter::schema`](crate::DeadLetter::schema).
    /// It has no inputs.
    pub dead_letters: Option<Node>,
    /// The format in which a failed row becomes a dead letter's payload.
    pub json: Arc<dyn Format>,
    /// The time between cuts.
    pub checkpoint_interval: Duration,
    /// How long an operator may hold a record unanswered.
    pub message_timeout: Duration,
    /// The memory that the state of all processors may take, if not half of the machine's.
    pub max_state_bytes: Option<u64>,
}

/// One operator.
#[derive(Clone)]
pub struct Node {
    /// Its name, unique in the pipeline, of letters, digits, `_` and `-`.
    pub name: String,
    /// Its `type`. Stored state fits only an operator of the type that wrote it.
    pub kind: String,
    /// What it reads.
    pub inputs: Vec<Edge>,
    /// What happens to a record that fails in it.
    pub on_error: OnError,
    /// Whether a late row is only counted.
    pub skips_late: bool,
    /// For a sink with a buffer, the size at which that holds the sources up.
    pub buffer_bytes: Option<u64>,
    /// The event time that it declares on its main output.
    pub event_time: Option<EventTime>,
    /// Its numbers for the run.
    pub metrics: Arc<Metrics>,
    /// Where its time goes.
    pub gauges: Arc<Gauges>,
    /// What it is.
    pub role: NodeRole,
    /// See [`Graph::note_definitions`].
    pub definition: Option<Definition>,
    /// The exchange that it is an end of, in a cluster.
    pub exchange: Option<Exchange>,
    /// For a source with `tables`, and for its [mirror](MIRROR), what each stream is.
    pub tables: Arc<[SourceTable]>,
}

/// One of the tables of a source.
#[derive(Clone)]
pub struct SourceTable {
    /// Its name in its database.
    pub name: TableName,
    /// The source, as if it gave only this table.
    pub source: SourceNode,
}

/// The type of the node after a source whose tables may be cleared. It has a port and a stream for each of them.
pub const MIRROR: &str = "mirror";

/// The type of a node that turns an updating stream into what the operator behind it takes.
pub const ADAPTER: &str = "changes";

/// What an operator that reads or gives an updating stream must have in common with its earlier runs.
#[derive(Clone)]
pub struct Definition {
    /// It is stored. A digest holds none of the secrets that a query may.
    pub(crate) digest: String,
    /// The operators whose updating streams it reads.
    pub(crate) updating_inputs: Vec<String>,
}

/// A stream that a node reads. Several edges may lead to one port, and then have equal names and types of columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    /// The index of the node that it comes from.
    pub node: usize,
    /// Which of that node's streams: 0 is the main one.
    pub stream: usize,
    /// The reader's port. For a sink, that is the index of a table.
    pub port: usize,
}

/// The part that a node plays.
#[derive(Clone)]
pub enum NodeRole {
    /// It gives records.
    Source(SourceNode),
    /// It turns rows into rows.
    Processor(PlannedProcessor),
    /// It takes rows.
    Sink(SinkNode),
}

/// A source with the options that all sources share.
#[derive(Clone)]
pub struct SourceNode {
    /// The connector's plan.
    pub plan: PlannedSource,
    /// Its columns, less those from metadata.
    pub schema: SchemaRef,
    /// Whether `schema` was found from the input, and so is to be kept in state.
    pub inferred: bool,
    /// The columns that follow `schema`'s, each with the name of the connector's field that fills it. In an
    /// updating stream, the last holds the weights.
    pub metadata: Vec<(Field, String)>,
    /// The most records a second.
    pub max_rate: Option<f64>,
}

/// A sink with the options that all sinks share.
#[derive(Clone)]
pub struct SinkNode {
    /// The connector's plan.
    pub plan: PlannedSink,
    /// Its input's columns.
    pub schema: SchemaRef,
    /// How long one try at a commit may take.
    pub commit_timeout: Duration,
}

impl SourceNode {
    /// The columns that its readers see.
    pub fn output(&self) -> SchemaRef {
        self.with_metadata(&self.schema)
    }

    /// Whether `then: nack` can tell it of a failed message.
    pub fn can_be_told(&self) -> bool {
        self.plan.resends && self.plan.max_pending.is_some()
    }

    /// Whether its format gives this field of metadata, so that the connector is not asked for it.
    pub(crate) fn is_from_format(&self, field: &str) -> bool {
        let offered = self.plan.reader.as_ref().map(|reader| reader.format().metadata()).unwrap_or_default();
        offered.iter().any(|offered| offered.name() == field || field == SourcePlan::WEIGHT)
    }

    /// A decoder of its records into `columns`.
    pub(crate) fn decoder(&self, format: &dyn Format, columns: &SchemaRef) -> Result<Box<dyn Decoder>, PlanError> {
        format.source_decoder(columns, &Vec::from_iter(self.metadata.iter().map(|(_, field)| field.as_str())))
    }

    /// The fields of metadata that the connector is asked for.
    pub(crate) fn asked_metadata(&self) -> Vec<String> {
        self.metadata.iter().map(|(_, field)| field.clone()).filter(|field| !self.is_from_format(field)).collect()
    }

    /// What its changes mean. With no key, a delete finds its row by every column.
    pub(crate) fn definition(&self) -> String {
        let mode = self.plan.mode.describe(&self.schema);
        match self.plan.mode {
            _ if self.plan.has_tables => String::new(),
            Mode::Retract { .. } => format!("{mode}: {}", tailrace_core::schema::describe(self.schema.fields())),
            _ => mode,
        }
    }

    pub(crate) fn with_metadata(&self, decoded: &SchemaRef) -> SchemaRef {
        let metadata = self.metadata.iter().map(|(field, _)| Arc::new(field.clone()));
        let fields: Vec<_> = decoded.fields().iter().cloned().chain(metadata).collect();
        Arc::new(arrow::datatypes::Schema::new_with_metadata(fields, decoded.metadata().clone()))
    }
}

impl SinkNode {
    /// The tables that it writes, or the one that stands for its input.
    pub fn tables(&self) -> Arc<[SinkTable]> {
        if !self.plan.tables.is_empty() {
            return self.plan.tables.clone();
        }
        let mut only = SinkTable::of_columns(self.schema.clone());
        (only.writer, only.key, only.takes) = (self.plan.writer.clone(), self.plan.key.clone(), self.plan.takes);
        [only].into()
    }
}

impl Graph {
    /// A pipeline with the default settings.
    pub fn new(name: impl Into<String>, nodes: Vec<Node>, json: Arc<dyn Format>) -> Self {
        let (checkpoint_interval, message_timeout) = (Duration::from_secs(1), Duration::from_secs(30));
        let (name, (tables, dead_letters)) = (name.into(), Default::default());
        Self { name, nodes, tables, dead_letters, json, checkpoint_interval, message_timeout, max_state_bytes: None }
    }

    /// The sink whose transaction decides each epoch that it has rows in.
    pub(crate) fn deciding_sink(&self) -> Option<&Node> {
        self.nodes.iter().find(|node| node.sink().is_some_and(|sink| sink.plan.transactional.is_some()))
    }

    /// The longest that one try at a commit may take in any sink.
    pub(crate) fn commit_timeout(&self) -> Option<Duration> {
        self.operators().filter_map(Node::sink).map(|sink| sink.commit_timeout).max()
    }

    /// Whether anything in it must hear that time passes, or that a source has ended.
    pub(crate) fn keeps_time(&self) -> bool {
        self.nodes
            .iter()
            .any(|node| node.event_time.is_some() || node.exchange.is_some() || !node.fingerprints().is_empty())
    }

    /// Whether any stage emits at barriers.
    pub(crate) fn has_barriers(&self) -> bool {
        self.nodes.iter().flat_map(Node::stages).any(|stage| stage.plan.at_barriers)
    }

    /// What the rows on an edge mean.
    pub fn mode(&self, edge: &Edge) -> Mode {
        self.nodes[edge.node].mode_of(edge.stream)
    }

    /// Every node, and the sink of dead letters.
    pub fn operators(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().chain(&self.dead_letters)
    }

    /// Each source with its index.
    pub fn sources(&self) -> impl Iterator<Item = (usize, &Node, &SourceNode)> {
        self.nodes.iter().enumerate().filter_map(|(index, node)| Some((index, node, node.source()?)))
    }

    /// A node, and every node that its rows may have passed through.
    pub fn upstream(&self, node: usize) -> BTreeSet<usize> {
        let mut found = BTreeSet::from([node]);
        for index in (0..=node).rev() {
            if found.contains(&index) {
                found.extend(self.nodes[index].inputs.iter().map(|edge| edge.node));
            }
        }
        found
    }

    /// Whether any result depends on the order between the splits of a node's output.
    pub(crate) fn needs_order(&self, node: usize) -> bool {
        let mut carriers = BTreeSet::from([node]);
        for (index, reader) in self.nodes.iter().enumerate().skip(node + 1) {
            for edge in &reader.inputs {
                match &reader.role {
                    _ if !carriers.contains(&edge.node) => {}
                    NodeRole::Processor(plan) if plan.order_at(edge.port) == InputOrder::Ignored => {}
                    NodeRole::Processor(plan)
                        if plan.order_at(edge.port) == InputOrder::Passed && reader.event_time.is_none() =>
                    {
                        carriers.insert(index);
                    }
                    _ => return true,
                }
            }
        }
        false
    }

    /// Whether a node that a source's rows reach says `then: nack`.
    pub(crate) fn nacks(&self, source: usize) -> bool {
        let mut nodes = self.nodes.iter().enumerate();
        nodes.any(|(index, node)| node.on_error.then == Then::Nack && self.upstream(index).contains(&source))
    }

    /// What a pipeline file calls the stream on an edge.
    pub fn stream_name(&self, edge: &Edge) -> String {
        let from = &self.nodes[edge.node];
        match (&from.role, edge.stream.checked_sub(1)) {
            _ if let Some(table) = from.tables.get(edge.stream) => format!("{}.{}", from.operator(), table.name),
            _ if from.kind == MIRROR => from.operator().to_owned(),
            (NodeRole::Processor(plan), Some(further)) => format!("{}.{}", from.name, plan.streams[further].0),
            _ if from.exchange.is_some() => format!("{}.{}", from.name, edge.stream),
            _ => from.name.clone(),
        }
    }

    /// The columns of a stream that its readers look at, unless one may look at all.
    pub fn columns_read(&self, source: usize, stream: usize) -> Option<Vec<usize>> {
        let mut columns: Vec<_> = self.nodes[source].event_time.iter().map(|time| time.path[0]).collect();
        for node in &self.nodes {
            for edge in node.inputs.iter().filter(|edge| (edge.node, edge.stream) == (source, stream)) {
                let NodeRole::Processor(plan) = &node.role else { return None };
                columns.extend(plan.reads.get(&edge.port)?);
            }
        }
        Some(columns)
    }
}

impl Node {
    /// An operator of the type `kind`, with the default settings.
    pub fn new(name: impl Into<String>, kind: impl Into<String>, inputs: Vec<Edge>, role: NodeRole) -> Self {
        let (name, kind, (on_error, metrics, gauges)) = (name.into(), kind.into(), Default::default());
        Self {
            name,
            kind,
            inputs,
            on_error,
            skips_late: false,
            buffer_bytes: None,
            event_time: None,
            metrics,
            gauges,
            role,
            definition: None,
            exchange: None,
            tables: Arc::default(),
        }
    }

    /// The operator that the user wrote. One with an [adapter](ADAPTER), or with a key in a cluster, is several nodes.
    pub fn operator(&self) -> &str {
        operator_of(&self.name)
    }

    /// The source that it is, if it is one.
    pub fn source(&self) -> Option<&SourceNode> {
        match &self.role {
            NodeRole::Source(source) => Some(source),
            _ => None,
        }
    }

    /// A source as if it gave only this stream.
    pub fn source_of(&self, stream: usize) -> Option<&SourceNode> {
        self.source().map(|source| self.tables.get(stream).map_or(source, |table| &table.source))
    }

    /// What the rows of one of its streams mean.
    pub fn mode_of(&self, stream: usize) -> Mode {
        match self.tables.get(stream) {
            Some(table) => table.source.plan.mode.clone(),
            None if stream == 0 => self.mode(),
            None => Mode::Append,
        }
    }

    /// The columns of one of its streams, or of a sink's input.
    pub fn columns(&self, stream: usize) -> SchemaRef {
        match (&self.role, stream.checked_sub(1)) {
            (NodeRole::Source(_), _) if let Some(table) = self.tables.get(stream) => table.source.output(),
            (NodeRole::Source(source), _) => {
                self.exchange.as_ref().map_or_else(|| source.output(), |end| end.columns(stream))
            }
            (NodeRole::Processor(plan), None) => plan.schema.clone(),
            (NodeRole::Processor(plan), Some(further)) => plan.streams[further].1.clone(),
            (NodeRole::Sink(sink), _) => sink.schema.clone(),
        }
    }

    /// What the rows of its main output mean.
    pub fn mode(&self) -> Mode {
        match &self.role {
            NodeRole::Source(source) => source.plan.mode.clone(),
            NodeRole::Processor(plan) => plan.mode.clone(),
            NodeRole::Sink(_) => Mode::Append,
        }
    }

    /// Whether it holds rows back, and emits what comes of them in a later job.
    pub fn detaches(&self) -> bool {
        matches!(&self.role, NodeRole::Processor(plan) if plan.detaches)
    }

    /// A processor's stages. One that is not staged has a single one.
    pub(crate) fn stages(&self) -> Vec<Stage> {
        match &self.role {
            NodeRole::Processor(PlannedProcessor { make: Make::Staged(stages), .. }) => stages.clone(),
            NodeRole::Processor(plan) => {
                let ports = self.inputs.iter().map(|edge| edge.port + 1).max().unwrap_or(0);
                vec![Stage::new(plan.clone().into(), (0..ports).map(Feed::Port).collect())]
            }
            _ => Vec::new(),
        }
    }

    /// What its state means; nothing if it has none.
    pub(crate) fn fingerprints(&self) -> Vec<String> {
        match &self.role {
            NodeRole::Processor(plan) => plan.fingerprints(),
            _ => Vec::new(),
        }
    }

    /// Its type and role, such as `file sink`.
    pub fn described(&self) -> String {
        let role = match self.role {
            NodeRole::Source(_) => Kind::Source,
            NodeRole::Processor(_) => Kind::Processor,
            NodeRole::Sink(_) => Kind::Sink,
        };
        format!("{} {role}", self.kind)
    }

    /// The processor that it is, if it is one.
    pub fn processor(&self) -> Option<&PlannedProcessor> {
        match &self.role {
            NodeRole::Processor(plan) => Some(plan),
            _ => None,
        }
    }

    /// The sink that it is, if it is one.
    pub fn sink(&self) -> Option<&SinkNode> {
        match &self.role {
            NodeRole::Sink(sink) => Some(sink),
            _ => None,
        }
    }
}
