//! A folder's place as Hadoop spells it: a scheme, and then the path with nothing escaped.

use std::path::{Component, Path, PathBuf};

use percent_encoding::percent_decode_str;

use super::Folder;
use crate::bucket::SCHEME;

impl Folder {
    /// The folder as a metastore names it.
    pub fn location(&self) -> String {
        match self.root.strip_prefix(SCHEME) {
            // A bucket's root has no location without its slash.
            Some(rest) if rest.matches('/').count() == 1 => format!("s3a://{rest}"),
            Some(rest) => format!("s3a://{}", rest.trim_end_matches('/')),
            None => format!("file:{}", plain_path(&self.absolute).display()),
        }
    }

    /// Whether `location` is the folder's subfolder `partition`, however it is spelled.
    pub fn is_at(&self, partition: &str, location: &str) -> bool {
        if let Some(own) = self.root.strip_prefix(SCHEME) {
            let theirs = ["s3://", "s3a://", "s3n://"].iter().find_map(|scheme| location.strip_prefix(scheme));
            return theirs.is_some_and(|theirs| Path::new(theirs) == Path::new(own).join(partition));
        }
        let path = location.strip_prefix("file://localhost").or(location.strip_prefix("file:"));
        path.is_some_and(|path| is_same(Path::new(path), &self.absolute.join(partition)))
    }

    /// The subfolder and the values of the partition that holds a published file, if that is in this folder and
    /// partitioned by `keys`.
    pub fn partition_of(&self, file: &str, keys: &[String]) -> Option<(String, Vec<String>)> {
        let mut names = file.rsplit('/').skip(1).take(keys.len()).collect::<Vec<_>>();
        names.reverse();
        let unescaped = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let values = names.iter().zip(keys).map(|(name, key)| {
            name.split_once('=').filter(|(column, _)| unescaped(*column) == *key).map(|(_, value)| unescaped(value))
        });
        let values = values.collect::<Option<Vec<_>>>().filter(|values| values.len() == keys.len())?;
        if self.is_in_bucket() {
            let root = Path::new(file).ancestors().nth(keys.len() + 1)?;
            return (root == self.absolute).then(|| (names.join("/"), values));
        }
        let file = self.base.join(file);
        let root = std::path::absolute(Path::new(".").join(file.ancestors().nth(keys.len() + 1)?)).ok()?;
        is_same(&root, &self.absolute).then(|| (names.join("/"), values))
    }
}

fn is_same(one: &Path, other: &Path) -> bool {
    plain_path(one) == plain_path(other)
        || one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}

/// `path` with no `..`, which other engines would resolve with no regard for links.
pub fn plain_path(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            plain = plain.canonicalize().unwrap_or(plain);
            plain.pop();
        } else {
            plain.push(component);
        }
    }
    plain
}
