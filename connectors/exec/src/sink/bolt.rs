//! A bolt as a sink. An epoch is committed once the bolt has answered all its tuples.

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use serde_json::Value;
use tailrace_core::{Batch, Context, Error, Result, Sink};

use crate::processor::holding::{Holding, Then};
use crate::processor::setup::Setup;

pub(super) struct BoltSink {
    setup: Arc<Setup>,
    /// Each tuple has its batch, and its row in that.
    holding: Option<Holding<(Arc<Batch>, usize)>>,
    last_tick: Instant,
}

impl BoltSink {
    pub fn new(setup: Arc<Setup>) -> Self {
        Self { setup, holding: None, last_tick: Instant::now() }
    }

    fn holding(&mut self) -> Result<&mut Holding<(Arc<Batch>, usize)>> {
        self.holding.as_mut().ok_or_else(|| Error::fatal("the sink is not open"))
    }

    /// A sink has no timer, so a tick that is due waits for the next batch or checkpoint.
    async fn converse_and_tick(&mut self) -> Result<()> {
        let is_due = self.setup.tick.is_some_and(|period| self.last_tick.elapsed() >= period);
        if is_due {
            self.last_tick = Instant::now();
        }
        self.converse(if is_due { Then::Tick } else { Then::Hold }).await
    }

    async fn converse(&mut self, then: Then) -> Result<()> {
        let holding = self.holding()?;
        holding.converse(then).await?;
        let failures = holding.ledger.take_failures();
        holding.expect_retries(failures.len());
        for (row, error) in failures {
            let (batch, row) = &holding.tuples[row as usize].tag;
            batch.reject(*row, error);
        }
        holding.carry();
        Ok(())
    }
}

#[async_trait]
impl Sink for BoltSink {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        (self.holding, self.last_tick) = (Some(Holding::start(&self.setup, cx).await?), Instant::now());
        Ok(())
    }

    async fn check(&mut self, _cx: &Context, _epoch: Option<u64>, _saved: &[Value]) -> Result<()> {
        self.setup.program.check()
    }

    async fn write(&mut self, batch: &Batch) -> Result<()> {
        let (holding, shared) = (self.holding()?, Arc::new(batch.clone()));
        // After an error the engine repeats the call.
        if !holding.ledger.has_begun() {
            for (row, line) in batch.encoded().iter().enumerate() {
                holding.push(batch.table(), batch.encoded().bytes().slice_ref(line), (shared.clone(), row));
            }
        }
        self.converse_and_tick().await
    }

    async fn flush(&mut self) -> Result<()> {
        self.converse_and_tick().await?;
        self.converse(Then::Drain).await
    }

    async fn close(&mut self) {
        if let Some(mut holding) = self.holding.take() {
            holding.children.close().await;
        }
    }
}
