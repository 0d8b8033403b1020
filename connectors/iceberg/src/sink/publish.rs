//! Commits a table's pending files and deletes as one snapshot, exactly once.

use std::collections::HashMap;

use futures::{StreamExt, TryStreamExt, stream};
use tailrace_core::{Error, KeyedState, Result};

use super::delete_log;
use super::record::{Record, damaged};
use crate::catalog::Table;
use crate::commit::current::{LastSnapshot, diverged};
use crate::commit::deletes::delete_rows;
use crate::commit::snapshot::{Changes, Draft};
use crate::commit::{CONCURRENCY, Committer};
use crate::scan::Files;
use crate::spec::metadata::TableMetadata;

/// The sink's last commit, as a property of the table. Unlike a snapshot's summary, that outlasts expiry.
#[derive(Clone, Copy)]
pub struct Marker {
    pub epoch: u64,
    snapshot: LastSnapshot,
}

impl Marker {
    fn name(committer: &Committer) -> String {
        format!("tailrace.{}.commit", committer.names.writer)
    }

    fn value(&self) -> String {
        let LastSnapshot { id, sequence_number } = self.snapshot;
        format!("v1 epoch={} snapshot={id} sequence={sequence_number}", self.epoch)
    }

    pub fn of(committer: &Committer, table: &TableMetadata) -> Result<Option<Self>> {
        let name = Self::name(committer);
        let parse = |value: &str| {
            let (epoch, rest) = value.strip_prefix("v1 epoch=")?.split_once(" snapshot=")?;
            let (id, sequence_number) = rest.split_once(" sequence=")?;
            let snapshot = LastSnapshot { id: id.parse().ok()?, sequence_number: sequence_number.parse().ok()? };
            Some(Self { epoch: epoch.parse().ok()?, snapshot })
        };
        let unknown = || Error::fatal(format_args!("its property `{name}` was edited, or is from a newer tailrace"));
        table.property(&name).map(|value| parse(value).ok_or_else(unknown)).transpose()
    }
}

/// Compares the table's marker with the state, and says whether the sealed changes turn out to be committed.
pub async fn reconcile(committer: &Committer, record: &mut Record, table: &TableMetadata) -> Result<bool> {
    match Marker::of(committer, table)? {
        marker if marker.map(|marker| marker.epoch) == record.epoch => Ok(false),
        Some(marker) if Some(marker.epoch) == record.sealed => {
            mark_committed(record, Some(marker));
            Ok(true)
        }
        Some(marker) if Some(marker.epoch) > record.epoch => {
            committer.cx.check_owner().await?;
            Err(Error::fatal(format_args!(
                "the table has this sink's commit of epoch {}, which the state does not know: the state is an old copy, \
                 or a copy of it runs elsewhere. Going on would repeat rows. Use the newer state, or write every row \
                 again to an empty table with `--fresh`",
                marker.epoch
            )))
        }
        _ => Err(diverged(committer, "was put back to older metadata")),
    }
}

/// Pending files that the snapshot left out, since all their rows were deleted, leave the index when it is next mended.
fn mark_committed(record: &mut Record, marker: Option<Marker>) {
    let files = std::mem::take(&mut record.pending).into_iter().filter(|_| record.key.is_some());
    record.indexed.extend(files.map(|(id, file)| (id, file.path)));
    (record.deletes, record.sealed) = (None, None);
    if let Some(marker) = marker {
        (record.epoch, record.last_snapshot) = (Some(marker.epoch), Some(marker.snapshot));
    }
}

/// What one try at a commit came to.
pub enum Outcome {
    Committed(Table),
    /// The changes cancel each other.
    Nothing,
    Conflict,
}

/// The index must be up to `files`.
pub async fn attempt(
    committer: &Committer,
    state: &dyn KeyedState,
    record: &mut Record,
    (table, files): (&Table, &Files),
    epoch: u64,
) -> Result<Outcome> {
    let changes = changes(committer, state, record, (table, files)).await?;
    let Some(draft) = Draft::write(committer, (table, files), changes, false).await? else {
        mark_committed(record, None);
        return Ok(Outcome::Nothing);
    };
    let snapshot = LastSnapshot { id: draft.snapshot.snapshot_id, sequence_number: draft.snapshot.sequence_number };
    let marker = Marker { epoch, snapshot };
    let Some(table) = draft.commit([(Marker::name(committer), marker.value())].into()).await? else {
        return Ok(Outcome::Conflict);
    };
    mark_committed(record, Some(marker));
    Ok(Outcome::Committed(table))
}

async fn changes(
    committer: &Committer,
    state: &dyn KeyedState,
    record: &Record,
    (table, files): (&Table, &Files),
) -> Result<Changes> {
    let mut changes = Changes { added: record.pending.values().cloned().collect(), ..Changes::default() };
    let positions = delete_log::positions(state, record).await?;
    let tasks = if positions.is_empty() { Vec::new() } else { files.tasks() };
    let tasks = HashMap::<_, _>::from_iter(tasks.iter().map(|task| (&task.data.file.path, task)));
    let mut writes = Vec::new();
    for (id, positions) in positions {
        let (file, existing) = match (record.pending.get(&id), record.indexed.get(&id).and_then(|path| tasks.get(path)))
        {
            (Some(file), _) => (file, &[][..]),
            (_, Some(task)) => (&task.data.file, &task.deletes[..]),
            _ => return Err(damaged("a delete is for a file that the table lacks")),
        };
        writes.push(delete_rows(committer, table, file, existing, positions));
    }
    let written: Vec<_> = stream::iter(writes).buffer_unordered(CONCURRENCY).try_collect().await?;
    written.into_iter().for_each(|more| changes.extend(more));
    Ok(changes)
}
