//! What the results over updating streams depend on, so that an edit of any of it is noticed.

use crate::graph::{Definition, Graph, MIRROR, NodeRole};

impl Graph {
    /// Gives a [`Definition`] to each node that needs one.
    pub fn note_definitions(&mut self) {
        for index in 0..self.nodes.len() {
            let node = &self.nodes[index];
            let updating = node.inputs.iter().filter(|edge| self.mode(edge).is_updating());
            let mut updating_inputs = Vec::from_iter(updating.map(|edge| self.nodes[edge.node].operator().to_owned()));
            updating_inputs.dedup();
            if updating_inputs.is_empty() && !node.mode().is_updating() {
                continue;
            }
            let own = match &node.role {
                NodeRole::Source(source) => source.definition(),
                NodeRole::Processor(plan) => plan.definition.clone(),
                NodeRole::Sink(sink) => {
                    let key = Vec::from_iter(sink.plan.key.iter().flatten().map(usize::to_string)).join(", ");
                    sink.plan.target.as_ref().map_or_else(String::new, |target| format!("{target} by {key}"))
                }
            };
            // What takes all tables of a source goes on when that gains or loses one.
            let inputs = match node.kind == MIRROR || node.sink().is_some_and(|sink| sink.plan.tables.len() > 1) {
                true => Vec::new(),
                false => Vec::from_iter(node.inputs.iter().map(|edge| self.stream_name(edge))),
            };
            let text = format!("{}\n{}\n{own}", node.kind, inputs.join(", "));
            let digest = format!("{:032x}", xxhash_rust::xxh3::xxh3_128(text.as_bytes()));
            self.nodes[index].definition = Some(Definition { digest, updating_inputs });
        }
    }
}
