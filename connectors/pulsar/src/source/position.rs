//! How far a partition has been read, as the state keeps it.

use std::fmt;

use serde::{Deserialize, Serialize};
use tailrace_core::{Error, Positions, Result};

use crate::proto::MessageId;

/// The positions hold this, and a [`Position`] under the name of each partition.
pub(super) const VERSION: (&str, u64) = ("version", 1);

/// Ids rise through a partition, with gaps. One whose `entry` is -1 stands before its ledger's first entry.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct EntryId {
    pub ledger: i64,
    pub entry: i64,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Position {
    /// How many messages have been read, which gives each its place in a dead letter.
    pub count: u64,
    pub last: Option<LastEntry>,
}

/// The entry that the last message was in.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct LastEntry {
    pub id: EntryId,
    /// It tells this entry from one with the same id in another cluster.
    pub publish_ms: u64,
    /// The index of its first unread message, if it has one.
    pub unread: Option<usize>,
}

impl Position {
    pub fn stored(positions: &Positions, partition: &str) -> Result<Option<Self>> {
        if positions.get(VERSION.0).is_some_and(|version| *version != VERSION.1) {
            return Err(Error::fatal("its positions were written by a newer release"));
        }
        positions.parse(partition).transpose().map_err(|error| Error::fatal(error).context("its position is damaged"))
    }

    /// The id up to which every entry is read whole.
    pub fn finished(&self) -> Option<EntryId> {
        self.last.map(|LastEntry { id, unread, .. }| EntryId { entry: id.entry - i64::from(unread.is_some()), ..id })
    }
}

impl EntryId {
    pub const EARLIEST: Self = Self { ledger: -1, entry: -1 };
    pub const LATEST: Self = Self { ledger: i64::MAX, entry: i64::MAX };

    pub fn is_an_entry(self) -> bool {
        self.entry >= 0
    }
}

impl From<&MessageId> for EntryId {
    fn from(id: &MessageId) -> Self {
        Self { ledger: id.ledger, entry: id.entry }
    }
}

impl From<EntryId> for MessageId {
    fn from(EntryId { ledger, entry }: EntryId) -> Self {
        Self { ledger, entry, batch_index: None }
    }
}

impl fmt::Display for EntryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.ledger, self.entry)
    }
}
