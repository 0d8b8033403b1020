//! The `iceberg` source: a table's current snapshot, and then what each later one changes.
//!
//! `history` says which snapshots are next, `parts` which rows of which files each one adds or deletes, and `feed`
//! reads those ahead of the engine.

mod columns;
mod feed;
mod history;
mod parts;
mod position;
mod running;
mod selection;
pub mod table;

use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::Schema;
use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::options::{List, Period};
use tailrace_core::{Delivery, Error, Mode, Operator, PlanError, Planning, Result, SourcePlan, database};
use tailrace_file::S3Options;

use crate::catalog::{Address, Catalog, CatalogOptions, Table, Whereabouts};
use running::Running;

const POLL_DISK: Duration = Duration::from_millis(250);
const POLL_SERVICE: Duration = Duration::from_secs(5);

/// Reads an Iceberg table. A later run reads only what is new.
#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct IcebergSource {
    #[serde(flatten)]
    table: TableOptions,
    /// What it makes of a snapshot that deletes or updates rows.
    #[serde(default)]
    mode: ReadMode,
    /// For `cdc`: the columns that identify a row, or `[]` for none. The default is the table's identifier fields.
    key: Option<List<String>>,
    /// For `append`: whether to pass over snapshots that only delete rows, as a table's retention does.
    #[serde(default)]
    skip_deletes: bool,
    /// Whether to go on at the end, with each new snapshot.
    #[serde(default)]
    follow: bool,
    /// How often `follow` looks for a new snapshot. The default is `250ms`, and in a bucket or a catalog `5s`.
    poll_interval: Option<Period>,
    /// Where the first run begins.
    #[serde(default)]
    start: Start,
}

#[derive(Debug, Deserialize, JsonSchema)]
struct TableOptions {
    /// The folder of a table that has no catalog, or one `.metadata.json` file. It may start with `s3://`.
    path: Option<String>,
    /// The catalog that knows the table, in place of `path`.
    catalog: Option<CatalogOptions>,
    /// The table's name in the catalog, such as `shop.orders`.
    table: Option<String>,
    /// How to reach the bucket, in place of the `AWS_*` variables.
    #[serde(default)]
    s3: S3Options,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum ReadMode {
    /// Its stream is append-only, and such a snapshot ends the run with an error.
    #[default]
    Append,
    /// Its stream is updating, and each snapshot's changes are one transaction.
    Cdc,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Start {
    /// With all rows of the current snapshot.
    #[default]
    Earliest,
    /// After the current snapshot.
    Latest,
}

/// The source's options, settled.
struct Settings {
    catalog: Catalog,
    address: Address,
    is_local: bool,
    is_cdc: bool,
    key: Option<Vec<String>>,
    skips_deletes: bool,
    start: Start,
    /// Set if it follows.
    poll_interval: Option<Duration>,
}

impl Operator for IcebergSource {
    const TYPE: &'static str = "iceberg";
    type Plan = SourcePlan;

    fn plan(self, cx: &mut Planning<'_>) -> Result<SourcePlan, PlanError> {
        let (table, is_cdc) = (self.table.plan(cx)?, self.mode == ReadMode::Cdc);
        let poll_interval = match self.poll_interval {
            Some(_) if !self.follow => {
                let error = PlanError::new("`poll_interval` is for a source that follows");
                return Err(error.hint("add `follow: true`").at_key("poll_interval"));
            }
            Some(Period(Duration::ZERO)) => {
                return Err(PlanError::new("0 is out of range").hint("it must be more than 0").at("poll_interval"));
            }
            Some(period) => Some(period.0),
            None => self.follow.then_some(if table.is_local { POLL_DISK } else { POLL_SERVICE }),
        };
        if self.key.is_some() && !is_cdc {
            return Err(PlanError::new("`key` is for rows that change").hint("add `mode: cdc`").at_key("key"));
        } else if self.skip_deletes && is_cdc {
            let error = PlanError::new("`skip_deletes` is for an append-only source");
            return Err(error.hint("remove it, or remove `mode: cdc`").at_key("skip_deletes"));
        } else if self.start == Start::Latest && is_cdc {
            let error =
                PlanError::new("`mode: cdc` begins with all rows, since later snapshots may delete any of them");
            return Err(error.hint("remove `start`").at_key("start"));
        }
        let key = self.key.map(|key| key.0);
        Ok(Settings { is_cdc, key, skips_deletes: self.skip_deletes, start: self.start, poll_interval, ..table }.plan())
    }
}

impl TableOptions {
    /// The settings that read its current snapshot once.
    fn plan(&self, cx: &Planning<'_>) -> Result<Settings, PlanError> {
        let (path, table) = (self.path.as_deref(), self.table.as_deref());
        let catalog = Catalog::plan(cx, Whereabouts { path, catalog: self.catalog.as_ref(), table, s3: &self.s3 })?;
        Ok(Settings {
            address: catalog.address(None)?,
            catalog,
            is_local: path.is_some_and(|path| !path.contains("://") || path.starts_with("file:")),
            is_cdc: false,
            key: None,
            skips_deletes: false,
            start: Start::Earliest,
            poll_interval: None,
        })
    }
}

impl Settings {
    fn plan(self) -> SourcePlan {
        let settings = Arc::new(self);
        let [made, discovered, probed, keyed] = [(); 4].map(|()| settings.clone());
        let mut plan = SourcePlan::new(move || Running::new(made.clone()))
            .discover(move || {
                let settings = discovered.clone();
                async move { columns::of_table(&settings.load().await?.metadata) }
            })
            .probe(move || {
                let settings = probed.clone();
                async move { settings.catalog.probe(&settings.load().await?.address).await }
            })
            .guarantee(Delivery::ExactlyOnce, "its snapshots can be read again")
            .ends(settings.poll_interval.is_none());
        if settings.is_local {
            plan = plan.discovery_reads_files();
        }
        if settings.is_cdc {
            plan = plan.changes(move |columns, _| keyed.mode(columns)).clears(true).begins_with_snapshot(true);
        }
        plan
    }

    fn mode(&self, columns: &Schema) -> Result<Mode, PlanError> {
        match &self.key {
            _ if !self.is_cdc => Ok(Mode::Append),
            Some(key) => database::mode(columns, key).map_err(|error| error.at("key")),
            None => database::mode(columns, &database::key(columns).unwrap_or_default()),
        }
    }

    async fn load(&self) -> Result<Table> {
        let missing = || Error::fatal(format_args!("there is no Iceberg table `{}`", self.address));
        self.catalog.load(&self.address).await?.ok_or_else(missing)
    }
}
