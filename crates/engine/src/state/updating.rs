//! Whether the results over updating streams can go on, in a pipeline that may have been edited.
//!
//! A delete must cancel an insert that the same query made of the same rows. So an operator goes on only if it is
//! unchanged, and only beside operators that go on too.

use std::collections::BTreeSet;

use super::manifest::{Manifest, OperatorState};
use super::names::operator_of;
use super::rebuild;
use crate::{ADAPTER, Graph, MIRROR, Node};

/// Refuses state from which a result would go on wrongly. `manifest` lacks the operators that this run resets.
pub fn fit(manifest: &mut Manifest, graph: &Graph) -> Result<(), String> {
    // The operator behind it has gone or changed, and cannot come back unnoticed.
    let is_gone = |name: &str| graph.nodes.iter().all(|node| node.operator() != operator_of(name));
    manifest
        .operators
        .retain(|name, state| !([ADAPTER, MIRROR].iter().any(|kind| state.kind.starts_with(kind)) && is_gone(name)));
    for node in &graph.nodes {
        let Some(why) = misfit(manifest, node) else { continue };
        let connected = connected(graph, node.operator());
        let is_connected = |name: &str| connected.contains(operator_of(name));
        let has_begun = |state: &OperatorState| state.has_positions() || state.keyed.iter().any(|it| it.has_rows());
        if manifest.operators.iter().any(|(name, state)| is_connected(name) && has_begun(state)) {
            let name = node.operator();
            if manifest.operators.contains_key(&node.name) && rebuild::is_possible(graph, name) {
                return Err(format!(
                    "{why}, so the result would be wrong. Change it back, or run once with `--reset {name}`, which \
                     copies its tables again"
                ));
            }
            let flags = match graph.nodes.iter().all(|node| is_connected(&node.name)) {
                true => "--fresh".to_owned(),
                false => Vec::from_iter(connected.iter().map(|name| format!("--reset {name}"))).join(" "),
            };
            return Err(format!(
                "{why}, so the result would be wrong. Change it back, or compute the result again from the start of \
                 its input with `{flags}`. Before that, empty any table, topic or index that holds the old result"
            ));
        }
        manifest.operators.iter_mut().filter(|(name, _)| is_connected(name)).for_each(|(_, state)| state.keyed = None);
    }
    Ok(())
}

fn misfit(manifest: &Manifest, node: &Node) -> Option<String> {
    let name = node.operator();
    let goes_on = |operator: &str| manifest.operators.keys().any(|name| operator_of(name) == operator);
    let digest = node.definition.as_ref().map(|definition| &definition.digest);
    let is_edited = match manifest.operators.get(&node.name) {
        Some(stored) => stored.definition.as_ref() != digest,
        None => digest.is_some() && goes_on(name),
    };
    if is_edited {
        return Some(format!("`{name}` was edited, and its rows so far came from what it was before"));
    }
    let input = node.definition.as_ref()?.updating_inputs.iter().find(|input| goes_on(input) != goes_on(name))?;
    Some(match goes_on(name) {
        true => format!("`{input}` starts anew, but `{name}` still has what came of its earlier rows"),
        false => format!("`{name}` starts anew, and would lack the rows that `{input}` has given so far"),
    })
}

/// The operators that share rows with one, directly or through others.
fn connected<'a>(graph: &'a Graph, operator: &'a str) -> BTreeSet<&'a str> {
    let edges = graph
        .nodes
        .iter()
        .flat_map(|node| node.inputs.iter().map(|edge| [node.operator(), graph.nodes[edge.node].operator()]));
    let mut found = BTreeSet::from([operator]);
    while let Some(ends) = edges.clone().find(|[one, other]| found.contains(one) != found.contains(other)) {
        found.extend(ends);
    }
    found
}
