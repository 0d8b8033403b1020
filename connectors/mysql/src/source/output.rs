//! The chunks that a source has yet to hand over, with their metadata and positions.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::array::{ArrayRef, Int64Array, StringArray, TimestampMicrosecondArray};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tailrace_core::database::TableName;
use tailrace_core::{Chunk, Context, Error, Places, Rejected, Result, SourcePlan, Unfinished, schema};
use tokio::sync::mpsc;

use crate::cell::Cell;
use crate::rows::{Built, RowLayout, Rows};

pub(super) const OP: &str = "op";
pub(super) const LSN: &str = "lsn";
pub(super) const SEQUENCE: &str = "sequence";
pub(super) const COMMITTED_AT: &str = "committed_at";
pub(super) const CHUNK_BYTES: usize = 1 << 20;
/// Of every stored position.
const VERSION: u64 = 1;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Op {
    Read,
    Insert,
    Update,
    Delete,
}

/// What is known of a record besides its columns.
#[derive(Clone, Copy)]
pub(super) struct Metadata {
    pub op: Op,
    /// Its transaction's position and time, and its number in that from 1.
    pub commit: Option<[i64; 3]>,
}

pub(super) struct Output {
    pub cx: Context,
    /// Whether its tables are updating streams.
    pub is_updating: bool,
    pub limit: Arc<AtomicUsize>,
    sender: mpsc::Sender<Vec<Chunk>>,
    /// By the index of their table.
    open: BTreeMap<usize, (Rows, Vec<Metadata>)>,
    next_places: BTreeMap<usize, u64>,
    chunks: Vec<Chunk>,
    positions: BTreeMap<String, Option<Value>>,
    count: usize,
    size_bytes: usize,
}

impl Output {
    pub fn new(cx: Context, sender: mpsc::Sender<Vec<Chunk>>, limit: Arc<AtomicUsize>) -> Self {
        let is_updating = cx.metadata.iter().any(|field| field == SourcePlan::WEIGHT);
        let (open, next_places, chunks, positions, count, size_bytes) = Default::default();
        Self { cx, is_updating, limit, sender, open, next_places, chunks, positions, count, size_bytes }
    }

    pub fn has_records(&self) -> bool {
        !self.open.is_empty() || !self.chunks.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.count >= self.limit.load(Relaxed) || self.size_bytes >= CHUNK_BYTES
    }

    /// Adds a change from the log.
    pub fn push(&mut self, table: usize, layout: &Arc<RowLayout>, row: &[Cell<'_>], metadata: Metadata) -> Result<()> {
        let is_done = |rows: &Rows| !Arc::ptr_eq(&rows.layout, layout) || rows.count >= self.limit.load(Relaxed);
        if self.open.get(&table).is_some_and(|(rows, _)| is_done(rows)) {
            self.close(table)?;
        }
        let (rows, all_metadata) = self.open.entry(table).or_insert_with(|| (Rows::new(layout), Vec::new()));
        let before = rows.size_bytes;
        rows.push(row, self.is_updating && metadata.op == Op::Delete && !layout.shape.key.is_empty());
        all_metadata.push(metadata);
        (self.count, self.size_bytes) = (self.count + 1, self.size_bytes + rows.size_bytes - before);
        Ok(())
    }

    /// Adds rows of a copy, of which there are `total` with these.
    pub fn push_copied(&mut self, table: usize, name: &TableName, built: Built, total: u64) {
        let count = built.rows.num_rows() + built.failed.len();
        self.next_places.insert(table, total - count as u64 + 1);
        (self.count, self.size_bytes) = (self.count + count, self.size_bytes + built.rows.get_array_memory_size());
        self.cx.metrics.table(&name.to_string(), |progress| progress.copied_rows = total);
        self.add(table, name, built, vec![Metadata { op: Op::Read, commit: None }; count]);
    }

    /// Takes away all earlier rows of an updating table.
    pub fn clear(&mut self, table: usize, name: &TableName) -> Result<()> {
        self.close(table)?;
        self.chunks.push(Chunk::empty(name.to_string()).table(table).clears());
        Ok(())
    }

    /// Adds a dead letter that stands for changes which a log cannot give.
    pub fn reject(&mut self, table: usize, name: &TableName, error: Error) -> Result<()> {
        self.close(table)?;
        let rejected = Rejected::new(self.take_places(table, 1), name.to_string(), error);
        self.chunks.push(Chunk::empty(name.to_string()).table(table).reject(rejected));
        Ok(())
    }

    fn take_places(&mut self, table: usize, count: usize) -> u64 {
        let next = self.next_places.entry(table).or_insert(1);
        std::mem::replace(next, *next + count as u64)
    }

    fn close(&mut self, table: usize) -> Result<()> {
        let Some((rows, metadata)) = self.open.remove(&table) else { return Ok(()) };
        let layout = rows.layout.clone();
        self.cx.metrics.table(&layout.table.to_string(), |progress| progress.changes += rows.count as u64);
        self.add(table, &layout.table, rows.finish()?, metadata);
        Ok(())
    }

    fn add(&mut self, table: usize, name: &TableName, Built { rows, failed }: Built, mut metadata: Vec<Metadata>) {
        let first = self.take_places(table, metadata.len());
        let mut places = Places::From(first);
        let is_delete = Vec::from_iter(failed.iter().map(|(row, ..)| metadata[*row].op == Op::Delete));
        if !failed.is_empty() {
            let good = (0..metadata.len()).filter(|row| failed.binary_search_by_key(row, |(row, ..)| *row).is_err());
            places = Places::Listed(good.clone().map(|row| first + row as u64).collect());
            metadata = good.map(|row| metadata[row]).collect();
        }
        let arrays = self.cx.metadata.iter().map(|field| array(field, &metadata)).collect();
        let mut chunk = Chunk::rows(name.to_string(), rows, places).table(table).metadata(arrays);
        for ((row, payload, error), is_delete) in failed.into_iter().zip(is_delete) {
            // The row that it would take away was a dead letter already.
            chunk = match is_delete && self.is_updating {
                true => chunk.skipped(1),
                false => chunk.reject(Rejected::new(first + row as u64, payload, error)),
            };
        }
        self.chunks.push(chunk);
    }

    /// Sets a position with the next chunks, or with `None` drops it.
    pub fn store(&mut self, key: String, value: Option<&impl Serialize>) {
        self.positions.insert(key, value.map(|value| serde_json::json!({"version": VERSION, "value": value})));
    }

    /// What [`store`](Self::store) was given, as of the start of this task.
    pub fn stored<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let Some(stored) = self.cx.positions.parse::<Value>(key) else { return Ok(None) };
        let value = stored.ok().filter(|stored| stored["version"] == VERSION);
        value.and_then(|mut stored| serde_json::from_value(stored["value"].take()).ok()).map(Some).ok_or_else(|| {
            let operator = &self.cx.operator;
            Error::fatal(format_args!("its stored position is from another release: run with `--reset {operator}`"))
        })
    }

    pub async fn send(&mut self, unfinished: Option<Unfinished>) -> Result<()> {
        while let Some(table) = self.open.keys().next().copied() {
            self.close(table)?;
        }
        let mut chunks = std::mem::take(&mut self.chunks);
        let mut last = chunks.pop().unwrap_or_else(|| Chunk::empty(self.cx.operator.clone()));
        for (key, value) in std::mem::take(&mut self.positions) {
            last = match value {
                Some(value) => last.position(key, value),
                None => last.forget(key),
            };
        }
        chunks.push(unfinished.into_iter().fold(last, Chunk::ends_inside));
        (self.count, self.size_bytes) = (0, 0);
        self.sender.send(chunks).await.map_err(|_| Error::fatal("the source was closed"))
    }
}

/// The key of a table's position.
pub(super) fn key_of(prefix: &str, name: &TableName) -> String {
    format!("{prefix}{}", crate::name::qualified(name))
}

fn array(field: &str, records: &[Metadata]) -> ArrayRef {
    let part = |index: usize| records.iter().map(move |record| Some(record.commit?[index]));
    match field {
        OP => Arc::new(StringArray::from_iter_values(records.iter().map(|record| match record.op {
            Op::Read => "read",
            Op::Insert => "insert",
            Op::Update => "update",
            Op::Delete => "delete",
        }))),
        LSN => Arc::new(Int64Array::from_iter(part(0))),
        COMMITTED_AT => Arc::new(TimestampMicrosecondArray::from_iter(part(1)).with_data_type(schema::timestamp())),
        SEQUENCE => Arc::new(Int64Array::from_iter(part(2))),
        _ => Arc::new(Int64Array::from_iter_values(records.iter().map(|it| if it.op == Op::Delete { -1 } else { 1 }))),
    }
}
