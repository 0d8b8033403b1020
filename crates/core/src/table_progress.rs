//! How far a source has come with one table of a database.

use serde::Serialize;

/// One table's progress, for the live page and the metrics.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TableProgress {
    /// What is being done with it.
    pub phase: TablePhase,
    /// The rows of its last copy so far.
    pub copied_rows: u64,
    /// The database's estimate of its rows, while it is copied.
    pub estimated_rows: Option<u64>,
    /// The changes that this run has read from the log.
    pub changes: u64,
}

/// What a source is doing with a table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TablePhase {
    /// Its copy has not begun.
    #[default]
    Waiting,
    /// Its rows are being read.
    Copying,
    /// Its changes are read from the log.
    Following,
    /// It matches `tables`, but cannot be followed.
    Skipped,
}
