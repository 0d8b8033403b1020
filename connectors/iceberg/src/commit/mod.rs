//! What the sink and its upkeep both need to commit a snapshot.

pub mod current;
pub mod deletes;
pub mod names;
pub mod snapshot;

use std::time::Duration;

use tailrace_core::{Context, Result};

use crate::catalog::Catalog;
use names::Names;

/// How many files or tables are worked on at once.
pub const CONCURRENCY: usize = 8;

/// One run of one sink.
pub struct Committer {
    pub cx: Context,
    pub catalog: Catalog,
    pub names: Names,
    /// Whether tables' metadata stays in memory between commits.
    pub caches: bool,
}

impl Committer {
    /// Marks the snapshots that this sink may expire, whatever state it had when it wrote them.
    pub fn label(&self) -> String {
        format!("{}/{}", self.cx.pipeline, self.cx.operator)
    }

    /// Waits after a commit that another came before. The wait is random, so that two writers do not keep meeting.
    pub async fn yield_to_others(&self, conflicts: u32) -> Result<()> {
        tokio::time::sleep(Duration::from_millis(fastrand::u64(..10 << conflicts.min(7)))).await;
        self.cx.check_owner().await
    }
}
