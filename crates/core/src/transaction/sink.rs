//! The trait of such a sink.

use async_trait::async_trait;

use crate::{Batch, Context, Result};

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

    /// Whether it can be given the rows of a first snapshot before that is whole. A table with a foreign key cannot. It
    /// is asked once, after `open`.
    fn takes_partial_snapshots(&self) -> bool {
        true
    }

    /// Ends any transaction of this sink that is open, also one of an earlier run, so that it can never commit. Then
    /// gives the epoch that the last commit stored. It is called before the first write, and reconnects if it must.
    async fn roll_back(&mut self) -> Result<Option<u64>>;

    /// For `tailrace check`: the epoch that the last commit stored, or `None` if only `roll_back` can tell. It is called
    /// in place of `open`, perhaps beside a running pipeline, so it must end no transaction and change nothing.
    async fn stored_epoch(&mut self, _cx: &Context) -> Option<Result<Option<u64>>> {
        None
    }

    /// Writes rows in the open transaction, or in a new one. A [rejected](Batch::reject) row must be no part of it.
    async fn write(&mut self, batch: &Batch) -> Result<()>;

    /// Waits until every row written so far is accepted or rejected.
    async fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    /// Stores `epoch` in the transaction, and commits it. The number is stored under a name made of the context's
    /// `state_id` and `operator`, so that no other sink changes it.
    async fn commit(&mut self, epoch: u64) -> Result<()>;

    /// Tells a user how to store `epoch` by hand, as in "run `update …`". The error about a service that has lost
    /// commits quotes it as the way to accept the loss in a cluster, which has no `--reset`.
    fn how_to_store(&self, _epoch: u64) -> Option<String> {
        None
    }

    /// Releases its connections and files. It is always called, also after a failed `open`.
    async fn close(&mut self) {}
}
