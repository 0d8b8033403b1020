//! How far the source has read. State stores it, so its form must stay readable.

use serde::{Deserialize, Serialize};
use tailrace_core::{Chunk, Error, Positions, Result, Unfinished};

use super::columns::changes_old_rows;
use crate::spec::metadata::TableMetadata;

const KEY: &str = "table";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub table_uuid: String,
    /// The schema that the rows were read with.
    pub schema_id: i32,
    /// The last snapshot that was read to its end. With none, all rows of the table are yet to be read.
    pub snapshot: Option<i64>,
    /// Whether the source has ever reached the end of a snapshot, or of a table that had none.
    pub has_copied: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reading: Option<Reading>,
}

/// A step to another snapshot that has been read in part.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    /// The snapshot at its end, unless the table has none.
    pub to: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<FilePosition>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FilePosition {
    pub path: String,
    /// Whether it is the file's deleted rows that are being read.
    pub is_deletion: bool,
    /// The position in the file at which to go on.
    pub row: u64,
}

impl Position {
    pub fn stored(positions: &Positions) -> Result<Option<Self>> {
        let damaged = |error| Error::fatal(format_args!("its position in the state cannot be read: {error}"));
        positions.parse(KEY).transpose().map_err(damaged)
    }

    /// Why the source cannot go on from here in this version of the table, if it cannot.
    pub fn misfit(&self, table: &TableMetadata, is_cdc: bool) -> Option<&'static str> {
        if self.snapshot.is_none() && self.reading.is_none() {
            None
        } else if self.table_uuid != table.table_uuid {
            Some("the table was dropped and created again")
        } else if is_cdc && table.schema_with(self.schema_id).is_none_or(|old| changes_old_rows(old, table.schema())) {
            Some("a change of the table's schema has changed its older rows")
        } else {
            None
        }
    }

    /// Notes how the rows that follow are read.
    pub fn adopt(&mut self, table: &TableMetadata) {
        (self.table_uuid, self.schema_id) = (table.table_uuid.clone(), table.current_schema_id);
    }

    /// Has the table read again from its beginning.
    pub fn start_over(&mut self) {
        (self.snapshot, self.reading) = (None, None);
    }

    /// `chunk`, after which a run resumes here.
    pub fn after(&self, chunk: Chunk, is_cdc: bool) -> Chunk {
        let chunk = chunk.position(KEY, serde_json::json!(self));
        match is_cdc && self.reading.is_some() {
            true if self.has_copied => chunk.ends_inside(Unfinished::Transaction),
            true => chunk.ends_inside(Unfinished::Snapshot),
            false => chunk,
        }
    }
}
