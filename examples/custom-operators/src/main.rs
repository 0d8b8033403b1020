//! The whole `tailrace` command, with a source and a sink of its own.
use std::{io::Write, process::ExitCode, sync::Arc};

use tailrace::arrow::array::{AsArray, Int64Array, RecordBatch};
use tailrace::arrow::datatypes::{DataType, Field, Int64Type, Schema};
use tailrace::{Registry, operator::*};

/// Gives the squares of the numbers from 1.
#[derive(Clone, serde::Deserialize, schemars::JsonSchema)]
struct Squares {
    /// The last number to square.
    #[schemars(range(min = 1, max = 1_000_000))]
    up_to: i64,
    #[serde(skip)]
    done: i64,
}

impl Operator for Squares {
    const TYPE: &'static str = "squares";
    type Plan = SourcePlan;

    fn plan(self, _: &mut Planning) -> Result<SourcePlan, PlanError> {
        let columns = Arc::new(Schema::new(vec![Field::new("square", DataType::Int64, false)]));
        let plan = SourcePlan::new(move || self.clone()).rows(columns).ends(true);
        Ok(plan.guarantee(Delivery::ExactlyOnce, "it goes on from the last committed number"))
    }
}

#[async_trait]
impl Source for Squares {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        self.done = cx.positions.get("done").and_then(|done| done.as_i64()).unwrap_or(0);
        Ok(())
    }

    async fn read(&mut self, limit: usize) -> Result<Read> {
        let squares = Int64Array::from_iter_values((self.done + 1..=self.up_to).take(limit).map(|n| n * n));
        let rows = RecordBatch::try_from_iter([("square", Arc::new(squares) as _)])?;
        let chunk = Chunk::rows("squares", rows, Places::From(self.done as u64 + 1));
        self.done += chunk.len() as i64;
        Ok(if chunk.is_empty() { Read::End } else { Read::Chunk(chunk.position("done", self.done)) })
    }
}

/// Draws a column of numbers as bars, on standard output.
#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Bars {}

impl Operator for Bars {
    const TYPE: &'static str = "bars";
    type Plan = SinkPlan;

    fn plan(self, cx: &mut Planning) -> Result<SinkPlan, PlanError> {
        let fits = matches!(&cx.input()?.schema.fields()[..], [only] if *only.data_type() == DataType::Int64);
        fits.then(|| SinkPlan::new(|| Self {}).single()).ok_or(PlanError::new("it takes one `bigint` column"))
    }
}

#[async_trait]
impl Sink for Bars {
    async fn write(&mut self, batch: &Batch) -> Result<()> {
        for (row, number) in batch.rows().column(0).as_primitive::<Int64Type>().iter().enumerate() {
            match number {
                Some(number @ 0..=80) => writeln!(std::io::stdout(), "{number:2} {}", "#".repeat(number as usize))?,
                _ => batch.reject(row, Error::invalid("a bar is from 0 to 80 long")),
            }
        }
        Ok(())
    }
}

fn main() -> ExitCode {
    tailrace::main(Registry::standard().with::<Squares>().with::<Bars>())
}
