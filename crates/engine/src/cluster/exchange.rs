//! The two ends of an exchange. Rows go to their key's shard, and each shard tells all others how far it has come.
//!
//! Neither end has state. A shard that starts knows nothing of the others, so its time stands still until each has
//! spoken again.

use std::sync::Arc;

use arrow::array::{BinaryBuilder, Int32Builder, RecordBatch};
use arrow::datatypes::FieldRef;
use tailrace_core::host::Content;
use tailrace_core::{Error, Places, Result, schema};

use super::message::{self, Beat, Message, Rows};
use super::ports::{Exchange, Route};
use super::route::route;
use super::watermark::Watermark;
use crate::job::Job;
use crate::lineage::{Origin, Traced};
use crate::migration::Migrating;
use crate::watermark::WatermarkAdvance;
use crate::{Edge, Graph};

/// Rows that take more than this are sent in several messages.
const MESSAGE_BYTES: usize = 2 << 20;
const LONGEST_SILENCE_MICROS: i64 = 500_000;

pub(crate) struct Sender<'a> {
    graph: &'a Graph,
    route: &'a Route,
    shards: usize,
    /// The last that was sent.
    beat: Beat,
    next_beat: i64,
    partitions: Int32Builder,
    messages: BinaryBuilder,
}

impl<'a> Sender<'a> {
    pub fn new(graph: &'a Graph, exchange: &'a Exchange, (shard, shards): (usize, usize)) -> Self {
        let (route, beat) = (&*exchange.0, Beat { shard, generators: Vec::new(), now: 0 });
        Self {
            graph,
            route,
            shards,
            beat,
            next_beat: 0,
            partitions: Int32Builder::new(),
            messages: BinaryBuilder::new(),
        }
    }

    /// The messages of one round of a job, if there are any. `advance` is that of the inputs once they are done, and
    /// `advance_of` gives a node's.
    pub fn send(
        &mut self,
        job: &Job,
        inputs: &[(&Edge, &Traced)],
        advance: Option<WatermarkAdvance>,
        advance_of: impl Fn(usize) -> WatermarkAdvance,
    ) -> Result<Option<RecordBatch>> {
        for (edge, input) in inputs {
            let by_shard = route(&input.rows, &self.route.ports[edge.port].key, self.shards)?;
            for (shard, rows) in by_shard.iter().enumerate().filter(|(_, rows)| !rows.is_empty()) {
                self.add_rows(shard, edge.port, input, rows)?;
            }
        }
        if let Some(advance) = advance.filter(|_| job.metadata.now >= self.next_beat) {
            let half_an_epoch = i64::try_from(self.graph.checkpoint_interval.as_micros() / 2).unwrap_or(i64::MAX);
            self.next_beat = job.metadata.now + half_an_epoch.min(LONGEST_SILENCE_MICROS);
            let generators = self.route.generators.iter().enumerate().map(|(number, node)| {
                let advance = advance_of(*node);
                let watermark = advance.watermarks.map_or(i64::MIN, |(_, after)| after);
                // An idle watermark generator's watermark does not count, so it must first have been heard from an
                // active one.
                (
                    watermark,
                    advance.is_idle && self.beat.generators.get(number).is_some_and(|(told, _)| *told == watermark),
                )
            });
            self.beat.generators = generators.collect();
            self.beat.now = advance.heard.map_or(job.metadata.now, |(_, after)| after);
            let message = Message::Beat(self.beat.clone()).encode()?;
            (0..self.shards).for_each(|shard| self.add(shard, &message));
        }
        let columns = vec![Arc::new(self.partitions.finish()) as _, Arc::new(self.messages.finish()) as _];
        Ok(Some(RecordBatch::try_new(message::outgoing_schema(), columns)?).filter(|rows| rows.num_rows() > 0))
    }

    fn add(&mut self, shard: usize, message: &[u8]) {
        self.partitions.append_value(shard as i32);
        self.messages.append_value(message);
    }

    fn add_rows(&mut self, shard: usize, port: usize, input: &Traced, indexes: &[u32]) -> Result<()> {
        let part = input.select(indexes.iter().map(|row| *row as usize))?;
        let records = part.origin.records.as_ref().map(|(split, places)| {
            let names = (self.graph.nodes[part.origin.node].name.clone(), split.to_string());
            (names, (0..indexes.len()).map(|row| places.get(part.record(row))).collect())
        });
        let message = Message::Rows(Rows { port, rows: part.rows, marks: part.marks, records }).encode()?;
        if message.len() <= MESSAGE_BYTES || indexes.len() == 1 {
            self.add(shard, &message);
            return Ok(());
        }
        let count = (message.len() / MESSAGE_BYTES + 1).min(indexes.len());
        indexes.chunks(indexes.len().div_ceil(count)).try_for_each(|rows| self.add_rows(shard, port, input, rows))
    }
}

pub(crate) struct Receiver<'a> {
    graph: &'a Graph,
    node: usize,
    route: &'a Route,
    /// Each shard's last.
    beats: Vec<Option<Beat>>,
    /// For each watermark generator, its watermark over all shards.
    watermarks: Vec<Watermark>,
    now: i64,
}

impl<'a> Receiver<'a> {
    pub fn new(graph: &'a Graph, node: usize, exchange: &'a Exchange, shards: usize) -> Self {
        let watermarks = vec![Watermark::default(); exchange.0.generators.len()];
        Self { graph, node, route: &exchange.0, beats: vec![None; shards], watermarks, now: 0 }
    }

    /// The rows that a job brings, each with its port, and how it moves time.
    pub fn receive(&mut self, job: &Job) -> Result<(Vec<(usize, Traced)>, WatermarkAdvance)> {
        let (before, mut received) = ((self.watermark(), self.now), Vec::new());
        if let Some(chunk) = job.work.chunk().filter(|_| job.origin.node == self.node) {
            if let Some(rejected) = chunk.rejected.first() {
                return Err(Error::fatal(&rejected.error));
            }
            if let Content::Frames(frames) = &chunk.content {
                for frame in frames.iter() {
                    match Message::decode(frame)? {
                        Message::Beat(beat) => self.hear(beat),
                        Message::Rows(rows) => received.push((rows.port, self.trace(rows, &job.origin)?)),
                    }
                }
            }
        }
        let (watermarks, heard) = (before.0.zip(self.watermark()), Some((before.1, self.now)));
        Ok((received, WatermarkAdvance { watermarks, heard, ..WatermarkAdvance::untimed(false) }))
    }

    fn watermark(&self) -> Option<i64> {
        self.watermarks.iter().map(|watermark| watermark.level).min()
    }

    fn hear(&mut self, beat: Beat) {
        let shard = beat.shard;
        // One with other watermark generators is from before the pipeline was edited.
        if let Some(last) = self.beats.get_mut(beat.shard).filter(|_| beat.generators.len() == self.watermarks.len()) {
            *last = Some(beat);
        }
        if self.beats.iter().any(Option::is_none) {
            return;
        }
        let beats = self.beats.iter().flatten();
        self.now = self.now.max(beats.clone().map(|beat| beat.now).min().unwrap_or(0));
        for (generator, watermark) in self.watermarks.iter_mut().enumerate() {
            watermark.hear(shard, &Vec::from_iter(beats.clone().map(|beat| beat.generators[generator])));
        }
    }

    fn trace(&self, Rows { port, rows, marks, records }: Rows, own: &Origin) -> Result<Traced> {
        let shape = |field: &FieldRef| (field.name().clone(), field.data_type().clone());
        let planned = self.route.ports.get(port);
        let fits = |rows: &RecordBatch| {
            let sent = rows.schema_ref().fields().iter().map(shape);
            planned.is_some_and(|planned| planned.schema.fields().iter().map(shape).eq(sent))
        };
        let migrated = || {
            let migrating = Migrating { migration: planned?.migration.as_deref()?, shards: self.beats.len() };
            migrating.convert(&rows, &planned?.key, Some(port)).ok().filter(fits)
        };
        let Some(rows) = (if fits(&rows) { Some(rows.clone()) } else { migrated() }) else {
            return Err(Error::fatal(format_args!(
                "its topic holds rows with the columns ({}), which the pipeline no longer sends. Run it as it was until \
                 those are read, or start anew with another `state`",
                schema::describe(rows.schema_ref().fields())
            )));
        };
        let source = |name: &str| self.graph.sources().find(|(_, node, _)| node.name == name).map(|(index, ..)| index);
        let records =
            records.and_then(|((name, split), places)| Some((source(&name)?, (split.into(), Places::Listed(places)))));
        let (node, records) = records.map_or((self.node, None), |(node, records)| (node, Some(records)));
        let origin = Origin { records, ..Origin::made_by(node, own.sequence, own.epoch) };
        let mut traced = Traced::new(rows, Arc::new(origin), None);
        traced.marks = marks;
        Ok(traced)
    }
}
