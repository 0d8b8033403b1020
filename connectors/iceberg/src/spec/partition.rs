//! How a table's rows are divided among its files.

use serde::{Deserialize, Serialize};

use super::transform::Transform;

/// The id before that of a table's first partition field.
pub const NO_PARTITION_ID: i32 = 999;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct PartitionSpec {
    #[serde(default)]
    pub spec_id: i32,
    pub fields: Vec<PartitionField>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct PartitionField {
    pub source_id: i32,
    /// Format 1 may leave it out. [`TableMetadata::parse`](super::metadata::TableMetadata::parse) then gives it one.
    #[serde(default)]
    pub field_id: i32,
    pub name: String,
    pub transform: Transform,
}

impl PartitionSpec {
    pub fn is_unpartitioned(&self) -> bool {
        self.fields.iter().all(|field| field.transform == Transform::Void)
    }
}
