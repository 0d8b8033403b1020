//! A plan as a Mermaid flowchart. A processor of several stages is a box around them.

use tailrace_core::host::{Make, PlannedProcessor};
use tailrace_core::{Feed, Stage};
use tailrace_engine::{Edge, Graph, Node, NodeRole};

pub(super) fn flowchart(graph: &Graph) -> Vec<String> {
    let mut lines = Vec::new();
    for (index, table) in graph.tables.iter().enumerate() {
        lines.push(format!("t{index}[({})]", label(&[&table.name, &format!("{} table", table.kind)])));
    }
    for (index, node) in graph.operators().enumerate() {
        let title = label(&[&node.name, &node.described()]);
        match &node.role {
            NodeRole::Processor(plan) => match &plan.make {
                Make::Staged(stages) => lines.extend(staged(graph, index, node, stages)),
                _ => lines.push(format!("n{index}[{title}]")),
            },
            _ => lines.push(format!("n{index}([{title}])")),
        }
        if stages(node).is_none() {
            lines.extend(node.inputs.iter().map(|edge| arrow(graph, edge, &format!("n{index}"))));
        }
        for view in node.processor().into_iter().flat_map(|plan| &plan.views) {
            let table = graph.tables.iter().position(|table| table.name == view.table());
            lines.extend(table.map(|table| format!("t{table} -.-> n{index}")));
        }
    }
    std::iter::once("flowchart LR".to_owned()).chain(lines.into_iter().map(|line| format!("  {line}"))).collect()
}

fn stages(node: &Node) -> Option<&[Stage]> {
    let NodeRole::Processor(plan) = &node.role else { return None };
    if let Make::Staged(stages) = &plan.make { Some(stages) } else { None }
}

fn staged(graph: &Graph, index: usize, node: &Node, stages: &[Stage]) -> Vec<String> {
    let mut lines = vec![format!("subgraph n{index} [{}]", label(&[&format!("{}: {}", node.name, node.described())]))];
    let boxes = stages.iter().enumerate();
    lines.extend(boxes.map(|(number, stage)| format!("  n{index}s{number}[{}]", label(&[&work(&stage.plan)]))));
    lines.push("end".to_owned());
    for (number, stage) in stages.iter().enumerate() {
        let to = format!("n{index}s{number}");
        for feed in &stage.feeds {
            if let Feed::Stage(earlier) = feed {
                lines.push(format!("n{index}s{earlier} --> {to}"));
            }
            let edges = node.inputs.iter().filter(|edge| *feed == Feed::Port(edge.port));
            lines.extend(edges.map(|edge| arrow(graph, edge, &to)));
        }
    }
    lines
}

fn arrow(graph: &Graph, edge: &Edge, to: &str) -> String {
    let last_stage = stages(&graph.nodes[edge.node]).map(|stages| format!("s{}", stages.len().saturating_sub(1)));
    let name = (edge.stream > 0 || !graph.nodes[edge.node].tables.is_empty())
        .then(|| format!("|{}|", label(&[&graph.stream_name(edge)])));
    format!("n{}{} -->{} {to}", edge.node, last_stage.unwrap_or_default(), name.unwrap_or_default())
}

/// Lines of text in quotes. Whatever Mermaid or HTML could take for markup is written as an entity.
fn label(lines: &[&str]) -> String {
    let escaped = lines.iter().map(|line| {
        let is_plain = |c: char| c.is_alphanumeric() || " _-.,:()=+/".contains(c);
        let chars = line.chars().filter(|c| *c != '`');
        chars.map(|c| if is_plain(c) { c.to_string() } else { format!("#{};", u32::from(c)) }).collect::<String>()
    });
    format!("\"{}\"", escaped.collect::<Vec<_>>().join("<br>"))
}

/// What one stage does, and where.
pub(super) fn work(plan: &PlannedProcessor) -> String {
    let place = match (&plan.make, plan.keys.values().any(|key| !key.is_empty())) {
        (_, true) => "shared among the workers by key",
        (Make::Stateful(..), false) => "in one instance",
        _ => "on each worker",
    };
    let state = plan.fingerprints().into_iter().map(|state| format!("keep {state}"));
    let steps: Vec<_> = state.chain(plan.steps.iter().cloned()).collect();
    format!("{} ({place})", if steps.is_empty() { "pass rows on".to_owned() } else { steps.join("; ") })
}
