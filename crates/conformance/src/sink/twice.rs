//! A sink whose every commit is repeated, as one that outlasts `commit_timeout` is.

use async_trait::async_trait;
use serde_json::Value;
use tailrace_core::{Batch, Context, Cut, Result, Saved, Sink};

pub(super) struct Twice(pub Box<dyn Sink>);

#[deny(clippy::missing_trait_methods, reason = "a default would hide the sink's own method")]
#[async_trait]
impl Sink for Twice {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        self.0.open(cx).await
    }

    async fn check(&mut self, cx: &Context, epoch: Option<u64>, saved: &[Value]) -> Result<()> {
        self.0.check(cx, epoch, saved).await
    }

    async fn recover(&mut self, epoch: u64, saved: &[Value]) -> Result<()> {
        self.0.recover(epoch, saved).await
    }

    fn key(&self) -> Option<Vec<usize>> {
        self.0.key()
    }

    fn takes_partial_snapshots(&self) -> bool {
        self.0.takes_partial_snapshots()
    }

    async fn write(&mut self, batch: &Batch) -> Result<()> {
        self.0.write(batch).await
    }

    async fn clear(&mut self) -> Result<()> {
        self.0.clear().await
    }

    async fn flush(&mut self) -> Result<()> {
        self.0.flush().await
    }

    async fn prepare(&mut self, cut: Cut) -> Result<Saved> {
        self.0.prepare(cut).await
    }

    async fn commit(&mut self, epoch: u64) -> Result<()> {
        self.0.commit(epoch).await?;
        self.0.commit(epoch).await
    }

    async fn close(&mut self) {
        self.0.close().await;
    }
}
