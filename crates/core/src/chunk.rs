//! What a source hands over in one read: records of one split, and how far that takes the source.

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take_arrays;
use bytes::Bytes;
use serde_json::Value;

use crate::database::Held;
use crate::opaque::opaque;
use crate::{Error, Result, SplitState};

/// Undecoded records that share one buffer. A frame is one whole record, less its line end or length prefix.
#[derive(Clone, Debug, Default)]
pub struct Frames {
    bytes: Bytes,
    spans: Vec<Range<u32>>,
    layout: Bytes,
}

impl Frames {
    /// The records at `spans` of `bytes`, in ascending order. `layout` is as [`layout`](Self::layout) returns it.
    pub fn new(bytes: Bytes, spans: Vec<Range<u32>>, layout: Bytes) -> Self {
        Self { bytes, spans, layout }
    }

    /// The number of records.
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    /// Whether there is no record.
    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    /// One record.
    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        let span = &self.spans[index];
        &self.bytes[span.start as usize..span.end as usize]
    }

    /// Every record, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        (0..self.len()).map(|index| self.get(index))
    }

    /// The shared buffer, for a decoder that scans many records at once. What lies between spans is not data.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// Where each record is in [`bytes`](Self::bytes).
    pub fn spans(&self) -> &[Range<u32>] {
        &self.spans
    }

    /// What the format learned at the head of the stream and needs to decode any part of it, such as a CSV header.
    /// It is empty by default. It is stored in state and in dead letters, so its form must stay readable.
    pub fn layout(&self) -> &Bytes {
        &self.layout
    }

    /// Some of the records, without copying them. `indexes` ascend.
    pub fn select(&self, indexes: impl IntoIterator<Item = usize>) -> Self {
        let spans = indexes.into_iter().map(|index| self.spans[index].clone()).collect();
        Self::new(self.bytes.clone(), spans, self.layout.clone())
    }
}

impl<T: AsRef<[u8]>> FromIterator<T> for Frames {
    fn from_iter<I: IntoIterator<Item = T>>(records: I) -> Self {
        let (mut bytes, mut spans) = (Vec::new(), Vec::new());
        for record in records {
            let start = bytes.len() as u32;
            bytes.extend_from_slice(record.as_ref());
            spans.push(start..bytes.len() as u32);
        }
        Self::new(bytes.into(), spans, Bytes::new())
    }
}

/// Where each record stands in its split: a line, an offset or a running count. It follows the `:` in a dead
/// letter's position.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Places {
    /// The first record's place; the rest count up from it.
    From(u64),
    /// One place for each record. They ascend, except where a split interleaves the lines of several records.
    Listed(Vec<u64>),
}

impl Places {
    /// The place of the record at `index`.
    pub fn get(&self, index: usize) -> u64 {
        match self {
            Self::From(first) => first + index as u64,
            Self::Listed(places) => places[index],
        }
    }
}

/// A record that the source itself found to be bad. It meets the source's `on_error`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rejected {
    /// Where it stands in its split.
    pub place: u64,
    /// The record as it came.
    pub payload: Bytes,
    /// Whether `payload` is only its beginning.
    pub truncated: bool,
    /// What is wrong with it.
    pub error: Error,
}

impl Rejected {
    /// How much of a record that is past a limit is kept.
    pub const KEPT_BYTES: usize = 64 * 1024;

    /// A bad record, kept whole.
    pub fn new(place: u64, payload: impl Into<Bytes>, error: Error) -> Self {
        Self { place, payload: payload.into(), truncated: false, error }
    }

    /// A record that is past a limit, of which the beginning is kept.
    pub fn truncated(place: u64, beginning: &[u8], error: Error) -> Self {
        let kept = &beginning[..beginning.len().min(Self::KEPT_BYTES)];
        Self { place, payload: Bytes::copy_from_slice(kept), truncated: true, error }
    }
}

/// What a source is in the middle of. Results over updating streams are shown only once it has finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unfinished {
    /// Its first copy of a table. A plain copy shows those rows as they come.
    Snapshot,
    /// A transaction.
    Transaction,
}

/// The records of a chunk.
#[derive(Clone, Debug)]
pub enum Content {
    /// For the workers to decode.
    Frames(Frames),
    /// Decoded already.
    Rows(RecordBatch),
    /// Rows of a file, for a worker to decode.
    Deferred(Arc<dyn DeferredRows>),
}

/// Rows whose number is known before they are decoded, as in a Parquet file.
pub trait DeferredRows: Debug + Send + Sync {
    /// How many they are.
    fn count(&self) -> usize;

    /// About how much memory they will take.
    fn size_bytes(&self) -> usize;

    /// Gives the good rows, and the others in the order of their places. It is called once, on any thread, and not
    /// always in the order of the chunks. It may read a local file.
    fn decode(&self) -> Result<(RecordBatch, Vec<Rejected>)>;
}

/// Consecutive records of one split: a file, a partition, a connection.
///
/// A chunk belongs to exactly one epoch, and the positions that it carries are committed with that epoch. So the
/// engine never has to stop a source to ask where it is.
#[derive(Clone, Debug)]
pub struct Chunk(ChunkData);

/// What a [`Chunk`] holds.
#[derive(Clone, Debug)]
pub struct ChunkData {
    /// The split that its records are of.
    pub split: Arc<str>,
    /// Its records.
    pub content: Content,
    /// Where each stands in the split.
    pub places: Places,
    /// The records that the source found to be bad.
    pub rejected: Vec<Rejected>,
    /// The positions that it sets, or with `None`, drops.
    pub positions: Vec<(String, Option<Value>)>,
    /// An array for each field of metadata.
    pub metadata: Vec<ArrayRef>,
    /// How many records held nothing to deliver.
    pub skipped: usize,
    /// What the source is in the middle of after it.
    pub unfinished: Option<Unfinished>,
    /// News of the source's splits.
    pub splits: Vec<(Arc<str>, SplitState)>,
    /// The index of its table, in a source that has several.
    pub table: usize,
    /// Whether all earlier rows of its table go.
    pub clears: bool,
    /// What the source keeps in its service from now on.
    pub held: Option<Held>,
}

opaque!(Chunk, ChunkData);

impl ChunkData {
    /// See [`Chunk::len`].
    pub fn len(&self) -> usize {
        match &self.content {
            Content::Frames(frames) => frames.len(),
            Content::Rows(rows) => rows.num_rows(),
            Content::Deferred(rows) => rows.count(),
        }
    }

    /// For each record that is not among the `rejected` ones of its deferred rows, its index.
    pub fn indexes_without(&self, rejected: &[Rejected]) -> Vec<u32> {
        let is_good =
            |index: &u32| rejected.binary_search_by_key(&self.places.get(*index as usize), |row| row.place).is_err();
        (0..self.len() as u32).filter(is_good).collect()
    }

    /// The same chunk with deferred rows decoded, for a reader that has no workers.
    pub fn resolved(mut self) -> Result<Self> {
        let Content::Deferred(deferred) = &self.content else { return Ok(self) };
        let (rows, rejected) = deferred.decode()?;
        if !rejected.is_empty() {
            let good = self.indexes_without(&rejected);
            self.places = Places::Listed(good.iter().map(|index| self.places.get(*index as usize)).collect());
            self.metadata = take_arrays(&self.metadata, &UInt32Array::from(good), None)?;
            self.rejected.extend(rejected);
        }
        Ok(Self { content: Content::Rows(rows), ..self })
    }

    /// Whether [`len`](Self::len) is 0.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl Chunk {
    fn new(split: Arc<str>, content: Content, places: Places) -> Self {
        let (rejected, positions, metadata, splits, skipped, unfinished, table, clears, held) = Default::default();
        Self(ChunkData {
            split,
            content,
            places,
            rejected,
            positions,
            metadata,
            skipped,
            unfinished,
            splits,
            table,
            clears,
            held,
        })
    }

    /// Records for the workers to decode.
    pub fn frames(split: impl Into<Arc<str>>, frames: Frames, places: Places) -> Self {
        Self::new(split.into(), Content::Frames(frames), places)
    }

    /// Records that are rows already, with every column of the source's schema.
    pub fn rows(split: impl Into<Arc<str>>, rows: RecordBatch, places: Places) -> Self {
        Self::new(split.into(), Content::Rows(rows), places)
    }

    /// Rows that a worker is to decode, whose places count up from `first`.
    pub fn deferred(split: impl Into<Arc<str>>, rows: Arc<dyn DeferredRows>, first: u64) -> Self {
        Self::new(split.into(), Content::Deferred(rows), Places::From(first))
    }

    /// No records: a carrier for positions or for rejected records.
    pub fn empty(split: impl Into<Arc<str>>) -> Self {
        Self::frames(split, Frames::default(), Places::From(0))
    }

    /// The number of records, less those rejected or skipped.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether [`len`](Self::len) is 0.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Where each record stands in the split.
    pub fn places(&self) -> &Places {
        &self.0.places
    }

    /// Sets what [`Context::positions`](crate::Context::positions) holds under `key` in a run that resumes after
    /// this chunk.
    pub fn position(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.0.positions.push((key.into(), Some(value.into())));
        self
    }

    /// Drops the position under `key`.
    pub fn forget(mut self, key: impl Into<String>) -> Self {
        self.0.positions.push((key.into(), None));
        self
    }

    /// Gives one array for each of [`Context::metadata`](crate::Context::metadata), with a value for each record.
    pub fn metadata(mut self, fields: Vec<ArrayRef>) -> Self {
        self.0.metadata = fields;
        self
    }

    /// Says how one of the source's splits stands after this chunk, which event time needs to know. A source names all
    /// that it is behind on, or is going to read, by its first chunk.
    pub fn split_is(mut self, split: impl Into<Arc<str>>, state: SplitState) -> Self {
        self.0.splits.push((split.into(), state));
        self
    }

    /// Says that it ends inside a transaction or a snapshot, which the next chunk that does not say so finishes.
    pub fn ends_inside(mut self, unfinished: Unfinished) -> Self {
        self.0.unfinished = Some(unfinished);
        self
    }

    /// Says that its records are of the table with this index among the source's [tables](crate::database::tables).
    pub fn table(mut self, index: usize) -> Self {
        self.0.table = index;
        self
    }

    /// Says that all earlier rows of its table go, before its own records come. A truncate does so, and so does the first
    /// chunk of each copy of a table. Readers get a delete for each row that has not come again when the source has
    /// [finished](Self::ends_inside) that transaction or snapshot. The plan must [say so](crate::SourcePlan::clears).
    pub fn clears(mut self) -> Self {
        self.0.clears = true;
        self
    }

    /// Says what the source keeps in its service, such as a replication slot, so that it is never left behind unnoticed.
    pub fn holds(mut self, held: Held) -> Self {
        self.0.held = Some(held);
        self
    }

    /// Adds a bad record.
    pub fn reject(mut self, record: Rejected) -> Self {
        self.0.rejected.push(record);
        self
    }

    /// Counts records that were read and hold nothing to deliver, such as tombstones.
    pub fn skipped(mut self, count: usize) -> Self {
        self.0.skipped += count;
        self
    }
}
