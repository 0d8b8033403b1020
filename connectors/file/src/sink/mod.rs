//! The `file` sink: one file that grows, one that holds a result, or a folder of files that appear whole.

mod disk;
mod draft;
mod file_layout;
mod files;
mod folder;
mod hidden;
mod location;
mod mixed_rows;
mod names;
mod open_file;
mod partition;
mod plan;
mod recovery;
mod result;
mod single;
mod spill;
pub(crate) mod stage;
mod state;
mod waiting;

use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Map;
use tailrace_core::format::{Format, FormatOption, Writer};
use tailrace_core::framing::Framing;
use tailrace_core::options::{List, Size};
use tailrace_core::{Delivery, Input, Operator, PlanError, Planning, SinkPlan};

use draft::Encoding;
use file_layout::FileLayout;
use plan::local_path;

pub use folder::FolderSink;
pub use location::plain_path;
pub use plan::{Folder, Roll};
use result::ResultFile;
use single::SingleFile;

use super::bucket::{S3Options, is_in_bucket};

/// Writes rows to one file, or to a folder of files, exactly once. One file holds the current result of an updating
/// input.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct FileSink {
    /// A folder if it ends in `/`, otherwise one file. A folder may be `s3://BUCKET/FOLDER/`.
    pub path: String,
    /// How to reach the bucket, in place of the `AWS_*` variables.
    #[serde(default)]
    pub s3: S3Options,
    /// How rows are written. For one file, its extension gives the default.
    pub format: Option<FormatOption>,
    /// Columns whose values name subfolders, as in Hive: `region=north/`. They are left out of the files.
    #[serde(default)]
    pub partition_by: List<String>,
    /// When a file in a folder is finished and becomes visible.
    #[serde(default)]
    pub roll: Roll,
    /// How much a folder's rows may take while they wait to be written, over all workers and partitions.
    #[serde(default = "default_memory")]
    pub memory: Size,
}

/// The default of a folder sink's `memory`.
pub fn default_memory() -> Size {
    Size::mebibytes(64)
}

const END_IN_A_SLASH: &str = "end `path` with `/` to write a folder of files";

impl Operator for FileSink {
    const TYPE: &'static str = "file";
    type Plan = SinkPlan;

    fn plan(self, cx: &mut Planning<'_>) -> Result<SinkPlan, PlanError> {
        if self.path.ends_with('/') {
            return self.plan_folder(cx);
        }
        if is_in_bucket(&self.path, &self.s3)? {
            if cx.changes()?.mode.is_updating() {
                let error = PlanError::new("its input is updating, and only a local file can hold a current result");
                return Err(error.hint(format!("{END_IN_A_SLASH}, and add `changelog: true`")).at("path"));
            }
            return Err(PlanError::new("a file in a bucket cannot be appended to").hint(END_IN_A_SLASH).at("path"));
        }
        let path = local_path(cx, &self.path)?;
        let mut plan = self.plan_file(cx)?.claims(format!("the file {}", path.display()));
        plan = plan.writes_file(path);
        Ok(plan)
    }
}

impl FileSink {
    fn plan_folder(self, cx: &mut Planning<'_>) -> Result<SinkPlan, PlanError> {
        let input = cx.input()?.schema;
        let format = cx.format(self.format.as_ref(), None)?;
        let folder = Folder::new(cx, &self.path, &self.s3, format, self.roll, self.memory)?;
        let (plan, writer) = folder.plan(&input, &self.partition_by)?;
        let written_file = plan.example_file.clone();
        let mut plan = SinkPlan::new(move || FolderSink::new(plan.clone()))
            .guarantee(Delivery::ExactlyOnce, "a file becomes visible only when its rows are committed")
            .overlaps();
        plan = plan.writes_file(written_file);
        if folder.is_in_bucket() {
            plan = plan.probe(move || folder.clone().probe());
        }
        Ok(writer.into_iter().fold(plan, SinkPlan::encoded))
    }

    fn plan_file(self, cx: &mut Planning<'_>) -> Result<SinkPlan, PlanError> {
        let folder_options = [
            ("partition_by", !self.partition_by.is_empty()),
            ("roll", self.roll != Roll::default()),
            ("memory", self.memory != default_memory()),
        ];
        if let Some((option, _)) = folder_options.into_iter().find(|(_, set)| *set) {
            let error = PlanError::new(format_args!("`{option}` is for a folder, and `{}` is one file", self.path));
            return Err(error.hint(END_IN_A_SLASH).at_key(option));
        }
        let Input { schema: input, mode, has_evolved, .. } = cx.changes()?;
        let format = self.format_of_file(cx)?;
        if mode.is_updating() {
            return self.plan_result(cx, &input, format);
        }
        if format.file_writing(&input).map_err(|error| error.at("format"))?.is_some() {
            let error = PlanError::new(format_args!("a single {} file cannot be appended to", format.extension()));
            return Err(error.hint(END_IN_A_SLASH).at("path"));
        }
        let extension = format.extension().to_owned();
        let writer = Writer::new(format, &input, Some(Framing::Lines))?;
        let (base, header) = (cx.folder().to_owned(), writer.header().clone());
        let layout = FileLayout::new(&extension, header, &input, has_evolved);
        Ok(SinkPlan::new(move || SingleFile::new(base.clone(), self.path.clone(), layout.clone()))
            .guarantee(Delivery::ExactlyOnce, "after a crash the file is cut back to the last commit")
            .encoded(writer)
            .single()
            .overlaps())
    }

    fn plan_result(self, cx: &Planning<'_>, input: &SchemaRef, format: Arc<dyn Format>) -> Result<SinkPlan, PlanError> {
        let (encoding, writer) = match format.file_writing(input).map_err(|error| error.at("format"))? {
            Some(writing) => (Encoding::Groups(writing, input.clone()), None),
            None => {
                let writer = Writer::new(format, input, Some(Framing::Lines))?;
                (Encoding::Records(writer.header().clone()), Some(writer))
            }
        };
        let base = cx.folder().to_owned();
        let plan = SinkPlan::new(move || ResultFile::new(base.clone(), self.path.clone(), encoding.clone()))
            .guarantee(Delivery::ExactlyOnce, "each commit replaces the file with the current result")
            .holds_result()
            .overlaps();
        Ok(writer.into_iter().fold(plan, SinkPlan::encoded))
    }

    fn format_of_file(&self, cx: &mut Planning<'_>) -> Result<Arc<dyn Format>, PlanError> {
        let extension = Path::new(&self.path).extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let default = match extension.as_str() {
            "json" | "jsonl" | "ndjson" => Some("json"),
            "csv" | "tsv" => Some("csv"),
            "txt" | "log" => Some("text"),
            "avro" => Some("avro"),
            "parquet" => Some("parquet"),
            "arrows" => Some("arrow"),
            "gz" | "zst" => {
                let error = PlanError::new(format_args!("the file sink does not write `.{extension}` files"));
                return Err(error.hint("drop that extension, or write a folder of Parquet").at("path"));
            }
            _ => None,
        };
        let mut options = match &self.format {
            Some(FormatOption::Options(options)) => options.clone(),
            Some(FormatOption::Name(name)) => Map::from_iter([("type".to_owned(), name.as_str().into())]),
            _ if default.is_none() => {
                let error = PlanError::new(format_args!("the name `{}` does not tell the format", self.path));
                return Err(error.hint("add one, such as `format: json`; a folder's path ends in `/`").at("path"));
            }
            _ => Map::new(),
        };
        if extension == "tsv" && options.get("type").is_none_or(|name| name == "csv") {
            options.entry("delimiter").or_insert("\t".into());
        }
        cx.format(Some(&FormatOption::Options(options)), default)
    }
}
