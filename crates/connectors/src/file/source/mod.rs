//! The `file` source: what is new in some files, one file after another.
//!
//! A run lists the files, finds out which of them an earlier run has met, and reads each from where that one stopped.

mod columns;
mod listing;
mod open_file;
mod pass;
mod position;
mod recognition;
mod stream;
pub(crate) mod table;

use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::DataType;
use async_trait::async_trait;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use tailrace_core::framing::{ReadOptions, Reader};
use tailrace_core::options::List;
use tailrace_core::{Context, Delivery, Error, Operator, PlanError, Planning, Read, Result, Source, SourcePlan};
use tokio_util::sync::CancellationToken;

use listing::Selection;
use pass::Pass;

/// Reads files. A later run reads only what is new.
#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct FileSource {
    /// A file, a folder or a glob. Its extension gives the default `format`; `.gz` and `.zst` are unpacked.
    path: String,
    /// Globs of files and folders to leave out, such as `*.tmp` or `old/**`.
    exclude: Option<List<String>>,
    /// Where the first run begins.
    #[serde(default)]
    start: Start,
    #[serde(flatten)]
    read: ReadOptions,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Start {
    /// At the beginning of every file.
    #[default]
    Earliest,
    /// After all that the files hold by then.
    Latest,
}

/// The source's options, settled.
struct Files {
    selection: Selection,
    start: Start,
    reader: Reader,
}

impl Operator for FileSource {
    const TYPE: &'static str = "file";
    type Plan = SourcePlan;

    fn plan(self, cx: &mut Planning<'_>) -> Result<SourcePlan, PlanError> {
        let exclude = self.exclude.map(|list| list.0).unwrap_or_default();
        let selection = Selection::new(cx.folder(), &self.path, &exclude)?;
        let default_format = default_format(&self.path);
        if self.read.format.is_none() && default_format.is_none() {
            let error = PlanError::new(format_args!("`format` is missing, and `{}` does not show it", self.path));
            return Err(error.hint("add one, such as `format: json` or `format: csv`").at("path"));
        }
        let reader = self.read.plan(cx, default_format)?;
        let files = Arc::new(Files { selection, start: self.start, reader: reader.clone() });
        let (sampled, listed) = (files.clone(), files.clone());
        let mut plan =
            SourcePlan::new(move || Reading { files: files.clone(), pass: None, stop: CancellationToken::new() })
                .discover(move || {
                    let files = sampled.clone();
                    blocking(move || columns::discover(&files))
                })
                .discovery_reads_files()
                .metadata("path", DataType::Utf8)
                .metadata("line", DataType::Int64)
                .guarantee(Delivery::ExactlyOnce, "its files can be read again")
                .ends(true);
        plan.reads_file = Some(Arc::new(move |path| listed.selection.would_list(path)));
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
        "txt" | "log" => Some("text"),
        _ => None,
    })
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
        self.pass = Some(Arc::new(Mutex::new(blocking(move || Pass::begin(files, cx)).await?)));
        Ok(())
    }

    async fn read(&mut self, limit: usize) -> Result<Read> {
        let Some(pass) = self.pass.clone() else { return Ok(Read::End) };
        match blocking(move || pass.lock().next_chunk(limit)).await {
            Ok(Some(chunk)) => Ok(Read::Chunk(chunk)),
            // Work that a stop cut short is neither a failure nor the end of the input.
            _ if self.stop.is_cancelled() => std::future::pending().await,
            ended => ended.map(|_| Read::End),
        }
    }

    async fn close(&mut self) {
        self.pass = None;
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::fatal)?
}

fn unreadable(name: &str, error: std::io::Error) -> Error {
    Error::fatal(format_args!("cannot read `{name}`: {error}"))
}
