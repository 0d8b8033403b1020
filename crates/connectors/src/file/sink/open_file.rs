//! A file of a folder that is still being written, under a hidden name.

use std::path::{Path, PathBuf};

use bytes::Bytes;
use tailrace_core::format::{FileSoFar, FileWriting};
use tailrace_core::{Context, Error, Result};
use tokio::time::Instant;

use super::disk::Disk;
use super::spill::Spilled;
use super::waiting::Waiting;

/// Records are collected up to this size, so that a batch spread over many partitions is not as many system calls.
const BUFFER_BYTES: usize = 64 * 1024;

/// Gives unfinished files their hidden names, which tell this sink's from those of any other in the folder.
#[derive(Default)]
pub(super) struct Staging {
    suffix: String,
}

impl Staging {
    pub(super) fn new(cx: &Context) -> Self {
        let owner = xxhash_rust::xxh3::xxh3_64(format!("{}/{}", cx.state_id, cx.operator).as_bytes());
        Self { suffix: format!(".{owner:016x}.tmp") }
    }

    /// Where the file that will be `visible` lies until then.
    pub(super) fn path(&self, visible: &Path) -> PathBuf {
        let name = visible.file_name().unwrap_or_default().to_string_lossy();
        visible.with_file_name(format!(".{name}{}", self.suffix))
    }

    /// The name that a file will have, if it is an unfinished one of this sink.
    pub(super) fn visible_name<'a>(&self, name: &'a str) -> Option<&'a str> {
        name.strip_prefix('.')?.strip_suffix(&self.suffix)
    }
}

/// A format of records uses `buffer`. A format of groups uses `waiting`, `notes` and `spilled`.
pub(super) struct OpenFile {
    pub id: u64,
    /// The path that it will have once visible.
    pub path: String,
    pub staged: PathBuf,
    /// How much of it is on disk.
    pub written_bytes: u64,
    pub first_row: Instant,
    pub last_row: Instant,
    buffer: Vec<u8>,
    pub waiting: Waiting,
    pub notes: Vec<Bytes>,
    notes_bytes: usize,
    pub spilled: Spilled,
}

impl OpenFile {
    pub(super) fn new(id: u64, path: String, staged: PathBuf) -> Self {
        let now = Instant::now();
        Self {
            id,
            path,
            staged,
            written_bytes: 0,
            first_row: now,
            last_row: now,
            buffer: Vec::new(),
            waiting: Waiting::default(),
            notes: Vec::new(),
            notes_bytes: 0,
            spilled: Spilled::default(),
        }
    }

    /// Its length, less the rows that are not yet encoded.
    pub(super) fn size_bytes(&self) -> u64 {
        self.written_bytes + self.buffer.len() as u64
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.buffer.capacity() + self.waiting.memory_bytes() + self.notes_bytes
    }

    /// The memory that only finishing the file can free.
    pub(super) fn notes_bytes(&self) -> usize {
        self.notes_bytes
    }

    pub(super) fn push_bytes(&mut self, disk: &mut Disk, bytes: &[u8]) -> Result<()> {
        if self.buffer.len() + bytes.len() > BUFFER_BYTES {
            self.write_buffer(disk)?;
        }
        if bytes.len() > BUFFER_BYTES {
            return self.write(disk, bytes);
        }
        self.buffer.extend_from_slice(bytes);
        Ok(())
    }

    pub(super) fn write_buffer(&mut self, disk: &mut Disk) -> Result<()> {
        let buffer = std::mem::take(&mut self.buffer);
        self.write(disk, &buffer)
    }

    /// Writes all that waits in memory, be it records or a group of rows.
    pub(super) fn drain(&mut self, disk: &mut Disk, writing: Option<&dyn FileWriting>) -> Result<()> {
        let Some(writing) = writing.filter(|_| self.waiting.rows() > 0) else { return self.write_buffer(disk) };
        let rows = std::mem::take(&mut self.waiting);
        let group = writing.group(self.so_far(), rows.batches()).map_err(|error| error.context(&self.path))?;
        self.write(disk, &group.bytes)?;
        self.notes_bytes += group.note.len();
        self.notes.push(group.note);
        self.spilled.forget_rows();
        Ok(())
    }

    /// Makes the file whole, and gives the path that it should get.
    pub(super) fn finish(mut self, disk: &mut Disk, writing: Option<&dyn FileWriting>) -> Result<String> {
        self.drain(disk, writing)?;
        if let Some(writing) = writing {
            let ending = writing.ending(self.so_far()).map_err(|error| error.context(&self.path))?;
            self.write(disk, &ending)?;
        }
        if !disk.is_intact(&self.staged, self.written_bytes)? {
            return Err(lost(&self.staged));
        }
        disk.release(&self.staged);
        Ok(self.path)
    }

    fn so_far(&self) -> FileSoFar<'_> {
        FileSoFar::new(self.written_bytes, &self.notes)
    }

    fn write(&mut self, disk: &mut Disk, bytes: &[u8]) -> Result<()> {
        if !bytes.is_empty() {
            disk.append(&self.staged, self.written_bytes, bytes)?;
            self.written_bytes += bytes.len() as u64;
        }
        Ok(())
    }
}

/// The error for an unfinished file that is not as it was left.
pub(super) fn lost(staged: &Path) -> Error {
    Error::fatal(format_args!(
        "the unfinished file {} was deleted or changed: put it back, or run with `--fresh` to write every row again",
        staged.display()
    ))
}
