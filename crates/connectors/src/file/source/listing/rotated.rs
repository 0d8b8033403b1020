//! Files that rotation has taken out of the selection, as `a.log.1` is out of `a.log`.

use std::collections::{BTreeMap, HashSet};
use std::fs;

use super::Selection;
use crate::file::source::listed::{Listed, Place};
use crate::file::source::recognition::Stray;

impl Selection {
    /// The local file of this name, as one that is not selected.
    pub fn aside(&self, name: &str) -> Option<Listed> {
        let path = self.folder.join(name);
        let metadata = fs::metadata(&path).ok().filter(|metadata| metadata.is_file() && !self.is_excluded(name))?;
        let mut file = Listed::local(name.into(), Place::Path(path), &metadata);
        file.is_aside = true;
        Some(file)
    }

    /// The files beside those of the `strays` that rotation may have made of them, selected or not.
    pub fn neighbours(&self, strays: &[Stray<'_>]) -> Vec<Listed> {
        let mut by_folder = BTreeMap::<_, (HashSet<_>, HashSet<_>)>::new();
        let stem = |name: &str| name.split('.').next().unwrap_or_default().to_owned();
        for stray in strays.iter().filter(|_| self.bucket.is_none()) {
            let (folder, name) = stray.name.split_at(stray.name.rfind('/').map_or(0, |slash| slash + 1));
            let (stems, files) = by_folder.entry(folder).or_default();
            stems.insert(stem(name));
            files.insert(stray.position.stamp.file);
        }
        let mut neighbours = Vec::new();
        for (folder, (stems, files)) in by_folder {
            let entries = fs::read_dir(self.folder.join(folder)).into_iter().flatten().flatten();
            for name in entries.filter_map(|entry| entry.file_name().into_string().ok()) {
                let is_kin = |file: &Listed| {
                    files.contains(&file.stamp.file)
                        || name.match_indices(['.', '-', '_']).any(|(at, _)| at > 0 && stems.contains(&name[..at]))
                };
                neighbours.extend(self.aside(&format!("{folder}{name}")).filter(is_kin));
            }
        }
        neighbours
    }
}
