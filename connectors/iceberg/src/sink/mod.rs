//! The `iceberg` sink.
//!
//! ```text
//! rows ──▶ buffer ──flush──▶ data files ───────────────────┬──publish──▶ snapshot
//!                     └────▶ index: key ▶ row ──▶ delete log ┘
//! ```
//!
//! A checkpoint saves the buffers, the index, the delete log and the list of new files in the state store. Each
//! `commit_interval`, the checkpoint flushes all buffers, and its commit publishes them. The snapshot sets a property of
//! the table to the epoch's number, which tells a repeated commit that it is done.

mod buffer;
mod columns;
mod conversion;
mod delete_log;
mod flush;
mod highest_key;
mod index;
mod key;
mod opening;
mod partitioning;
mod plan;
mod publish;
mod record;
mod running;
mod table_writer;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::options::{List, Period, Size};
use tailrace_core::{Delivery, Operator, PlanError, Planning, SinkPlan};
use tailrace_file::S3Options;

use crate::catalog::{Catalog, CatalogOptions, Whereabouts};
use crate::spec::metadata::Properties;
use crate::upkeep::Policy;
use plan::Plan;
use running::Running;

/// Keeps an Iceberg table, exactly once: it appends rows, applies updates and deletes, and compacts its own files.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct IcebergSink {
    /// The folder of a table that has no catalog, which may be `s3://BUCKET/FOLDER`. It may hold `{table}` and `{schema}`.
    pub path: Option<String>,
    /// The catalog that knows the table.
    pub catalog: Option<CatalogOptions>,
    /// The table in that catalog, as `NAMESPACE.NAME`. It may hold `{table}` and `{schema}`.
    pub table: Option<String>,
    /// How to reach the bucket, in place of the `AWS_*` variables.
    #[serde(default)]
    pub s3: S3Options,
    /// The columns by which a row replaces another. It defaults to the key of an updating input.
    pub key: Option<List<String>>,
    /// Columns, or `year`, `month`, `day` or `hour` of one, `bucket(N, column)` or `truncate(N, column)`. A table that
    /// exists keeps its partitions if this is left out.
    pub partition_by: Option<List<String>>,
    /// The time between snapshots. The end of a run makes one too.
    #[serde(default = "default_commit_interval")]
    pub commit_interval: Period,
    /// How long its snapshots stay after a newer one has come.
    #[serde(default = "default_retention")]
    pub snapshot_retention: Period,
    /// The size that it merges small files to.
    #[serde(default = "default_file_size")]
    pub target_file_size: Size,
    /// How much rows may take while they wait to be written, over all tables.
    #[serde(default = "default_memory")]
    pub memory: Size,
    /// Properties to set on the table, such as `write.parquet.compression-codec`.
    #[serde(default)]
    pub properties: Properties,
}

fn default_commit_interval() -> Period {
    Period::seconds(60)
}

fn default_retention() -> Period {
    Period::seconds(86_400)
}

fn default_file_size() -> Size {
    Size::mebibytes(256)
}

fn default_memory() -> Size {
    Size::mebibytes(256)
}

impl Operator for IcebergSink {
    const TYPE: &'static str = "iceberg";
    type Plan = SinkPlan;

    fn plan(self, cx: &mut Planning<'_>) -> Result<SinkPlan, PlanError> {
        let (path, table) = (self.path.as_deref(), self.table.as_deref());
        let catalog =
            Catalog::plan(cx, Whereabouts { path, catalog: self.catalog.as_ref(), table, s3: &self.s3 })?.writing();
        for (option, size) in [("target_file_size", self.target_file_size), ("memory", self.memory)] {
            if size < Size::mebibytes(1) {
                return Err(PlanError::new(format_args!("`{option}` must be at least 1MiB")).at(option));
            }
        }
        if self.commit_interval.0.is_zero() {
            return Err(PlanError::new("`commit_interval` must be more than 0").at("commit_interval"));
        }
        if let Some(name) = self.properties.keys().find(|it| *it == "format-version" || it.starts_with("tailrace.")) {
            return Err(PlanError::new(format_args!("the sink sets `{name}` by itself")).at_key(name).at("properties"));
        }
        let inputs = cx.tables()?;
        let tables = plan::tables(&self, &catalog, &inputs)?;
        let taken = inputs.iter().zip(&tables).map(|(input, table)| table.sink_table(input)).collect();
        let claims = Vec::from_iter(tables.iter().map(|table| catalog.claim(&table.address)));
        let target = catalog.option().1.to_owned();
        let plan = Arc::new(Plan {
            catalog,
            tables,
            commit_interval: self.commit_interval.0,
            memory_bytes: self.memory.0 as usize,
            policy: Policy { target_file_bytes: self.target_file_size.0, retention: self.snapshot_retention.0 },
            properties: self.properties,
        });
        let probed = plan.clone();
        let sink = SinkPlan::new(move || Running::new(plan.clone()))
            .tables(target, taken)
            .stateful()
            .guarantee(Delivery::ExactlyOnce, "a snapshot holds only rows that are committed, and records their epoch")
            .probe(move || opening::probe(probed.clone()));
        Ok(claims.into_iter().fold(sink, SinkPlan::claims))
    }
}
