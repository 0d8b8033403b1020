//! A file as it was when it was listed.

use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::object::Object;
use super::position::Stamp;
use super::stream::Packing;

#[derive(Clone)]
pub(super) enum Place {
    Path(PathBuf),
    /// It has lost its name, and is reached by a handle that was kept.
    Handle(Arc<File>),
    Object(Object),
}

#[derive(Clone)]
pub(super) struct Listed {
    /// Its path as the user would write it in the pipeline file.
    pub name: Arc<str>,
    pub place: Place,
    pub size_bytes: u64,
    pub stamp: Stamp,
    /// It is not selected, and counts only as what rotation made of a file that is.
    pub is_aside: bool,
    /// When it was last written or renamed. An object counts as ancient, since it appears whole.
    changed: SystemTime,
}

impl Listed {
    pub fn local(name: Arc<str>, place: Place, metadata: &Metadata) -> Self {
        let changed = UNIX_EPOCH + Duration::from_secs(metadata.ctime().max(0) as u64);
        Self { name, place, size_bytes: metadata.len(), stamp: Stamp::of(metadata), is_aside: false, changed }
    }

    pub fn remote(object: Object) -> Self {
        let (name, size_bytes, stamp) =
            (object.entry.url.clone(), object.entry.size_bytes, Stamp::of_object(&object.entry));
        Self { name, place: Place::Object(object), size_bytes, stamp, is_aside: false, changed: UNIX_EPOCH }
    }

    pub fn packing(&self) -> Option<Packing> {
        Packing::of(&*self.name)
    }

    pub fn is_remote(&self) -> bool {
        matches!(self.place, Place::Object(_))
    }

    /// How long it has been left alone.
    pub fn age(&self) -> Duration {
        self.changed.elapsed().unwrap_or_default()
    }

    pub fn stems(&self) -> impl Iterator<Item = &str> {
        stems(&self.name)
    }
}

/// The names that rotation may have made this one from: `a.log` for `a.log.1`, `a.log-0314` and `a.log.gz`.
pub(super) fn stems(name: &str) -> impl Iterator<Item = &str> {
    let start = folder_of(name).len();
    name.match_indices(['.', '-', '_']).filter(move |(at, _)| *at > start).map(|(at, _)| &name[..at])
}

/// All of a name up to and with its last slash.
pub(super) fn folder_of(name: &str) -> &str {
    &name[..name.rfind('/').map_or(0, |slash| slash + 1)]
}

/// The index of the file of this name, among files that are sorted by name.
pub(super) fn find(files: &[Listed], name: &str) -> Option<usize> {
    files.binary_search_by(|file| (*file.name).cmp(name)).ok()
}
