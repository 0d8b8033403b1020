//! A sink that keeps nothing, for measuring the rest of a pipeline.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::{Batch, Delivery, Operator, PlanError, Planning, Result, Sink, SinkPlan};

/// Counts rows and discards them.
#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct Blackhole {}

impl Operator for Blackhole {
    const TYPE: &'static str = "blackhole";
    type Plan = SinkPlan;

    fn plan(self, cx: &mut Planning<'_>) -> Result<SinkPlan, PlanError> {
        cx.changelog()?;
        Ok(SinkPlan::new(|| Self {}).guarantee(Delivery::AtMostOnce, "it discards every row").overlaps().ephemeral())
    }
}

#[async_trait]
impl Sink for Blackhole {
    async fn write(&mut self, _batch: &Batch) -> Result<()> {
        Ok(())
    }
}
