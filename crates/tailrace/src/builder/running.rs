//! One run of a pipeline that is written in Rust.

use std::collections::BTreeMap;
use std::sync::Arc;

use tailrace_core::Metrics;
use tailrace_engine::{Ending, Graph, RunOptions, inferred_schemas, when_available};
use tokio_util::sync::CancellationToken;

use super::assembly::Plan;
use super::blueprint::Blueprint;
use super::{Assembly, PipelineError};
use crate::launch::{Planner, launch};
use crate::plan::{Found, Planned, without_adapters};
use crate::store::{self, Access};

/// As much as a worker has, since a test's workers share the thread that drives it.
const STACK_BYTES: usize = 16 << 20;

/// How a run that went well ended, with the counts that account for its records.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// Whether it was stopped before its input ended.
    pub stopped: bool,
    /// Each operator's numbers for this run, by its name.
    pub operators: BTreeMap<String, Arc<Metrics>>,
}

impl Report {
    pub(crate) async fn of_running(graph: Graph, options: RunOptions) -> Result<Self, PipelineError> {
        let mut report = Self::of(&without_adapters(&graph));
        report.stopped = tailrace_engine::run(graph, options).await? != Ending::InputEnded;
        Ok(report)
    }

    fn of(shown: &Graph) -> Self {
        Self {
            stopped: false,
            operators: shown.operators().map(|node| (node.name.clone(), node.metrics.clone())).collect(),
        }
    }

    /// How many records became dead letters.
    pub fn dead_lettered(&self) -> u64 {
        self.operators.values().map(|metrics| metrics.dead_lettered.get()).sum()
    }
}

/// Plans a pipeline again when its columns change, and follows the counts of each plan.
struct Replanning<'a> {
    assembly: &'a mut Assembly,
    report: Report,
}

impl Planner for Replanning<'_> {
    fn plan(&mut self, found: &Found) -> Result<Planned, String> {
        self.assembly.plan(found).map(|plan| plan.planned).map_err(|error| error.to_string())
    }

    fn show(&mut self, shown: &Graph) {
        self.report = Report::of(shown);
    }
}

pub(super) async fn run(
    blueprint: &Blueprint,
    mut assembly: Assembly,
    stop: CancellationToken,
) -> Result<Report, PipelineError> {
    let report = async {
        // Finding a source's columns may wait for its first record.
        let Some(plan) = stop.run_until_cancelled(plan(blueprint, &mut assembly)).await.transpose()? else {
            return Ok(Report { stopped: true, ..Report::default() });
        };
        let mut options =
            RunOptions { stop, fresh: blueprint.fresh, reset: blueprint.reset.clone(), ..Default::default() };
        options.workers = blueprint.workers.unwrap_or(options.workers);
        let (state, instance) = (plan.keeps_state.then_some(&*plan.state), blueprint.instance.as_deref());
        let mut planner =
            Replanning { assembly: &mut assembly, report: Report::of(&without_adapters(&plan.planned.graph)) };
        let ending = launch(&plan.planned, state, instance, options, Some(&mut planner)).await?;
        Ok::<_, PipelineError>(Report { stopped: ending != Ending::InputEnded, ..planner.report })
    };
    let report = report.await.map_err(|error| assembly.masked(error))?;
    if let count @ 1.. = report.dead_lettered() {
        tracing::warn!("{count} of the records failed and became dead letters");
    }
    Ok(report)
}

/// A source with no declared columns has those in state, or else those that it finds.
async fn plan(blueprint: &Blueprint, assembly: &mut Assembly) -> Result<Plan, PipelineError> {
    let first = assembly.plan(&Found::new())?;
    if first.undeclared.is_empty() {
        return Ok(first);
    }
    let mut stored = Found::new();
    if !blueprint.fresh {
        let store = store::open(&first.state, Access::Read)?;
        stored = when_available("state", || inferred_schemas(&*store)).await?;
        stored.retain(|name, _| !blueprint.reset.contains(name));
    }
    let mut found = discover(&first, stored.clone()).await?;
    let plan = assembly.plan(&found)?;
    if plan.keeps_state || stored.is_empty() {
        return Ok(plan);
    }
    // Only the plan tells whether the pipeline keeps state. If not, that folder is an earlier version's.
    found.retain(|name, _| !stored.contains_key(name));
    assembly.plan(&discover(&first, found).await?)
}

async fn discover(plan: &Plan, mut found: Found) -> Result<Found, PipelineError> {
    for (name, source) in &plan.undeclared {
        if let Some(discover) = source.discover.as_ref().filter(|_| !found.contains_key(name)) {
            found.insert(name.clone(), when_available(name, &**discover).await.map_err(|error| error.context(name))?);
        }
    }
    Ok(found)
}

/// Waits for `work` on a runtime and a thread of its own, so the caller may be within another runtime.
pub(crate) fn block_on<T: Send, F: Future<Output = Result<T, PipelineError>>>(
    runtime: &mut tokio::runtime::Builder,
    work: impl FnOnce() -> F + Send,
) -> Result<T, PipelineError> {
    let failed = |error| PipelineError::Failed(format!("cannot start threads: {error}"));
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || {
            let runtime = runtime.enable_all().build().map_err(failed)?;
            let outcome = runtime.block_on(async { work().await });
            // Dropping the runtime would wait for a read of standard input that may never return.
            runtime.shutdown_background();
            outcome
        });
        thread.map_err(failed)?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
