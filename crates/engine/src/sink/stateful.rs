//! The tables that a stateful sink has in the state store.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use tailrace_core::host::Opaque;
use tailrace_core::{KeyedState, Metrics, Result};
use tokio::runtime::Handle;

use super::writing::Prepared;
use crate::keyed_state::{Files, KeyGroups, MemoryShare, OpenedStage, StoredStage, Tables};
use crate::state::CONCURRENT_WRITES;

const MAINTENANCE_INTERVAL: Duration = Duration::from_millis(100);

pub struct SinkState {
    tables: Arc<Tables>,
    memory: MemoryShare,
    metrics: Arc<Metrics>,
    /// What it has added to its operator's `state_disk_bytes`.
    disk_bytes: usize,
}

impl SinkState {
    pub fn open(files: Arc<Files>, stored: Option<&StoredStage>, compaction: Handle, metrics: Arc<Metrics>) -> Self {
        let memory = MemoryShare::new(files.budget.clone());
        let stage = OpenedStage::new(files, Default::default(), None, stored);
        Self { tables: stage.tables(KeyGroups::of_instance(0, 1), compaction), memory, metrics, disk_bytes: 0 }
    }

    pub fn tables(&self) -> Arc<dyn KeyedState> {
        self.tables.clone()
    }

    pub async fn maintain(&mut self) -> Result<()> {
        self.account(self.tables.memory_bytes(), self.tables.disk_bytes());
        self.tables.maintain().await
    }

    /// Keeps the compactions going while one call of the sink writes for long. It ends only if they fail.
    pub fn keep_compacting(&self) -> impl Future<Output = Result<()>> + use<> {
        let tables = self.tables.clone();
        async move {
            loop {
                tokio::time::sleep(MAINTENANCE_INTERVAL).await;
                tables.maintain().await?;
            }
        }
    }

    fn account(&mut self, memory_bytes: usize, disk_bytes: usize) {
        self.metrics.state_bytes.add(self.memory.set(memory_bytes));
        self.metrics.state_disk_bytes.add(disk_bytes.wrapping_sub(std::mem::replace(&mut self.disk_bytes, disk_bytes)));
    }

    /// Adds the tables, as they are now, to what the sink saved for an epoch.
    pub fn save(&self, prepared: &mut Prepared) {
        let saved = self.tables.save();
        let (runs, files): (_, Vec<_>) = saved.runs.into_iter().unzip();
        prepared.tables = Some(StoredStage { layouts: Vec::new(), next_id: saved.next_id, runs });
        let persisting = Vec::from_iter(files.into_iter().map(|file| async move { file.persist().await }));
        let all = futures::stream::iter(persisting).buffer_unordered(CONCURRENT_WRITES).try_collect();
        prepared.saved.inner_mut().pending.push(Box::pin(all));
    }

    pub async fn close(mut self) {
        self.tables.stop_compacting().await;
        self.account(0, 0);
    }
}
