//! One child that takes all rows of a run. Nothing tells which of them it has dealt with, so a child that ends early
//! ends the run, before anything more is committed.

use async_trait::async_trait;
use bytes::Bytes;
use serde_json::Value;
use tailrace_core::{Batch, Context, Cut, Error, Result, Saved, Sink};

use crate::child::Child;
use crate::fault::Fault;
use crate::program::Program;

pub(super) struct PerRun {
    program: Program,
    header: Bytes,
    cx: Context,
    /// It is `None` again once it has exited at the end of its input.
    child: Option<Child>,
}

impl PerRun {
    pub fn new(program: Program, header: Bytes) -> Self {
        Self { program, header, cx: Context::detached(""), child: None }
    }

    /// A child that is slow to read shows as an outage, and is waited for.
    async fn feed(&mut self) -> Result<()> {
        let Some(child) = &mut self.child else { return Ok(()) };
        match child.feed(self.cx.message_timeout).await {
            Ok(()) => Ok(()),
            Err(fault @ Fault::Silent { .. }) => Err(Error::unavailable(fault)),
            Err(fault) => Err(Error::fatal(format_args!(
                "{fault} before the end of its input. Rows that it had read may be lost; the next run resumes from the \
                 last commit"
            ))),
        }
    }
}

#[async_trait]
impl Sink for PerRun {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        self.cx = cx.clone();
        self.child.insert(Child::start_reader(&self.program, &cx.operator)?).outbox.extend_from_slice(&self.header);
        Ok(())
    }

    async fn check(&mut self, _cx: &Context, _epoch: Option<u64>, _saved: &[Value]) -> Result<()> {
        self.program.check()
    }

    async fn write(&mut self, batch: &Batch) -> Result<()> {
        self.feed().await?;
        let child = self.child.as_mut().ok_or_else(|| Error::fatal("the child's input is closed"))?;
        child.outbox.extend_from_slice(batch.encoded().bytes());
        // A repeat of this call would add the rows again, so the next call reports a failure.
        drop(self.feed().await);
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        self.feed().await
    }

    async fn prepare(&mut self, cut: Cut) -> Result<Saved> {
        if let Some(child) = self.child.as_mut().filter(|_| cut.last) {
            match child.conclude(self.cx.message_timeout).await {
                Ok(()) => self.close().await,
                Err(fault @ Fault::Silent { .. }) => return Err(Error::unavailable(fault)),
                Err(fault) => return Err(Error::fatal(format_args!("at the end of its input, {fault}"))),
            }
        }
        Ok(Saved::default())
    }

    async fn close(&mut self) {
        if let Some(child) = self.child.take() {
            child.close().await;
        }
    }
}
