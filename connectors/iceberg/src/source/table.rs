//! The `iceberg` table: the source's first snapshot, anew each time.

use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::{Operator, PlanError, Planning, TablePlan};

use super::TableOptions;

/// Holds the current rows of an Iceberg table in memory.
#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct IcebergTable {
    #[serde(flatten)]
    table: TableOptions,
}

impl Operator for IcebergTable {
    const TYPE: &'static str = "iceberg";
    type Plan = TablePlan;

    fn plan(self, cx: &mut Planning<'_>) -> Result<TablePlan, PlanError> {
        Ok(TablePlan::whole(self.table.plan(cx)?.plan()))
    }
}
