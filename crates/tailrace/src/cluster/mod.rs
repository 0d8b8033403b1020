//! This process as one instance of a cluster.

#[cfg_attr(not(feature = "kafka"), path = "no_brokers.rs")]
mod brokers;

use std::path::Path;
use std::sync::Arc;

use tailrace_engine::cluster::{ClusterState, exchanges, replay_parts, run_shards};
use tailrace_engine::{CheckOptions, Checked, Ending, Graph, Node, NodeRole, RunError, RunOptions, Store};

use crate::plan::Spread;
use crate::store::{self, Access};
pub(crate) use brokers::Brokers;

/// What Kafka takes as a member's name, which is also fit for a folder's.
const LONGEST_NAME: usize = 249;

/// The name that was given, or else the host's.
fn instance_name(given: Option<&str>) -> Result<String, RunError> {
    let name = given.map_or_else(|| gethostname::gethostname().to_string_lossy().into_owned(), str::to_owned);
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    if is_plain && (1..=LONGEST_NAME).contains(&name.len()) && !name.starts_with('.') {
        return Ok(name);
    }
    Err(RunError::Unfit(format!(
        "`{name}` cannot name an instance: give `--instance` letters, digits, `.`, `_` and `-`"
    )))
}

impl Spread {
    /// Refuses options that do not go with a cluster.
    pub fn admit(&self, graph: &Graph, instance: Option<&str>, options: &RunOptions) -> Result<(), RunError> {
        // What a step with a key has left behind is of no use to any instance, so each may drop it by itself.
        let is_in_use = |name: &String| {
            let keeps_state = |node: &Node| !matches!(node.role, NodeRole::Processor(_)) || !exchanges(node).is_empty();
            matches!(self, Self::Processes) || graph.operators().any(|node| node.name == *name && keeps_state(node))
        };
        if options.fresh || options.reset.iter().any(is_in_use) {
            let why = "one instance cannot drop what all share: stop them, and start them with another `state`";
            return Err(RunError::Unfit(format!("`--fresh` and `--reset` do not go with `cluster`, since {why}")));
        }
        instance_name(instance).map(drop)
    }

    fn shards(&self) -> usize {
        if let Self::Shards { count, .. } = self { *count } else { 0 }
    }

    /// Tells what any part of the cluster's state would be refused for.
    pub async fn check(
        &self,
        graph: Graph,
        store: Arc<dyn Store>,
        instance: Option<&str>,
        options: &RunOptions,
        how: &CheckOptions,
    ) -> Result<Checked, RunError> {
        let (state, instance) = (ClusterState::inspect(store, self.shards()).await?, instance_name(instance)?);
        match self {
            Self::Shards { brokers, session_timeout, .. } => {
                let transport = brokers.transport(&state, &instance, *session_timeout);
                state.check(graph, options, how, Some(&*transport)).await
            }
            Self::Processes => state.check(graph, options, how, None).await,
        }
    }

    /// Runs this process's part of `graph` until it is asked to stop. A replay goes through every part.
    pub async fn run(
        &self,
        graph: Graph,
        state: &Path,
        instance: Option<&str>,
        options: RunOptions,
    ) -> Result<Ending, RunError> {
        let instance = instance_name(instance)?;
        let joining = ClusterState::join(store::open(state, Access::Share)?, self.shards());
        let Some(state) = options.stop.run_until_cancelled(joining).await.transpose()? else {
            return Ok(Ending::Stopped);
        };
        match self {
            Self::Shards { brokers, session_timeout, .. } => {
                let transport = brokers.transport(&state, &instance, *session_timeout);
                match options.replay {
                    Some(_) => replay_parts(graph, options, &state, Some(&*transport)).await,
                    None => run_shards(graph, options, &state, &*transport).await,
                }
            }
            Self::Processes if options.replay.is_some() => replay_parts(graph, options, &state, None).await,
            Self::Processes => match options.stop.run_until_cancelled(state.of_instance(&instance)).await {
                Some(store) => tailrace_engine::run(graph, RunOptions { store: Some(store?), ..options }).await,
                None => Ok(Ending::Stopped),
            },
        }
    }
}
