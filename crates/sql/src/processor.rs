//! The `sql` processor: its options, and the running of its steps on a batch.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::datatypes::SchemaRef;
use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::{Operator, Output, Parents, PlanError, Planning, Processor, ProcessorPlan, Result, async_trait};

use crate::step::{Failures, Step};
use crate::text::Text;
use crate::{lower, plan};

/// Holds the syntax tree of the longest query, which can be as deep as it is long. Only touched pages take memory.
const PLANNING_STACK_BYTES: usize = 256 << 20;

/// Selects, filters and reshapes rows with a query.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Sql {
    /// One `select`. The names after `from` are its inputs.
    pub query: String,
}

impl Sql {
    /// A processor that runs `query`.
    pub fn new(query: impl Into<String>) -> Self {
        Self { query: query.into() }
    }
}

impl Operator for Sql {
    const TYPE: &'static str = "sql";
    type Plan = ProcessorPlan;

    fn plan(self, cx: &mut Planning<'_>) -> Result<ProcessorPlan, PlanError> {
        stacker::grow(PLANNING_STACK_BYTES, || compile(&self.query, cx)).map_err(|error| error.at("query"))
    }
}

fn compile(query: &str, cx: &mut Planning<'_>) -> Result<ProcessorPlan, PlanError> {
    let (text, query) = Text::parse(query)?;
    let lowered = lower::lower(&plan::plan(&text, query, cx)?)?;
    let query = Query { schema: lowered.step.schema().clone(), step: Arc::new(lowered.step) };
    let plan = ProcessorPlan::new(query.schema.clone(), move || query.clone());
    Ok(lowered.reads.into_iter().fold(plan, |plan, (port, columns)| plan.reads(port, columns)))
}

#[derive(Clone)]
struct Query {
    step: Arc<Step>,
    schema: SchemaRef,
}

#[async_trait]
impl Processor for Query {
    async fn process(&mut self, port: usize, rows: &RecordBatch, out: &mut Output) -> Result<()> {
        let mut failures = Failures::default();
        if let Some(mut made) = self.step.run(port, rows, &mut failures)? {
            if !failures.is_empty() {
                let mut passed = vec![true; rows.num_rows()];
                failures.keys().for_each(|&row| passed[row as usize] = false);
                let keep: Vec<bool> = (0..made.batch.num_rows()).map(|row| passed[made.parent(row) as usize]).collect();
                made = made.filter(&BooleanArray::from(keep), &self.schema)?;
            }
            out.emit(made.batch, made.parents.map_or(Parents::Same, Parents::Rows));
        }
        failures.into_iter().for_each(|(row, error)| out.fail(row as usize, error));
        Ok(())
    }
}
