//! What an instance saves in a snapshot. Paths are as the pipeline wrote them, so a project's folder can be moved.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tailrace_core::{Error, Result};

use super::stage::Sent;

/// The tag holds the version: a change of layout adds a variant.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum State {
    #[serde(rename = "file.v1")]
    File(FileState),
    #[serde(rename = "folder.v1")]
    Folder(FolderState),
    #[serde(rename = "result.v1")]
    Result(ResultState),
}

impl State {
    pub(super) fn read(saved: &[Value]) -> Result<Vec<Self>> {
        let states = saved.iter().filter(|value| !value.is_null()).map(Self::deserialize);
        states.collect::<Result<_, _>>().map_err(|error| {
            Error::fatal(format_args!(
                "its state is from another type of sink or a later release ({error}): drop it with `--reset`"
            ))
        })
    }
}

/// The committed part of a single file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct FileState {
    pub path: String,
    pub size_bytes: u64,
    /// A checksum of both ends of that part.
    pub fingerprint: u32,
    /// A checksum of the format's extension and header.
    pub layout: u32,
    /// The names of its columns, if each has its place in a row. Older states lack them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<String>,
    /// The run ended well, so anything past `size_bytes` is someone else's.
    pub closed: bool,
}

/// A single file that holds a result.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct ResultState {
    pub path: String,
    /// What it holds before the commit.
    pub shown: Option<Content>,
    /// The draft that the commit puts in its place.
    pub next: Option<NextResult>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct NextResult {
    pub token: u64,
    pub content: Content,
}

/// Tells a file that the pipeline wrote from any other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Content {
    pub size_bytes: u64,
    /// A checksum of both ends.
    pub fingerprint: u32,
}

/// One instance's files that are not yet visible.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct FolderState {
    pub root: String,
    pub open: Vec<OpenState>,
    /// Whole files, which the commit makes visible.
    pub finished: Vec<String>,
    /// The state files that hold the open files' notes, waiting rows and held bytes, oldest first.
    pub segments: Vec<String>,
    /// In a bucket, what has been sent of each of those files, by path.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub uploads: BTreeMap<String, Sent>,
}

impl FolderState {
    /// For a sink that now writes where it cannot finish these files.
    pub(super) fn check_is_done(&self) -> Result<()> {
        if self.open.is_empty() && self.finished.is_empty() {
            return Ok(());
        }
        Err(Error::fatal(format_args!(
            "{} has unfinished files: run once more with that `path`, or give them up with `--reset`",
            self.root
        )))
    }
}

/// The durable part of an unfinished file.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct OpenState {
    /// Its number in the segments.
    pub id: u64,
    /// The path that it will have once visible.
    pub path: String,
    pub size_bytes: u64,
    /// How many groups that part holds, if its format has groups.
    pub groups: Option<u64>,
}
