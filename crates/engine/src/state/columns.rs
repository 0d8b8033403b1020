//! State that goes on after a source's columns have changed.

use tailrace_core::database::{self, ColumnInfo};
use tailrace_core::{Mode, Result};

use super::manifest::{Manifest, table_key};
use super::names::operator_of;
use crate::{ADAPTER, Graph, MIRROR, Node};

/// Stores the columns that the sources are planned with, and says whether they differ from those `before`.
pub fn note(before: &Manifest, manifest: &mut Manifest, graph: &Graph) -> Result<bool> {
    let (mut have_changed, mut are_unknown) = (false, false);
    for (index, node, source) in graph.sources().filter(|(.., source)| source.inferred) {
        let stored = before.operators.get(&node.name).map(|state| state.inferred_schema()).transpose()?.flatten();
        are_unknown |= stored.is_none();
        let Some(stored) = stored.filter(|stored| *stored != source.schema) else { continue };
        have_changed = true;
        let Some(state) = manifest.operators.get_mut(&node.name).filter(|state| state.has_inferred()) else { continue };
        state.keep_inferred(&source.schema)?;
        let mirror = graph.nodes.iter().position(|other| other.kind == MIRROR && other.inputs[0].node == index);
        let Some(mirror) = mirror.filter(|_| source.plan.copies_again) else { continue };
        let tables = database::tables(&stored).map(std::collections::BTreeMap::from_iter);
        for stream in 0..node.tables.len().max(1) {
            let old = match &tables {
                Some(tables) => node.tables.get(stream).and_then(|table| tables.get(&table.name)),
                None => Some(&stored),
            };
            let Some((old, new)) = old.zip(node.source_of(stream)).filter(|(old, new)| **old != new.schema) else {
                continue;
            };
            // With no key a row is known by all of its columns. After a query, a sink cannot tell a renamed column from
            // a new one, and needs its values.
            let is_renamed = new.schema.fields().iter().any(|field| {
                !ColumnInfo::of(field).former_names.is_empty() && old.fields().find(field.name()).is_none()
            });
            let is_queried = |reader: &Node| {
                let reads = reader.inputs.iter().any(|edge| (edge.node, edge.stream) == (mirror, stream));
                reads && reader.sink().is_none() && reader.kind != ADAPTER
            };
            if matches!(new.plan.mode, Mode::Retract { .. }) || is_renamed && graph.nodes.iter().any(is_queried) {
                state.copy_again.insert(table_key(node, stream));
            }
        }
    }
    if have_changed || are_unknown {
        // These stood before a sink of a table that is gone, perhaps before its source had stored anything.
        let is_gone = |name: &str| graph.nodes.iter().all(|node| node.name != name);
        let goes_on = |name: &str| graph.nodes.iter().any(|node| node.operator() == operator_of(name));
        manifest.operators.retain(|name, state| {
            !(state.kind.starts_with(ADAPTER) && name.matches('.').count() > 1 && is_gone(name) && goes_on(name))
        });
    }
    Ok(have_changed)
}

/// Lets a pipeline that was only planned again go on, wherever its state holds no row of the old columns.
pub fn adopt(manifest: &mut Manifest, graph: &Graph) {
    for node in &graph.nodes {
        let state = manifest.operators.entry(node.name.clone()).or_default();
        if state.kind.is_empty() {
            state.kind = node.described();
        }
        state.definition = node.definition.as_ref().map(|definition| definition.digest.clone());
        let (Some(keyed), planned) = (&mut state.keyed, node.fingerprints()) else { continue };
        let refillable =
            node.processor().filter(|plan| plan.stateful_stages().first().is_some_and(|it| it.outlasts_rebuilds));
        if refillable.is_some_and(|plan| keyed.fingerprints.first() == planned.first() && !keyed.is_for(plan)) {
            keyed.stages.iter_mut().skip(1).for_each(|stage| *stage = Default::default());
            state.refills += u64::from(matches!(node.mode(), Mode::Retract { .. }));
        }
        if !keyed.has_rows() {
            keyed.stages.resize_with(planned.len(), Default::default);
            keyed.fingerprints = planned;
        } else if planned.len() == keyed.stages.len() {
            let stages = keyed.stages.iter().zip(&mut keyed.fingerprints).zip(planned);
            stages.filter(|((stage, _), _)| stage.runs.is_empty()).for_each(|((_, stored), planned)| *stored = planned);
        }
    }
}
