//! What a URL in a table's metadata leads to. As in Hadoop, nothing in such a URL is escaped.

use std::fmt;
use std::path::{Path, PathBuf};

use tailrace_core::{Error, Result};
use tailrace_file::plain_path;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    /// An absolute path.
    Disk(PathBuf),
    /// It starts with `s3://`.
    Bucket(String),
}

impl Location {
    pub fn parse(url: &str) -> Result<Self> {
        if let Some(rest) = ["s3://", "s3a://", "s3n://"].iter().find_map(|scheme| url.strip_prefix(scheme)) {
            return Ok(Self::Bucket(format!("s3://{rest}")));
        }
        let path = ["file://localhost", "file://", "file:"].iter().find_map(|scheme| url.strip_prefix(scheme));
        match path.unwrap_or(url) {
            path if path.starts_with('/') => Ok(Self::Disk(path.into())),
            _ => Err(Error::fatal(format_args!(
                "{url} cannot be reached: a table's files must have absolute paths on this machine, or be at `s3://`"
            ))),
        }
    }

    /// As [`parse`](Self::parse), for what a user wrote: a path may be relative to `folder`.
    pub fn resolve(folder: &Path, path: &str) -> Result<Self> {
        if !path.contains("://") && !path.starts_with("file:") {
            return Ok(Self::Disk(plain_path(&std::path::absolute(Path::new(".").join(folder).join(path))?)));
        }
        Ok(match Self::parse(path)? {
            Self::Disk(path) => Self::Disk(plain_path(&path)),
            Self::Bucket(url) => Self::Bucket(url.trim_end_matches('/').to_owned()),
        })
    }

    /// Whether two URLs lead to the same place, however they are spelled.
    pub fn is_same(one: &str, other: &str) -> bool {
        match (Self::parse(one), Self::parse(other)) {
            (Ok(Self::Bucket(one)), Ok(Self::Bucket(other))) => Path::new(&one) == Path::new(&other),
            (Ok(Self::Disk(one)), Ok(Self::Disk(other))) => {
                one == other || one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
            }
            _ => false,
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Disk(path) => path.display().fmt(f),
            Self::Bucket(url) => url.fmt(f),
        }
    }
}

/// The rest of `url`, if it is in `folder`.
pub(super) fn within(folder: &str, url: &str) -> Option<String> {
    let spelled = |url: &str| Location::parse(url).map_or_else(|_| url.to_owned(), |location| location.to_string());
    Some(spelled(url).strip_prefix(spelled(folder).trim_end_matches('/'))?.strip_prefix('/')?.to_owned())
}
