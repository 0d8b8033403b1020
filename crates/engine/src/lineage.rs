//! Which record each row was made from. It travels beside the rows, and is looked at only when one fails.

use std::sync::{Arc, Weak};

use arrow::array::{RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::compute::take_arrays;
use serde::{Deserialize, Serialize};
use tailrace_core::host::{ChunkData, Content};
use tailrace_core::{Parents, Places, Result};

use crate::Graph;
use crate::dead_letter::Ranked;
use crate::dead_letter::digest;
use crate::order::Order;
use crate::sink::buffer::StoredLineage;

/// The bits of an [`Order`] that hold a record's index in its chunk.
const RECORD_BITS: u32 = 24;

/// Whether records are new, or dead letters that are replayed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reading {
    First,
    Replay,
    /// They may overwrite newer rows.
    ForcedReplay,
}

/// Where rows began: a chunk, once its records are gone, or a processor that made them from no one record.
pub struct Origin {
    pub node: usize,
    /// A chunk's split and places.
    pub records: Option<(Arc<str>, Places)>,
    /// The chunk itself, which lives until its rows have been handed to the sinks.
    pub chunk: Option<Weak<ChunkData>>,
    /// Its sequence number among the chunks of all sources.
    pub sequence: u64,
    pub epoch: u64,
    /// In a replay, the dead letter that is at each place.
    pub letters: Ranked,
    pub reading: Reading,
    /// Set for rows that were read back from a sink's buffer, each of which counts as a record.
    pub buffered: Option<StoredLineage>,
}

impl Origin {
    /// The origin of rows that `node` makes from no one record.
    pub fn made_by(node: usize, sequence: u64, epoch: u64) -> Self {
        let (letters, reading) = (Vec::new(), Reading::First);
        Self { node, records: None, chunk: None, sequence, epoch, letters, reading, buffered: None }
    }

    /// The operator that a record came from.
    pub fn source<'a>(&'a self, graph: &'a Graph, record: usize) -> &'a str {
        self.buffered.as_ref().map_or_else(|| graph.nodes[self.node].operator(), |stored| stored.sources.value(record))
    }

    /// Where a record was, as its dead letter says it.
    pub fn position(&self, graph: &Graph, record: usize, place: u64) -> String {
        match (&self.buffered, &self.records) {
            (Some(stored), _) => stored.positions.value(record).to_owned(),
            (None, Some((split, _))) => format!("{split}:{place}"),
            (None, None) => format!("made by {}", self.source(graph, record)),
        }
    }

    /// Whether its rows are older than others that a sink may have written, and must not replace those.
    pub fn must_not_overwrite(&self) -> bool {
        self.reading == Reading::Replay && !self.letters.is_empty()
    }

    pub fn place(&self, record: usize) -> u64 {
        self.records.as_ref().map_or(0, |(_, places)| places.get(record))
    }

    /// A replayed record keeps the order that it had when it was first read.
    pub fn order(&self, record: usize) -> Order {
        if !self.letters.is_empty() {
            return self.letters[self.place(record) as usize].1.replay.order;
        } else if let Some(stored) = &self.buffered {
            return stored.order(record);
        }
        let index = if self.chunk.is_some() { (record as u64).min((1 << RECORD_BITS) - 1) } else { 0 };
        Order(self.epoch, (self.sequence << RECORD_BITS) | index)
    }

    /// The digest of a record as it was read, if that is still known.
    pub fn digest(&self, record: usize) -> Option<u32> {
        if let Some(stored) = &self.buffered {
            return stored.digest(record);
        }
        match &self.chunk.as_ref()?.upgrade()?.content {
            Content::Frames(frames) => Some(digest(frames.get(record))),
            Content::Rows(_) | Content::Deferred(_) => None,
        }
    }

    /// The origin of rows that `node` makes in the same job, from no one record.
    pub fn anew(&self, node: usize) -> Arc<Self> {
        Arc::new(Self { reading: self.reading, ..Self::made_by(node, self.sequence, self.epoch) })
    }
}

/// Rows that were made from one chunk.
#[derive(Clone)]
pub struct Traced {
    pub rows: RecordBatch,
    pub origin: Arc<Origin>,
    /// For each row, the index of its record in the chunk. `None` where those are the same.
    records: Option<Arc<[u32]>>,
    /// For each row that is behind its split's watermark, that watermark. `None` where no row is.
    pub marks: Option<Arc<[i64]>>,
}

impl Traced {
    pub fn new(rows: RecordBatch, origin: Arc<Origin>, records: Option<Arc<[u32]>>) -> Self {
        Self { rows, origin, records, marks: None }
    }

    pub fn record(&self, row: usize) -> usize {
        self.records.as_ref().map_or(row, |records| records[row] as usize)
    }

    /// Rows that were made from these.
    pub fn children(&self, rows: RecordBatch, parents: &Parents) -> Self {
        let records = match parents {
            Parents::Rows(parents) => Some(parents.iter().map(|row| self.record(*row as usize) as u32).collect()),
            _ => self.records.clone(),
        };
        let marks = self.marks.as_ref().map(|marks| match parents {
            Parents::Rows(parents) => parents.iter().map(|row| marks[*row as usize]).collect(),
            _ => marks.clone(),
        });
        Self { rows, origin: self.origin.clone(), records, marks }
    }

    /// The same rows, less the columns that were not computed because nothing reads them.
    pub fn without_unread(&self) -> Result<Self> {
        let read = (0..self.rows.num_columns()).filter(|column| !self.rows.column(*column).data_type().is_null());
        Ok(self.children(self.rows.project(&Vec::from_iter(read))?, &Parents::Same))
    }

    /// Some of the rows.
    pub fn select(&self, rows: impl IntoIterator<Item = usize>) -> Result<Self> {
        let rows: Vec<u32> = rows.into_iter().map(|row| row as u32).collect();
        Ok(self.children(take(&self.rows, &rows)?, &Parents::Rows(rows)))
    }
}

/// The rows at `indexes`, also of a batch with no columns.
pub fn take(rows: &RecordBatch, indexes: &[u32]) -> Result<RecordBatch> {
    let columns = take_arrays(rows.columns(), &UInt32Array::from(indexes.to_vec()), None)?;
    let options = RecordBatchOptions::new().with_row_count(Some(indexes.len()));
    Ok(RecordBatch::try_new_with_options(rows.schema(), columns, &options)?)
}
