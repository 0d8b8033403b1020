//! Every call that the sink makes to the file system.
//!
//! Writes only reach the page cache. What they touched is remembered, and made durable together, off the worker's
//! thread, before the snapshot that depends on it.

use std::collections::BTreeSet;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use tailrace_core::host::write_back;
use tailrace_core::{Error, Result};

/// One instance's way to its files.
pub(super) struct Disk {
    /// Open files, the least recently used first.
    handles: IndexMap<PathBuf, File>,
    max_handles: usize,
    /// Files and folders that changed since the last [`sync`](Self::sync).
    dirty: BTreeSet<PathBuf>,
}

impl Disk {
    pub(super) fn new(max_handles: usize) -> Self {
        Self { handles: IndexMap::new(), max_handles, dirty: BTreeSet::new() }
    }

    /// Makes a folder and those above it.
    pub(super) fn make_folder(&mut self, folder: &Path) -> Result<()> {
        let missing = folder.ancestors().take_while(|above| !above.as_os_str().is_empty() && !above.exists());
        self.dirty.extend(missing.map(parent));
        fs::create_dir_all(folder).map_err(failed("create the folder", folder))
    }

    /// Cuts a file back to `size_bytes`, creating it and its folder if need be.
    pub(super) fn cut_back(&mut self, path: &Path, size_bytes: u64) -> Result<()> {
        let folder = parent(path);
        self.make_folder(&folder)?;
        self.dirty.insert(folder);
        self.handle(path, true)?.set_len(size_bytes).map_err(failed("write", path))
    }

    /// Appends to a file, which must be `size_bytes` long.
    pub(super) fn append(&mut self, path: &Path, size_bytes: u64, bytes: &[u8]) -> Result<()> {
        if size_bytes == 0 && !self.handles.contains_key(path) {
            self.cut_back(path, 0)?;
        }
        let mut file = self.handle(path, false)?;
        file.write_all(bytes).map_err(failed("write", path))?;
        write_back(file, size_bytes..size_bytes + bytes.len() as u64);
        Ok(())
    }

    /// Makes a new file of the first `size_bytes` of another. The system shares the blocks where it can.
    pub(super) fn copy(&mut self, from: &Path, to: &Path, size_bytes: u64) -> Result<()> {
        self.cut_back(to, 0)?;
        if size_bytes > 0 {
            let mut source = File::open(from).map_err(failed("read", from))?.take(size_bytes);
            let copied = File::options().write(true).open(to).and_then(|mut to| io::copy(&mut source, &mut to));
            copied.map_err(failed("write", to))?;
        }
        Ok(())
    }

    fn handle(&mut self, path: &Path, create: bool) -> Result<&File> {
        if !self.dirty.contains(path) {
            self.dirty.insert(path.to_owned());
        }
        if let Some(index) = self.handles.get_index_of(path) {
            self.handles.move_index(index, self.handles.len() - 1);
        } else {
            if self.handles.len() >= self.max_handles {
                self.handles.shift_remove_index(0);
            }
            let file = File::options().append(true).create(create).open(path).map_err(failed("write", path))?;
            self.handles.insert(path.to_owned(), file);
        }
        Ok(&self.handles[self.handles.len() - 1])
    }

    /// Whether `path` is `size_bytes` long, and is still the file that was written.
    pub(super) fn is_intact(&self, path: &Path, size_bytes: u64) -> Result<bool> {
        let Some(found) = metadata(path)? else { return Ok(false) };
        let held = self.handles.get(path).map(File::metadata).transpose().map_err(failed("read", path))?;
        Ok(found.len() == size_bytes && held.is_none_or(|held| (held.dev(), held.ino()) == (found.dev(), found.ino())))
    }

    /// Closes a file that takes no more bytes.
    pub(super) fn release(&mut self, path: &Path) {
        self.handles.shift_remove(path);
    }

    /// Renames a file within its folder. False if there is no such file.
    pub(super) fn rename(&mut self, from: &Path, to: &Path) -> Result<bool> {
        match fs::rename(from, to) {
            Ok(()) => {
                self.dirty.insert(parent(to));
                Ok(true)
            }
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            Err(error) => Err(failed("rename", from)(error)),
        }
    }

    /// The work that makes every change so far durable.
    pub(super) fn sync(&mut self) -> impl Future<Output = Result<()>> + Send + use<> {
        let dirty = std::mem::take(&mut self.dirty);
        async move {
            if dirty.is_empty() {
                return Ok(());
            }
            let sync = |path: &PathBuf| match File::open(path) {
                // Readers may take visible files away, folder and all. A file's loss is found where its size is known.
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
                opened => opened.and_then(|file| file.sync_all()).map_err(failed("write", path)),
            };
            tokio::task::spawn_blocking(move || dirty.iter().try_for_each(sync)).await.map_err(Error::fatal)?
        }
    }
}

/// The length of a file, if there is one.
pub(super) fn size(path: &Path) -> Result<Option<u64>> {
    match metadata(path)? {
        Some(found) if found.is_dir() => {
            Err(Error::fatal(format_args!("{} is a folder: end `path` with `/` to write into it", path.display())))
        }
        Some(found) if !found.is_file() => Err(Error::fatal(format_args!(
            "{} is not a regular file: for a pipe or a terminal, use the `stdout` sink",
            path.display()
        ))),
        found => Ok(found.map(|found| found.len())),
    }
}

/// A checksum of both ends of a file's first `size_bytes`.
pub(super) fn fingerprint(path: &Path, size_bytes: u64) -> Result<u32> {
    let end_bytes = size_bytes.min(4096);
    let mut ends = vec![0; 2 * end_bytes as usize];
    let (head, tail) = ends.split_at_mut(end_bytes as usize);
    File::open(path)
        .and_then(|file| file.read_exact_at(head, 0).and_then(|()| file.read_exact_at(tail, size_bytes - end_bytes)))
        .map_err(failed("read", path))?;
    Ok(crc32fast::hash(&ends))
}

/// Deletes the files of `folder` and its partitions whose names are `unwanted`.
pub(super) fn sweep(folder: &Path, unwanted: &impl Fn(&str) -> bool) -> Result<()> {
    sweep_folder(folder, unwanted, true)
}

/// Deletes the files in the folder of `path` whose names are `unwanted`.
pub(super) fn sweep_beside(path: &Path, unwanted: &impl Fn(&str) -> bool) -> Result<()> {
    sweep_folder(&parent(path), unwanted, false)
}

fn sweep_folder(folder: &Path, unwanted: &impl Fn(&str) -> bool, has_partitions: bool) -> Result<()> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        entries => entries.map_err(failed("list", folder))?,
    };
    for entry in entries {
        let entry = entry.map_err(failed("list", folder))?;
        let (name, path) = (entry.file_name(), entry.path());
        let name = name.to_string_lossy();
        if unwanted(&name) {
            remove(&path)?;
        } else if has_partitions && name.contains('=') && path.is_dir() {
            sweep(&path, unwanted)?;
        }
    }
    Ok(())
}

/// Deletes a file, if it is there.
pub(super) fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.map_err(failed("delete", path)),
    }
}

/// Gives `to` the permissions of `from`, if that exists.
pub(super) fn copy_permissions(from: &Path, to: &Path) -> Result<()> {
    let Some(found) = metadata(from)? else { return Ok(()) };
    fs::set_permissions(to, found.permissions()).map_err(failed("write", to))
}

/// The file that `path` leads to, which need not exist.
pub(super) fn resolved(path: &Path) -> PathBuf {
    let linked = |path: &PathBuf| fs::read_link(path).ok().map(|link| parent(path).join(link));
    // The system follows no more links than this.
    std::iter::successors(Some(path.to_owned()), linked).take(40).last().unwrap_or_default()
}

fn metadata(path: &Path) -> Result<Option<Metadata>> {
    match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        found => found.map(Some).map_err(failed("read", path)),
    }
}

fn parent(path: &Path) -> PathBuf {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new(".")).to_owned()
}

fn failed(action: &str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |error| Error::fatal(format_args!("cannot {action} {}: {error}", path.display()))
}

/// Fails if this process could neither write at `path` nor create it. It changes nothing. The error is an
/// unavailable one, since a check may be made on another machine than the run.
pub(super) fn check_writable(path: &Path) -> Result<()> {
    let nearest = path.ancestors().find(|above| above.exists()).unwrap_or(Path::new("."));
    let refusal = |error: io::Error| Error::unavailable(failed("write", path)(error));
    if nearest != path && !nearest.is_dir() {
        return Err(refusal(ErrorKind::NotADirectory.into()));
    }
    let name = std::ffi::CString::new(nearest.as_os_str().as_encoded_bytes()).map_err(Error::fatal)?;
    // SAFETY: `name` ends in a NUL and outlives the call.
    match unsafe { libc::access(name.as_ptr(), libc::W_OK) } {
        0 => Ok(()),
        _ => Err(refusal(io::Error::last_os_error())),
    }
}
