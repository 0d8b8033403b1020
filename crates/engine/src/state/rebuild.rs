//! Results over a database's tables that are computed again, when their state no longer fits or was dropped.
//!
//! The operators between the source's mirror and the sinks lose their state, and the source copies their tables again as
//! one transaction. The last stage before each sink keeps what the sink holds, and deletes what does not come again.

use std::collections::BTreeSet;

use tailrace_core::Mode;

use super::manifest::{Manifest, OperatorState, table_key};
use crate::keyed_state::{StoredKeyed, StoredStage};
use crate::{Edge, Graph, MIRROR, Node};

/// Operators that share updating rows, and the streams of mirrors that they read.
#[derive(Default)]
struct Region {
    nodes: BTreeSet<usize>,
    tables: BTreeSet<(usize, usize)>,
}

impl Graph {
    /// Whether the rows on an edge can be made again, by copying tables that have keys.
    pub fn can_rebuild(nodes: &[Node], edge: &Edge) -> bool {
        let (mut edges, mut seen) = (vec![*edge], BTreeSet::new());
        while let Some(Edge { node, stream, .. }) = edges.pop() {
            let from = &nodes[node];
            if from.kind == MIRROR {
                let copies_again = nodes[from.inputs[0].node].source().is_some_and(|source| source.plan.copies_again);
                if !copies_again || !matches!(from.mode_of(stream), Mode::Upsert { .. }) {
                    return false;
                }
            } else if from.source().is_some() || !from.mode_of(stream).is_updating() {
                return false;
            } else if seen.insert(node) {
                edges.extend(&from.inputs);
            }
        }
        true
    }
}

/// The region of a node, if all of it can be rebuilt.
fn region(graph: &Graph, start: usize) -> Option<Region> {
    let (mut region, mut next) = (Region::default(), vec![start]);
    while let Some(index) = next.pop() {
        if !region.nodes.insert(index) {
            continue;
        }
        let node = &graph.nodes[index];
        // A sink that takes a changelog or a whole database reads the others' rows through adapters of its own.
        for edge in node.inputs.iter().filter(|edge| node.sink().is_none() || graph.mode(edge).is_updating()) {
            if !Graph::can_rebuild(&graph.nodes, edge) {
                return None;
            } else if graph.nodes[edge.node].kind == MIRROR {
                region.tables.insert((graph.nodes[edge.node].inputs[0].node, edge.stream));
            } else {
                next.push(edge.node);
            }
        }
        let reads =
            |reader: &Node| reader.inputs.iter().any(|edge| edge.node == index && graph.mode(edge).is_updating());
        let readers = graph.nodes.iter().enumerate().filter(|(_, reader)| reader.sink().is_none() && reads(reader));
        next.extend(readers.map(|(reader, _)| reader));
    }
    Some(region)
}

/// Whether `--reset` of an operator is enough to compute its result again.
pub fn is_possible(graph: &Graph, operator: &str) -> bool {
    let mut own = graph.nodes.iter().enumerate().filter(|(_, node)| node.operator() == operator);
    own.all(|(index, node)| match node.source() {
        Some(source) => source.plan.clears,
        None => node.kind == MIRROR || node.definition.is_none() || region(graph, index).is_some(),
    })
}

/// Rebuilds each result that starts anew. Where columns `have_changed`, so is one that differs from what is stored.
pub fn apply(manifest: &mut Manifest, graph: &Graph, have_changed: bool, new: &dyn Fn(&Node) -> OperatorState) {
    let mut rebuilt = BTreeSet::new();
    for (index, node) in graph.nodes.iter().enumerate() {
        let is_reader = node.definition.is_some() && node.source().is_none() && node.kind != MIRROR;
        let is_stale = manifest.operators.get(&node.name).is_none_or(|stored| have_changed && differs(stored, node));
        if !is_reader || !is_stale || rebuilt.contains(&index) {
            continue;
        }
        let Some(region) = region(graph, index) else { continue };
        let nodes = region.nodes.iter().map(|index| &graph.nodes[*index]);
        let stored = |node: &Node| manifest.operators.get(&node.name).and_then(|state| state.keyed.as_ref());
        let kept = nodes.clone().map(|node| stored(node).map_or(Some(None), |stored| outlasting(stored, node)));
        let Some(kept) = kept.collect::<Option<Vec<_>>>() else { continue };
        for (node, keyed) in nodes.zip(kept) {
            let state = manifest.operators.entry(node.name.clone()).or_insert_with(|| new(node));
            state.rebuilds += u64::from(keyed.is_some());
            (state.keyed, state.definition) = (keyed, new(node).definition);
        }
        for (source, stream) in region.tables {
            let source = &graph.nodes[source];
            // One with no position copies all of its tables anyway.
            if let Some(state) = manifest.operators.get_mut(&source.name).filter(|state| state.has_positions()) {
                state.copy_again.insert(table_key(source, stream));
            }
        }
        rebuilt.extend(region.nodes);
    }
}

fn differs(stored: &OperatorState, node: &Node) -> bool {
    let misfits = |(keyed, plan): (&StoredKeyed, _)| !keyed.is_for(plan) || keyed.misfit(plan).is_some();
    stored.definition.as_ref() != node.definition.as_ref().map(|definition| &definition.digest)
        || stored.keyed.as_ref().zip(node.processor()).is_some_and(misfits)
}

/// The state that a node keeps through a rebuild, if any. It gives `None` if that state is needed and does not fit.
fn outlasting(stored: &StoredKeyed, node: &Node) -> Option<Option<StoredKeyed>> {
    let (fingerprints, stages) = (node.fingerprints(), node.processor()?.stateful_stages());
    let Some(own) = stages.iter().position(|stage| stage.outlasts_rebuilds) else { return Some(None) };
    let kept = stored.fingerprints.iter().position(|stored| *stored == fingerprints[own])?;
    let mut stages = vec![StoredStage::default(); stages.len()];
    stages[own] = stored.stages.get(kept)?.clone();
    Some(Some(StoredKeyed { fingerprints, stages, ..stored.clone() }))
}

/// Whether a source's mirror keeps its state when the source is reset, so that the new copy deletes the rows that went.
/// It would pass on only the differences of a table with no key, which are of no use to readers that all start anew.
pub fn keeps_mirror(graph: &Graph, name: &str, starts_anew: impl Fn(&Node) -> bool) -> bool {
    let Some(index) = graph.nodes.iter().position(|node| node.name == name && node.kind == MIRROR) else {
        return false;
    };
    let mirror = &graph.nodes[index];
    let is_keyless = (0..mirror.inputs.len()).any(|stream| matches!(mirror.mode_of(stream), Mode::Retract { .. }));
    let mut readers = graph.nodes.iter().filter(|node| node.inputs.iter().any(|edge| edge.node == index));
    let clears = graph.nodes[mirror.inputs[0].node].source().is_some_and(|source| source.plan.clears);
    clears && !(is_keyless && readers.all(starts_anew))
}
