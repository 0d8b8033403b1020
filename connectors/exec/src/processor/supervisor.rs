//! Sees records through, with as many children as that takes.
//!
//! A fault is charged to the oldest unanswered record, which is the right one if the child answers in turn. A child
//! that holds records back may have died of a later one. So after a fault records go in groups of 1, 2, 4 and so on,
//! and those that failed are retried one at a time, where no neighbour can take them down.

use std::sync::Arc;

use async_trait::async_trait;
use tailrace_core::{Context, Error, Result};

use super::ledger::Ledger;
use super::setup::Setup;
use crate::child::Child;
use crate::fault::Fault;

/// A row on its way to a child.
#[derive(Clone, Copy)]
pub(crate) struct Record<'a> {
    /// Its index in the ledger.
    pub row: u32,
    pub port: usize,
    /// The row as a line of JSON.
    pub line: &'a [u8],
}

/// One child, and the protocol that it speaks.
#[async_trait]
pub(crate) trait Conversation: Send + Sized {
    async fn start(setup: &Arc<Setup>, cx: &Context, ledger: &mut Ledger) -> Result<Self>;

    /// Sends all of `records`, whose rows ascend, and waits until each is answered.
    async fn ask(&mut self, records: &[Record<'_>], ledger: &mut Ledger) -> Result<(), Fault>;

    /// Takes in what the child did while it was asked nothing, without waiting.
    fn catch_up(&mut self, ledger: &mut Ledger) -> Result<(), Fault>;

    async fn tick(&mut self, _ledger: &mut Ledger) -> Result<(), Fault> {
        Ok(())
    }

    /// Takes in what the child still holds, and says whether that has used it up.
    async fn finish(&mut self, _cx: &Context, _ledger: &mut Ledger) -> Result<bool, Fault> {
        Ok(false)
    }

    /// What the oldest unanswered record fails with, unless `fault` is only the sequel to an answer. Since each such
    /// excuse needs an answer, every batch ends.
    fn charge(&self, fault: &Fault) -> Option<Error>;

    fn into_child(self) -> Child;
}

pub(crate) struct Supervisor<C> {
    setup: Arc<Setup>,
    pub cx: Context,
    pub conversation: Option<C>,
}

impl<C: Conversation> Supervisor<C> {
    pub async fn start(setup: &Arc<Setup>, cx: &Context, ledger: &mut Ledger) -> Result<Self> {
        Ok(Self { setup: setup.clone(), cx: cx.clone(), conversation: Some(C::start(setup, cx, ledger).await?) })
    }

    /// Has each of `records` answered. So many go `alone`, and then a group of `group_size`.
    pub async fn ask_all(
        &mut self,
        mut records: Vec<Record<'_>>,
        (mut alone, mut group_size): (usize, usize),
        ledger: &mut Ledger,
    ) -> Result<()> {
        let mut done = 0;
        while done < records.len() {
            let size = if alone > 0 { 1 } else { group_size.min(records.len() - done) };
            let group = &records[done..done + size];
            match self.conversation(ledger).await?.ask(group, ledger).await {
                Ok(()) => (done, group_size) = (done + size, group_size.saturating_mul(2)),
                Err(fault) => {
                    let oldest = self.charge(&fault, group, ledger).await?;
                    records.retain(|record| ledger.is_open(record.row));
                    (done, group_size) = (0, 1);
                    if oldest.is_some_and(|row| ledger.is_open(row)) {
                        continue;
                    }
                }
            }
            alone = alone.saturating_sub(1);
        }
        Ok(())
    }

    /// Dismisses a child that had `records`, and gives the oldest that it left unanswered.
    pub async fn charge(&mut self, fault: &Fault, records: &[Record<'_>], ledger: &mut Ledger) -> Result<Option<u32>> {
        let oldest = records.iter().map(|record| record.row).find(|row| ledger.is_open(*row));
        if let Some((row, error)) = oldest.zip(self.conversation.as_ref().and_then(|child| child.charge(fault))) {
            ledger.fail(row, error);
        }
        self.dismiss(fault).await?;
        ledger.void_open_tries();
        Ok(oldest)
    }

    pub async fn close(&mut self) {
        if let Some(conversation) = self.conversation.take() {
            conversation.into_child().close().await;
        }
    }

    pub async fn conversation(&mut self, ledger: &mut Ledger) -> Result<&mut C> {
        let conversation = match self.conversation.take() {
            Some(conversation) => conversation,
            // It has started before, so what keeps it from starting now may pass, and is no record's fault.
            None => C::start(&self.setup, &self.cx, ledger).await.map_err(Error::unavailable)?,
        };
        Ok(self.conversation.insert(conversation))
    }

    pub async fn dismiss(&mut self, fault: &Fault) -> Result<()> {
        if let Some(conversation) = self.conversation.take() {
            conversation.into_child().kill().await;
        }
        if matches!(fault, Fault::OutOfStep) {
            return Err(Error::fatal(fault));
        }
        tracing::warn!("{}: {fault}; starting another", self.cx.operator);
        self.cx.metrics.named("restarts").add(1);
        Ok(())
    }
}
