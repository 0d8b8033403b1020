//! The start of a cluster's instance, tried without any effect on each part that has a state.

use std::sync::Arc;

use super::cut::cut;
use super::part::PartStore;
use super::state::folders;
use super::{ClusterState, Transport};
use crate::keyed_state::Budget;
use crate::run_options::Share;
use crate::state::Overlay;
use crate::{CheckOptions, Checked, Graph, RunError, RunOptions, Store, check};

impl ClusterState {
    /// As [`join`](Self::join), with nothing written to `store` now or later.
    pub async fn inspect(store: Arc<dyn Store>, shards: usize) -> Result<Self, RunError> {
        Self::join(Arc::new(Overlay::new(store, None)), shards).await
    }

    /// [Checks](check) each shard, or with no `transport` each instance, of a state that was [inspected](Self::inspect).
    pub async fn check(
        &self,
        graph: Graph,
        options: &RunOptions,
        how: &CheckOptions,
        transport: Option<&dyn Transport>,
    ) -> Result<Checked, RunError> {
        let share = Share { shard: (0, self.shards), budget: Budget::new(graph.max_state_bytes) };
        let (graph, share) = match transport {
            Some(transport) => (cut(graph, transport)?, Some(share)),
            None => (graph, None),
        };
        let (mut all, mut folders) = (Checked::default(), folders(&*self.store).await?);
        if folders.is_empty() {
            folders.push("new".to_owned());
        }
        for folder in folders {
            let store: Arc<dyn Store> = Arc::new(PartStore::open(self.store.clone(), folder).await?);
            let options = RunOptions { store: Some(store), share: share.clone(), ..options.clone() };
            let part = check(&graph, &options, how).await?;
            all.has_state |= part.has_state;
            all.may_be_running |= part.may_be_running;
            for refusal in part.refusals {
                if !all.refusals.contains(&refusal) {
                    all.refusals.push(refusal);
                }
            }
        }
        Ok(all)
    }
}
