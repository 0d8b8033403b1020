//! Which of the paths in a query are Iceberg tables.
//!
//! A table's folder must never be read as a folder of Parquet files, since those also hold its deleted rows.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::Schema;
use serde_json::{Value, json};
use tailrace_core::host::Opaque;
use tailrace_core::{Planning, Registry, SourcePlan};
use tailrace_sql::Outline;

pub(super) const ICEBERG: &str = "iceberg";
const NO_TABLE: &str = "there is no Iceberg table";

/// `format` is the flag, which may say that the main input is one.
pub(super) async fn find(
    outline: &Outline,
    format: &Option<Value>,
    registry: &Registry,
    folder: &Path,
) -> BTreeSet<String> {
    let mut tables = BTreeSet::new();
    for reading in &outline.readings {
        let Some(path) = &reading.path else { continue };
        let is_said = format.as_ref().filter(|_| reading.is_main).map(|format| format == ICEBERG);
        let is_table = match is_said {
            Some(is_table) => is_table,
            None if is_metadata_file(path) => true,
            None if path.contains("://") => is_table_in_bucket(path, registry, folder).await,
            None => has_metadata(&folder.join(path)),
        };
        tables.extend(is_table.then(|| path.clone()));
    }
    tables
}

/// Iceberg numbers its metadata files, as in `v3.metadata.json` and `00003-UUID.metadata.json`.
fn is_metadata_file(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or_default();
    let is_numbered = name.trim_start_matches('v').starts_with(|letter: char| letter.is_ascii_digit());
    is_numbered && name.trim_end_matches(".gz").ends_with(".metadata.json")
}

fn has_metadata(folder: &Path) -> bool {
    let mut files = std::fs::read_dir(folder.join("metadata")).into_iter().flatten().flatten();
    files.any(|file| is_metadata_file(&file.file_name().to_string_lossy()))
}

/// A table that is damaged or cannot be reached is still one, and its source says what is wrong.
async fn is_table_in_bucket(path: &str, registry: &Registry, folder: &Path) -> bool {
    if path.contains(['*', '?', '[']) {
        return false;
    }
    let mut no_input = Arc::new(Schema::empty());
    let mut cx = Planning::new(registry, folder, &mut no_input);
    let plan = registry.plan::<SourcePlan>(ICEBERG, &json!({"path": path}), &[], &mut cx);
    let Some(discover) = plan.ok().and_then(|plan| plan.into_inner().discover) else { return false };
    // The keys for one object, which has an extension, may not allow a look at a folder of its name.
    let may_be_object = !path.ends_with('/') && Path::new(path).extension().is_some();
    discover().await.map_or_else(|error| !may_be_object && !error.to_string().starts_with(NO_TABLE), |_| true)
}
