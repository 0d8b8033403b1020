//! A source's part on a worker: a chunk becomes rows, with only the columns that some step reads.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::compute::take_arrays;
use arrow::datatypes::{Int64Type, SchemaRef};
use tailrace_core::format::{Decoded, Decoder};
use tailrace_core::host::{ChunkData, Content};
use tailrace_core::{Error, Frames, Mode, Result, schema};

use crate::dead_letter::{Payload, Replay};
use crate::failures::{FailedRow, Failure, Failures};
use crate::lineage::{Origin, Traced};
use crate::retry::retry;
use crate::{Node, SourceNode};

const OLD_ROW_STANDS: &str = "not applied, so any earlier row with this key is still there and out of date";

pub struct Decoding<'a> {
    node: &'a Node,
    source: &'a SourceNode,
    failures: &'a Failures,
    /// `None` for a source that gives only rows.
    decoder: Option<Box<dyn Decoder>>,
    /// A decoder of every column, if the other leaves some out.
    whole: Option<Box<dyn Decoder>>,
}

impl<'a> Decoding<'a> {
    /// `wanted` are the columns that some step reads, or `None` for all.
    pub fn new(
        node: &'a Node,
        source: &'a SourceNode,
        wanted: Option<&[usize]>,
        failures: &'a Failures,
    ) -> Result<Self> {
        let decoder = |schema: &SchemaRef| {
            source.plan.reader.as_ref().map(|reader| reader.format().decoder(schema).map_err(Error::fatal)).transpose()
        };
        let key = source.plan.mode.key().unwrap_or_default();
        let pruned = wanted.map(|wanted| schema::pruned(&source.schema, &[wanted, key].concat()));
        let pruned = pruned.filter(|pruned| *pruned != source.schema);
        let (decoder, whole) = match pruned {
            Some(pruned) => (decoder(&pruned)?, decoder(&source.schema)?),
            None => (decoder(&source.schema)?, None),
        };
        Ok(Self { node, source, failures, decoder, whole })
    }

    /// The chunk's good records. The others meet the source's `on_error`.
    pub async fn decode(&mut self, chunk: &ChunkData, origin: &Arc<Origin>) -> Result<Option<Traced>> {
        let mut rejected = Vec::from_iter((chunk.len()..).zip(chunk.rejected.iter().cloned()));
        let (rows, records, mut failed) = match &chunk.content {
            _ if chunk.is_empty() => (None, None, Vec::new()),
            Content::Rows(rows) => (Some(rows.clone()), None, Vec::new()),
            Content::Deferred(deferred) => {
                let (rows, bad) =
                    deferred.decode().map_err(|error| error.context(&chunk.split).context(&self.node.name))?;
                let records = (!bad.is_empty()).then(|| chunk.indexes_without(&bad).into());
                rejected.extend(bad.into_iter().map(|row| ((row.place - chunk.places.get(0)) as usize, row)));
                (Some(rows), records, Vec::new())
            }
            Content::Frames(frames) => {
                let decoded = decode(self.node, &mut self.decoder, frames).await?;
                if decoded.frames.len() + decoded.failed.len() < frames.len() {
                    self.dismiss_blanks(origin.sequence, frames, &decoded);
                }
                let records = (decoded.frames.len() < frames.len()).then(|| Arc::<[u32]>::from(decoded.frames));
                (Some(decoded.rows), records, decoded.failed)
            }
        };
        let (good, metrics) = (rows.as_ref().map_or(0, RecordBatch::num_rows), &self.node.metrics);
        metrics.records_in.add(good + failed.len() + rejected.len() + chunk.skipped);
        metrics.skipped.add(chunk.skipped);

        if matches!(self.source.plan.mode, Mode::Retract { .. }) {
            // The row failed when it was added, so it has its dead letter and there is nothing to take away.
            for (record, _) in failed.extract_if(.., |(record, _)| weight(chunk, *record) < 0) {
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
            replay: Replay { order: origin.order(0), ..Replay::default() },
        }));
        if matches!(self.source.plan.mode, Mode::Upsert { .. }) {
            for failure in &mut failures {
                failure.error = failure.error.clone().context(OLD_ROW_STANDS);
            }
        }
        self.failures.settle(self.node, origin, failures)?;

        let Some(rows) = rows.filter(|_| good > 0) else { return Ok(None) };
        Ok(Some(Traced::new(self.with_metadata(rows, chunk, records.as_deref())?, origin.clone(), records)))
    }

    fn dismiss_blanks(&self, sequence: u64, frames: &Frames, decoded: &Decoded) {
        let is_record = |frame: &usize| {
            decoded.frames.binary_search(&(*frame as u32)).is_ok()
                || decoded.failed.binary_search_by_key(frame, |(failed, _)| *failed).is_ok()
        };
        let mut fail_fast = self.failures.fail_fast.lock();
        (0..frames.len()).filter(|frame| !is_record(frame)).for_each(|frame| fail_fast.dismiss(sequence, frame));
    }

    fn with_metadata(&self, rows: RecordBatch, chunk: &ChunkData, records: Option<&[u32]>) -> Result<RecordBatch> {
        if self.source.metadata.is_empty() {
            return Ok(rows);
        }
        let mut metadata = records.map_or_else(|| Ok(chunk.metadata.clone()), |records| metadata_of(chunk, records))?;
        // A record that a test gives, or a dead letter from when the source was append-only, has no weight.
        if let Some(weights) =
            metadata.last_mut().filter(|it| self.source.plan.mode.is_updating() && it.null_count() > 0)
        {
            let filled = weights.as_primitive::<Int64Type>().iter().map(|weight| weight.unwrap_or(1));
            *weights = Arc::new(Int64Array::from_iter_values(filled));
        }
        Ok(RecordBatch::try_new(self.source.with_metadata(rows.schema_ref()), [rows.columns(), &metadata].concat())?)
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
            let schema = self.source.with_metadata(&Arc::new(arrow::datatypes::Schema::empty()));
            let options = RecordBatchOptions::new().with_row_count(Some(records.len()));
            let rows = RecordBatch::try_new_with_options(schema, metadata_of(chunk, &records)?, &options)?;
            metadata = self.failures.as_json(&rows).await?;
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
        let input = &self.node.name;
        let (Content::Frames(frames), true) = (&chunk.content, self.whole.is_some() && !failed.is_empty()) else {
            return self.failures.settle_rows(node, input, rows, failed).await;
        };
        let records: Vec<_> = failed.iter().map(|failed| rows.record(failed.row)).collect();
        let decoded = decode(self.node, &mut self.whole, &frames.select(records.iter().copied())).await?;
        let whole: Vec<_> = decoded.frames.iter().map(|index| records[*index as usize] as u32).collect();
        let json = self.failures.as_json(&self.with_metadata(decoded.rows, chunk, Some(&whole))?).await?;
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

/// The weight of a record of an updating stream.
fn weight(chunk: &ChunkData, record: usize) -> i64 {
    chunk.metadata.last().map_or(1, |weights| weights.as_primitive::<Int64Type>().value(record))
}

fn metadata_of(chunk: &ChunkData, records: &[u32]) -> Result<Vec<ArrayRef>> {
    Ok(take_arrays(&chunk.metadata, &UInt32Array::from(records.to_vec()), None)?)
}

fn layout(chunk: &ChunkData) -> Option<Payload> {
    match &chunk.content {
        Content::Frames(frames) => Some(Payload::new(frames.layout())),
        Content::Rows(_) | Content::Deferred(_) => None,
    }
}
