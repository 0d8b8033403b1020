//! A graph as each shard runs it: every stage with a key becomes a node of its own, behind an exchange.
//!
//! The nodes that come of a processor `P` are named `P` where they keep no state, and else `P.1`, `P.2` and so on. No
//! user's name has a dot, and all of them count their records as `P`'s.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::Schema;
use tailrace_core::host::{Opaque, PlannedProcessor};
use tailrace_core::{Feed, Metrics, ProcessorPlan, Result, Stage};

use super::ports::EXCHANGE;
use super::ports::{Exchange, Port, Route};
use super::{Transport, message};
use crate::{Edge, Graph, Node, NodeRole, OnError, SinkNode, SourceNode, Then};

/// The name of each of a node's exchanges, and what the stage behind it keeps.
pub fn exchanges(node: &Node) -> Vec<(String, String)> {
    let keyed = node.stages().into_iter().filter(|stage| stage.plan.is_keyed());
    let kept = |stage: Stage| stage.plan.fingerprints().pop().unwrap_or_else(|| "no state".to_owned());
    keyed.zip(1..).map(|(stage, number)| (format!("{}.{number}", node.name), kept(stage))).collect()
}

/// Cuts `graph` at each stage with a key.
pub fn cut(mut graph: Graph, transport: &dyn Transport) -> Result<Graph> {
    let commit_timeout = graph.commit_timeout().unwrap_or_default();
    let mut cutter = Cutter { nodes: Vec::new(), transport, commit_timeout };
    let mut moved = Vec::new();
    for mut node in std::mem::take(&mut graph.nodes) {
        node.inputs.iter_mut().for_each(|edge| edge.node = moved[edge.node]);
        moved.push(match &node.role {
            NodeRole::Processor(plan) if !exchanges(&node).is_empty() => cutter.add_processor(&node, plan)?,
            _ => cutter.add(node),
        });
    }
    Ok(Graph { nodes: cutter.nodes, ..graph })
}

struct Cutter<'a> {
    nodes: Vec<Node>,
    transport: &'a dyn Transport,
    commit_timeout: Duration,
}

/// A processor while it is taken apart.
struct Whole<'a> {
    node: &'a Node,
    plan: &'a PlannedProcessor,
    stages: Vec<Stage>,
    /// The node of each keyed stage so far.
    keyed: BTreeMap<usize, usize>,
}

impl Whole<'_> {
    /// A node that is a part of it.
    fn part(&self, name: String, inputs: Vec<Edge>, role: NodeRole, is_last: bool) -> Node {
        let metrics = if is_last { self.node.metrics.clone() } else { Arc::new(self.node.metrics.of_inner_step()) };
        let gauges = if is_last { self.node.gauges.clone() } else { Arc::default() };
        Node { name, inputs, role, metrics, gauges, ..self.node.clone() }
    }

    fn edges(&self, from_port: usize, port: usize) -> Vec<Edge> {
        self.node.inputs.iter().filter(|edge| edge.port == from_port).map(|edge| Edge { port, ..*edge }).collect()
    }
}

impl Cutter<'_> {
    fn add(&mut self, node: Node) -> usize {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    /// Gives the node that has its output.
    fn add_processor(&mut self, node: &Node, plan: &PlannedProcessor) -> Result<usize> {
        let mut whole = Whole { node, plan, stages: node.stages(), keyed: BTreeMap::new() };
        for stage in 0..whole.stages.len() {
            if whole.stages[stage].feeds.is_empty() {
                let added = self.add_unfed(&whole, stage);
                whole.keyed.insert(stage, added);
            } else if whole.stages[stage].plan.is_keyed() {
                let added = self.add_keyed(&whole, stage)?;
                whole.keyed.insert(stage, added);
            }
        }
        Ok(self.node_of(&whole, whole.stages.len() - 1))
    }

    /// A stage that reads no stream needs no exchange. Its node has inputs only so that it takes part in each job.
    fn add_unfed(&mut self, whole: &Whole<'_>, index: usize) -> usize {
        let (stage, name) = (whole.stages[index].clone(), format!("{}.{}", whole.node.name, whole.keyed.len() + 1));
        let mut plan = ProcessorPlan::staged(stage.plan.schema.clone(), vec![stage]).into_inner();
        plan.reads = whole.plan.reads.clone();
        self.add(whole.part(name, whole.node.inputs.clone(), NodeRole::Processor(plan), false))
    }

    fn add_keyed(&mut self, whole: &Whole<'_>, index: usize) -> Result<usize> {
        let (Stage { plan, feeds, .. }, mut inputs, mut ports) = (&whole.stages[index], Vec::new(), Vec::new());
        for (port, feed) in feeds.iter().enumerate() {
            let edges = match *feed {
                Feed::Stage(earlier) => vec![Edge { node: self.node_of(whole, earlier), stream: 0, port }],
                Feed::Port(outer) => whole.edges(outer, port),
                _ => Vec::new(),
            };
            let schema = edges
                .first()
                .map_or_else(|| Arc::new(Schema::empty()), |edge| self.nodes[edge.node].columns(edge.stream));
            let key = plan.keys.get(&port).cloned().unwrap_or_default();
            ports.push(Port { schema, key, migration: plan.migration.clone() });
            inputs.extend(edges);
        }
        let name = format!("{}.{}", whole.node.name, whole.keyed.len() + 1);
        let generators = inputs.iter().flat_map(|edge| self.generators(edge.node)).collect::<BTreeSet<_>>();
        let first_reader = self.transport.first_reader(&name);
        let route = Arc::new(Route { ports, generators: generators.into_iter().collect(), first_reader });
        let end = |suffix: &str, inputs, role, exchange| {
            let mut node = Node::new(format!("{name}.{suffix}"), EXCHANGE, inputs, role);
            node.on_error = OnError { then: Then::Stop, written: true, ..OnError::default() };
            Node { exchange: Some(exchange), ..node }
        };

        let (schema, commit_timeout) = (message::outgoing_schema(), self.commit_timeout);
        let sink = SinkNode { plan: self.transport.sink(&name).into_inner(), schema, commit_timeout };
        let mut sending = end("send", inputs, NodeRole::Sink(sink), Exchange(route.clone()));
        let mut metrics = Metrics::default();
        metrics.records_in = whole.node.metrics.records_in.clone();
        sending.metrics = Arc::new(metrics);
        self.add(sending);

        let source = self.transport.source(&name)?.into_inner();
        let schema = source.reader.as_ref().and_then(|reader| reader.format().schema());
        let schema = schema.unwrap_or_else(|| Arc::new(Schema::empty()));
        let source = SourceNode { plan: source, schema, inferred: false, metadata: Vec::new(), max_rate: None };
        let node = self.add(end("receive", Vec::new(), NodeRole::Source(source), Exchange(route)));

        let inputs = (0..feeds.len()).map(|port| Edge { node, stream: port, port }).collect();
        Ok(self.add(whole.part(name, inputs, NodeRole::Processor(plan.clone()), index + 1 == whole.stages.len())))
    }

    /// The node that has a stage's output. One with no key gets a new node, with those before it that have none.
    fn node_of(&mut self, whole: &Whole<'_>, last: usize) -> usize {
        if let Some(node) = whole.keyed.get(&last) {
            return *node;
        }
        let mut members = BTreeSet::from([last]);
        for stage in (0..=last).rev() {
            for feed in whole.stages[stage].feeds.iter().filter(|_| members.contains(&stage)).collect::<Vec<_>>() {
                if let Feed::Stage(earlier) = feed
                    && !whole.keyed.contains_key(earlier)
                {
                    members.insert(*earlier);
                }
            }
        }
        let first_free = whole.node.inputs.iter().map(|edge| edge.port + 1).max().unwrap_or(0);
        let mut ports = BTreeMap::new();
        let mut rewire = |feed: &Feed| match *feed {
            Feed::Stage(earlier) => match whole.keyed.get(&earlier) {
                Some(node) => {
                    let port = first_free + earlier;
                    ports.insert(port, vec![Edge { node: *node, stream: 0, port }]);
                    Feed::Port(port)
                }
                None => Feed::Stage(members.range(..earlier).count()),
            },
            Feed::Port(port) => {
                ports.insert(port, whole.edges(port, port));
                *feed
            }
            other => other,
        };
        let stages = members.iter().map(|stage| &whole.stages[*stage]);
        let stages =
            stages.map(|stage| Stage::new(stage.plan.clone().into(), stage.feeds.iter().map(&mut rewire).collect()));
        let mut plan = ProcessorPlan::staged(whole.stages[last].plan.schema.clone(), stages.collect()).into_inner();
        plan.reads = whole.plan.reads.clone();
        plan.streams = whole.stages[last].plan.streams.clone();
        let (inputs, is_last) = (ports.into_values().flatten().collect(), last + 1 == whole.stages.len());
        self.add(whole.part(whole.node.name.clone(), inputs, NodeRole::Processor(plan), is_last))
    }

    /// The nearest nodes that a node has its watermark from.
    fn generators(&self, index: usize) -> BTreeSet<usize> {
        let node = &self.nodes[index];
        if node.event_time.is_some() || node.exchange.as_ref().is_some_and(|exchange| !exchange.0.generators.is_empty())
        {
            return [index].into();
        }
        node.inputs.iter().flat_map(|edge| self.generators(edge.node)).collect()
    }
}
