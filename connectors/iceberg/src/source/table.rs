//! The `iceberg` table: the source's first snapshot, anew each time.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::{Operator, PlanError, Planning, TablePlan};
use tokio::sync::Mutex;

use super::{POLL_SERVICE, TableOptions};
use crate::catalog::Table;

const POLL_DISK: Duration = Duration::from_secs(1);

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
        let (settings, known) = (Arc::new(self.table.plan(cx)?), Arc::new(Mutex::new(None::<Table>)));
        let interval = if settings.is_local { POLL_DISK } else { POLL_SERVICE };
        Ok(TablePlan::whole(self.table.plan(cx)?.plan()).version(interval, move || {
            let (settings, known) = (settings.clone(), known.clone());
            async move {
                let mut known = known.lock().await;
                let table = match known.take() {
                    Some(table) => settings.catalog.reload(&table).await?,
                    None => settings.load().await?,
                };
                let metadata = &known.insert(table).metadata;
                let (uuid, schema) = (&metadata.table_uuid, metadata.current_schema_id);
                Ok(Some(format!("{uuid} {schema} {:?}", metadata.current_snapshot_id)))
            }
        }))
    }
}
