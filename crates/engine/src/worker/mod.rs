//! A worker: its own copy of the pipeline, through which it takes one chunk at a time.
//!
//! A chunk is decoded, processed and encoded on one thread, so it stays in one cache. Nodes come after their inputs,
//! so one pass over them carries it from its source to every sink.

mod decode;
mod process;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tailrace_core::{Context, Processor, Result};
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};

use crate::failures::Failures;
use crate::intake::{Job, Lane};
use crate::lineage::Traced;
use crate::patience::patiently;
use crate::sink::{Inlet, Packer, Parcel};
use crate::supervisor::Supervisor;
use crate::{Graph, NodeRole};
use decode::Decoding;
use process::{Processed, Processing};

/// All that a worker is given. The maps are by node.
pub struct Worker {
    pub graph: Arc<Graph>,
    pub failures: Arc<Failures>,
    pub processors: BTreeMap<usize, (Box<dyn Processor>, Context)>,
    pub sinks: BTreeMap<usize, Inlet>,
}

/// A worker's pipeline while it runs.
struct Pass<'a> {
    graph: &'a Graph,
    failures: &'a Failures,
    sources: BTreeMap<usize, Decoding<'a>>,
    processors: BTreeMap<usize, Processing<'a>>,
    sinks: BTreeMap<usize, (Packer<'a>, &'a Inlet)>,
}

impl Worker {
    /// Starts it. The receiver hears when its processors are open.
    pub fn start(mut self, on: &Handle, supervisor: &Supervisor) -> (Lane, oneshot::Receiver<()>) {
        let ((jobs, queue), (opened, ready)) = (mpsc::unbounded_channel(), oneshot::channel());
        let lane = Lane { jobs, load: Arc::default() };
        let (guard, load) = (supervisor.clone(), lane.load.clone());
        supervisor.spawn(on, async move {
            guard.guard(self.run(opened, queue, &load)).await;
            for (processor, _) in self.processors.values_mut() {
                processor.close().await;
            }
        });
        (lane, ready)
    }

    async fn run(
        &mut self,
        opened: oneshot::Sender<()>,
        mut queue: mpsc::UnboundedReceiver<Job>,
        load: &AtomicUsize,
    ) -> Result<()> {
        let mut pass = self.open().await?;
        let _ = opened.send(());
        while let Some(job) = queue.recv().await {
            pass.step(&job).await?;
            drop(job);
            // This thread's sinks write now, while the rows are still in the cache.
            tokio::task::yield_now().await;
            load.fetch_sub(1, Relaxed);
        }
        Ok(())
    }

    async fn open(&mut self) -> Result<Pass<'_>> {
        let (graph, failures) = (&*self.graph, &*self.failures);
        let mut pass = Pass { graph, failures, sources: [].into(), processors: [].into(), sinks: [].into() };
        for (index, node, source) in graph.sources() {
            pass.sources.insert(index, Decoding::new(node, source, graph.columns_read(index).as_deref(), failures)?);
        }
        for (index, (processor, cx)) in &mut self.processors {
            let node = &graph.nodes[*index];
            if let NodeRole::Processor(plan) = &node.role {
                patiently!(&node.name, processor.open(cx).await).map_err(|error| error.context(&node.name))?;
                pass.processors.insert(*index, Processing { node, plan, processor: &mut **processor });
            }
        }
        for (index, inlet) in &self.sinks {
            let node = &graph.nodes[*index];
            if let NodeRole::Sink(sink) = &node.role {
                pass.sinks.insert(*index, (Packer::new(node, sink, failures)?, inlet));
            }
        }
        Ok(pass)
    }
}

impl Pass<'_> {
    async fn step(&mut self, job: &Job) -> Result<()> {
        let source = job.origin.source;
        let Some(decoding) = self.sources.get_mut(&source) else { return Ok(()) };
        // What the nodes have made of the chunk so far, each with its node and stream.
        let mut made: Vec<((usize, usize), Traced)> = Vec::new();
        made.extend(decoding.decode(job).await?.map(|rows| ((source, 0), rows)));

        for (index, node) in self.graph.nodes.iter().enumerate() {
            let mut inputs = Vec::new();
            for edge in &node.inputs {
                let on_edge = made.iter().filter(|(from, _)| *from == (edge.node, edge.stream));
                inputs.extend(on_edge.map(|(_, rows)| (edge, rows.clone())));
            }
            node.metrics.records_in.add(inputs.iter().map(|(_, input)| input.rows.num_rows()).sum());

            if let Some(processing) = self.processors.get_mut(&index) {
                for (edge, input) in inputs {
                    let processed = processing.process(edge.port, &input.rows).await;
                    let Processed { emitted, failed } = processed.map_err(|error| error.context(&node.name))?;
                    if edge.node == source {
                        decoding.settle_rows(node, &job.chunk, &input, failed).await?;
                    } else {
                        self.failures.settle_rows(node, &self.graph.stream_name(edge), &input, failed).await?;
                    }
                    for emitted in emitted {
                        node.metrics.records_out.add(emitted.rows.num_rows());
                        made.push(((index, emitted.stream), input.children(emitted.rows, &emitted.parents)));
                    }
                }
            } else if let Some((packer, inlet)) = self.sinks.get_mut(&index) {
                let mut packed = Vec::new();
                for (edge, input) in inputs {
                    packed.extend(packer.pack(self.graph.stream_name(edge).into(), input, 1).await?);
                }
                inlet.send(Parcel { turn: job.origin.turn, packed, _ticket: Some(job.ticket.clone()) });
            }
        }
        Ok(())
    }
}
