//! One job through the pipeline.
//!
//! A chunk is decoded, processed and encoded on one thread, so it stays in one cache. Nodes come after their inputs,
//! so one pass over them carries it from its source to every sink.
//!
//! A keyed stage with more to emit than it should hold at once, such as a large window, gives a part in each *round*.
//! The pass is then repeated for it and the nodes after it, which see time move only in their last round.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use tailrace_core::host::OutputData;
use tailrace_core::{Error, Result};
use tokio::sync::mpsc;

use super::decode::Decoding;
use super::metering;
use super::stages::{Outcome, Stages};
use crate::cluster::{Receiver, Sender};
use crate::failures::{FailedRow, Failures};
use crate::job::{Job, Work};
use crate::lineage::{Reading, Traced};
use crate::outgrown::Outgrown;
use crate::shared::Shared;
use crate::sink::{Inlet, Packer, Parcel, Unwritten};
use crate::watermark::WatermarkAdvance;
use crate::watermark::reading::Timed;
use crate::{Edge, Graph, Node};

/// A worker's pipeline while it runs. The maps are by node.
pub struct Pass<'a> {
    pub graph: &'a Graph,
    pub shared: &'a Shared,
    pub failures: &'a Failures,
    pub outgrown: &'a Outgrown,
    /// By node, stream and whether it is for replayed letters. Each is made for its first chunk.
    pub sources: BTreeMap<(usize, usize, bool), Decoding<'a>>,
    pub processors: BTreeMap<usize, Stages<'a>>,
    pub sinks: BTreeMap<usize, (Packer<'a>, &'a Inlet)>,
    /// The ends of exchanges. A sender is among the sinks too.
    pub senders: BTreeMap<usize, Sender<'a>>,
    pub receivers: BTreeMap<usize, Receiver<'a>>,
}

/// What a node made in one round of a job.
struct Made {
    /// Each with its stream.
    rows: Vec<(usize, Traced)>,
    advance: WatermarkAdvance,
    /// Whether it has done all its work for the job.
    is_done: bool,
}

/// What a node reads in one round.
struct Fed<'a> {
    inputs: Vec<(&'a Edge, &'a Traced)>,
    advance: WatermarkAdvance,
    /// Set unless all its inputs are done.
    more_to_come: Option<&'a Unwritten>,
}

impl Pass<'_> {
    pub async fn step(&mut self, job: &Job) -> Result<()> {
        let mut by_node = Vec::with_capacity(self.graph.nodes.len());
        let mut replayed = job.replayed_rows();
        loop {
            let (unwritten, mut written) = mpsc::channel(1);
            self.round(job, replayed.take(), &unwritten, &mut by_node).await?;
            if by_node.iter().all(|made| made.is_done) {
                return Ok(());
            }
            by_node.iter_mut().for_each(|made| made.rows.clear());
            drop(unwritten);
            written.recv().await;
        }
    }

    async fn round(
        &mut self,
        job: &Job,
        replayed: Option<(usize, &Edge, Traced)>,
        unwritten: &Unwritten,
        by_node: &mut Vec<Made>,
    ) -> Result<()> {
        for (index, node) in self.graph.nodes.iter().enumerate() {
            if by_node.get(index).is_some_and(|made| made.is_done) {
                continue;
            }
            let replayed = replayed.iter().filter(|(reader, ..)| *reader == index).map(|(_, edge, rows)| (*edge, rows));
            let inputs = Vec::from_iter(replayed.chain(inputs_of(node, by_node)));
            let more_to_come = node.inputs.iter().any(|edge| !by_node[edge.node].is_done).then_some(unwritten);
            let advance = node.inputs.iter().map(|edge| by_node[edge.node].advance).reduce(WatermarkAdvance::meet);
            metering::count_in(self.graph, node, &inputs);
            let mut made = match advance.map(|advance| Fed { inputs, advance, more_to_come }) {
                None => self.decode(index, job).await.map(|(rows, advance)| Made { rows, advance, is_done: true })?,
                Some(fed) if node.sink().is_none() => self.process(index, job, fed).await?,
                Some(fed) => self.send(index, job, fed, by_node).await?,
            };
            made.rows.retain(|(_, made)| made.rows.num_rows() > 0);
            metering::count_out(node, &made.rows, made.is_done.then_some(made.advance));
            match by_node.get_mut(index) {
                Some(earlier) => *earlier = made,
                None => by_node.push(made),
            }
        }
        Ok(())
    }

    async fn decode(&mut self, index: usize, job: &Job) -> Result<(Vec<(usize, Traced)>, WatermarkAdvance)> {
        if let Some(receiver) = self.receivers.get_mut(&index) {
            return receiver.receive(job).map_err(|error| error.context(&self.graph.nodes[index].name));
        }
        let (node, sequence) = (&self.graph.nodes[index], job.origin.sequence);
        let chunk = job.work.chunk().filter(|_| job.origin.node == index);
        let stream = chunk.map_or(0, |chunk| chunk.table);
        let (mut made, mut rows, is_replayed) = (Vec::new(), None, job.origin.reading != Reading::First);
        if chunk.is_none() || is_replayed {
            self.outgrown.admits(index, sequence, None).await;
        }
        if let Some(chunk) = chunk {
            let _working = node.gauges.working.start();
            let decoding = match self.sources.entry((index, stream, is_replayed)) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    let outgrown = if is_replayed { Outgrown::never() } else { self.outgrown };
                    new.insert(Decoding::new(self.graph, index, stream, self.failures, outgrown)?)
                }
            };
            made.extend(decoding.clearing(chunk, &job.origin)?.map(|row| (stream, row)));
            rows = decoding.decode(chunk, &job.origin).await?;
        }
        let Some(generator) = self.shared.generators.get(&index) else {
            made.extend(rows.map(|rows| (stream, rows)));
            return Ok((made, WatermarkAdvance::untimed(job.metadata.ended[index])));
        };
        // What a chunk says of its splits does not hold if it is left unread.
        let unread = chunk.filter(|_| !self.outgrown.is_read(index, sequence)).map(|_| Job {
            work: Work::Heartbeat,
            origin: job.origin.clone(),
            metadata: job.metadata.clone(),
            ticket: job.ticket.clone(),
        });
        let job = unread.as_ref().unwrap_or(job);
        let (advance, mut timed) = generator.pass(job, rows.as_ref().as_slice(), true, &self.shared.alignment).await?;
        let decoding = self.sources.get_mut(&(index, stream, is_replayed));
        let (Some(timed), Some(rows), Some((chunk, decoding))) = (timed.pop(), rows, chunk.zip(decoding)) else {
            return Ok((Vec::new(), advance));
        };
        decoding.settle_rows(node, chunk, &rows, at_once(timed.failed)).await?;
        Ok((vec![(stream, timed.rows)], advance))
    }

    async fn process(
        &mut self,
        index: usize,
        job: &Job,
        Fed { inputs, advance, more_to_come }: Fed<'_>,
    ) -> Result<Made> {
        let node = &self.graph.nodes[index];
        let mut advance = self.shared.resumed.get(&index).map_or(advance, |from| advance.resumed(*from));
        advance.missed = self.shared.missed.get(&index).copied().unwrap_or_default();
        let Some(stages) = self.processors.get_mut(&index) else {
            return Ok(Made { rows: Vec::new(), advance, is_done: true });
        };
        let by_port: Vec<_> = inputs.iter().map(|(edge, rows)| (edge.port, *rows)).collect();
        let mut outcome = stages
            .run(&by_port, more_to_come.is_none(), job, &advance)
            .await
            .map_err(|error| error.context(&node.name))?;

        let mut flows = std::mem::take(&mut outcome.made);
        if let Some(generator) = self.shared.generators.get(&index) {
            let main: Vec<_> = flows.iter().filter(|(stream, _)| *stream == 0).map(|(_, flow)| &flow.rows).collect();
            let timed;
            (advance, timed) = generator.pass(job, &main, outcome.is_done, &self.shared.alignment).await?;
            let main = flows.iter_mut().filter(|(stream, _)| *stream == 0);
            for ((_, flow), Timed { rows, failed }) in main.zip(timed) {
                outcome.fail(flow, at_once(failed));
                flow.rows = rows;
            }
        }

        let (Outcome { failed, unmade, is_done, .. }, reading) = (outcome, job.origin.reading);
        for ((edge, input), mut failed) in inputs.iter().zip(failed) {
            self.failures.count_late(node, reading, &mut failed);
            let chunk = job.work.chunk().filter(|_| edge.node == job.origin.node);
            match chunk.zip(self.sources.get_mut(&(edge.node, edge.stream, reading != Reading::First))) {
                _ if failed.is_empty() => {}
                Some((chunk, decoding)) => decoding.settle_rows(node, chunk, input, failed).await?,
                None => self.failures.settle_rows(node, &self.graph.stream_name(edge), input, failed).await?,
            }
        }
        for (rows, mut failed) in unmade {
            self.failures.count_late(node, reading, &mut failed);
            let port = OutputData::held_port(&rows.rows);
            let edge = node.inputs.iter().find(|edge| Some(edge.port) == port);
            let input = edge.map_or_else(|| node.name.clone(), |edge| self.graph.stream_name(edge));
            self.failures.settle_rows(node, &input, &rows.without_unread()?, failed).await?;
        }
        Ok(Made { rows: flows.into_iter().map(|(stream, flow)| (stream, flow.rows)).collect(), advance, is_done })
    }

    /// Hands rows to a sink. For an exchange, they first become messages to the other shards of the cluster.
    async fn send(&mut self, index: usize, job: &Job, fed: Fed<'_>, by_node: &[Made]) -> Result<Made> {
        let (node, Fed { mut inputs, advance, more_to_come }) = (&self.graph.nodes[index], fed);
        let _working = node.gauges.working.start();
        let messages;
        if let Some(sender) = self.senders.get_mut(&index) {
            let sent =
                sender.send(job, &inputs, more_to_come.is_none().then_some(advance), |node| by_node[node].advance);
            let sent = sent.map_err(|error| error.context(&node.name))?;
            messages = sent.map(|rows| Traced::new(rows, job.origin.anew(index), None));
            inputs = node.inputs.iter().zip(&messages).collect();
        }
        if let Some((packer, inlet)) = self.sinks.get_mut(&index) {
            let mut packed = Vec::new();
            for (edge, input) in inputs {
                let table = if node.exchange.is_some() { 0 } else { edge.port };
                packed.extend(packer.pack(self.graph.stream_name(edge).into(), table, input.clone(), 1).await?);
            }
            let (_ticket, _chunk, more_to_come) =
                (Some(job.ticket.clone()), job.work.chunk().cloned(), more_to_come.cloned());
            inlet.send(Parcel { sequence: job.origin.sequence, packed, more_to_come, _ticket, _chunk });
        }
        Ok(Made { rows: Vec::new(), advance, is_done: more_to_come.is_none() })
    }
}

/// What earlier nodes made on the streams that `node` reads.
fn inputs_of<'a>(node: &'a Node, by_node: &'a [Made]) -> impl Iterator<Item = (&'a Edge, &'a Traced)> {
    node.inputs.iter().flat_map(|edge| {
        let on_edge = by_node[edge.node].rows.iter().filter(|(stream, _)| *stream == edge.stream);
        on_edge.map(move |(_, rows)| (edge, rows))
    })
}

/// Failures that get no second try.
fn at_once(failed: Vec<(usize, Error)>) -> Vec<FailedRow> {
    failed.into_iter().map(|(row, error)| FailedRow { row, error, attempts: 1 }).collect()
}
