//! The `file` source: what is new in some files, one file after another or aligned by event time.
//!
//! A survey lists the files and finds out which of them have been met before, and each is read from its position. A run
//! makes one survey, or with `follow`, one after another.

mod alignment;
mod backlog;
mod check;
mod columns;
mod findings;
mod follow;
mod io;
mod ledger;
mod listed;
mod listing;
mod logs;
mod lookahead;
pub(crate) mod object;
mod open_file;
mod packing;
mod pass;
mod plan;
mod position;
mod ranges;
mod recognition;
mod rotations;
mod stream;
mod survey;
mod surveyed;
pub(crate) mod table;
mod table_version;
mod witness;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::DataType;
use async_trait::async_trait;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::framing::ReadOptions;
use tailrace_core::options::{List, Period};
use tailrace_core::{Context, Delivery, Operator, PlanError, Planning, Read, Result, Source, SourcePlan};
use tokio_util::sync::CancellationToken;

use super::S3Options;
use io::blocking;
use listing::Selection;
use pass::track;
use pass::{Pass, Step};
use plan::{Files, Start};

const POLL_DISK: Duration = Duration::from_millis(250);
const POLL_BUCKET: Duration = Duration::from_secs(5);

/// Reads files. A later run reads only what is new.
#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct FileSource {
    /// A file, a folder or a glob, which may start with `s3://`. Its extension gives the default `format`; `.gz` and
    /// `.zst` are unpacked.
    path: String,
    /// How to reach the bucket, in place of the `AWS_*` variables.
    #[serde(default)]
    s3: S3Options,
    /// Globs of files and folders to leave out, such as `*.tmp` or `old/**`.
    exclude: Option<List<String>>,
    /// Whether to go on at the end, with new files and appended lines, through rotation and truncation.
    #[serde(default)]
    follow: bool,
    /// How often `follow` looks for more. The default is `250ms`, and in a bucket `5s`.
    poll_interval: Option<Period>,
    /// Where the first run begins.
    #[serde(default)]
    start: Start,
    #[serde(flatten)]
    read: ReadOptions,
}

impl Operator for FileSource {
    const TYPE: &'static str = "file";
    type Plan = SourcePlan;

    fn plan(self, cx: &mut Planning<'_>) -> Result<SourcePlan, PlanError> {
        let exclude = self.exclude.map(|list| list.0).unwrap_or_default();
        let selection = Selection::new(cx.folder(), &self.path, &exclude, &self.s3)?;
        let poll_interval = match self.poll_interval {
            Some(_) if !self.follow => {
                let error = PlanError::new("`poll_interval` is for a source that follows");
                return Err(error.hint("add `follow: true`").at_key("poll_interval"));
            }
            Some(Period(Duration::ZERO)) => {
                return Err(PlanError::new("0 is out of range").hint("it must be more than 0").at("poll_interval"));
            }
            Some(period) => Some(period.0),
            None => self.follow.then(|| if selection.bucket().is_some() { POLL_BUCKET } else { POLL_DISK }),
        };
        let is_needed = self.read.format.is_none();
        let default_format = default_format(&self.path).or_else(|| is_needed.then(|| common_format(&selection))?);
        if is_needed && default_format.is_none() {
            let error =
                PlanError::new(format_args!("`format` is missing, and neither `{}` nor its files show it", self.path));
            return Err(error.hint("add one, such as `format: json` or `format: csv`").at("path"));
        }
        let reader = self.read.plan(cx, default_format)?;
        let files = Arc::new(Files { selection, start: self.start, reader: reader.clone(), poll_interval });
        let (sampled, listed) = (files.clone(), files.clone());
        let mut plan =
            SourcePlan::new(move || Reading { files: files.clone(), pass: None, stop: CancellationToken::new() })
                .discover(move || {
                    let files = sampled.clone();
                    blocking(move || columns::discover(&files))
                })
                .metadata("path", DataType::Utf8)
                .metadata("line", DataType::Int64)
                .guarantee(Delivery::ExactlyOnce, "its files can be read again")
                .ends(!self.follow);
        plan = match listed.selection.bucket().map(|bucket| (bucket.clone(), listed.selection.prefix())) {
            Some((bucket, prefix)) => plan.probe(move || bucket.probe(&prefix)),
            None => plan.discovery_reads_files(),
        };
        plan = plan.reads_files(move |path| listed.selection.would_list(path));
        Ok(if reader.format().file_reading().is_some() { plan } else { plan.frames(reader) })
    }
}

/// The format of the last extension that names one, so that `a.csv.gz`, `a.log.1` and `a.log*` all have theirs.
fn default_format(path: &str) -> Option<&'static str> {
    let name = Path::new(path).file_name()?.to_str()?.to_ascii_lowercase();
    name.split_once('.')?.1.rsplit('.').find_map(|extension| match extension.trim_end_matches('*') {
        "json" | "jsonl" | "ndjson" => Some("json"),
        "csv" | "tsv" => Some("csv"),
        "avro" => Some("avro"),
        "parquet" => Some("parquet"),
        "arrows" => Some("arrow"),
        "txt" | "log" => Some("text"),
        _ => None,
    })
}

/// The format that the names of all its files show. A bucket is not asked, since planning opens no socket.
fn common_format(selection: &Selection) -> Option<&'static str> {
    let files = selection.bucket().is_none().then(|| selection.list().ok())??;
    let first = default_format(&files.first()?.name)?;
    files.iter().all(|file| default_format(&file.name) == Some(first)).then_some(first)
}

struct Reading {
    files: Arc<Files>,
    pass: Option<Arc<Mutex<Pass>>>,
    stop: CancellationToken,
}

#[async_trait]
impl Source for Reading {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        self.stop = cx.stop.clone();
        let (files, cx) = (self.files.clone(), cx.clone());
        let pass = self.pass.insert(Arc::new(Mutex::new(blocking(move || Pass::begin(files, cx)).await?)));
        if let Some(interval) = self.files.poll_interval {
            tokio::spawn(track(Arc::downgrade(pass), self.files.clone(), interval));
        }
        Ok(())
    }

    async fn check(&mut self, cx: &Context) -> Result<()> {
        let (files, cx) = (self.files.clone(), cx.clone());
        blocking(move || check::check(&files, &cx)).await
    }

    async fn read(&mut self, limit: usize) -> Result<Read> {
        while let Some(pass) = self.pass.clone() {
            match blocking(move || pass.lock().step(limit)).await {
                Ok(Step::Chunk(chunk)) => return Ok(Read::Chunk(*chunk)),
                // Work that a stop cut short is neither a failure nor the end of the input.
                _ if self.stop.is_cancelled() => std::future::pending().await,
                Ok(Step::Columns(columns)) => return Ok(Read::Columns(columns)),
                Ok(Step::Wait(interval)) => tokio::time::sleep(interval).await,
                ended => return ended.map(|_| Read::End),
            }
        }
        Ok(Read::End)
    }

    async fn close(&mut self) {
        self.pass = None;
    }
}
