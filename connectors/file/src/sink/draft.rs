//! The next version of a file that is replaced as a whole. It is written beside that file, under a hidden name.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use tailrace_core::format::{FileSoFar, FileWriting};
use tailrace_core::{Batch, Result};

use super::disk::{self, Disk};
use super::waiting::Waiting;

const SUFFIX: &str = ".tmp";
const TOKEN_DIGITS: usize = 16;

/// How rows become a file's bytes.
#[derive(Clone)]
pub(super) enum Encoding {
    /// The workers encode the records, which follow this header.
    Records(Bytes),
    Groups(Arc<dyn FileWriting>, SchemaRef),
}

pub(super) struct Draft {
    /// Sets its name apart from those of other drafts, also of a run that was frozen.
    pub token: u64,
    pub path: PathBuf,
    pub size_bytes: u64,
    encoding: Encoding,
    waiting: Waiting,
    notes: Vec<Bytes>,
}

impl Draft {
    pub(super) fn begin(disk: &mut Disk, target: &Path, encoding: Encoding) -> Result<Self> {
        let (token, waiting, notes) = (fastrand::u64(..), Waiting::default(), Vec::new());
        let mut draft = Self { token, path: path(target, token), size_bytes: 0, encoding, waiting, notes };
        disk.cut_back(&draft.path, 0)?;
        disk::copy_permissions(target, &draft.path)?;
        if let Encoding::Records(header) = draft.encoding.clone() {
            draft.append(disk, &header)?;
        }
        Ok(draft)
    }

    pub(super) fn write(&mut self, disk: &mut Disk, batch: &Batch) -> Result<()> {
        let Encoding::Groups(writing, _) = self.encoding.clone() else {
            return self.append(disk, batch.encoded().bytes());
        };
        let (rows, mut start) = (batch.rows(), 0);
        for (row, error) in writing.refused(rows)? {
            batch.reject(row, error);
            self.waiting.push(rows.slice(start, row - start))?;
            start = row + 1;
        }
        self.waiting.push(rows.slice(start, rows.num_rows() - start))?;
        if self.waiting.rows() >= writing.group_rows()
            || self.waiting.memory_bytes() as u64 >= super::default_memory().0
        {
            self.write_group(disk, &*writing)?;
        }
        Ok(())
    }

    pub(super) fn finish(&mut self, disk: &mut Disk) -> Result<()> {
        let Encoding::Groups(writing, schema) = self.encoding.clone() else { return Ok(()) };
        if self.waiting.rows() > 0 || self.notes.is_empty() {
            // A file of no rows still tells its columns.
            self.waiting.push(RecordBatch::new_empty(schema))?;
            self.write_group(disk, &*writing)?;
        }
        self.append(disk, &writing.ending(FileSoFar::new(self.size_bytes, &self.notes))?)
    }

    fn write_group(&mut self, disk: &mut Disk, writing: &dyn FileWriting) -> Result<()> {
        let rows = std::mem::take(&mut self.waiting);
        let group = writing.group(FileSoFar::new(self.size_bytes, &self.notes), rows.batches())?;
        self.notes.push(group.note);
        self.append(disk, &group.bytes)
    }

    fn append(&mut self, disk: &mut Disk, bytes: &[u8]) -> Result<()> {
        disk.append(&self.path, self.size_bytes, bytes)?;
        self.size_bytes += bytes.len() as u64;
        Ok(())
    }
}

/// Where a draft of `target` is.
pub(super) fn path(target: &Path, token: u64) -> PathBuf {
    target.with_file_name(format!("{}{token:0TOKEN_DIGITS$x}{SUFFIX}", prefix(target)))
}

/// Deletes all drafts of `target`.
pub(super) fn sweep(target: &Path) -> Result<()> {
    let prefix = prefix(target);
    let is_token = |text: &str| text.len() == TOKEN_DIGITS && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_draft = |name: &str| name.strip_prefix(&prefix).and_then(|it| it.strip_suffix(SUFFIX)).is_some_and(is_token);
    disk::sweep_beside(target, &is_draft)
}

fn prefix(target: &Path) -> String {
    format!(".{}.", target.file_name().unwrap_or_default().to_string_lossy())
}
