//! A sink that keeps its rows in memory.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use parking_lot::Mutex;
use serde_json::Value;
use tailrace_core::format::{Encoded, Format, Writer};
use tailrace_core::{Batch, Delivery, Error, PlanError, Result, Sink, SinkPlan, async_trait};

use crate::builder::Reading;
use crate::{Configure, PipelineError, Record, Spec};

pub(super) const TYPE: &str = "collector";

/// Rows, and the same rows as JSON.
type Rows = Vec<(RecordBatch, Encoded)>;

/// A sink that keeps what was committed to it, in the sources' order. Clones share the rows.
#[derive(Clone, Default)]
pub struct Collector(Arc<Mutex<Rows>>);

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
        let committed = self.0.lock();
        let records = committed.iter().flat_map(|(_, encoded)| encoded.iter());
        records.map(|record| Ok(serde_json::from_slice(record).map_err(Error::fatal)?)).collect()
    }

    /// The rows so far, as JSON text.
    pub(super) fn records(&self) -> Vec<Vec<u8>> {
        self.0.lock().iter().flat_map(|(_, encoded)| encoded.iter()).map(<[u8]>::to_vec).collect()
    }

    pub(super) fn plan(&self, json: Arc<dyn Format>, input: &SchemaRef) -> Result<SinkPlan, PlanError> {
        let committed = self.clone();
        Ok(SinkPlan::new(move || Collecting { written: Vec::new(), committed: committed.clone() })
            .encoded(Writer::new(json, input, None)?)
            .guarantee(Delivery::AtMostOnce, "its rows are in memory")
            .single()
            .ephemeral())
    }
}

impl Configure for &Collector {
    fn into_spec(self) -> Spec {
        let collector = self.clone();
        Spec::planned_as(TYPE, move |cx| collector.plan(cx.format(None, Some("json"))?, &cx.input()?.schema))
    }
}

struct Collecting {
    written: Rows,
    committed: Collector,
}

#[async_trait]
impl Sink for Collecting {
    async fn write(&mut self, batch: &Batch) -> Result<()> {
        self.written.push((batch.rows().clone(), batch.encoded().clone()));
        Ok(())
    }

    async fn commit(&mut self, _epoch: u64) -> Result<()> {
        self.committed.0.lock().append(&mut self.written);
        Ok(())
    }
}
