//! The `hive` sink: a folder of Parquet files that is an external table in a Hive metastore.

mod catalog;
mod charset;
pub mod iceberg;
mod layout;
mod metastore;
mod sink;
mod thrift;
mod types;
mod widening;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::format::FormatOption;
use tailrace_core::options::{List, Size};
use tailrace_core::{Delivery, Input, Operator, PlanError, Planning, SinkPlan, schema};
use tailrace_file::{Folder, Roll, S3Options, default_memory};

use catalog::TableName;
use layout::TableLayout;
use sink::{HivePlan, HiveWriter};

/// Writes rows to an external Hive table of Parquet files, exactly once, and registers its partitions.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct HiveSink {
    /// The metastore, as `thrift://HOST:PORT`. Of several with commas between, the first that answers is used.
    pub metastore: String,
    /// The table, as `DATABASE.NAME`. It is created if it does not exist.
    pub table: String,
    /// The table's folder, which may be `s3://BUCKET/FOLDER/`.
    pub path: String,
    /// How to reach the bucket, in place of the `AWS_*` variables.
    #[serde(default)]
    pub s3: S3Options,
    /// The table's partition columns, in order.
    #[serde(default)]
    pub partition_by: List<String>,
    /// Options of the `parquet` format, such as `compression`. `legacy_types` is on for a metastore before Hive 4.
    pub format: Option<FormatOption>,
    /// When a file is finished and becomes visible.
    #[serde(default)]
    pub roll: Roll,
    /// How much rows may take while they wait to be written, over all workers and partitions.
    #[serde(default = "default_memory")]
    pub memory: Size,
}

impl Operator for HiveSink {
    const TYPE: &'static str = "hive";
    type Plan = SinkPlan;

    fn plan(self, cx: &mut Planning<'_>) -> Result<SinkPlan, PlanError> {
        let addresses = metastore::addresses(&self.metastore).map_err(|error| error.at("metastore"))?;
        let name = TableName::parse(&self.table).map_err(|error| error.at("table"))?;
        let Input { schema: input, has_evolved, .. } = cx.input()?;
        let format = cx.format(self.format.as_ref(), Some("parquet"))?;
        if format.extension() != "parquet" {
            let error = PlanError::new("the hive sink writes only Parquet");
            return Err(error.hint("remove `format`, or use the `file` sink").at("format"));
        }
        let folder = Folder::new(cx, &self.path, &self.s3, format, self.roll.clone(), self.memory)?;
        let mut options = match self.format {
            Some(FormatOption::Options(options)) => options,
            _ => Default::default(),
        };
        options.entry("legacy_types").or_insert(true.into());
        let format = cx.format(Some(&FormatOption::Options(options)), Some("parquet"))?;
        let legacy_folder = Folder::new(cx, &self.path, &self.s3, format, self.roll, self.memory)?;
        let written_file = folder.plan(&input, &self.partition_by)?.0.example_file.clone();

        let keys = self.partition_by.iter().map(|key| schema::column(&input, key)).collect::<Result<Vec<_>, _>>()?;
        let new_table = layout::new_table(&input, &keys, &name, &folder.location())?;
        TableLayout::new(&input, &keys, &name, &new_table, has_evolved)?;

        let (registering, is_hive_4, charset) = Default::default();
        let plan = Arc::new(HivePlan {
            addresses,
            name,
            folder,
            legacy_folder,
            input,
            has_evolved,
            keys,
            new_table,
            registering,
            is_hive_4,
            charset,
        });
        let probed = plan.clone();
        Ok(SinkPlan::new(move || HiveWriter::new(plan.clone()))
            .probe(move || probed.clone().probe())
            .guarantee(Delivery::ExactlyOnce, "a file becomes visible only when its rows are committed")
            .overlaps()
            .writes_file(written_file))
    }
}

/// Adds its operators.
pub fn register(registry: tailrace_core::Registry) -> tailrace_core::Registry {
    registry.with::<HiveSink>()
}
