//! The files of a snapshot, and which deletes apply to each.

use std::sync::Arc;

use tailrace_core::Result;

use crate::catalog::Table;
use crate::spec::manifest::{Entry, Manifest};
use crate::spec::metadata::Snapshot;

/// A data file, with the delete files that may take rows from it.
#[derive(Clone, Debug)]
pub struct FileTask {
    pub data: Arc<Entry>,
    pub deletes: Vec<Arc<Entry>>,
}

/// A manifest with its live entries. To save memory they have no metrics: `referenced_data_file` is set from their
/// bounds first.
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
}

impl Files {
    /// Reads the manifests of `snapshot`, but for those that `earlier` has.
    pub async fn load(table: &Table, snapshot: &Snapshot, earlier: &Files) -> Result<Self> {
        todo!()
    }

    /// Its data files and delete files.
    pub fn entries(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.manifests.iter().flat_map(|listed| listed.entries.iter())
    }

    /// A task for each data file. It takes time in proportion to the files and the deletes that apply.
    pub fn tasks(&self) -> Vec<FileTask> {
        todo!()
    }
}

/// The manifests of a snapshot.
pub async fn manifests(table: &Table, snapshot: &Snapshot) -> Result<Vec<Manifest>> {
    todo!()
}

/// All entries of a manifest, with their metrics.
pub async fn entries(table: &Table, manifest: &Manifest) -> Result<Vec<Entry>> {
    todo!()
}
