//! One file, appended to at once and cut back to the last commit after a crash.
//!
//! Nothing is written before the run's empty first epoch has claimed the file. So a file with bytes in it and no saved
//! state is someone else's.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use serde_json::Value;
use tailrace_core::{Batch, Context, Cut, Error, Result, Saved, Sink};

use super::disk::{self, Disk};
use super::file_layout::FileLayout;
use super::state::{FileState, State};

pub(super) struct SingleFile {
    base: PathBuf,
    path: PathBuf,
    layout: FileLayout,
    fresh: bool,
    state: FileState,
    disk: Disk,
}

impl SingleFile {
    pub(super) fn new(base: PathBuf, path: String, layout: FileLayout) -> Self {
        let columns = layout.columns.clone();
        Self {
            path: base.join(&path),
            base,
            fresh: false,
            state: FileState { path, size_bytes: 0, fingerprint: 0, layout: layout.checksum, columns, closed: false },
            layout,
            disk: Disk::new(1),
        }
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let header: &[u8] = if self.state.size_bytes == 0 { &self.layout.header } else { &[] };
        for bytes in [header, bytes] {
            self.disk.append(&self.path, self.state.size_bytes, bytes)?;
            self.state.size_bytes += bytes.len() as u64;
        }
        Ok(())
    }

    /// The size of the file's committed part, and the files that earlier runs wrote in its place.
    fn committed(&self, saved: &[Value]) -> Result<(u64, Vec<FileState>)> {
        let (mut committed, mut former) = (None, Vec::new());
        for state in State::read(saved)? {
            match state {
                State::File(file) if self.base.join(&file.path) == self.path => committed = Some(file),
                State::File(file) if change(&self.path, &file)?.is_none() && is_gone(&self.base, &file)? => {
                    committed = Some(file);
                }
                State::File(file) => former.push(file),
                State::Folder(folder) => folder.check_is_done()?,
                State::Result(_) => {}
            }
        }
        let Some(file) = committed else {
            if disk::size(&self.path)?.unwrap_or(0) > 0 && !self.fresh {
                return Err(self.refuse("exists, and this pipeline did not write it"));
            }
            return Ok((0, former));
        };
        if let Some(why) = change(&self.path, &file)? {
            return Err(self.refuse(why));
        }
        if let Some(objection) = self.layout.objection(&file).filter(|_| file.size_bytes > 0) {
            return Err(Error::fatal(format_args!("{} {objection}", self.path.display())));
        }
        Ok((file.size_bytes, former))
    }

    fn refuse(&self, why: &str) -> Error {
        let path = self.path.display();
        Error::fatal(format_args!("{path} {why}: choose another `path`, or run with `--fresh` to write it anew"))
    }
}

#[async_trait]
impl Sink for SingleFile {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        self.fresh = cx.fresh;
        Ok(())
    }

    async fn check(&mut self, cx: &Context, _epoch: Option<u64>, saved: &[Value]) -> Result<()> {
        self.fresh = cx.fresh;
        self.committed(saved).and_then(|_| disk::check_writable(&self.path))
    }

    async fn recover(&mut self, _epoch: u64, saved: &[Value]) -> Result<()> {
        let (size_bytes, former) = self.committed(saved)?;
        former.iter().try_for_each(|file| leave(&mut self.disk, &self.base, file))?;
        self.state.size_bytes = size_bytes;
        self.disk.cut_back(&self.path, self.state.size_bytes)
    }

    async fn write(&mut self, batch: &Batch) -> Result<()> {
        self.append(batch.encoded().bytes())
    }

    async fn prepare(&mut self, cut: Cut) -> Result<Saved> {
        if cut.last {
            // A result of no rows still has its header.
            self.append(&[])?;
            self.state.closed = true;
        }
        if !self.disk.is_intact(&self.path, self.state.size_bytes)? {
            return Err(self.refuse("was changed by another program while it was being written"));
        }
        self.state.fingerprint = disk::fingerprint(&self.path, self.state.size_bytes)?;
        Ok(Saved::new(&State::File(self.state.clone()))?.after(self.disk.sync()))
    }

    async fn close(&mut self) {
        self.disk.release(&self.path);
    }
}

/// Takes the uncommitted rows out of a file that the pipeline no longer writes, since they will go to the new path.
pub(super) fn leave(disk: &mut Disk, base: &Path, file: &FileState) -> Result<()> {
    let path = base.join(&file.path);
    if disk::size(&path)? > Some(file.size_bytes) && change(&path, file)?.is_none() {
        disk.cut_back(&path, file.size_bytes)?;
        disk.release(&path);
    }
    Ok(())
}

/// Whether a file with committed rows is no longer where it was written, as when it was renamed along with `path`.
fn is_gone(base: &Path, file: &FileState) -> Result<bool> {
    Ok(file.size_bytes > 0 && disk::size(&base.join(&file.path))?.is_none())
}

/// What has happened to the committed part of a file, if anything.
fn change(path: &Path, file: &FileState) -> Result<Option<&'static str>> {
    Ok(match disk::size(path)? {
        None if file.size_bytes == 0 => None,
        None => Some("is gone, with the rows that earlier runs wrote to it"),
        Some(size) if size < file.size_bytes => Some("was shortened since this pipeline wrote it"),
        Some(_) if disk::fingerprint(path, file.size_bytes)? != file.fingerprint => {
            Some("was replaced since this pipeline wrote it")
        }
        Some(size) if size > file.size_bytes && file.closed => Some("was added to since this pipeline wrote it"),
        Some(_) => None,
    })
}
