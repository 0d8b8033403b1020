//! The metadata field `received_at`, which every source has without its connector's help.
//!
//! The time is added to each chunk as one more of the connector's fields. So a dead letter keeps it like any other
//! field, and a replay gives the original time rather than its own.

use std::sync::Arc;

use arrow::array::{ArrayRef, TimestampMicrosecondArray};
use arrow::datatypes::Field;
use async_trait::async_trait;
use chrono::Utc;
use tailrace_core::host::{Opaque, PlannedSource};
use tailrace_core::{Chunk, Commit, Context, Error, Read, Result, Source, schema};

/// The name of the field.
pub const RECEIVED_AT: &str = "received_at";

/// Has a source offer [`RECEIVED_AT`], unless its connector has a field of that name.
pub fn offer_arrival_time(plan: &mut PlannedSource) {
    if plan.metadata.iter().any(|field| field.name() == RECEIVED_AT) {
        return;
    }
    plan.metadata.push(Field::new(RECEIVED_AT, schema::timestamp(), true));
    let make = plan.make.clone();
    plan.make = Arc::new(move || Box::new(Stamped { source: make(), indexes: Vec::new(), asked: 0, last_micros: 0 }));
}

struct Stamped {
    source: Box<dyn Source>,
    /// Where the time stands among the fields that the pipeline asks for.
    indexes: Vec<usize>,
    /// How many fields the connector is asked for.
    asked: usize,
    /// Times never fall within a run, even if the machine's clock is set back.
    last_micros: i64,
}

impl Stamped {
    /// The context with only the connector's own fields.
    fn connector_context(&mut self, cx: &Context) -> Context {
        self.indexes = (0..cx.metadata.len()).filter(|index| cx.metadata[*index] == RECEIVED_AT).collect();
        let mut cx = cx.clone();
        cx.metadata.retain(|field| field != RECEIVED_AT);
        self.asked = cx.metadata.len();
        cx
    }

    fn stamp(&self, chunk: &mut Chunk) {
        let chunk = chunk.inner_mut();
        // The engine reports a connector that gives other fields than it was asked for.
        if chunk.metadata.len() == self.asked {
            let times = TimestampMicrosecondArray::from_value(self.last_micros, chunk.len());
            let times: ArrayRef = Arc::new(times.with_data_type(schema::timestamp()));
            self.indexes.iter().for_each(|index| chunk.metadata.insert(*index, times.clone()));
        }
    }
}

#[async_trait]
#[deny(clippy::missing_trait_methods, reason = "a method that is not forwarded would be lost for every source")]
impl Source for Stamped {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        let cx = self.connector_context(cx);
        self.source.open(&cx).await
    }

    async fn check(&mut self, cx: &Context) -> Result<()> {
        let cx = self.connector_context(cx);
        self.source.check(&cx).await
    }

    async fn read(&mut self, limit: usize) -> Result<Read> {
        let mut read = self.source.read(limit).await?;
        if !self.indexes.is_empty() {
            self.last_micros = self.last_micros.max(Utc::now().timestamp_micros());
            match &mut read {
                Read::Chunk(chunk) => self.stamp(chunk),
                Read::Chunks(chunks) => chunks.iter_mut().for_each(|chunk| self.stamp(chunk)),
                _ => {}
            }
        }
        Ok(read)
    }

    async fn commit(&mut self, commit: &Commit) -> Result<()> {
        self.source.commit(commit).await
    }

    async fn ack(&mut self, messages: &[u64]) -> Result<()> {
        self.source.ack(messages).await
    }

    async fn fail(&mut self, message: u64, error: &Error) -> Result<()> {
        self.source.fail(message, error).await
    }

    async fn close(&mut self) {
        self.source.close().await;
    }
}
