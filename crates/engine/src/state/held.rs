//! What sources keep in their services, such as replication slots. None is left behind unnoticed.

use std::collections::BTreeMap;

use tailrace_core::Result;
use tailrace_core::database::Held;

use super::manifest::{self, Manifest};
use super::ownership;
use crate::{Graph, Store};

/// What each source holds, also one that the pipeline no longer has.
pub async fn held(store: &dyn Store) -> Result<BTreeMap<String, Held>> {
    let operators = manifest::latest(store).await?.into_iter().flat_map(|(_, manifest)| manifest.operators);
    Ok(operators.filter_map(|(name, state)| Some((name, state.held?))).collect())
}

/// Notes that what a source held has been released. No run may have the state.
pub async fn forget_held(store: &dyn Store, source: &str) -> Result<()> {
    let Some((generation, mut manifest)) = manifest::latest(store).await? else { return Ok(()) };
    manifest.operator(source).held = None;
    ownership::create(store, generation + 1, &manifest).await
}

pub fn warn_of_left(source: &str, held: &Held) {
    let Held { what, by_hand, .. } = held;
    tracing::warn!("{source}: {what} is no longer used, and stays until it is dropped: {by_hand}");
}

fn can_release(graph: &Graph, name: &str) -> bool {
    graph.sources().any(|(_, node, source)| node.name == name && source.plan.retire.is_some())
}

/// Refuses a pipeline that has lost a source which still holds something.
pub(super) fn check(manifest: &Manifest, graph: &Graph) -> Result<(), String> {
    let mut held = manifest.operators.iter().filter_map(|(name, state)| Some((name, state.held.as_ref()?)));
    let Some((name, Held { what, by_hand, .. })) = held.find(|(name, _)| !can_release(graph, name)) else {
        return Ok(());
    };
    Err(format!(
        "the source `{name}` was renamed, removed or changed, but it still holds {what}, and the server keeps its log \
         for that. Change it back to go on. To remove it, first run `tailrace retire --source {name}` on the pipeline \
         as it was. Or {by_hand}, and run once with `--reset {name}`"
    ))
}

/// A source that is reset goes on holding what it held.
pub(super) fn carry(before: &Manifest, manifest: &mut Manifest, graph: &Graph) {
    for (name, held) in before.operators.iter().filter_map(|(name, state)| Some((name, state.held.as_ref()?))) {
        match can_release(graph, name) {
            true => manifest.operator(name).held = Some(held.clone()),
            false => warn_of_left(name, held),
        }
    }
}
