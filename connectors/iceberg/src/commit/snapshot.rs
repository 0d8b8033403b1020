//! Writes a snapshot's manifests, and commits it.
//!
//! Small manifests are merged into the new ones as it goes, so a table has few and no job has to rewrite them.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use tailrace_core::Result;

use super::Committer;
use crate::catalog::Table;
use crate::scan::{self, Files, Listed};
use crate::spec::manifest::{self, Content, DataFile, Entry, Manifest, Status};
use crate::spec::metadata::{MAIN, Properties, Reference, Snapshot, now_ms};
use crate::spec::update::Update;

/// In a snapshot's summary, it has the [label](Committer::label) of the sink that wrote it.
pub const SINK: &str = "tailrace.sink";
const MANIFEST_ENTRIES: usize = 2048;
/// A manifest with up to so many files is always merged. A larger one is if it is at most twice the new one.
const SMALL_ENTRIES: usize = 64;

#[derive(Default)]
pub struct Changes {
    pub added: Vec<DataFile>,
    /// By their paths. A file that is added too is left out.
    pub removed: HashSet<String>,
}

/// A snapshot that is being written.
pub struct Draft<'a> {
    committer: &'a Committer,
    table: &'a Table,
    pub snapshot: Snapshot,
    manifests: Vec<Manifest>,
    /// The files that are only of use if this snapshot is committed.
    written: Vec<String>,
}

impl Changes {
    pub fn extend(&mut self, other: Self) {
        self.added.extend(other.added);
        self.removed.extend(other.removed);
    }
}

impl<'a> Draft<'a> {
    /// Writes the manifests of the snapshot that follows `files`. It gives `None` if the changes come to nothing.
    /// `keeps_rows` says that the table's rows stay the same.
    pub async fn write(
        committer: &'a Committer,
        (table, files): (&'a Table, &Files),
        Changes { mut added, removed }: Changes,
        keeps_rows: bool,
    ) -> Result<Option<Self>> {
        added.retain(|file| !removed.contains(&file.path));
        let (gone, kept): (Vec<_>, Vec<_>) =
            files.entries().map(|it| &it.file).partition(|it| removed.contains(&it.path));
        let operation = match added.iter().filter(|file| file.content == Content::Data).count() {
            _ if added.is_empty() && gone.is_empty() => return Ok(None),
            _ if keeps_rows => "replace",
            0 => "delete",
            count if count == added.len() && gone.is_empty() => "append",
            _ => "overwrite",
        };
        let mut summary = summary(&Vec::from_iter(&added), &gone, &kept);
        summary.extend([("operation".to_owned(), operation.to_owned()), (SINK.to_owned(), committer.label())]);
        let metadata = &table.metadata;
        let snapshot = Snapshot {
            snapshot_id: fastrand::i64(1..),
            parent_snapshot_id: metadata.current_snapshot_id,
            sequence_number: metadata.last_sequence_number + 1,
            timestamp_ms: now_ms().max(metadata.last_updated_ms),
            manifest_list: committer.names.manifest_list(metadata),
            summary,
            schema_id: Some(metadata.current_schema_id),
            other: Default::default(),
        };
        let deletes = added.iter().filter(|file| file.content != Content::Data).map(|file| file.path.clone());
        let written = deletes.chain([snapshot.manifest_list.clone()]).collect();
        let mut draft = Self { committer, table, snapshot, manifests: Vec::new(), written };

        // A manifest holds one kind of file, and one spec.
        let mut kinds = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
        for file in added {
            kinds.entry((file.content != Content::Data, file.spec_id)).or_default().0.push(file);
        }
        for listed in files.manifests.iter().filter(|listed| !listed.entries.is_empty()) {
            kinds.entry((listed.manifest.is_deletes, listed.manifest.spec_id)).or_default().1.push(listed);
        }
        for (added, existing) in kinds.into_values() {
            draft.write_kind(added, existing, &removed).await?;
        }
        let list = manifest::encode_list(&draft.snapshot, &draft.manifests)?;
        table.storage.put(&draft.snapshot.manifest_list, list).await?;
        Ok(Some(draft))
    }

    async fn write_kind(
        &mut self,
        added: Vec<DataFile>,
        existing: Vec<&Listed>,
        removed: &HashSet<String>,
    ) -> Result<()> {
        let loses_files = |listed: &&Listed| listed.entries.iter().any(|entry| removed.contains(&entry.file.path));
        let (mut rewritten, mut others): (Vec<_>, Vec<_>) = existing.into_iter().partition(loses_files);
        let mut count = added.len() + rewritten.iter().map(|listed| listed.entries.len()).sum::<usize>();
        others.sort_by_key(|listed| listed.entries.len());
        for listed in others {
            let own = listed.entries.len();
            if count > 0 && own <= SMALL_ENTRIES.max(2 * count) && count + own <= MANIFEST_ENTRIES {
                count += own;
                rewritten.push(listed);
            } else {
                self.manifests.push(listed.manifest.clone());
            }
        }

        let Snapshot { snapshot_id, sequence_number, .. } = self.snapshot;
        let file_sequence_number = Some(sequence_number);
        let new = |file| Entry { status: Status::Added, snapshot_id, sequence_number, file_sequence_number, file };
        let mut entries = Vec::from_iter(added.into_iter().map(new));
        for listed in rewritten {
            let live = scan::entries(self.table, &listed.manifest).await?.into_iter();
            entries.extend(live.filter(|entry| entry.status != Status::Deleted).map(|entry| {
                match removed.contains(&entry.file.path) {
                    true => Entry { status: Status::Deleted, snapshot_id, ..entry },
                    false => Entry { status: Status::Existing, ..entry },
                }
            }));
            let full = entries.len() - entries.len() % MANIFEST_ENTRIES;
            self.write_manifests(entries.drain(..full).collect()).await?;
        }
        self.write_manifests(entries).await
    }

    async fn write_manifests(&mut self, mut entries: Vec<Entry>) -> Result<()> {
        // A reader's threads finish together if they get to the small files last.
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.file.size_bytes));
        for entries in entries.chunks(MANIFEST_ENTRIES) {
            let path = self.committer.names.manifest(&self.table.metadata);
            let (manifest, bytes) = manifest::encode(&path, entries, &self.snapshot, &self.table.metadata)?;
            self.table.storage.put(&path, bytes).await?;
            self.manifests.push(manifest);
            self.written.push(path);
        }
        Ok(())
    }

    /// Makes it the current snapshot, and sets these properties with it. It gives `None` if another commit came first.
    pub async fn commit(self, properties: Properties) -> Result<Option<Table>> {
        let retention = self.table.metadata.refs.get(MAIN).map(|main| main.other.clone()).unwrap_or_default();
        let reference =
            Reference { snapshot_id: self.snapshot.snapshot_id, kind: "branch".to_owned(), other: retention };
        let mut updates = vec![
            Update::AddSnapshot { snapshot: Arc::new(self.snapshot) },
            Update::SetSnapshotRef { ref_name: MAIN.to_owned(), reference },
        ];
        updates.extend((!properties.is_empty()).then_some(Update::SetProperties { updates: properties }));
        let committed = self.committer.catalog.commit(self.table, &updates).await?;
        for path in self.written.iter().filter(|_| committed.is_none()) {
            self.table.storage.delete(path).await?;
        }
        Ok(committed)
    }
}

/// The counts that engines show as a table's history, and use to plan.
fn summary(added: &[&DataFile], removed: &[&DataFile], kept: &[&DataFile]) -> Properties {
    type Count = fn(&DataFile) -> i64;
    fn rows(file: &DataFile, content: Content) -> i64 {
        if file.content == content { file.record_count } else { 0 }
    }
    let counts: [(&str, &str, Count); 6] = [
        ("data-files", "deleted", |file| i64::from(file.content == Content::Data)),
        ("records", "deleted", |file| rows(file, Content::Data)),
        ("delete-files", "removed", |file| i64::from(file.content != Content::Data)),
        ("position-deletes", "removed", |file| rows(file, Content::PositionDeletes)),
        ("equality-deletes", "removed", |file| rows(file, Content::EqualityDeletes)),
        ("files-size", "removed", |file| file.size_bytes),
    ];
    let mut summary = Properties::new();
    for (what, word, count) in counts {
        let [added, removed, kept] =
            [added, removed, kept].map(|files| files.iter().copied().map(count).fold(0, i64::saturating_add));
        let changed = [("added", added), (word, removed)].into_iter().filter(|(_, number)| *number > 0);
        let all = changed.chain([("total", kept.saturating_add(added))]);
        summary.extend(all.map(|(word, number)| (format!("{word}-{what}"), number.to_string())));
    }
    summary
}
