//! The `dedupe` processor. Its state is each key with the time of its first row.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::Int64Type;
use arrow::row::{RowConverter, SortField};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::options::{List, Period};
use tailrace_core::{
    Operator, Output, Parents, PlanError, Planning, Processor, ProcessorPlan, Result, Stateful, Time, TimeColumn,
    schema,
};

/// About what a key takes besides its bytes.
const ENTRY_BYTES: usize = 96;
const SAVED_ROWS: usize = 64 * 1024;

/// Keeps a key's first row and drops its repeats, also across runs.
#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct Dedupe {
    /// The columns that make rows repeats of each other. A row that is null in all of them is no repeat.
    key: List<String>,
    /// How long after its first row a key is remembered: in event time if the input has that, or else by the clock.
    within: Period,
}

impl Operator for Dedupe {
    const TYPE: &'static str = "dedupe";
    type Plan = ProcessorPlan;

    fn plan(self, cx: &mut Planning<'_>) -> Result<ProcessorPlan, PlanError> {
        let input = cx.input()?;
        let key = schema::columns(&input.schema, &self.key.0).map_err(|error| error.at("key"))?;
        let within_micros = i64::try_from(self.within.0.as_micros()).unwrap_or(i64::MAX);
        if within_micros == 0 {
            return Err(PlanError::new("`within` must be more than 0").at("within"));
        }
        let fields = input.schema.project(&key).map_err(PlanError::new)?.fields().clone();
        let converter =
            RowConverter::new(fields.iter().map(|field| SortField::new(field.data_type().clone())).collect());
        let converter = Arc::new(converter.map_err(|error| PlanError::new(error).at("key"))?);
        let time = input.times.first().cloned();
        let clock = if time.is_some() { "event time" } else { "processing time" };
        let fingerprint = format!("first rows by ({}) in {clock}", schema::describe(&fields));

        let columns = key.clone();
        let make = move || Seen {
            key: columns.clone(),
            converter: converter.clone(),
            time: time.clone(),
            within_micros,
            firsts: HashMap::new(),
            by_age: BinaryHeap::new(),
            unsaved: Vec::new(),
            size_bytes: 0,
        };
        let plan = ProcessorPlan::stateful(input.schema, fingerprint, make).key(input.port, key);
        Ok(input.times.into_iter().fold(plan, ProcessorPlan::time_column))
    }
}

/// A key's columns in Arrow's row format.
type Key = Arc<[u8]>;

struct Seen {
    key: Vec<usize>,
    converter: Arc<RowConverter>,
    time: Option<TimeColumn>,
    within_micros: i64,
    firsts: HashMap<Key, i64>,
    /// Oldest first. An entry is stale if its key has had a newer first row since.
    by_age: BinaryHeap<Reverse<(i64, Key)>>,
    unsaved: Vec<(i64, Key)>,
    size_bytes: usize,
}

impl Seen {
    fn remember(&mut self, key: &[u8], first: i64) -> Key {
        let key = Key::from(key);
        self.size_bytes += key.len() + ENTRY_BYTES;
        self.firsts.insert(key.clone(), first);
        self.by_age.push(Reverse((first, key.clone())));
        key
    }

    fn is_repeat(&mut self, key: &[u8], time: i64) -> bool {
        match self.firsts.get(key) {
            Some(first) if time.abs_diff(*first) < self.within_micros.cast_unsigned() => return true,
            Some(first) if time < *first => {}
            _ => {
                let key = self.remember(key, time);
                self.unsaved.push((time, key));
            }
        }
        false
    }

    fn batch(&self, entries: &[(i64, Key)]) -> Result<RecordBatch> {
        let parser = self.converter.parser();
        let mut columns = self.converter.convert_rows(entries.iter().map(|(_, key)| parser.parse(key)))?;
        columns.push(Arc::new(Int64Array::from_iter_values(entries.iter().map(|(first, _)| *first))));
        Ok(RecordBatch::try_from_iter(
            columns.into_iter().enumerate().map(|(index, column)| (index.to_string(), column)),
        )?)
    }
}

#[async_trait]
impl Processor for Seen {
    async fn process(&mut self, _port: usize, rows: &RecordBatch, out: &mut Output) -> Result<()> {
        let columns: Vec<ArrayRef> = self.key.iter().map(|column| rows.column(*column).clone()).collect();
        let (keys, times) = (self.converter.convert_columns(&columns)?, self.time.as_ref().map(|time| time.read(rows)));
        let times = times.transpose()?;
        let is_kept = (0..rows.num_rows()).map(|row| {
            let time = times.as_ref().map_or(out.time().now, |times| times.value(row));
            columns.iter().all(|column| column.is_null(row)) || !self.is_repeat(keys.row(row).as_ref(), time)
        });
        let is_kept = BooleanArray::from(is_kept.collect::<Vec<_>>());
        out.emit(filter_record_batch(rows, &is_kept)?, Parents::Rows(is_kept.values().set_indices_u32().collect()));
        Ok(())
    }
}

#[async_trait]
impl Stateful for Seen {
    async fn advance(&mut self, out: &mut Output) -> Result<()> {
        let reached = match (&self.time, out.time()) {
            (None, time) => time.now,
            // The end of the input forgets nothing, for a later run may bring repeats.
            (Some(_), time) if time.watermark == i64::MAX => return Ok(()),
            (Some(column), time) => time.watermark.max(time.flushed).saturating_sub(column.lag_micros),
        };
        while self.by_age.peek().is_some_and(|Reverse((first, _))| first.saturating_add(self.within_micros) <= reached)
        {
            let Some(Reverse((first, key))) = self.by_age.pop() else { break };
            self.size_bytes -= key.len() + ENTRY_BYTES;
            if self.firsts.get(&key) == Some(&first) {
                self.firsts.remove(&key);
            }
        }
        Ok(())
    }

    fn save(&mut self, whole: bool) -> Result<Vec<RecordBatch>> {
        let mut entries = std::mem::take(&mut self.unsaved);
        if whole {
            entries = self.firsts.iter().map(|(key, first)| (*first, key.clone())).collect();
        }
        entries.chunks(SAVED_ROWS).map(|entries| self.batch(entries)).collect()
    }

    fn restore(&mut self, rows: &RecordBatch, _time: &Time) -> Result<()> {
        let (key, firsts) = rows.columns().split_at(self.key.len());
        for (key, first) in
            self.converter.convert_columns(key)?.iter().zip(firsts[0].as_primitive::<Int64Type>().values())
        {
            self.remember(key.as_ref(), *first);
        }
        Ok(())
    }

    fn size_bytes(&self) -> usize {
        self.size_bytes
    }
}
