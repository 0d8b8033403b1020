//! The sink behind a source. It is exactly once, so whatever is lost or repeated is the source's doing.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::Value;
use tailrace_core::{Batch, Cut, Error, Result, Saved, Sink};

use crate::Record;
use crate::store::TrapStore;

#[derive(Clone)]
pub(super) struct Collector {
    pub id_column: String,
    pub arrived: Arc<Mutex<Vec<Record>>>,
    pub store: Arc<TrapStore>,
    /// The id of a record to reject, once.
    pub rejected: Option<i64>,
}

#[async_trait]
impl Sink for Collector {
    async fn recover(&mut self, _epoch: u64, saved: &[Value]) -> Result<()> {
        self.arrived.lock().truncate(saved.first().and_then(Value::as_u64).unwrap_or(0) as usize);
        Ok(())
    }

    async fn write(&mut self, batch: &Batch) -> Result<()> {
        self.store.arm();
        for (row, record) in Record::from_rows(batch.rows(), &self.id_column)?.into_iter().enumerate() {
            match self.rejected.take_if(|id| *id == record.id) {
                Some(_) => batch.reject(row, Error::invalid("the scenario fails this record once")),
                None => self.arrived.lock().push(record),
            }
        }
        Ok(())
    }

    async fn prepare(&mut self, _cut: Cut) -> Result<Saved> {
        Saved::new(&self.arrived.lock().len())
    }
}
