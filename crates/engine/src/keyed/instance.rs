//! One instance of a keyed stage: a task that stays on its thread, and serves its inbox in order.

use std::sync::Arc;

use tailrace_core::host::{Opaque, PlannedProcessor};
use tailrace_core::{Context, Error, Output, Processor, Result, Stateful};
use tokio::sync::{mpsc, oneshot};

use super::barrier::Rounds;
use super::request::{InstanceInput, JobPart, Reply, Request};
use crate::graph::Node;
use crate::keyed_state::{MemoryShare, Tables, TimeProgress};
use crate::processing::{Processed, Processing};
use crate::retry::retry;
use crate::watermark::WatermarkAdvance;

/// The name of the metric that counts how often a cache was written out for lack of memory.
const SPILLS: &str = "spills";

pub struct Instance {
    pub node: Node,
    pub plan: PlannedProcessor,
    pub kind: InstanceKind,
}

pub enum InstanceKind {
    Plain(Box<dyn Processor>),
    Stateful(StatefulInstance),
}

pub struct StatefulInstance {
    pub processor: Box<dyn Stateful>,
    pub tables: Arc<Tables>,
    pub memory: MemoryShare,
    pub progress: TimeProgress,
    /// What it has added to its operator's `state_disk_bytes`.
    pub disk_bytes: usize,
}

impl Instance {
    /// `opened` hears when its processor is open.
    pub async fn serve(
        &mut self,
        cx: &Context,
        opened: oneshot::Sender<()>,
        inbox: &mut mpsc::UnboundedReceiver<Request>,
    ) -> Result<()> {
        retry!(&cx.operator, self.kind.processor().open(cx).await)?;
        let _ = opened.send(());
        while let Some(request) = inbox.recv().await {
            match (request, &mut self.kind) {
                (Request::Job(part, replies), _) => self.work(part, &replies).await?,
                (Request::Restore(rows, reply), InstanceKind::Stateful(stateful)) => {
                    stateful.processor.restore(&rows)?;
                    stateful.tables.maintain().await?;
                    let _ = reply.send(());
                }
                (Request::Save { is_last, reply }, InstanceKind::Stateful(stateful)) => {
                    stateful.processor.save()?;
                    if is_last {
                        stateful.tables.stop_compacting().await;
                    }
                    stateful.account(&self.node);
                    let _ = reply.send((stateful.tables.save(), stateful.progress));
                }
                (_, InstanceKind::Plain(_)) => return Err(Error::fatal("it has no state")),
            }
        }
        Ok(())
    }

    pub async fn close(&mut self) {
        self.kind.processor().close().await;
        if let InstanceKind::Stateful(stateful) = &mut self.kind {
            stateful.tables.stop_compacting().await;
            self.node.metrics.state_bytes.add(stateful.memory.set(0));
            stateful.account_disk(&self.node, 0);
        }
    }

    async fn work(&mut self, part: JobPart, replies: &mpsc::Sender<Reply>) -> Result<()> {
        let (processing, mut reply) = (Processing { node: &self.node, plan: &self.plan }, Reply::default());
        let is_fed = !part.inputs.is_empty() || part.tick.is_some();
        let mut working = self.node.gauges.working.start();
        for InstanceInput { batch, indexes, port, rows, time } in part.inputs {
            let mut processed = Processed::default();
            processed.add(processing.process(self.kind.processor(), port, &rows, time).await?, indexes.as_deref());
            reply.processed.push((batch, processed));
        }
        if let Some(time) = part.tick {
            reply.unprompted.add(processing.tick(self.kind.processor(), time).await?, None);
        }
        if let Some(time) = part.finish {
            reply.unprompted.add(processing.finish(self.kind.processor(), time).await?, None);
        }
        if let (InstanceKind::Stateful(stateful), Some((kind, (advance, now)))) =
            (&mut self.kind, part.barrier.zip(part.advance))
        {
            let (time, tables) = (advance.after(now), &*stateful.tables);
            let mut rounds = Rounds { kind, time, processing: &processing, tables, reply: &mut reply, replies };
            stateful.processor.barrier(&mut rounds).await?;
        }
        loop {
            if let (InstanceKind::Stateful(stateful), Some((advance, now))) = (&mut self.kind, &part.advance) {
                let out = stateful.advance(&self.node, advance, *now, is_fed).await?;
                reply.has_more = out.inner().has_more;
                reply.unprompted.add(processing.unprompted(out)?, None);
            }
            let has_more = reply.has_more;
            drop(working);
            // The worker is gone only when the run has failed.
            let _ = replies.send(std::mem::take(&mut reply)).await;
            working = self.node.gauges.working.start();
            if let InstanceKind::Stateful(stateful) = &mut self.kind {
                stateful.keep_within_budget(&self.node).await?;
            }
            if !has_more {
                return Ok(());
            }
        }
    }
}

impl InstanceKind {
    fn processor(&mut self) -> &mut dyn Processor {
        match self {
            Self::Plain(processor) => &mut **processor,
            Self::Stateful(stateful) => &mut *stateful.processor,
        }
    }
}

impl StatefulInstance {
    async fn advance(&mut self, node: &Node, advance: &WatermarkAdvance, now: i64, is_fed: bool) -> Result<Output> {
        let (size_bytes, flushed, mut out);
        (size_bytes, flushed) = (self.processor.size_bytes(), self.progress.flushed);
        retry!(&node.name, {
            out = Output::at(advance.after(now));
            self.processor.advance(&mut out).await
        })?;
        match out.time().watermark {
            i64::MAX => self.progress.flushed = advance.flushed.max(advance.highest),
            watermark => self.progress.watermark = watermark,
        }
        let has_emitted = !out.inner().emitted.is_empty() || !out.inner().unmade.is_empty();
        // An idle pipeline's checkpoints stay the same, and so are not written.
        if is_fed || has_emitted || flushed != self.progress.flushed || size_bytes != self.processor.size_bytes() {
            self.progress.now = now;
        }
        Ok(out)
    }

    async fn keep_within_budget(&mut self, node: &Node) -> Result<()> {
        self.account(node);
        if self.memory.must_spill() && self.processor.size_bytes() > 0 {
            self.processor.save()?;
            self.processor.evict();
            let spills = node.metrics.named(SPILLS);
            if spills.get() == 0 {
                tracing::info!("{}: its state spills to disk, to stay within `max_state_memory`", node.name);
            }
            spills.add(1);
            self.account(node);
        }
        self.tables.maintain().await
    }

    fn account(&mut self, node: &Node) {
        node.metrics.state_bytes.add(self.memory.set(self.processor.size_bytes() + self.tables.memory_bytes()));
        self.account_disk(node, self.tables.disk_bytes());
    }

    fn account_disk(&mut self, node: &Node, size_bytes: usize) {
        // The instances share one count, so each adds its change, which wraps around where it is negative.
        node.metrics.state_disk_bytes.add(size_bytes.wrapping_sub(std::mem::replace(&mut self.disk_bytes, size_bytes)));
    }
}
