//! A worker: its own copy of the pipeline, through which it takes chunks.
//!
//! A job waits at a keyed stage for instances on other threads. The worker meanwhile begins further jobs, each in a
//! [`Pass`] of its own, so that its core never stands idle.

mod decode;
mod metadata;
mod metering;
mod pass;
mod stages;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::stream::{FuturesUnordered, StreamExt};
use tailrace_core::host::Make;
use tailrace_core::{Context, Processor, Result};
use tokio::runtime::Handle;
use tokio::sync::{Mutex, oneshot};

use crate::cluster::{Receiver, Sender};
use crate::failures::Failures;
use crate::job::Ticket;
use crate::job::{Job, Work};
use crate::outgrown::Outgrown;
use crate::queue::Queue;
use crate::retry::retry;
use crate::shared::{Shared, SharedStage};
use crate::sink::{Inlet, Packer};
use crate::supervisor::Supervisor;
use crate::{Graph, NodeRole};
use pass::Pass;
use stages::{StageSlot, Stages};

/// How many jobs a worker has under way at most, in a pipeline with a keyed stage.
const JOBS_AT_ONCE: usize = 4;

/// All that a worker is given. The maps are by node.
pub struct Worker {
    pub number: usize,
    pub graph: Arc<Graph>,
    pub shared: Arc<Shared>,
    pub failures: Arc<Failures>,
    pub outgrown: Arc<Outgrown>,
    pub contexts: BTreeMap<usize, Context>,
    pub sinks: BTreeMap<usize, Inlet>,
}

/// By node and stage, a worker's own instances.
type Instances = BTreeMap<usize, Vec<Option<Mutex<Box<dyn Processor>>>>>;

impl Worker {
    /// Starts it. The receiver hears when its processors are open.
    pub fn start(self, queue: Arc<Queue>, on: &Handle, supervisor: &Supervisor) -> oneshot::Receiver<()> {
        let ((opened, ready), guard) = (oneshot::channel(), supervisor.clone());
        let instances = self.instances();
        supervisor.spawn(on, async move {
            // A job that fails keeps its credits until the run has ended, or its epoch could be cut without it.
            let mut tickets = BTreeMap::new();
            guard.guard(self.run(&instances, opened, &queue, &mut tickets)).await;
            self.close(instances).await;
        });
        ready
    }

    fn instances(&self) -> Instances {
        let own = |stage: &SharedStage| match &stage.plan.make {
            Make::Plain(make) if stage.keyed.is_none() => Some(Mutex::new(make())),
            _ => None,
        };
        self.shared.stages.iter().map(|(index, stages)| (*index, stages.iter().map(own).collect())).collect()
    }

    async fn run(
        &self,
        instances: &Instances,
        opened: oneshot::Sender<()>,
        queue: &Queue,
        tickets: &mut BTreeMap<u64, Arc<Ticket>>,
    ) -> Result<()> {
        self.open(instances).await?;
        let is_split = |stage: &SharedStage| stage.keyed.is_some() && self.contexts.values().any(|cx| cx.workers > 1);
        let at_once = if self.shared.stages.values().flatten().any(is_split) { JOBS_AT_ONCE } else { 1 };
        let mut free = Vec::from_iter((0..at_once).map(|_| self.pass(instances)));
        let _ = opened.send(());
        let take = async || {
            // This thread's sinks and keyed instances work first, while their rows are still in the cache.
            tokio::task::yield_now().await;
            queue.next(self.number).await
        };
        let (mut running, mut next, mut waiting) = (FuturesUnordered::new(), Box::pin(take()), None);
        let mut is_alone = false;
        loop {
            // A tick or the end must find every earlier chunk done, and no later one begun.
            if let Some(job) = waiting.take_if(|job: &mut Job| running.is_empty() || may_overlap(job))
                && let Some(mut pass) = free.pop()
            {
                tickets.insert(job.origin.sequence, job.ticket.clone());
                is_alone = !may_overlap(&job);
                running.push(async move { pass.step(&job).await.map(|()| (pass, job.origin.sequence)) });
            }
            queue.set_busy(self.number, !running.is_empty());
            tokio::select! {
                biased;
                Some(done) = running.next() => {
                    let (pass, sequence) = done?;
                    tickets.remove(&sequence);
                    free.push(pass);
                    is_alone = false;
                }
                job = &mut next, if waiting.is_none() && !free.is_empty() && !is_alone => {
                    (waiting, next) = (Some(job), Box::pin(take()));
                }
            }
        }
    }

    async fn open(&self, instances: &Instances) -> Result<()> {
        for (index, own) in instances {
            for (stage, processor) in self.shared.stages[index].iter().zip(own) {
                let (Some(processor), mut cx) = (processor, self.contexts[index].clone()) else { continue };
                cx.schema = stage.plan.schema.clone();
                let opened = retry!(&cx.operator, processor.lock().await.open(&cx).await);
                opened.map_err(|error| error.context(&cx.operator))?;
            }
        }
        Ok(())
    }

    fn pass<'a>(&'a self, instances: &'a Instances) -> Pass<'a> {
        let (graph, shared, failures) = (&*self.graph, &*self.shared, &*self.failures);
        let (sources, processors, sinks, senders, receivers) = Default::default();
        let mut pass =
            Pass { graph, shared, failures, outgrown: &self.outgrown, sources, processors, sinks, senders, receivers };
        for (index, node, _) in graph.sources() {
            if let Some(exchange) = &node.exchange {
                pass.receivers.insert(index, Receiver::new(graph, index, exchange, shared.shard.1));
            }
        }
        for (index, own) in instances {
            let stages = shared.stages[index].iter().zip(own).map(|(stage, own)| StageSlot::new(stage, own.as_ref()));
            let (node, stages) = (&graph.nodes[*index], stages.collect());
            pass.processors.insert(*index, Stages { index: *index, node, worker: self.number, stages });
        }
        for (index, inlet) in &self.sinks {
            let node = &graph.nodes[*index];
            if let NodeRole::Sink(sink) = &node.role {
                let mut packer = Packer::new(node, sink, failures);
                packer.encodes = node.buffer_bytes.is_none();
                pass.sinks.insert(*index, (packer, inlet));
            }
            pass.senders
                .extend(node.exchange.as_ref().map(|exchange| (*index, Sender::new(graph, exchange, shared.shard))));
        }
        pass
    }

    async fn close(&self, instances: Instances) {
        for processor in instances.into_values().flatten().flatten() {
            processor.into_inner().close().await;
        }
    }
}

fn may_overlap(job: &Job) -> bool {
    !matches!(job.work, Work::Tick | Work::Finish { .. })
}
