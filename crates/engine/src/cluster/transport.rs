//! What a cluster asks of the service that its processes meet at.

use std::collections::BTreeSet;

use async_trait::async_trait;
use tailrace_core::{Result, SinkPlan, SourcePlan};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

/// The shards that a process is to run. With `None` they are being shared out: those that run go on, and none starts.
pub type Assignment = Option<BTreeSet<usize>>;

/// A group that shares out the shards, and for each exchange a log with a partition for each shard.
#[async_trait]
pub trait Transport: Sync {
    /// Makes the logs that are missing.
    async fn prepare(&self, exchanges: &[String]) -> Result<()>;

    /// A transactional sink, whose rows are the number of a partition and a message.
    fn sink(&self, exchange: &str) -> SinkPlan;

    /// A source that gives, as frames, the committed messages of one partition to each shard.
    fn source(&self, exchange: &str) -> Result<SourcePlan>;

    /// A number that, modulo the number of shards, is the shard that reads an exchange's first partition. The next
    /// shard reads the next partition.
    fn first_reader(&self, _exchange: &str) -> usize {
        0
    }

    /// Is in the group until `leave`, and keeps `assignment` up to date.
    async fn attend(&self, assignment: watch::Sender<Assignment>, leave: CancellationToken) -> Result<()>;
}
