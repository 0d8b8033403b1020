//! The `file` sink: one file that grows, or a folder of files that appear whole.

mod disk;
mod folder;
mod open_file;
mod partition;
mod recovery;
mod single;
mod spill;
mod state;
mod waiting;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Map;
use tailrace_core::format::{Format, FormatOption, Writer};
use tailrace_core::framing::Framing;
use tailrace_core::options::{List, Period, Size};
use tailrace_core::{Delivery, Operator, PlanError, Planning, SinkPlan};

use folder::{FolderPlan, FolderSink};
use partition::Partitioning;
use single::SingleFile;

/// Writes rows to one file, or to a folder of files, exactly once.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct FileSink {
    /// A folder if it ends in `/`, otherwise one file.
    pub path: String,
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

fn default_memory() -> Size {
    Size::mebibytes(64)
}

/// A file is finished as soon as one of these holds, and when the run ends.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Roll {
    /// It has reached this size.
    pub size: Size,
    /// Its first row came this long ago.
    pub interval: Period,
    /// Its last row came this long ago.
    pub idle: Period,
}

impl Default for Roll {
    fn default() -> Self {
        Self { size: Size::mebibytes(128), interval: Period::seconds(300), idle: Period::seconds(60) }
    }
}

const END_IN_A_SLASH: &str = "end `path` with `/` to write a folder of files";

impl Operator for FileSink {
    const TYPE: &'static str = "file";
    type Plan = SinkPlan;

    fn plan(self, cx: &mut Planning<'_>) -> Result<SinkPlan, PlanError> {
        if self.path.is_empty() {
            return Err(PlanError::new("the path is empty").hint("name a file, or a folder ending in `/`").at("path"));
        }
        if let Some((scheme, _)) = self.path.split_once("://") {
            let error = PlanError::new(format_args!("the file sink cannot write to `{scheme}://`"));
            return Err(error.hint("name a local file or folder").at("path"));
        }
        let path = std::path::absolute(cx.path(&self.path)).map_err(|error| PlanError::new(error).at("path"))?;
        if self.path.ends_with('/') {
            return self.plan_folder(cx, &path);
        }
        let mut plan = self.plan_file(cx)?.claims(format!("the file {}", path.display()));
        plan.written_file = Some(path);
        Ok(plan)
    }
}

impl FileSink {
    fn plan_folder(self, cx: &mut Planning<'_>, path: &Path) -> Result<SinkPlan, PlanError> {
        for (size, error) in
            [(self.roll.size, too_small().at("size").at("roll")), (self.memory, too_small().at("memory"))]
        {
            if size.0 == 0 {
                return Err(error);
            }
        }
        let input = cx.input()?.schema;
        let format = cx.format(self.format.as_ref(), None)?;
        let partitioning = Partitioning::new(&input, &self.partition_by).map_err(|error| error.at("partition_by"))?;
        let columns = partitioning.other_columns(&input);
        let stored = Arc::new(input.project(&columns).map_err(PlanError::new)?);
        let writing = format.file_writing(&stored).map_err(|error| error.at("format"))?;
        let writer = match writing {
            Some(_) => None,
            None => Some(Writer::of_columns(format.clone(), &input, columns.clone(), Some(Framing::Lines))?),
        };
        let partition: PathBuf = self.partition_by.iter().map(|column| format!("{column}=0")).collect();
        let written_file = path.join(partition).join(format!("part-0.{}", format.extension()));
        let plan = Arc::new(FolderPlan {
            base: cx.folder().to_owned(),
            root: self.path,
            extension: format.extension().to_owned(),
            formats: [format].into_iter().chain(cx.format(None, Some("parquet")).ok()).collect(),
            header: writer.as_ref().map(|writer| writer.header().clone()).unwrap_or_default(),
            writing,
            partitioning,
            columns,
            stored,
            roll: self.roll,
            memory_bytes: usize::try_from(self.memory.0).unwrap_or(usize::MAX),
        });
        let mut plan = SinkPlan::new(move || FolderSink::new(plan.clone()))
            .guarantee(Delivery::ExactlyOnce, "a file becomes visible only when its rows are committed")
            .overlaps();
        plan.written_file = Some(written_file);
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
        let input = cx.input()?.schema;
        let format = self.format_of_file(cx)?;
        if format.file_writing(&input).map_err(|error| error.at("format"))?.is_some() {
            let error = PlanError::new(format_args!("a single {} file cannot be appended to", format.extension()));
            return Err(error.hint(END_IN_A_SLASH).at("path"));
        }
        let extension = format.extension().to_owned();
        let writer = Writer::new(format, &input, Some(Framing::Lines))?;
        let (base, header) = (cx.folder().to_owned(), writer.header().clone());
        Ok(SinkPlan::new(move || SingleFile::new(base.clone(), self.path.clone(), &extension, header.clone()))
            .guarantee(Delivery::ExactlyOnce, "after a crash the file is cut back to the last commit")
            .encoded(writer)
            .single()
            .overlaps())
    }

    fn format_of_file(&self, cx: &mut Planning<'_>) -> Result<Arc<dyn Format>, PlanError> {
        let extension = Path::new(&self.path).extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let default = match extension.as_str() {
            "json" | "jsonl" | "ndjson" => Some("json"),
            "csv" | "tsv" => Some("csv"),
            "txt" | "log" => Some("text"),
            "parquet" => Some("parquet"),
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

fn too_small() -> PlanError {
    PlanError::new("a size of 0 is out of range").hint("write one such as `64MiB`")
}
