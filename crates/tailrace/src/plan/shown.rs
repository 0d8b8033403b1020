//! The graph as its user wrote it, to show and not to run.

use std::collections::HashMap;

use tailrace_engine::{ADAPTER, Edge, Graph, MIRROR, Node};

/// Each operator is one node, which reads what its adapters do, and a source in place of its mirror.
pub(crate) fn without_adapters(graph: &Graph) -> Graph {
    let (mut nodes, mut indexes) = (Vec::<Node>::new(), HashMap::<&str, usize>::new());
    for node in graph.nodes.iter().filter(|node| ![ADAPTER, MIRROR].contains(&node.kind.as_str())) {
        let outer = |edge: &Edge| match &graph.nodes[edge.node] {
            adapter if adapter.kind == ADAPTER => {
                adapter.inputs.iter().map(|outer| Edge { port: edge.port, ..*outer }).collect()
            }
            _ => vec![*edge],
        };
        let inputs = node.inputs.iter().flat_map(outer);
        let inputs =
            Vec::from_iter(inputs.map(|edge| Edge { node: indexes[graph.nodes[edge.node].operator()], ..edge }));
        match indexes.get(node.operator()) {
            Some(first) => nodes[*first].inputs.extend(inputs),
            None => {
                indexes.insert(node.operator(), nodes.len());
                nodes.push(Node { name: node.operator().to_owned(), inputs, ..node.clone() });
            }
        }
    }
    Graph { nodes, ..graph.clone() }
}
