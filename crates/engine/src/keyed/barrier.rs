//! The end of an epoch in one instance: what its processor emits there goes to the worker in rounds.

use async_trait::async_trait;
use tailrace_core::{Barrier, Output, Result, Time};
use tokio::sync::mpsc;

use super::request::Reply;
use crate::job::BarrierKind;
use crate::keyed_state::Tables;
use crate::processing::Processing;

pub struct Rounds<'a> {
    pub kind: BarrierKind,
    pub time: Time,
    pub processing: &'a Processing<'a>,
    pub tables: &'a Tables,
    /// What the instance has made so far in this round.
    pub reply: &'a mut Reply,
    pub replies: &'a mpsc::Sender<Reply>,
}

#[async_trait]
impl Barrier for Rounds<'_> {
    fn time(&self) -> &Time {
        &self.time
    }

    fn is_mid_snapshot(&self) -> bool {
        self.kind.is_mid_snapshot
    }

    fn is_last(&self) -> bool {
        self.kind.is_last
    }

    async fn send(&mut self, out: Output) -> Result<()> {
        self.reply.unprompted.add(self.processing.unprompted(out)?, None);
        // The worker is gone only when the run has failed.
        let _ = self.replies.send(Reply { has_more: true, ..std::mem::take(self.reply) }).await;
        // That worker may share this thread.
        tokio::task::yield_now().await;
        self.tables.maintain().await
    }
}
