//! The files of a snapshot, and which deletes apply to each.

use std::collections::HashMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use tailrace_core::{Error, Result};

use crate::catalog::Table;
use crate::data::blocking::blocking;
use crate::spec::manifest::{self, Content, Entry, FILE_PATH_ID, Manifest, Metrics, Status};
use crate::spec::metadata::Snapshot;
use crate::spec::value::Partition;

const MANIFESTS_AT_ONCE: usize = 8;

/// A data file, with the delete files that may take rows from it.
#[derive(Clone, Debug)]
pub struct FileTask {
    pub data: Arc<Entry>,
    pub deletes: Vec<Arc<Entry>>,
}

/// A manifest with its live entries. To save memory they have no metrics, but for the bounds of the paths in position
/// deletes. `referenced_data_file` is set from those.
#[derive(Clone, Debug)]
pub struct Listed {
    pub manifest: Manifest,
    pub entries: Arc<[Arc<Entry>]>,
}

/// The live files of one snapshot. Clones are cheap enough.
#[derive(Clone, Debug, Default)]
pub struct Files {
    /// In the order of the manifest list.
    pub manifests: Vec<Listed>,
    /// The ids of the specs that divide no rows.
    unpartitioned: Vec<i32>,
}

impl Files {
    /// Reads the manifests of `snapshot`, but for those that `earlier` has.
    pub async fn load(table: &Table, snapshot: &Snapshot, earlier: &Files) -> Result<Self> {
        Self::of(table, manifests(table, snapshot).await?, earlier).await
    }

    /// The same for some of a snapshot's manifests.
    pub async fn of(table: &Table, manifests: Vec<Manifest>, earlier: &Files) -> Result<Self> {
        let known = HashMap::<_, _>::from_iter(earlier.manifests.iter().map(|it| (&it.manifest.path, &it.entries)));
        let loads = Vec::from_iter(manifests.into_iter().map(|manifest| {
            let known = known.get(&manifest.path).copied().cloned();
            async move {
                let entries = match known {
                    Some(entries) => entries,
                    None => entries(table, &manifest).await?.into_iter().filter_map(slim).collect(),
                };
                Ok::<_, Error>(Listed { manifest, entries })
            }
        }));
        let manifests = stream::iter(loads).buffered(MANIFESTS_AT_ONCE).try_collect().await?;
        let unpartitioned = table.metadata.partition_specs.iter().filter(|spec| spec.is_unpartitioned());
        Ok(Self { manifests, unpartitioned: unpartitioned.map(|spec| spec.spec_id).collect() })
    }

    /// Its data files and delete files.
    pub fn entries(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.manifests.iter().flat_map(|listed| listed.entries.iter())
    }

    /// A task for each data file, the oldest first. It takes time in proportion to the files and the deletes that
    /// apply.
    pub fn tasks(&self) -> Vec<FileTask> {
        let deletes = DeleteIndex::new(self);
        // A manifest list has its newest manifest first, and in format 1 nothing else tells a file's age.
        let entries = self.manifests.iter().rev().flat_map(|listed| listed.entries.iter());
        let data = entries.filter(|entry| entry.file.content == Content::Data);
        let mut tasks = Vec::from_iter(data.map(|data| FileTask { data: data.clone(), deletes: deletes.of(data) }));
        tasks.sort_by_key(|task| task.data.sequence_number);
        tasks
    }
}

fn slim(mut entry: Entry) -> Option<Arc<Entry>> {
    if entry.status == Status::Deleted {
        return None;
    }
    let file = &mut entry.file;
    file.referenced_data_file = file.only_target().map(str::to_owned);
    let is_kept = |(id, _): &(i32, Vec<u8>)| *id == FILE_PATH_ID && file.referenced_data_file.is_none();
    let kept = |bounds: &[(i32, Vec<u8>)]| bounds.iter().filter(|bound| is_kept(bound)).cloned().collect();
    let (lower_bounds, upper_bounds) = (kept(&file.metrics.lower_bounds), kept(&file.metrics.upper_bounds));
    file.metrics = Metrics { lower_bounds, upper_bounds, ..Metrics::default() };
    Some(Arc::new(entry))
}

/// A snapshot's delete files, by what they apply to. Each list has the newest first.
#[derive(Default)]
struct DeleteIndex<'a> {
    by_path: HashMap<&'a str, Vec<&'a Arc<Entry>>>,
    by_partition: HashMap<(i32, &'a Partition), Vec<&'a Arc<Entry>>>,
    /// Equality deletes with no partition.
    global: Vec<&'a Arc<Entry>>,
}

impl<'a> DeleteIndex<'a> {
    fn new(files: &'a Files) -> Self {
        let mut deletes = Vec::from_iter(files.entries().filter(|entry| entry.file.content != Content::Data));
        deletes.sort_by_key(|entry| std::cmp::Reverse(entry.sequence_number));
        let mut index = Self::default();
        for entry in deletes {
            let file = &entry.file;
            let list = match file.only_target() {
                Some(path) => index.by_path.entry(path).or_default(),
                None if file.content == Content::EqualityDeletes && files.unpartitioned.contains(&file.spec_id) => {
                    &mut index.global
                }
                None => index.by_partition.entry((file.spec_id, &file.partition)).or_default(),
            };
            list.push(entry);
        }
        index
    }

    fn of(&self, data: &'a Entry) -> Vec<Arc<Entry>> {
        let (path, partition) = (data.file.path.as_str(), (data.file.spec_id, &data.file.partition));
        let lists = [self.by_path.get(path), self.by_partition.get(&partition), Some(&self.global)];
        let is_not_older = |delete: &&&Arc<Entry>| delete.sequence_number >= data.sequence_number;
        let candidates = lists.into_iter().flatten().flat_map(|list| list.iter().take_while(is_not_older));
        let applies = |delete: &Entry| match (delete.file.content, delete.file.target_bounds()) {
            (Content::EqualityDeletes, _) => delete.sequence_number > data.sequence_number,
            (_, (lower, upper)) => {
                lower.is_none_or(|it| it <= path.as_bytes()) && upper.is_none_or(|it| path.as_bytes() <= it)
            }
        };
        let mut deletes = Vec::from_iter(candidates.filter(|delete| applies(delete)).map(|delete| Arc::clone(delete)));
        // A deletion vector holds all earlier position deletes of its file.
        if deletes.iter().any(|delete| delete.file.is_deletion_vector()) {
            deletes
                .retain(|delete| delete.file.is_deletion_vector() || delete.file.content != Content::PositionDeletes);
        }
        deletes
    }
}

/// The manifests of a snapshot.
pub async fn manifests(table: &Table, snapshot: &Snapshot) -> Result<Vec<Manifest>> {
    let (id, url) = (snapshot.snapshot_id, &snapshot.manifest_list);
    if snapshot.other.get("key-id").is_some_and(|key| !key.is_null()) {
        return Err(encrypted(url));
    } else if url.is_empty() {
        let paths = snapshot.other.get("manifests").and_then(|paths| paths.as_array());
        let listed = |path: &serde_json::Value| {
            Some(Manifest { path: path.as_str()?.to_owned(), added_snapshot_id: id, ..Manifest::default() })
        };
        let manifests = paths.and_then(|paths| paths.iter().map(listed).collect());
        return manifests.ok_or_else(|| Error::fatal(format_args!("the snapshot {id} has no manifest list")));
    }
    let bytes = table.storage.get(url).await?;
    let in_file = |error: Error| error.context(format_args!("the manifest list `{url}`"));
    let manifests = blocking(move || manifest::decode_list(&bytes)).await.map_err(in_file)?;
    // An Avro file that is cut off after its header looks whole.
    match snapshot.summary.get("added-data-files") {
        Some(count) if manifests.is_empty() && count != "0" => {
            Err(in_file(Error::fatal(format_args!("it is damaged: it is empty, and its snapshot adds {count} files"))))
        }
        _ => Ok(manifests),
    }
}

/// All entries of a manifest, with their metrics.
pub async fn entries(table: &Table, manifest: &Manifest) -> Result<Vec<Entry>> {
    if manifest.key_metadata.as_ref().is_some_and(|key| !key.is_empty()) {
        return Err(encrypted(&manifest.path));
    }
    let (bytes, line, metadata) = (table.storage.get(&manifest.path).await?, manifest.clone(), table.metadata.clone());
    let entries = blocking(move || manifest::decode(&bytes, &line, &metadata)).await;
    entries.map_err(|error| error.context(format_args!("the manifest `{}`", manifest.path)))
}

pub fn encrypted(url: &str) -> Error {
    Error::fatal(format_args!("`{url}` is encrypted, and tables with Iceberg's own encryption are not supported"))
}
