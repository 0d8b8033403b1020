//! Whether stored state fits a pipeline that may have been edited since.

use super::manifest::{Manifest, OperatorState};
use super::names::operator_of;
use super::reset::Reset;
use super::{columns, held, rebuild};
use crate::cluster::EXCHANGE;
use crate::keyed_state::StoredKeyed;
use crate::{Graph, MIRROR, Node, NodeRole, RunOptions};

/// The state that this run starts from, or why there is none.
pub fn fit(mut manifest: Manifest, graph: &Graph, options: &RunOptions) -> Result<Manifest, String> {
    // A cluster's shard may have dropped that state in an earlier run.
    for name in options.reset.iter().filter(|_| options.share.is_none()) {
        if !manifest.operators.contains_key(name) && graph.operators().all(|node| node.name != *name) {
            let names = graph.operators().map(|node| node.name.as_str());
            let hint = tailrace_core::nearest(name, names).map(|near| format!(": did you mean `{near}`?"));
            return Err(format!("`--reset {name}` names no operator{}", hint.unwrap_or_default()));
        }
    }
    let is_dropped = |name: &str| options.fresh || options.reset.iter().any(|reset| reset == operator_of(name));
    let before = manifest.clone();
    let starts_anew = |node: &Node| is_dropped(&node.name) || !before.operators.contains_key(&node.name);
    manifest
        .operators
        .retain(|name, _| !is_dropped(name) || !options.fresh && rebuild::keeps_mirror(graph, name, starts_anew));
    manifest.proven &= !options.fresh;
    let new = |node: &Node| OperatorState {
        kind: node.described(),
        fresh: is_dropped(&node.name),
        definition: node.definition.as_ref().map(|definition| definition.digest.clone()),
        ..OperatorState::default()
    };
    for mirror in graph.nodes.iter().filter(|node| node.kind == MIRROR && is_dropped(&node.name)) {
        if manifest.operators.contains_key(&mirror.name) {
            let source = &graph.nodes[mirror.inputs[0].node];
            manifest.operators.insert(source.name.clone(), new(source));
        }
    }
    let have_changed = columns::note(&before, &mut manifest, graph).map_err(|error| error.to_string())?;
    if options.is_planned_again {
        columns::adopt(&mut manifest, graph);
    }
    rebuild::apply(&mut manifest, graph, have_changed, &new);
    held::check(&manifest, graph)?;
    super::buffers::check(&manifest, graph)?;

    let is_gone = |name: &String| graph.operators().all(|node| node.name != *name);
    if let Some((name, _)) = manifest
        .operators
        .iter()
        .find(|(name, it)| it.kind.starts_with(EXCHANGE) && name.contains('.') && is_gone(name))
    {
        let name = operator_of(name);
        return Err(format!(
            "`{name}` was renamed, removed or has lost its key, but committed rows may still be on their way to it. \
             Change it back. To give up those rows and its state, start every instance once with `--reset {name}`"
        ));
    }

    super::updating::fit(&mut manifest, graph)?;
    for (name, stored) in &manifest.operators {
        let node = graph.operators().find(|node| node.name == *name);
        if let Some(keyed) = &stored.keyed {
            if keyed.version > StoredKeyed::VERSION {
                return Err(format!("the state of `{name}` is from a newer tailrace: use the one that wrote it"));
            }
            let planned = node.map(Node::fingerprints).unwrap_or_default();
            let plan = node.and_then(Node::processor);
            let fits = plan.is_some_and(|plan| keyed.is_for(plan));
            let has_state = !planned.is_empty() || keyed.has_rows();
            if has_state && !fits {
                let planned = if planned.is_empty() { "none".to_owned() } else { planned.join("; ") };
                return Err(format!(
                    "the state of `{name}` is for {}, and the pipeline now has {planned}. Change it back, or drop its \
                     state with `--reset {name}`, or all with `--fresh`",
                    keyed.fingerprints.join("; ")
                ));
            }
            if let Some((stored, planned)) = plan.and_then(|plan| keyed.misfit(plan)) {
                return Err(format!(
                    "the state of `{name}` holds rows of ({stored}), and a column's type has changed so that it would \
                     now be ({planned}). Change it back, or drop its state with `--reset {name}`, or all with `--fresh`"
                ));
            }
        }
        let change = match node.map(|node| node.described()) {
            Some(kind) if kind == stored.kind => continue,
            Some(kind) => format!("is now a {kind}"),
            None => "is no longer in the pipeline".to_owned(),
        };
        let remedy = if stored.has_saved() && !manifest.closed {
            "has output to finish: run the pipeline as it was and stop it cleanly"
        } else if stored.has_positions() && node.is_some_and(|node| matches!(node.role, NodeRole::Source(_))) {
            "its position means nothing to that: change it back"
        } else {
            continue;
        };
        return Err(format!(
            "the {} `{name}` {change}, but {remedy}, or drop its state with `--reset {name}`, or all with `--fresh`",
            stored.kind
        ));
    }

    for node in graph.operators() {
        let new = new(node);
        if manifest.operators.get(&node.name).is_none_or(|stored| stored.kind != new.kind) {
            manifest.operators.insert(node.name.clone(), new);
        }
        let state = manifest.operator(&node.name);
        state.definition = node.definition.as_ref().map(|definition| definition.digest.clone());
        state.keyed.take_if(|_| node.fingerprints().is_empty());
        state.watermarks.take_if(|_| node.event_time.is_none());
    }
    held::carry(&before, &mut manifest, graph);
    Reset { stored: &before, graph, is_dropped: &is_dropped }.apply(&mut manifest);
    Ok(manifest)
}
