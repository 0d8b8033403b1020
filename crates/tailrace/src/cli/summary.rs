//! The counts that account for a run's records: a table for people, and JSON for `--summary`.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use indicatif::HumanCount;
use serde_json::{Value, json};
use tailrace_core::Metrics;
use tailrace_engine::Graph;

use super::failure::Failure;

const COLUMNS: [&str; 5] = ["in", "out", "dead_lettered", "skipped", "late"];

fn counts(metrics: &Metrics) -> [u64; 5] {
    [&metrics.records_in, &metrics.records_out, &metrics.dead_lettered, &metrics.skipped, &metrics.late]
        .map(|count| count.get())
}

#[derive(Default)]
pub(super) struct Summary(Vec<(String, Arc<Metrics>)>);

impl Summary {
    /// Follows the counts of `graph` as it runs.
    pub fn of(graph: &Graph) -> Self {
        let nodes = graph.nodes.iter().chain(&graph.dead_letters);
        Self(nodes.map(|node| (node.name.clone(), node.metrics.clone())).collect())
    }

    pub fn dead_lettered(&self) -> u64 {
        self.0.iter().map(|(_, metrics)| metrics.dead_lettered.get()).sum()
    }

    pub fn to_json(&self) -> Value {
        let operator = |metrics| COLUMNS.into_iter().zip(counts(metrics)).collect::<Value>();
        let operators: Value = self.0.iter().map(|(name, metrics)| (name.as_str(), operator(metrics))).collect();
        json!({"operators": operators})
    }

    pub fn write(&self, path: &Path) -> Result<(), Failure> {
        std::fs::write(path, format!("{:#}\n", self.to_json()))
            .map_err(|error| Failure::running(format_args!("cannot write the summary {}: {error}", path.display())))
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.0.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
        // After `in` and `out`, a column of zeros says nothing.
        let shown = |column: &usize| *column < 2 || self.0.iter().any(|(_, metrics)| counts(metrics)[*column] > 0);
        let columns: Vec<usize> = (0..COLUMNS.len()).filter(shown).collect();
        write!(f, "  {:width$}", "")?;
        columns.iter().try_for_each(|column| write!(f, " {:>14}", COLUMNS[*column].replace('_', "-")))?;
        for (name, metrics) in &self.0 {
            write!(f, "\n  {name:width$}")?;
            let counts = counts(metrics);
            columns.iter().try_for_each(|column| write!(f, " {:>14}", HumanCount(counts[*column]).to_string()))?;
        }
        Ok(())
    }
}
