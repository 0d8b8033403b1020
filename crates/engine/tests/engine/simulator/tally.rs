//! A stateful processor: it counts each key's rows, and tells at the end of the input.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use async_trait::async_trait;
use tailrace_core::{Output, Parents, Processor, Result, Stateful, Time};

use crate::operators::{columns, numbers};

#[derive(Default)]
pub struct Tally {
    counts: BTreeMap<i64, i64>,
    /// What was added since the last save. A part of the log that is lost or read twice changes the result.
    added: BTreeMap<i64, i64>,
}

impl Tally {
    pub fn result(key: i64, count: i64) -> i64 {
        key * 1000 + count
    }
}

fn column(values: impl Iterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

#[async_trait]
impl Processor for Tally {
    async fn process(&mut self, _port: usize, rows: &RecordBatch, _out: &mut Output) -> Result<()> {
        for key in numbers(rows) {
            *self.counts.entry(key).or_default() += 1;
            *self.added.entry(key).or_default() += 1;
        }
        Ok(())
    }
}

#[async_trait]
impl Stateful for Tally {
    async fn advance(&mut self, out: &mut Output) -> Result<()> {
        if out.time().ended {
            let results = std::mem::take(self).counts.into_iter().map(|(key, count)| Self::result(key, count));
            out.emit(RecordBatch::try_new(columns(), vec![column(results)])?, Parents::None);
        }
        Ok(())
    }

    fn save(&mut self, whole: bool) -> Result<Vec<RecordBatch>> {
        let added = std::mem::take(&mut self.added);
        let saved = if whole { &self.counts } else { &added };
        let columns = [("key", column(saved.keys().copied())), ("count", column(saved.values().copied()))];
        Ok(vec![RecordBatch::try_from_iter(columns)?])
    }

    fn restore(&mut self, rows: &RecordBatch, _time: &Time) -> Result<()> {
        for (key, count) in numbers(rows).into_iter().zip(rows.column(1).as_primitive::<Int64Type>().values()) {
            *self.counts.entry(key).or_default() += count;
        }
        Ok(())
    }

    /// Large enough that only what changed is saved.
    fn size_bytes(&self) -> usize {
        self.counts.len() << 20
    }
}
