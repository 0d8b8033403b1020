//! From a plan and the place of its state to a run, alone or in a cluster.

use std::path::Path;

use tailrace_engine::{Ending, RunError, RunOptions};

use crate::plan::Planned;
use crate::store::{self, Access};

/// `instance` is this process's name in a cluster.
pub(crate) async fn launch(
    planned: &Planned,
    state: Option<&Path>,
    instance: Option<&str>,
    options: RunOptions,
) -> Result<Ending, RunError> {
    let graph = planned.graph.clone();
    if let Some((spread, state)) = planned.spread.as_ref().zip(state) {
        return spread.run(graph, state, instance, options).await;
    } else if instance.is_some() {
        return Err(RunError::Unfit("the instance has a name, but the pipeline has no `cluster`".to_owned()));
    }
    let store = state.map(|state| store::open(state, Access::Own)).transpose()?;
    tailrace_engine::run(graph, RunOptions { store, ..options }).await
}
