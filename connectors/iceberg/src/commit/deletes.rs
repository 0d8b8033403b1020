//! Adds deleted positions to a data file, and keeps its delete files few.

use std::sync::Arc;

use roaring::RoaringTreemap;
use tailrace_core::Result;

use super::Committer;
use super::snapshot::Changes;
use crate::catalog::Table;
use crate::data::{deletes, write};
use crate::spec::manifest::{Content, DataFile, Entry};

/// A delete file with up to so many rows is always merged into the new one.
const SMALL_ROWS: u64 = 16 << 10;
/// A larger one is merged if it is at most this many times the new one, which bounds how often a position is written.
const MERGE_RATIO: u64 = 8;

/// What deletes `positions` from `file`, which `existing` deletes apply to. A file with no row left is removed.
pub async fn delete_rows(
    committer: &Committer,
    table: &Table,
    file: &DataFile,
    existing: &[Arc<Entry>],
    mut positions: RoaringTreemap,
) -> Result<Changes> {
    let is_own = |it: &&Arc<Entry>| it.file.content == Content::PositionDeletes && it.file.only_target().is_some();
    let mut own = Vec::from_iter(existing.iter().filter(is_own).cloned());
    own.sort_by_key(|entry| entry.file.record_count);
    let rows_of = |entry: &Arc<Entry>| entry.file.record_count.cast_unsigned();
    let may_be_all = own.iter().map(rows_of).fold(positions.len(), u64::saturating_add) >= file.record_count as u64;
    let (mut merged, mut rows) = (Vec::new(), positions.len());
    for entry in own {
        if may_be_all || rows_of(&entry) <= SMALL_ROWS.max(rows.saturating_mul(MERGE_RATIO)) {
            rows = rows.saturating_add(rows_of(&entry));
            merged.push(entry);
        }
    }
    positions |= deletes::positions(table, &file.path, &merged).await?;
    positions.remove_range(file.record_count as u64..);

    let mut changes = Changes::default();
    changes.removed.extend(merged.iter().map(|entry| entry.file.path.clone()));
    if positions.len() == file.record_count as u64 {
        changes.removed.insert(file.path.clone());
    } else {
        let path = committer.names.delete_file(&table.metadata);
        changes.added.push(write::position_deletes(table, path, file, &positions).await?);
    }
    Ok(changes)
}
