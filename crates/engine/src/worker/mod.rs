//! A worker: its own copy of the pipeline, through which it takes one chunk at a time.
//!
//! A chunk is decoded, processed and encoded on one thread, so it stays in one cache. Nodes come after their inputs,
//! so one pass over them carries it from its source to every sink.

mod decode;
mod process;

use std::collections::BTreeMap;
use std::sync::Arc;

use tailrace_core::{Context, Emitted, Parents, Processor, Result};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::failures::Failures;
use crate::intake::Job;
use crate::lineage::Traced;
use crate::patience::patiently;
use crate::queue::Queue;
use crate::sink::{Inlet, Packer, Parcel};
use crate::supervisor::Supervisor;
use crate::{Graph, NodeRole};
use decode::Decoding;
use process::{Processed, Processing};

/// All that a worker is given. The maps are by node.
pub struct Worker {
    pub number: usize,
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
    pub fn start(mut self, queue: Arc<Queue>, on: &Handle, supervisor: &Supervisor) -> oneshot::Receiver<()> {
        let ((opened, ready), guard) = (oneshot::channel(), supervisor.clone());
        supervisor.spawn(on, async move {
            guard.guard(self.run(opened, &queue)).await;
            for (processor, _) in self.processors.values_mut() {
                processor.close().await;
            }
        });
        ready
    }

    async fn run(&mut self, opened: oneshot::Sender<()>, queue: &Queue) -> Result<()> {
        let number = self.number;
        let mut pass = self.open().await?;
        let _ = opened.send(());
        loop {
            pass.step(queue.next(number).await).await?;
            // This thread's sinks write now, while the rows are still in the cache.
            tokio::task::yield_now().await;
        }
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
    async fn step(&mut self, job: Job) -> Result<()> {
        let Job { chunk, origin, ticket } = &job;
        let mut decoding = chunk.as_ref().zip(self.sources.get_mut(&origin.node));
        // What the nodes have made in this turn so far, each with its node and stream.
        let mut made: Vec<((usize, usize), Traced)> = Vec::new();
        if let Some((chunk, decoding)) = &mut decoding {
            made.extend(decoding.decode(chunk, origin).await?.map(|rows| ((origin.node, 0), rows)));
        }

        for (index, node) in self.graph.nodes.iter().enumerate() {
            let mut inputs = Vec::new();
            for edge in &node.inputs {
                let on_edge = made.iter().filter(|(from, _)| *from == (edge.node, edge.stream));
                inputs.extend(on_edge.map(|(_, rows)| (edge, rows.clone())));
            }
            node.metrics.records_in.add(inputs.iter().map(|(_, input)| input.rows.num_rows()).sum());

            if let Some(processing) = self.processors.get_mut(&index) {
                let mut emit = |Emitted { stream, rows, parents }, input: Option<&Traced>| {
                    node.metrics.records_out.add(rows.num_rows());
                    let rows = match input.filter(|_| !matches!(parents, Parents::None)) {
                        Some(input) => input.children(rows, &parents),
                        None => Traced::new(rows, origin.anew(index), None),
                    };
                    made.push(((index, stream), rows));
                };
                for (edge, input) in inputs {
                    let processed = processing.process(edge.port, &input.rows).await;
                    let Processed { emitted, failed } = processed.map_err(|error| error.context(&node.name))?;
                    match decoding.as_mut().filter(|_| edge.node == origin.node) {
                        Some((chunk, decoding)) => decoding.settle_rows(node, chunk, &input, failed).await?,
                        None => self.failures.settle_rows(node, &self.graph.stream_name(edge), &input, failed).await?,
                    }
                    emitted.into_iter().for_each(|emitted| emit(emitted, Some(&input)));
                }
                if index == origin.node {
                    let emitted = processing.tick().await.map_err(|error| error.context(&node.name))?;
                    emitted.into_iter().for_each(|emitted| emit(emitted, None));
                }
            } else if let Some((packer, inlet)) = self.sinks.get_mut(&index) {
                let mut packed = Vec::new();
                for (edge, input) in inputs {
                    packed.extend(packer.pack(self.graph.stream_name(edge).into(), input, 1).await?);
                }
                inlet.send(Parcel { turn: origin.turn, packed, _ticket: Some(ticket.clone()) });
            }
        }
        Ok(())
    }
}
