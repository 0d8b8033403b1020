//! The progress bar of a run on a terminal.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressBar, ProgressDrawTarget, ProgressStyle};
use tailrace_core::{Count, Metrics};
use tailrace_engine::{Graph, NodeRole};
use tokio::task::JoinHandle;

use super::console::{Console, LogFormat};

const REDRAW: Duration = Duration::from_millis(100);
const STEPS: u64 = 1000;

/// Clears the bar when dropped.
pub(super) struct Shown(ProgressBar, JoinHandle<()>);

impl Drop for Shown {
    fn drop(&mut self) {
        self.1.abort();
        self.0.finish_and_clear();
        self.0.set_draw_target(ProgressDrawTarget::hidden());
    }
}

/// Shows the bar, unless there is no terminal or it is in use for rows, which the bar would write over.
pub(super) fn show(graph: &Graph, console: &Console) -> Option<Shown> {
    let has = |kind| graph.nodes.iter().chain(&graph.dead_letters).any(|node| node.kind == kind);
    let in_use = (has("stdout") && io::stdout().is_terminal()) || (has("stdin") && io::stdin().is_terminal());
    if in_use || console.format == LogFormat::Json || !io::stderr().is_terminal() {
        return None;
    }
    let measured = ProgressStyle::with_template("{bar:30.cyan/blue} {percent:>3}% {wide_msg}").ok()?;
    let endless = ProgressStyle::with_template("{spinner:.cyan} {elapsed} {wide_msg}").ok()?;
    let sources = graph.nodes.iter().filter(|node| matches!(node.role, NodeRole::Source(_)));
    let sources: Vec<_> = sources.map(|node| node.metrics.clone()).collect();
    let all: Vec<_> = graph.nodes.iter().map(|node| node.metrics.clone()).collect();

    let bar = console.bar.clone();
    bar.set_length(STEPS);
    bar.set_draw_target(ProgressDrawTarget::stderr());
    let started = Instant::now();
    let drawing = tokio::spawn(async move {
        loop {
            tokio::time::sleep(REDRAW).await;
            let read = sum(&sources, |metrics| &metrics.records_in);
            let rate = HumanCount((read as f64 / started.elapsed().as_secs_f64()) as u64);
            let dead = HumanCount(sum(&all, |metrics| &metrics.dead_lettered));
            let done = share_done(&sources);
            bar.set_style(if done.is_some() { measured.clone() } else { endless.clone() });
            bar.set_message(format!("{} records, {rate} a second, {dead} dead letters", HumanCount(read)));
            bar.set_position((done.unwrap_or(0.0) * STEPS as f64) as u64);
        }
    });
    Some(Shown(console.bar.clone(), drawing))
}

fn sum(operators: &[Arc<Metrics>], count: impl Fn(&Metrics) -> &Count) -> u64 {
    operators.iter().map(|metrics| count(metrics).get()).sum()
}

/// From 0 to 1, if every source knows how much it has to read. Their units differ, so each counts alike.
fn share_done(sources: &[Arc<Metrics>]) -> Option<f64> {
    let shares = sources.iter().map(|source| match source.work_total.get() {
        0 => None,
        total => Some((source.work_done.get() as f64 / total as f64).min(1.0)),
    });
    Some(shares.sum::<Option<f64>>()? / sources.len() as f64)
}
