//! Rows that wait in a sink's buffer are committed, so no edit of the pipeline may leave them behind.

use super::manifest::Manifest;
use super::names::operator_of;
use crate::Graph;
use crate::sink::buffer;

/// Refuses a pipeline that would not deliver them. `manifest` lacks the operators that this run resets.
pub(super) fn check(manifest: &Manifest, graph: &Graph) -> Result<(), String> {
    for (name, stored) in &manifest.operators {
        let Some(waiting) = &stored.buffer else { continue };
        let change = match graph.nodes.iter().find(|node| node.name == *name) {
            None => "is no longer in the pipeline".to_owned(),
            Some(node) if node.described() != stored.kind => format!("is now a {}", node.described()),
            Some(node) if node.buffer_bytes.is_none() => "no longer has a `buffer`".to_owned(),
            Some(_) => continue,
        };
        let (name, rows) = (operator_of(name), buffer::rows(waiting.rows()));
        return Err(format!(
            "the {} `{name}` {change}, but its buffer still holds {rows}. Change it back and run it until the buffer is \
             empty, or drop those rows with `--reset {name}`",
            stored.kind
        ));
    }
    Ok(())
}

impl Manifest {
    /// Whether a buffer holds rows of a replay, which its sink may yet reject.
    pub fn buffers_replayed_rows(&self) -> bool {
        self.operators.values().filter_map(|state| state.buffer.as_ref()).any(|buffer| buffer.has_replayed())
    }
}
