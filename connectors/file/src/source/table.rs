//! The `file` table: the source's files, from their beginnings each time.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::framing::ReadOptions;
use tailrace_core::host::Opaque;
use tailrace_core::options::List;
use tailrace_core::{Context, Error, Operator, PlanError, Planning, Read, Result, Source, TablePlan};

use super::io::blocking;
use super::listed::Stamp;
use super::listing::Selection;
use super::plan::Start;
use super::table_version::TableFiles;
use super::{FileSource, POLL_BUCKET};
use crate::S3Options;

const POLL_DISK: Duration = Duration::from_secs(1);

/// Holds the rows of some files in memory.
#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct FileTable {
    /// A file, a folder or a glob, which may start with `s3://`. Its extension gives the default `format`; `.gz` and
    /// `.zst` are unpacked.
    path: String,
    /// How to reach the bucket, in place of the `AWS_*` variables.
    #[serde(default)]
    s3: S3Options,
    /// Globs of files and folders to leave out, such as `*.tmp` or `old/**`.
    exclude: Option<List<String>>,
    #[serde(flatten)]
    read: ReadOptions,
}

impl Operator for FileTable {
    const TYPE: &'static str = "file";
    type Plan = TablePlan;

    fn plan(self, cx: &mut Planning<'_>) -> Result<TablePlan, PlanError> {
        let Self { path, s3, exclude, read } = self;
        let selection = Selection::new(cx.folder(), &path, exclude.as_ref().map_or(&[], |list| &list.0), &s3)?;
        let interval = if selection.bucket().is_some() { POLL_BUCKET } else { POLL_DISK };
        let table = Arc::new(TableFiles::new(selection));
        let mut plan =
            FileSource { path, s3, exclude, follow: false, poll_interval: None, start: Start::Earliest, read }
                .plan(cx)?;
        let (make, read) = (plan.inner().make.clone(), table.clone());
        plan.inner_mut().make =
            Arc::new(move || Box::new(Steady { files: make(), table: read.clone(), listed: Vec::new() }));
        Ok(TablePlan::whole(plan).version(interval, move || table.clone().version()))
    }
}

/// Files that stay as they are while they are read. Otherwise a part of one edition could pass for the table.
struct Steady {
    files: Box<dyn Source>,
    table: Arc<TableFiles>,
    listed: Vec<Stamp>,
}

async fn stamps(table: Arc<TableFiles>) -> Result<Vec<Stamp>> {
    blocking(move || Ok(table.selection.list()?.iter().map(|file| file.stamp).collect())).await
}

#[async_trait]
impl Source for Steady {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        self.listed = stamps(self.table.clone()).await?;
        self.files.open(cx).await
    }

    async fn read(&mut self, limit: usize) -> Result<Read> {
        match self.files.read(limit).await? {
            Read::End if stamps(self.table.clone()).await? != self.listed || !self.table.are_settled(&self.listed) => {
                Err(Error::unavailable(format_args!("`{}` changed while it was read", self.table.selection.path())))
            }
            read => Ok(read),
        }
    }

    async fn close(&mut self) {
        self.files.close().await;
    }
}
