//! A source that counts. Its position is the next number.

use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch, TimestampMicrosecondArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::{
    Chunk, Context, Count, Delivery, Error, Operator, Places, PlanError, Planning, Read, Result, Source, SourcePlan,
    schema,
};

const NEXT: &str = "next";
const CHUNK_ROWS: usize = 64 * 1024;

/// Gives rows of `n`, counting from 0, and `time`, the moment at which the row was made.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Generate {
    /// How many rows to give, over all runs. Without it, the source never ends.
    count: Option<u64>,
}

impl Operator for Generate {
    const TYPE: &'static str = "generate";
    type Plan = SourcePlan;

    fn plan(self, _cx: &mut Planning<'_>) -> Result<SourcePlan, PlanError> {
        let count = self.count.map(i64::try_from).transpose().map_err(|_| {
            PlanError::new("`count` is out of range").hint(format_args!("it must be at most {}", i64::MAX)).at("count")
        })?;
        let fields = vec![Field::new("n", DataType::Int64, false), Field::new("time", schema::timestamp(), false)];
        let schema = Arc::new(Schema::new(fields));
        let columns = schema.clone();
        Ok(SourcePlan::new(move || Counter { schema: schema.clone(), count, next: 0, work_done: Count::default() })
            .rows(columns)
            .guarantee(Delivery::ExactlyOnce, "it goes on from the last committed number")
            .ends(count.is_some()))
    }
}

struct Counter {
    schema: SchemaRef,
    count: Option<i64>,
    next: i64,
    work_done: Count,
}

#[async_trait]
impl Source for Counter {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        if let Some(next) = cx.positions.get(NEXT) {
            let unknown = || Error::fatal("its saved position is not a number: start again with `--fresh`");
            self.next = next.as_i64().ok_or_else(unknown)?;
        }
        cx.metrics.work_total.set(self.count.map_or(0, |count| (count - self.next).max(0) as u64));
        self.work_done = cx.metrics.work_done.clone();
        Ok(())
    }

    async fn read(&mut self, limit: usize) -> Result<Read> {
        let first = self.next;
        let end = first.saturating_add(limit.clamp(1, CHUNK_ROWS) as i64).min(self.count.unwrap_or(i64::MAX));
        if end <= first {
            return Ok(Read::End);
        }
        let numbers = Int64Array::from_iter_values(first..end);
        let times = TimestampMicrosecondArray::from_value(chrono::Utc::now().timestamp_micros(), numbers.len())
            .with_data_type(schema::timestamp());
        let rows = RecordBatch::try_new(self.schema.clone(), vec![Arc::new(numbers), Arc::new(times)])?;
        self.next = end;
        self.work_done.add(rows.num_rows());
        Ok(Read::Chunk(Chunk::rows("generate", rows, Places::From(first as u64)).position(NEXT, end)))
    }
}
