//! Files on a local disk. Each is written under another name and synced, and then renamed.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use tailrace_core::{Error, Result};
use tempfile::NamedTempFile;

/// Does `work` where it may block, and names the file in its error.
pub(super) async fn run<T: Send + 'static>(
    path: PathBuf,
    work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let named = move || {
        work(&path).map_err(|error| match error.kind() {
            ErrorKind::Interrupted => Error::unavailable(error).context(path.display()),
            _ => Error::fatal(error).context(path.display()),
        })
    };
    tokio::task::spawn_blocking(named).await.map_err(Error::fatal)?
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// The file, or as much of the range as it has.
pub(super) fn read(path: &Path, range: Option<Range<u64>>) -> io::Result<Option<Bytes>> {
    let Some(found) = unless_missing(path.metadata())? else { return Ok(None) };
    // Reading a pipe or a device might never end.
    if !found.is_file() {
        return Err(io::Error::other("this is not a regular file"));
    }
    let Some(mut file) = unless_missing(File::open(path))? else { return Ok(None) };
    let size = file.metadata()?.len();
    let Range { start, end } = range.map_or(0..size, |range| range.start.min(size)..range.end.min(size));
    let mut bytes = Vec::new();
    bytes.try_reserve_exact((end - start) as usize)?;
    file.seek(SeekFrom::Start(start))?;
    file.take(end - start).read_to_end(&mut bytes)?;
    Ok(Some(bytes.into()))
}

pub(super) fn tag(path: &Path) -> io::Result<Option<String>> {
    let tag = |file: fs::Metadata| format!("{} {} {}.{}", file.ino(), file.len(), file.mtime(), file.mtime_nsec());
    Ok(unless_missing(path.metadata())?.map(tag))
}

pub(super) fn delete(path: &Path) -> io::Result<()> {
    delete_checksum(path);
    unless_missing(fs::remove_file(path)).map(drop)
}

/// Hadoop keeps one beside each file that it writes, and refuses a file that no longer matches it.
fn delete_checksum(path: &Path) {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let _ = fs::remove_file(path.with_file_name(format!(".{name}.crc")));
}

pub(super) fn list(folder: &Path, prefix: &str) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in unless_missing(folder.read_dir())?.into_iter().flatten() {
        let entry = entry?;
        if let Some(name) = entry.file_name().to_str().filter(|name| name.starts_with(prefix))
            && !entry.file_type().is_ok_and(|kind| kind.is_dir())
        {
            names.push(name.to_owned());
        }
    }
    Ok(names)
}

/// A file that does not have its name yet. Dropping it deletes it.
pub(super) struct Draft(NamedTempFile);

impl Draft {
    /// Begins the file that will be `path` with these bytes.
    pub fn of(path: &Path, bytes: &[u8]) -> io::Result<Self> {
        create_folder(folder_of(path))?;
        let prefix = format!("{}.", path.file_name().unwrap_or_default().to_string_lossy());
        let mut builder = tempfile::Builder::new();
        // The umask narrows these, as for any other file.
        builder.prefix(&prefix).suffix(".tmp").permissions(Permissions::from_mode(0o666));
        Self(builder.tempfile_in(folder_of(path))?).append(bytes)
    }

    pub fn append(mut self, bytes: &[u8]) -> io::Result<Self> {
        self.0.as_file_mut().write_all(bytes).map(|()| self)
    }

    pub fn publish(self, path: &Path) -> io::Result<()> {
        self.0.as_file().sync_all()?;
        delete_checksum(path);
        self.0.persist(path).map_err(|failure| swept(failure.error))?;
        sync(folder_of(path))
    }

    /// Gives `false` if the name is taken.
    pub fn publish_new(self, path: &Path) -> io::Result<bool> {
        self.0.as_file().sync_all()?;
        match self.0.persist_noclobber(path) {
            Ok(_) => sync(folder_of(path)).map(|()| true),
            Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => Ok(false),
            Err(failure) => Err(swept(failure.error)),
        }
    }
}

/// Another writer that starts may take a draft for what a crash left, and delete it. Writing it again then helps.
fn swept(error: io::Error) -> io::Error {
    match error.kind() {
        ErrorKind::NotFound => io::Error::new(ErrorKind::Interrupted, "it was deleted while it was being written"),
        _ => error,
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn sync(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

fn create_folder(folder: &Path) -> io::Result<()> {
    let missing: Vec<_> = folder.ancestors().take_while(|folder| !folder.exists()).collect();
    if !missing.is_empty() {
        fs::create_dir_all(folder)?;
    }
    missing.into_iter().try_for_each(|created| sync(folder_of(created)))
}
