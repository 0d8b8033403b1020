//! Merges data files and folds their deletes in, a batch of rows at a time.
//!
//! The sink goes on committing meanwhile. What it has deleted from the old files by the end is deleted from the new ones
//! in the same snapshot, so a busy table does not starve its rewrites.

use std::collections::{HashMap, HashSet};

use roaring::RoaringTreemap;
use tailrace_core::Result;
use tokio::sync::Mutex;

use crate::catalog::Table;
use crate::commit::Committer;
use crate::commit::current::Current;
use crate::commit::deletes::delete_rows;
use crate::commit::snapshot::{Changes, Draft, SINK};
use crate::data::deletes;
use crate::data::read::Reader;
use crate::data::write::FileWriter;
use crate::scan::{FileTask, Files};
use crate::spec::arrow::to_arrow;
use crate::spec::manifest::{Content, DataFile};
use crate::spec::metadata::{Snapshot, TableMetadata};

struct Rewritten {
    /// Each with the positions of the rows that were copied.
    inputs: Vec<(FileTask, RoaringTreemap)>,
    /// `None` if there was no row.
    output: Option<DataFile>,
}

/// Says whether it committed anything.
pub async fn run(
    committer: &Committer,
    current: &Mutex<Current>,
    table: &Table,
    groups: Vec<Vec<FileTask>>,
) -> Result<bool> {
    let (sink, count) = (&committer.cx.operator, groups.iter().map(Vec::len).sum::<usize>());
    tracing::info!("{sink}: upkeep: rewriting {count} data files of {}", table.address);
    let mut rewritten = Vec::new();
    for group in groups {
        rewritten.push(copy(committer, table, group).await?);
    }
    let (mut current, read) = (current.lock().await, &table.metadata);
    for conflicts in 0.. {
        let table = current.refresh(committer).await?;
        let files = current.files(committer, &table).await?;
        committer.cx.check_owner().await?;
        // A column that was added meanwhile may have a default that the new files would have to hold.
        let changes = match table.metadata.schema() == read.schema() {
            true => changes(committer, &table, &files, &rewritten, read).await?,
            false => Changes::default(),
        };
        let added = HashSet::<_>::from_iter(changes.added.iter().map(|file| file.path.clone()));
        let (added, replaced) = (&added - &changes.removed, changes.removed.len());
        let is_committed = match Draft::write(committer, (&table, &files), changes, true).await? {
            Some(draft) => match draft.commit(Default::default()).await? {
                Some(table) => {
                    current.remember(committer, &table);
                    committer.cx.metrics.named("rewrites").add(1);
                    true
                }
                None => {
                    committer.yield_to_others(conflicts).await?;
                    continue;
                }
            },
            None => false,
        };
        for unused in rewritten.iter().flat_map(|it| &it.output).filter(|file| !added.contains(&file.path)) {
            table.storage.delete(&unused.path).await?;
        }
        tracing::info!("{sink}: upkeep: rewrote {replaced} files of {} as {}", table.address, added.len());
        return Ok(is_committed);
    }
    Ok(false)
}

async fn copy(committer: &Committer, table: &Table, group: Vec<FileTask>) -> Result<Rewritten> {
    let (fields, first) = (&table.metadata.schema().fields, &group[0].data.file);
    let (path, partition) = (committer.names.data_file(&table.metadata), first.partition.clone());
    let file = DataFile { path, spec_id: first.spec_id, partition, ..DataFile::default() };
    let (mut writer, mut inputs) = (FileWriter::new(table, file, fields, to_arrow(fields)?)?, Vec::new());
    for task in group {
        let (mut reader, mut copied) = (Reader::open(table, &task, fields).await?, RoaringTreemap::new());
        while let Some(some) = reader.next().await? {
            copied.extend(some.positions);
            writer = writer.write(some.rows).await?;
        }
        inputs.push((task, copied));
    }
    let has_rows = inputs.iter().any(|(_, copied)| !copied.is_empty());
    Ok(Rewritten { inputs, output: if has_rows { Some(writer.finish().await?) } else { None } })
}

/// What puts the new files in place of the old ones, for each group that can still be.
async fn changes(
    committer: &Committer,
    table: &Table,
    files: &Files,
    rewritten: &[Rewritten],
    read: &TableMetadata,
) -> Result<Changes> {
    let (tasks, mut changes) = (files.tasks(), Changes::default());
    let by_path = HashMap::from_iter(tasks.iter().map(|task| (task.data.file.path.as_str(), task)));
    let is_gone_deleted = only_sinks_wrote_since(&table.metadata, read.current_snapshot_id);
    for group in rewritten {
        let Some(deleted) = deleted_since(table, group, &by_path, is_gone_deleted).await? else { continue };
        changes.removed.extend(group.inputs.iter().map(|(task, _)| task.data.file.path.clone()));
        changes.added.extend(group.output.clone());
        if let Some(output) = group.output.as_ref().filter(|_| !deleted.is_empty()) {
            changes.extend(delete_rows(committer, table, output, &[], deleted).await?);
        }
    }
    if !changes.removed.is_empty() {
        let staying = tasks.iter().filter(|task| !changes.removed.contains(&task.data.file.path));
        let needed = HashSet::<_>::from_iter(staying.flat_map(|task| &task.deletes).map(|entry| &entry.file.path));
        let deletes = files.entries().map(|entry| &entry.file).filter(|file| file.content != Content::Data);
        changes.removed.extend(deletes.filter(|file| !needed.contains(&file.path)).map(|file| file.path.clone()));
    }
    Ok(changes)
}

/// A sink's commit of rows removes a data file only when it deletes the last of its rows. Others may have moved them.
fn only_sinks_wrote_since(table: &TableMetadata, snapshot_id: Option<i64>) -> bool {
    let is_of_rows = |snapshot: &Snapshot| snapshot.summary.contains_key(SINK) && snapshot.operation() != "replace";
    let mut since = table.ancestors(table.current_snapshot_id).take_while(|snapshot| is_of_rows(snapshot));
    since.any(|snapshot| snapshot.parent_snapshot_id == snapshot_id)
}

/// The positions in the new file of the rows that were deleted after they were read, or `None` if that cannot be told.
async fn deleted_since(
    table: &Table,
    group: &Rewritten,
    now: &HashMap<&str, &FileTask>,
    is_gone_deleted: bool,
) -> Result<Option<RoaringTreemap>> {
    let (mut deleted, mut offset) = (RoaringTreemap::new(), 0);
    for (before, copied) in &group.inputs {
        let path = before.data.file.path.as_str();
        let start = offset;
        offset += copied.len();
        let Some(task) = now.get(path) else {
            if !is_gone_deleted {
                return Ok(None);
            }
            deleted.insert_range(start..offset);
            continue;
        };
        let applied = HashSet::<_>::from_iter(before.deletes.iter().map(|entry| &entry.file.path));
        let new = Vec::from_iter(task.deletes.iter().filter(|entry| !applied.contains(&entry.file.path)).cloned());
        if new.iter().any(|entry| entry.file.content == Content::EqualityDeletes) {
            return Ok(None);
        }
        let positions = deletes::positions(table, path, &new).await? & copied;
        deleted.extend(positions.iter().map(|position| start + copied.rank(position) - 1));
    }
    Ok(Some(deleted))
}
