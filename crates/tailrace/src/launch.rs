//! From a plan and the place of its state to a run, alone or in a cluster. When a source's columns change, the run ends
//! with all of its input committed, and the pipeline is planned and run again.

use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::Schema;
use tailrace_core::{Error, evolution};
use tailrace_engine::{CheckOptions, Checked, Ending, Graph, RunError, RunOptions};

use crate::plan::{Found, Planned, without_adapters};
use crate::store::{self, Access};

/// How many changes of columns one message names.
const NAMED_CHANGES: usize = 10;

/// Whoever can plan a pipeline again.
pub(crate) trait Planner {
    /// Plans it with other columns, or says what is wrong then.
    fn plan(&mut self, found: &Found) -> Result<Planned, String>;

    /// Hears of the plan that is to run next, as its user wrote it.
    fn show(&mut self, shown: &Graph);
}

/// Refuses options that do not go with the pipeline, whatever its state holds.
pub(crate) fn admit(planned: &Planned, instance: Option<&str>, options: &RunOptions) -> Result<(), RunError> {
    match &planned.spread {
        Some(spread) => spread.admit(&planned.graph, instance, options),
        None if instance.is_some() => {
            Err(RunError::Unfit("the instance has a name, but the pipeline has no `cluster`".to_owned()))
        }
        None => Ok(()),
    }
}

/// Tells what [`launch`] would refuse of a run that was [admitted](admit). It takes no lock and writes nothing.
pub(crate) async fn check(
    planned: &Planned,
    state: Option<&Path>,
    instance: Option<&str>,
    options: RunOptions,
    how: &CheckOptions,
) -> Result<Checked, RunError> {
    let store = state.map(|state| store::open(state, Access::Read)).transpose()?;
    match planned.spread.as_ref().zip(store.clone()) {
        Some((spread, store)) => spread.check(planned.graph.clone(), store, instance, &options, how).await,
        None => tailrace_engine::check(&planned.graph, &RunOptions { store, ..options }, how).await,
    }
}

/// `instance` is this process's name in a cluster. With no `planner`, the columns stay as they are.
pub(crate) async fn launch(
    planned: &Planned,
    state: Option<&Path>,
    instance: Option<&str>,
    options: RunOptions,
    planner: Option<&mut (dyn Planner + Send)>,
) -> Result<Ending, RunError> {
    admit(planned, instance, &options)?;
    let graph = planned.graph.clone();
    if let Some((spread, state)) = planned.spread.as_ref().zip(state) {
        return spread.run(graph, state, instance, options).await;
    }
    let store = state.map(|state| store::open(state, Access::Own)).transpose()?;
    let options = RunOptions { store, plans_again: planner.is_some(), ..options };
    let mut ending = tailrace_engine::run(graph, options.clone()).await?;
    let Some(planner) = planner else { return Ok(ending) };
    let options = RunOptions { fresh: false, reset: Vec::new(), is_planned_again: true, ..options };
    let (found, shown) = (planned.found.clone(), without_adapters(&planned.graph));
    let mut following = Following { planner, options, found, shown };
    while let Ending::Outgrown(needed) = ending {
        ending = following.follow(needed).await?;
    }
    Ok(ending)
}

struct Following<'a> {
    planner: &'a mut (dyn Planner + Send),
    options: RunOptions,
    /// Those of the last plan that ran.
    found: Found,
    shown: Graph,
}

impl Following<'_> {
    /// Runs with the columns that some sources need. A file's column that cannot widen is fixed instead.
    async fn follow(&mut self, needed: Found) -> Result<Ending, RunError> {
        let changes = self.describe(&needed);
        if needed.iter().all(|(name, columns)| self.found.get(name) == Some(columns)) {
            return Err(Error::fatal("a source asked to be planned again with the columns that it has").into());
        }
        changes.iter().for_each(|change| tracing::info!("{change}"));
        let why = match self.run(&needed).await {
            Err(RunError::Unfit(why)) => why,
            ending => return ending,
        };
        let fixed = Found::from_iter(needed.iter().filter_map(|(name, columns)| {
            let fields = evolution::without_widening(self.found.get(name)?.fields(), columns.fields());
            Some((name.clone(), Arc::new(Schema::new_with_metadata(fields, columns.metadata().clone()))))
        }));
        let changes = changes.join("; ");
        if fixed != needed {
            tracing::warn!("{changes}, which the pipeline cannot follow, so a record that needs that is a dead letter");
            match self.run(&fixed).await {
                Err(RunError::Unfit(_)) => {}
                ending => return ending,
            }
        }
        Err(Error::fatal(format_args!(
            "{changes}, and the pipeline cannot follow that. All that came before is committed, and the next run goes on \
             from there. Undo the change, name the columns to read in the source's `schema`, or fix this:\n{why}"
        ))
        .into())
    }

    async fn run(&mut self, columns: &Found) -> Result<Ending, RunError> {
        let found = Found::from_iter(self.found.clone().into_iter().chain(columns.clone()));
        let planned = self.planner.plan(&found).map_err(RunError::Unfit)?;
        let shown = without_adapters(&planned.graph);
        for node in shown.operators() {
            let earlier = self.shown.operators().find(|earlier| earlier.name == node.name);
            earlier.into_iter().for_each(|earlier| node.metrics.continue_from(&earlier.metrics));
        }
        self.planner.show(&shown);
        let ending = tailrace_engine::run(planned.graph, self.options.clone()).await?;
        (self.found, self.shown) = (found, shown);
        Ok(ending)
    }

    /// A line for each source.
    fn describe(&self, needed: &Found) -> Vec<String> {
        let lines = needed.iter().filter_map(|(name, columns)| {
            let mut changes = evolution::differences(self.found.get(name)?, columns);
            if changes.len() > NAMED_CHANGES {
                let more = format!("{} more changes", changes.len() - NAMED_CHANGES);
                changes.splice(NAMED_CHANGES.., [more]);
            }
            let changes = if changes.is_empty() {
                "what is known of its columns has changed".to_owned()
            } else {
                changes.join(", ")
            };
            Some(format!("{name}: {changes}"))
        });
        lines.collect()
    }
}
