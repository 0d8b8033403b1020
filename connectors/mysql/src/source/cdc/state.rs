//! What a `cdc` source stores: one position for the log, and one for each table.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tailrace_core::database::TableName;

use super::boundaries::SnapshotBoundary;
use crate::binlog::Position;
use crate::shape::Shape;
use crate::source::pages::Progress;

pub(super) const LOG_KEY: &str = "binlog";
/// Begins the key of each table's position.
pub(super) const TABLE_PREFIX: &str = "table ";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct LogState {
    pub server_uuid: String,
    pub logs_cascades: bool,
    /// The transaction to read next.
    pub at: Position,
    /// See [`Log::file_time`](crate::binlog::Log::file_time).
    pub file_time: Option<u32>,
    /// How many events with rows, and how many changes, it has given already.
    pub events: u64,
    pub changes: i64,
    /// The tables' states account for every statement before this.
    pub surveyed_to: Position,
    /// A copy may have rows that are newer than the log until this.
    pub copied_until: Position,
    /// No table has been shown whole yet.
    pub is_first_copy: bool,
    /// The XA transactions that are neither committed nor rolled back, by their ids.
    pub prepared: BTreeMap<String, Position>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct TableState {
    pub name: TableName,
    /// The pipeline reads it. Any other table is only watched, for what its changes do through foreign keys.
    pub is_read: bool,
    pub shape: Arc<Shape>,
    /// Its rows in the log have that shape from here on.
    pub known_from: Position,
    pub next: Option<NextShape>,
    /// Its changes are given from here on.
    pub given_from: Position,
    /// A copy that is not done.
    pub copy: Option<Progress>,
    /// Where the log ended when its last copy did.
    pub copied_until: Position,
    pub boundaries: Vec<SnapshotBoundary>,
}

/// The shape that a table has after some statements that are ahead in the log.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct NextShape {
    pub first_statement: Position,
    pub last_statement: Position,
    pub shape: Arc<Shape>,
}

impl TableState {
    /// None of its changes are given yet.
    pub fn new(name: TableName, is_read: bool, shape: Shape, known_from: Position) -> Self {
        let (next, copy, copied_until, boundaries) = Default::default();
        let (shape, given_from) = (Arc::new(shape), Position::NEVER);
        Self { name, is_read, shape, known_from, next, given_from, copy, copied_until, boundaries }
    }

    pub fn newest_shape(&self) -> &Arc<Shape> {
        self.next.as_ref().map_or(&self.shape, |next| &next.shape)
    }

    /// The shape of its rows in the transaction at this position, if that is known. Positions must not go back.
    pub fn shape_at(&mut self, at: Position) -> Option<Arc<Shape>> {
        if let Some(next) = self.next.take_if(|next| next.last_statement < at) {
            self.shape = next.shape;
        }
        let is_between = self.next.as_ref().is_some_and(|next| next.first_statement < at);
        (self.known_from <= at && !is_between).then(|| self.shape.clone())
    }

    /// Passes over its changes until a new copy has begun.
    pub fn copy_again(&mut self) {
        (self.copy, self.given_from) = (self.is_read.then(Progress::default), Position::NEVER);
        self.boundaries.clear();
    }

    pub fn needs_survey(&self) -> bool {
        self.copy.is_some() || self.known_from == Position::NEVER
    }
}
