//! Manifests, which list a snapshot's files, and the manifest list that lists them.

mod avro;
mod layout;
mod read;
mod write;

use serde::{Deserialize, Serialize};

use super::value::Partition;
pub use read::{decode, decode_list};
pub use write::{encode, encode_list};

/// The id of the column `file_path` of position deletes.
pub const FILE_PATH_ID: i32 = 2_147_483_546;
/// The id of their column `pos`.
pub const POSITION_ID: i32 = 2_147_483_545;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    #[default]
    Data,
    PositionDeletes,
    EqualityDeletes,
}

/// A data file or a delete file. The sink's state stores those that it has yet to commit, as JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DataFile {
    pub content: Content,
    pub path: String,
    /// In upper case, such as `PARQUET`.
    pub format: String,
    /// That of its manifest.
    pub spec_id: i32,
    pub partition: Partition,
    pub record_count: i64,
    pub size_bytes: i64,
    pub metrics: Metrics,
    pub key_metadata: Option<Vec<u8>>,
    pub split_offsets: Vec<i64>,
    pub equality_ids: Vec<i32>,
    pub sort_order_id: Option<i32>,
    pub referenced_data_file: Option<String>,
    /// Where a deletion vector is in its Puffin file.
    pub content_offset: Option<i64>,
    pub content_size_bytes: Option<i64>,
}

/// A file's statistics, each by field id.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Metrics {
    pub column_sizes: Vec<(i32, i64)>,
    pub value_counts: Vec<(i32, i64)>,
    pub null_value_counts: Vec<(i32, i64)>,
    pub nan_value_counts: Vec<(i32, i64)>,
    pub lower_bounds: Vec<(i32, Vec<u8>)>,
    pub upper_bounds: Vec<(i32, Vec<u8>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Existing,
    Added,
    Deleted,
}

/// One line of a manifest. What it inherits is filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub status: Status,
    /// The snapshot that added the file, or that deleted it.
    pub snapshot_id: i64,
    pub sequence_number: i64,
    pub file_sequence_number: Option<i64>,
    pub file: DataFile,
}

/// One line of a manifest list.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Manifest {
    pub path: String,
    pub length_bytes: i64,
    pub spec_id: i32,
    /// It lists delete files, and no data files.
    pub is_deletes: bool,
    pub sequence_number: i64,
    pub min_sequence_number: i64,
    pub added_snapshot_id: i64,
    /// Format 1 may leave them out.
    pub counts: Option<Counts>,
    pub partitions: Option<Vec<FieldSummary>>,
    pub key_metadata: Option<Vec<u8>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub added_files: i32,
    pub existing_files: i32,
    pub deleted_files: i32,
    pub added_rows: i64,
    pub existing_rows: i64,
    pub deleted_rows: i64,
}

/// The values that one partition field has in a manifest.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FieldSummary {
    pub contains_null: bool,
    pub contains_nan: Option<bool>,
    pub lower_bound: Option<Vec<u8>>,
    pub upper_bound: Option<Vec<u8>>,
}

impl DataFile {
    /// The one data file that these position deletes are for, by `referenced_data_file` or by equal bounds.
    pub fn only_target(&self) -> Option<&str> {
        if self.content != Content::PositionDeletes {
            return None;
        }
        self.referenced_data_file.as_deref().or_else(|| match self.target_bounds() {
            (Some(lower), Some(upper)) if lower == upper => str::from_utf8(lower).ok(),
            _ => None,
        })
    }

    /// The lowest and the highest path that these position deletes may name.
    pub fn target_bounds(&self) -> (Option<&[u8]>, Option<&[u8]>) {
        fn of_path(bounds: &[(i32, Vec<u8>)]) -> Option<&[u8]> {
            bounds.iter().find(|(id, _)| *id == FILE_PATH_ID).map(|(_, bound)| &bound[..])
        }
        (of_path(&self.metrics.lower_bounds), of_path(&self.metrics.upper_bounds))
    }

    /// Whether it is one of the deletion vectors in a Puffin file.
    pub fn is_deletion_vector(&self) -> bool {
        self.content == Content::PositionDeletes && self.format == "PUFFIN"
    }
}
