//! The rows that one step adds and deletes, file by file.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use roaring::RoaringBitmap;
use tailrace_core::Result;

use super::history::Step;
use crate::catalog::Table;
use crate::data::deletes::Deletes;
use crate::data::read::all_rows;
use crate::scan::{self, FileTask, Files};
use crate::spec::manifest::{DataFile, Entry, Manifest};
use crate::spec::metadata::Snapshot;

/// The rows of one data file that one of two snapshots has, and the other has not.
pub struct Part {
    /// The file in the snapshot that has them.
    task: FileTask,
    /// The further deletes that the other snapshot has for it, unless that one lacks the file.
    other_deletes: Option<Vec<Arc<Entry>>>,
    /// Whether it is the earlier snapshot that has them.
    pub is_deletion: bool,
}

impl Part {
    pub fn file(&self) -> &DataFile {
        &self.task.data.file
    }

    /// Their positions, from `first` on.
    pub async fn rows(&self, table: &Table, deletes: &Deletes, first: u64) -> Result<RoaringBitmap> {
        let mut rows = all_rows(self.file())?;
        rows.remove_range(..u32::try_from(first).unwrap_or(u32::MAX));
        if let Some(other_deletes) = &self.other_deletes {
            let other = FileTask { data: self.task.data.clone(), deletes: other_deletes.clone() };
            rows -= deletes.without(table, &other, rows.clone()).await?;
        }
        deletes.without(table, &self.task, rows).await
    }
}

/// Plans steps. It keeps the files of the last snapshot that it compared, since the next shares most of its manifests.
#[derive(Default)]
pub struct Planner {
    files: Files,
}

impl Planner {
    /// The deletions come first, so a key that a step both deletes and adds ends with its new row. The order depends
    /// only on the step's snapshots, so a later run can resume within it.
    pub async fn parts(&mut self, table: &Table, step: &Step) -> Result<Vec<Part>> {
        Ok(match step {
            Step::Skip(_) | Step::Copy(None) => Vec::new(),
            Step::Copy(Some(to)) => only_in(&Files::load(table, to, &self.files).await?.tasks(), &[], false),
            Step::Append(to) => only_in(&appended(table, to).await?, &[], false),
            Step::Compare(from, to) => {
                let before = self.tasks(table, Some(from)).await?;
                let after = self.tasks(table, to.as_ref()).await?;
                only_in(&before, &after, true).into_iter().chain(only_in(&after, &before, false)).collect()
            }
        })
    }

    async fn tasks(&mut self, table: &Table, snapshot: Option<&Arc<Snapshot>>) -> Result<Vec<FileTask>> {
        let Some(snapshot) = snapshot else { return Ok(Vec::new()) };
        self.files = Files::load(table, snapshot, &self.files).await?;
        Ok(self.files.tasks())
    }
}

/// An append may also merge older manifests into its own, so each entry is asked which snapshot added it.
async fn appended(table: &Table, snapshot: &Snapshot) -> Result<Vec<FileTask>> {
    let is_new = |manifest: &Manifest| {
        manifest.added_snapshot_id == snapshot.snapshot_id && manifest.counts.is_none_or(|it| it.added_files > 0)
    };
    let manifests = scan::manifests(table, snapshot).await?.into_iter().filter(is_new).collect();
    let mut tasks = Files::of(table, manifests, &Files::default()).await?.tasks();
    tasks.retain(|task| task.data.snapshot_id == snapshot.snapshot_id);
    Ok(tasks)
}

fn only_in(own: &[FileTask], others: &[FileTask], is_deletion: bool) -> Vec<Part> {
    // A Puffin file holds many deletion vectors.
    fn identity(delete: &Entry) -> (&str, Option<i64>) {
        (&delete.file.path, delete.file.content_offset)
    }
    let others = HashMap::<_, _>::from_iter(others.iter().map(|task| (&task.data.file.path, task)));
    let parts = own.iter().filter_map(|task| {
        let other_deletes = others.get(&task.data.file.path).map(|other| {
            let shared = HashSet::<_>::from_iter(task.deletes.iter().map(|delete| identity(delete)));
            Vec::from_iter(other.deletes.iter().filter(|delete| !shared.contains(&identity(delete))).cloned())
        });
        let may_differ = other_deletes.as_ref().is_none_or(|deletes| !deletes.is_empty());
        may_differ.then(|| Part { task: task.clone(), other_deletes, is_deletion })
    });
    parts.collect()
}
