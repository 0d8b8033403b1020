//! A table as it is now, once it is certain that it still holds what the sink committed.

use serde::{Deserialize, Serialize};
use tailrace_core::{Error, Result};

use super::Committer;
use crate::catalog::{Address, Table};
use crate::scan::Files;
use crate::spec::metadata::TableMetadata;

/// The last snapshot in which the sink committed rows. It may have expired.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LastSnapshot {
    pub id: i64,
    pub sequence_number: i64,
}

/// The sink and its upkeep share it behind a lock, which each holds from a refresh to the commit that builds on it.
pub struct Current {
    pub address: Address,
    uuid: String,
    pub last_snapshot: Option<LastSnapshot>,
    /// How many [names](super::names::Names::count) had been given when the sink last committed rows. No commit that was
    /// sent before then can still be applied, so a file with such a name is in a snapshot by now or never will be.
    pub settled_names: Option<u64>,
    cached: Option<Table>,
    /// With the id of their snapshot.
    files: (Option<i64>, Files),
}

impl Current {
    pub fn new(address: Address, uuid: String, last_snapshot: Option<LastSnapshot>) -> Self {
        Self { address, uuid, last_snapshot, settled_names: None, cached: None, files: Default::default() }
    }

    pub async fn refresh(&mut self, committer: &Committer) -> Result<Table> {
        let found = match &self.cached {
            Some(known) => Some(committer.catalog.reload(known).await?),
            None => committer.catalog.load(&self.address).await?,
        };
        let table = found.ok_or_else(|| diverged(committer, "was dropped"))?;
        self.check(&table.metadata).map_err(|what| diverged(committer, &what))?;
        check_format(&table.metadata)?;
        self.remember(committer, &table);
        Ok(table)
    }

    pub fn remember(&mut self, committer: &Committer, table: &Table) {
        self.cached = committer.caches.then(|| table.clone());
    }

    /// The files of a table that `refresh` gave.
    pub async fn files(&mut self, committer: &Committer, table: &Table) -> Result<Files> {
        let files = match table.metadata.current_snapshot() {
            Some(snapshot) if Some(snapshot.snapshot_id) == self.files.0 => return Ok(self.files.1.clone()),
            Some(snapshot) => Files::load(table, snapshot, &self.files.1).await?,
            None => Files::default(),
        };
        if committer.caches {
            self.files = (table.metadata.current_snapshot_id, files.clone());
        }
        Ok(files)
    }

    /// Says what has happened to the table, if it no longer follows from the sink's last snapshot.
    fn check(&self, table: &TableMetadata) -> Result<(), String> {
        if table.table_uuid != self.uuid {
            return Err("was replaced by another of the same name".to_owned());
        }
        let Some(last) = self.last_snapshot else { return Ok(()) };
        let rolled_back = || Err(format!("was rolled back to before the snapshot {}", last.id));
        let mut oldest = None;
        for snapshot in table.ancestors(table.current_snapshot_id) {
            if snapshot.snapshot_id == last.id {
                return Ok(());
            } else if snapshot.sequence_number <= last.sequence_number {
                return rolled_back();
            }
            oldest = Some(snapshot);
        }
        match oldest {
            // Where the snapshots between have expired, nothing more can be known.
            Some(oldest) if oldest.parent_snapshot_id.is_some() || table.snapshot(last.id).is_none() => Ok(()),
            _ => Err(format!("was replaced after the snapshot {}", last.id)),
        }
    }
}

/// The error for a table that lacks rows which the state counts as written.
pub fn diverged(committer: &Committer, what: &str) -> Error {
    Error::fatal(format_args!(
        "the table {what}, so it lacks rows that this sink committed. Restore it, or write every row again to an empty \
         table with `--fresh`. To go on with the table as it is and without those rows, run once with `--reset {}`",
        committer.cx.operator
    ))
}

pub fn check_format(table: &TableMetadata) -> Result<()> {
    match table.format_version {
        2 => Ok(()),
        1 => Err(Error::fatal(
            "the table has format version 1, and the sink writes version 2. Set its property `format-version` to 2",
        )),
        other => Err(Error::fatal(format_args!(
            "the table has format version {other}, and the sink writes version 2. Write to another table"
        ))),
    }
}
