//! State in a folder.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use tailrace_core::{Error, Result};

use super::Store;

/// Holds objects until they are whole.
const STAGING: &str = "staging";
const ABANDONED_AFTER: Duration = Duration::from_secs(86_400);

/// A folder with a file for each object.
pub struct LocalStore {
    root: PathBuf,
    lock: Option<File>,
}

impl LocalStore {
    /// Makes the folder and takes it for this process, until it is dropped or the process dies.
    pub fn lock(root: &Path) -> Result<Self> {
        let failed = |error| Error::fatal(format_args!("cannot use the state in {}: {error}", root.display()));
        make_folder(&root.join(STAGING)).map_err(failed)?;
        let lock = File::options().create(true).append(true).open(root.join("lock")).map_err(failed)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(error)) => return Err(failed(error)),
            Err(TryLockError::WouldBlock) => {
                return Err(Error::fatal(format_args!(
                    "the state in {} is in use by another process: stop that one, or give this one its own `--state`",
                    root.display()
                )));
            }
        }
        for unfinished in fs::read_dir(root.join(STAGING)).map_err(failed)? {
            // A command may be writing a request, and have renamed its file since.
            unfinished.and_then(|entry| unless_missing(fs::remove_file(entry.path()))).map_err(failed)?;
        }
        Ok(Self { root: root.to_owned(), lock: Some(lock) })
    }

    /// Whether a process has taken a folder.
    pub fn is_locked(root: &Path) -> bool {
        File::open(root.join("lock")).is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Makes a folder that other processes write too, perhaps from other machines. It needs hard links.
    pub fn shared(root: &Path) -> Result<Self> {
        make_folder(&root.join(STAGING))
            .map_err(|error| Error::fatal(format_args!("cannot use the state in {}: {error}", root.display())))?;
        // What a killed process left. A live one is done with such a file in moments.
        for entry in fs::read_dir(root.join(STAGING)).into_iter().flatten().flatten() {
            let age = entry.metadata().and_then(|file| file.modified()).ok().and_then(|time| time.elapsed().ok());
            if age.is_some_and(|age| age > ABANDONED_AFTER) {
                let _ = fs::remove_file(entry.path());
            }
        }
        Ok(Self::read_only(root))
    }

    /// A view of a folder that may be in use, or missing.
    pub fn read_only(root: &Path) -> Self {
        Self { root: root.to_owned(), lock: None }
    }

    async fn on_disk<T: Send + 'static>(
        &self,
        name: &str,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let path = self.root.join(name);
        let done = tokio::task::spawn_blocking(move || work(&path)).await.map_err(Error::fatal)?;
        done.map_err(|error| Error::fatal(error).context(self.locate(name)))
    }

    /// Writes `parts` aside, and has `place` give them their name.
    async fn write(&self, name: &str, parts: Vec<Bytes>, place: fn(&Path, &Path) -> io::Result<bool>) -> Result<bool> {
        let staged = self.root.join(STAGING).join(format!("{:016x}", fastrand::u64(..)));
        self.on_disk(name, move |path| {
            let folder = path.parent().unwrap_or(path);
            let write = || {
                let mut file = File::create_new(&staged)?;
                parts.iter().try_for_each(|part| file.write_all(part))?;
                file.sync_data()?;
                make_folder(folder)?;
                place(&staged, path)
            };
            let placed = write();
            // What stays behind is cleared by the next run.
            let _ = fs::remove_file(&staged);
            placed.and_then(|placed| File::open(folder)?.sync_all().map(|()| placed))
        })
        .await
    }
}

#[async_trait]
impl Store for LocalStore {
    async fn get(&self, name: &str) -> Result<Option<Bytes>> {
        self.on_disk(name, |path| Ok(unless_missing(fs::read(path))?.map(Bytes::from))).await
    }

    async fn put(&self, name: &str, parts: Vec<Bytes>) -> Result<()> {
        self.write(name, parts, |staged, path| fs::rename(staged, path).map(|()| true)).await.map(drop)
    }

    async fn create(&self, name: &str, parts: Vec<Bytes>) -> Result<bool> {
        if self.lock.is_none() {
            let link = |staged: &Path, path: &Path| match fs::hard_link(staged, path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
                other => other.map(|()| true),
            };
            return self.write(name, parts, link).await;
        }
        // The lock keeps other writers out, and not every file system has hard links.
        self.write(name, parts, |staged, path| Ok(!path.try_exists()? && fs::rename(staged, path).map(|()| true)?))
            .await
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        let prefix = folder.to_owned();
        self.on_disk(folder, move |path| {
            let mut names = Vec::new();
            list_into(path, &prefix, &mut names).map(|()| names)
        })
        .await
    }

    async fn delete(&self, name: &str) -> Result<()> {
        self.on_disk(name, |path| match unless_missing(fs::remove_file(path))? {
            Some(()) => File::open(path.parent().unwrap_or(path))?.sync_all(),
            None => Ok(()),
        })
        .await
    }

    fn locate(&self, name: &str) -> String {
        self.root.join(name).display().to_string()
    }

    fn local_path(&self, name: &str) -> Option<PathBuf> {
        self.lock.is_some().then(|| self.root.join(name))
    }
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Makes a folder and its parents so that they outlast a loss of power.
pub fn make_folder(folder: &Path) -> io::Result<()> {
    let folder = std::path::absolute(folder)?;
    let missing = folder.ancestors().take_while(|ancestor| !ancestor.exists()).count();
    fs::create_dir_all(&folder)?;
    folder.ancestors().skip(1).take(missing).try_for_each(|parent| File::open(parent)?.sync_all())
}

fn list_into(folder: &Path, prefix: &str, names: &mut Vec<String>) -> io::Result<()> {
    for entry in unless_missing(fs::read_dir(folder))?.into_iter().flatten() {
        let entry = entry?;
        let name = format!("{prefix}/{}", entry.file_name().to_string_lossy());
        if entry.file_type()?.is_dir() {
            list_into(&entry.path(), &name, names)?;
        } else {
            names.push(name);
        }
    }
    Ok(())
}
