//! A sink that keeps its rows in memory.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::SchemaRef;
use parking_lot::Mutex;
use serde_json::Value;
use tailrace_core::format::{Format, Writer};
use tailrace_core::{Batch, Delivery, Error, PlanError, Result, Sink, SinkPlan, async_trait, row};

use crate::builder::Reading;
use crate::{Configure, PipelineError, Record, Spec};

pub(super) const TYPE: &str = "collector";

/// Rows, and the same rows as JSON.
type Rows = (RecordBatch, Vec<Vec<u8>>);

/// A sink that keeps what was committed to it, in the sources' order. Of an updating stream it holds the current
/// result, in the query's order if that has one. Clones share the rows.
#[derive(Clone, Default)]
pub struct Collector(Arc<Mutex<Vec<Rows>>>);

impl Collector {
    /// The rows so far, each as a `T`.
    pub fn rows<T: Record>(&self) -> Result<Vec<T>, PipelineError> {
        let mut records = Vec::new();
        for (rows, _) in self.0.lock().iter() {
            let reading =
                Reading::plan(rows.schema_ref()).map_err(|error| PipelineError::Mistake(error.to_string()))?;
            records.extend((0..rows.num_rows()).map(reading.of(rows)).collect::<Result<Vec<T>>>()?);
        }
        Ok(records)
    }

    /// The rows so far, as the JSON format writes them.
    pub fn json(&self) -> Result<Vec<Value>, PipelineError> {
        self.records().iter().map(|record| Ok(serde_json::from_slice(record).map_err(Error::fatal)?)).collect()
    }

    /// The rows so far, as JSON text.
    pub(super) fn records(&self) -> Vec<Vec<u8>> {
        self.0.lock().iter().flat_map(|(_, records)| records.clone()).collect()
    }

    /// With a `key`, it applies the changes of an updating stream.
    pub(super) fn plan(
        &self,
        json: Arc<dyn Format>,
        input: &SchemaRef,
        key: Option<Vec<usize>>,
    ) -> Result<SinkPlan, PlanError> {
        let collecting =
            Collecting { key: key.clone(), is_cleared: false, written: Vec::new(), committed: self.clone() };
        let plan = SinkPlan::new(move || collecting.clone())
            .encoded(Writer::new(json, input, None)?)
            .guarantee(Delivery::AtMostOnce, "its rows are in memory")
            .single()
            .ephemeral();
        Ok(key.into_iter().fold(plan, |plan, key| plan.applies_changes("memory", key)))
    }
}

impl Configure for &Collector {
    fn into_spec(self) -> Spec {
        let collector = self.clone();
        Spec::planned_as(TYPE, move |cx| {
            let input = cx.changes()?;
            let plan = collector.plan(cx.format(None, Some("json"))?, &input.schema, None)?;
            Ok(if input.mode.is_updating() { plan.holds_result() } else { plan })
        })
    }
}

#[derive(Clone)]
struct Collecting {
    key: Option<Vec<usize>>,
    is_cleared: bool,
    written: Vec<Batch>,
    committed: Collector,
}

/// Takes away the rows that have the key of one of `changed`.
fn remove(held: &mut [Rows], changed: &RecordBatch, key: &[usize]) -> Result<()> {
    let keys = |rows: &RecordBatch| -> Result<Vec<Vec<u8>>> {
        let keys = row::encode(rows.project(key)?.columns(), rows.num_rows())?;
        Ok((0..rows.num_rows()).map(|index| keys.row(index).to_vec()).collect())
    };
    let changed = HashSet::<_>::from_iter(keys(changed)?);
    for (rows, records) in held {
        let stays = Vec::from_iter(keys(rows)?.iter().map(|key| !changed.contains(key)));
        let mut each = stays.iter();
        records.retain(|_| each.next() == Some(&true));
        *rows = filter_record_batch(rows, &BooleanArray::from(stays))?;
    }
    Ok(())
}

#[async_trait]
impl Sink for Collecting {
    async fn write(&mut self, batch: &Batch) -> Result<()> {
        self.written.push(batch.clone());
        Ok(())
    }

    async fn clear(&mut self) -> Result<()> {
        self.written.clear();
        self.is_cleared = true;
        Ok(())
    }

    async fn commit(&mut self, _epoch: u64) -> Result<()> {
        let mut held = self.committed.0.lock();
        if std::mem::take(&mut self.is_cleared) {
            held.clear();
        }
        for batch in self.written.drain(..) {
            self.key.iter().try_for_each(|key| remove(&mut held, batch.rows(), key))?;
            if !batch.deletes() {
                held.push((batch.rows().clone(), batch.encoded().iter().map(<[u8]>::to_vec).collect()));
            }
        }
        Ok(())
    }
}
