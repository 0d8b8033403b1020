//! A source's part on a worker: a chunk becomes rows, with only the columns that some step reads.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use tailrace_core::format::{Decoded, Decoder};
use tailrace_core::host::{ChunkData, Content};
use tailrace_core::{Error, Frames, Mode, Result, evolution, schema};

use super::metadata::Metadata;
use crate::dead_letter::{Payload, Replay};
use crate::failures::{FailedRow, Failure, Failures};
use crate::lineage::{Origin, Traced};
use crate::outgrown::Outgrown;
use crate::retry::retry;
use crate::{Edge, Graph, Node, SourceNode};

const OLD_ROW_STANDS: &str = "not applied, so any earlier row with this key is still there and out of date";

pub struct Decoding<'a> {
    node: &'a Node,
    source: &'a SourceNode,
    /// The name of its stream, and of its table if the source has several.
    stream: String,
    table: Option<String>,
    metadata: Metadata<'a>,
    failures: &'a Failures,
    outgrown: &'a Outgrown,
    /// `None` for a source that gives only rows.
    decoder: Option<Box<dyn Decoder>>,
    /// A decoder of every column, if the other leaves some out.
    whole: Option<Box<dyn Decoder>>,
}

impl<'a> Decoding<'a> {
    /// For one stream of the source with the index `index`.
    pub fn new(
        graph: &'a Graph,
        index: usize,
        stream: usize,
        failures: &'a Failures,
        outgrown: &'a Outgrown,
    ) -> Result<Self> {
        let (node, wanted) = (&graph.nodes[index], graph.columns_read(index, stream));
        let source = node.source_of(stream).filter(|_| stream < node.tables.len().max(1));
        let source = source.ok_or_else(|| Error::fatal(format_args!("{}: it has no table {stream}", node.name)))?;
        let decoder = |schema: &SchemaRef| {
            source
                .plan
                .reader
                .as_ref()
                .map(|reader| source.decoder(&**reader.format(), schema).map_err(Error::fatal))
                .transpose()
        };
        let key = source.plan.mode.key().unwrap_or_default();
        let pruned = wanted.map(|wanted| schema::pruned(&source.schema, &[&wanted[..], key].concat()));
        let pruned = pruned.filter(|pruned| *pruned != source.schema);
        let (mut decoder, whole) = match pruned {
            Some(pruned) => (decoder(&pruned)?, decoder(&source.schema)?),
            None => (decoder(&source.schema)?, None),
        };
        decoder.iter_mut().filter(|_| outgrown.follows(index)).for_each(|decoder| decoder.follow_columns());
        let (table, metadata) = (node.tables.get(stream).map(|table| table.name.to_string()), Metadata::new(source));
        let stream = graph.stream_name(&Edge { node: index, stream, port: 0 });
        Ok(Self { node, source, stream, table, metadata, failures, outgrown, decoder, whole })
    }

    /// The row that comes before those of a chunk that clears its table.
    pub fn clearing(&self, chunk: &ChunkData, origin: &Origin) -> Result<Option<Traced>> {
        let clears = chunk.clears && self.source.plan.mode.is_updating();
        clears.then(|| Ok(Traced::new(self.metadata.clearing()?, origin.anew(origin.node), None))).transpose()
    }

    /// The chunk's good records, unless it is [left unread](Outgrown). The others meet the source's `on_error`.
    pub async fn decode(&mut self, chunk: &ChunkData, origin: &Arc<Origin>) -> Result<Option<Traced>> {
        let mut decoded = match &chunk.content {
            Content::Frames(frames) if !chunk.is_empty() => Some(decode(self.node, &mut self.decoder, frames).await?),
            _ => None,
        };
        let needs = decoded.as_mut().and_then(|decoded| decoded.columns.take());
        let needs = needs.map(|needed| evolution::grow(&self.source.schema, &needed)).transpose();
        let needs = needs.map_err(|error| error.context(&self.node.name))?;
        if !self.outgrown.admits(origin.node, origin.sequence, needs).await {
            return Ok(None);
        }
        let mut rejected = Vec::from_iter((chunk.len()..).zip(chunk.rejected.iter().cloned()));
        let mut of_format = Vec::new();
        let (rows, records, mut failed) = match (&chunk.content, decoded) {
            (Content::Frames(frames), Some(decoded)) => {
                let is_each_once = decoded.frames.iter().copied().eq(0..frames.len() as u32);
                if !is_each_once {
                    self.dismiss_blanks(origin.sequence, frames, &decoded);
                }
                of_format = decoded.metadata;
                (Some(decoded.rows), (!is_each_once).then(|| Arc::<[u32]>::from(decoded.frames)), decoded.failed)
            }
            (Content::Rows(rows), _) if !chunk.is_empty() => (Some(rows.clone()), None, Vec::new()),
            (Content::Deferred(deferred), _) if !chunk.is_empty() => {
                let (rows, bad) =
                    deferred.decode().map_err(|error| error.context(&chunk.split).context(&self.node.name))?;
                let records = (!bad.is_empty()).then(|| chunk.indexes_without(&bad).into());
                rejected.extend(bad.into_iter().map(|row| ((row.place - chunk.places.get(0)) as usize, row)));
                (Some(rows), records, Vec::new())
            }
            _ => (None, None, Vec::new()),
        };
        let (good, metrics) = (rows.as_ref().map_or(0, RecordBatch::num_rows), &self.node.metrics);
        metrics.records_in.add(good + failed.len() + rejected.len() + chunk.skipped);
        metrics.skipped.add(chunk.skipped);

        if matches!(self.source.plan.mode, Mode::Retract { .. }) {
            // The row failed when it was added, so it has its dead letter and there is nothing to take away.
            for (record, _) in failed.extract_if(.., |(record, _)| self.metadata.weight(chunk, *record) < 0) {
                self.failures.fail_fast.lock().dismiss(origin.sequence, record);
                metrics.skipped.add(1);
            }
        }
        let mut failures = self.raw_failures(chunk, origin, failed).await?;
        failures.extend(rejected.into_iter().map(|(record, rejected)| Failure {
            record,
            place: rejected.place,
            error: rejected.error,
            attempts: 1,
            payload: Payload::new(&rejected.payload),
            truncated: rejected.truncated,
            replay: Replay { table: self.table.clone(), order: origin.order(0), ..Replay::default() },
        }));
        if matches!(self.source.plan.mode, Mode::Upsert { .. }) {
            for failure in &mut failures {
                failure.error = failure.error.clone().context(OLD_ROW_STANDS);
            }
        }
        self.failures.settle(self.node, origin, failures)?;

        let Some(rows) = rows.filter(|_| good > 0) else { return Ok(None) };
        Ok(Some(Traced::new(self.metadata.add(rows, chunk, records.as_deref(), &of_format)?, origin.clone(), records)))
    }

    fn dismiss_blanks(&self, sequence: u64, frames: &Frames, decoded: &Decoded) {
        let is_record = |frame: &usize| {
            decoded.frames.binary_search(&(*frame as u32)).is_ok()
                || decoded.failed.binary_search_by_key(frame, |(failed, _)| *failed).is_ok()
        };
        let mut fail_fast = self.failures.fail_fast.lock();
        (0..frames.len()).filter(|frame| !is_record(frame)).for_each(|frame| fail_fast.dismiss(sequence, frame));
    }

    /// Failures that hold their records as they came.
    async fn raw_failures(
        &mut self,
        chunk: &ChunkData,
        origin: &Origin,
        failed: Vec<(usize, Error)>,
    ) -> Result<Vec<Failure>> {
        let Content::Frames(frames) = &chunk.content else { return Ok(Vec::new()) };
        let mut metadata = Vec::new();
        if !self.source.metadata.is_empty() && !failed.is_empty() {
            let records: Vec<_> = failed.iter().map(|(record, _)| *record as u32).collect();
            metadata = self.failures.as_json(&self.metadata.alone(chunk, &records)?).await?;
        }
        let mut metadata = metadata.into_iter();
        let failures = failed.into_iter().map(|(record, error)| Failure {
            record,
            place: chunk.places.get(record),
            error,
            attempts: 1,
            payload: Payload::new(frames.get(record)),
            truncated: false,
            replay: Replay {
                table: self.table.clone(),
                layout: layout(chunk),
                metadata: metadata.next(),
                order: origin.order(record),
                ..Replay::default()
            },
        });
        Ok(failures.collect())
    }

    /// Settles rows of this source that failed in `node`. A dead letter holds every column, so where some were left
    /// out, the records are decoded again; one that then fails is kept as it came.
    pub async fn settle_rows(
        &mut self,
        node: &Node,
        chunk: &ChunkData,
        rows: &Traced,
        failed: Vec<FailedRow>,
    ) -> Result<()> {
        let input = &self.stream.clone();
        let (Content::Frames(frames), true) = (&chunk.content, self.whole.is_some() && !failed.is_empty()) else {
            return self.failures.settle_rows(node, input, rows, failed).await;
        };
        let records: Vec<_> = failed.iter().map(|failed| rows.record(failed.row)).collect();
        let decoded = decode(self.node, &mut self.whole, &frames.select(records.iter().copied())).await?;
        let whole: Vec<_> = decoded.frames.iter().map(|index| records[*index as usize] as u32).collect();
        let json =
            self.failures.as_json(&self.metadata.add(decoded.rows, chunk, Some(&whole), &decoded.metadata)?).await?;
        let mut json = whole.iter().zip(json).peekable();

        let mut failures = Vec::new();
        for (failed, record) in failed.into_iter().zip(records) {
            match json.next_if(|(whole, _)| **whole as usize == record) {
                Some((_, payload)) => failures.push(failed.with(rows, input, payload)),
                None => failures.extend(
                    self.raw_failures(chunk, &rows.origin, vec![(record, failed.error)]).await?.into_iter().map(
                        |raw| Failure {
                            attempts: failed.attempts,
                            replay: Replay { input: Some(input.clone()), ..raw.replay },
                            ..raw
                        },
                    ),
                ),
            }
        }
        self.failures.settle(node, &rows.origin, failures)
    }
}

async fn decode(node: &Node, decoder: &mut Option<Box<dyn Decoder>>, frames: &Frames) -> Result<Decoded> {
    let decoded = match decoder {
        Some(decoder) => retry!(&node.name, decoder.decode(frames).await),
        None => Err(Error::fatal("the source gave frames, but its plan names no format")),
    };
    decoded.map_err(|error| error.context(&node.name))
}

fn layout(chunk: &ChunkData) -> Option<Payload> {
    match &chunk.content {
        Content::Frames(frames) => Some(Payload::new(frames.layout())),
        Content::Rows(_) | Content::Deferred(_) => None,
    }
}
