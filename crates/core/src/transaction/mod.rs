//! Sinks whose service has transactions, but cannot hold a prepared one across a crash.
//!
//! Each epoch that has rows is one transaction, which also stores the epoch's number. In a pipeline's first such sink,
//! that transaction decides the epoch. Any further one has its rows kept in the snapshot, and commits after the
//! decision. Either way the sink only has to say which epoch it committed last.

mod keeper;

use async_trait::async_trait;

use crate::{Batch, Context, Result};
pub(crate) use keeper::Keeper;

/// The one instance of a [transactional](crate::SinkPlan::transactional) sink. It takes rows in the sources' order.
///
/// When any call fails as [unavailable](crate::Error::unavailable), or a commit outlasts its timeout, the transaction
/// counts as lost: `roll_back` follows, and the epoch's rows are written again, less those that were rejected.
#[async_trait]
pub trait TransactionalSink: Send {
    /// Connects, and checks or creates its target.
    async fn open(&mut self, _cx: &Context) -> Result<()> {
        Ok(())
    }

    /// Ends any transaction of this sink that is open, also one of an earlier run, so that it can never commit. Then
    /// gives the epoch that the last commit stored. It is called before the first write, and reconnects if it must.
    async fn roll_back(&mut self) -> Result<Option<u64>>;

    /// Writes rows in the open transaction, or in a new one. A [rejected](Batch::reject) row must be no part of it.
    async fn write(&mut self, batch: &Batch) -> Result<()>;

    /// Waits until every row written so far is accepted or rejected.
    async fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    /// Stores `epoch` in the transaction, and commits it. The number is stored under a name made of the context's
    /// `state_id` and `operator`, so that no other sink changes it.
    async fn commit(&mut self, epoch: u64) -> Result<()>;

    /// Lets go of everything. It is always called, also after a failed `open`.
    async fn close(&mut self) {}
}

/// What a snapshot holds of a transactional sink.
#[doc(hidden)]
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Intent {
    /// The epoch that is about to commit.
    pub epoch: u64,
    /// What the service held before that.
    pub before: Option<u64>,
    /// The attachment with its rows, unless its transaction decides the epoch.
    pub rows: Option<String>,
}

impl Intent {
    /// Whether its commit went through, given the epoch that the service holds.
    pub fn is_committed(&self, found: Option<u64>) -> Result<bool> {
        if found == Some(self.epoch) || found == self.before {
            return Ok(found == Some(self.epoch));
        }
        let found = found.map_or("no longer holds a number".to_owned(), |found| format!("holds {found}"));
        Err(crate::Error::fatal(format_args!(
            "cannot tell whether epoch {} was committed, because the service {found}. Point the sink at the service \
             that it wrote to, or go on with `--reset` of this sink, which may lose or repeat that epoch's rows",
            self.epoch
        )))
    }
}
