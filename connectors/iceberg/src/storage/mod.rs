//! A table's files, by their URLs: on a local disk or in S3.

mod buckets;
mod disk;
mod location;
mod upload;
mod vended;

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use tailrace_core::{Error, Result};

pub use buckets::{Buckets, OwnKeys};
pub use location::Location;
pub use upload::Upload;
pub use vended::{Grant, VendedKeys};

/// Clones are cheap. Each error names its file, and is unavailable or fatal.
#[derive(Clone)]
pub struct Storage {
    buckets: Buckets,
    /// The folder that the table's metadata names, and the one that it was moved or copied to.
    moved: Option<Arc<[String; 2]>>,
}

impl Storage {
    pub fn new(buckets: Buckets) -> Self {
        Self { buckets, moved: None }
    }

    /// For a table whose metadata names the folder `from`, but lies in `to`. It reads each file from `to`, and
    /// changes none.
    pub fn moved(&self, from: &str, to: &str) -> Self {
        Self { moved: Some([from.to_owned(), to.to_owned()].into()), ..self.clone() }
    }

    /// A missing file is an error.
    pub async fn get(&self, url: &str) -> Result<Bytes> {
        self.read(url, None).await?.ok_or_else(|| self.missing(url))
    }

    /// `None` if there is no such file.
    pub async fn find(&self, url: &str) -> Result<Option<Bytes>> {
        self.read(url, None).await
    }

    /// A file that ends before the range does is an error.
    pub async fn get_range(&self, url: &str, range: Range<u64>) -> Result<Bytes> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let bytes = self.read(url, Some(range.clone())).await?.ok_or_else(|| self.missing(url))?;
        if bytes.len() as u64 != range.end - range.start {
            return Err(Error::fatal(format_args!("{url} is damaged: it is shorter than the table's metadata says")));
        }
        Ok(bytes)
    }

    /// A text that changes when the file is replaced, or `None` if there is no such file.
    pub async fn tag(&self, url: &str) -> Result<Option<String>> {
        match self.readable(url)? {
            Location::Disk(path) => disk::run(path, disk::tag).await,
            Location::Bucket(url) => self.buckets.unless_missing(&url, |files| files.tag(&url)).await,
        }
    }

    /// Writes a file durably, with any folders above it. It replaces one of that name.
    pub async fn put(&self, url: &str, bytes: Bytes) -> Result<()> {
        match self.writable(url)? {
            Location::Disk(path) => disk::run(path, move |path| disk::Draft::of(path, &bytes)?.publish(path)).await,
            Location::Bucket(url) => Ok(self.buckets.retry(&url, |files| files.put(&url, bytes.clone())).await?),
        }
    }

    /// As `put`, but it gives `false` if the name is taken. After an unavailable error the file may yet appear.
    pub async fn create(&self, url: &str, bytes: Bytes) -> Result<bool> {
        match self.writable(url)? {
            Location::Disk(path) => disk::run(path, move |path| disk::Draft::of(path, &bytes)?.publish_new(path)).await,
            Location::Bucket(url) => self.buckets.create(&url, bytes).await,
        }
    }

    /// As `put`, for a file that comes in pieces of any size. It holds only a few mebibytes of them.
    pub fn upload(&self, url: &str) -> Upload {
        Upload::new(self.buckets.clone(), self.writable(url))
    }

    /// A missing file is no error.
    pub async fn delete(&self, url: &str) -> Result<()> {
        match self.writable(url)? {
            Location::Disk(path) => disk::run(path, disk::delete).await,
            Location::Bucket(url) => self.buckets.unless_missing(&url, |files| files.delete(&url)).await.map(drop),
        }
    }

    /// The names of the files right in `folder` that begin with `prefix`, and so also of what a crash left of a `put` or
    /// an upload on a local disk, whose names begin with the file's. A missing folder has none.
    pub async fn list(&self, folder: &str, prefix: &str) -> Result<Vec<String>> {
        match self.readable(folder)? {
            Location::Disk(path) => {
                let prefix = prefix.to_owned();
                disk::run(path, move |path| disk::list(path, &prefix)).await
            }
            Location::Bucket(folder) => {
                let folder = format!("{}/", folder.trim_end_matches('/'));
                let start = &format!("{folder}{prefix}");
                let urls = self.buckets.retry(start, |files| async move { files.list(start).await }).await?;
                let names = urls.iter().filter_map(|url| url.strip_prefix(&folder));
                Ok(names.filter(|name| name.starts_with(prefix) && !name.contains('/')).map(str::to_owned).collect())
            }
        }
    }

    /// Frees what crashes left of uploads to a bucket: those under `folder` whose names begin with `prefix`.
    pub async fn abort_uploads(&self, folder: &str, prefix: &str) -> Result<()> {
        match self.writable(folder)? {
            Location::Disk(_) => Ok(()),
            Location::Bucket(folder) => upload::abort_all(&self.buckets, &folder, prefix).await,
        }
    }

    async fn read(&self, url: &str, range: Option<Range<u64>>) -> Result<Option<Bytes>> {
        match self.readable(url)? {
            Location::Disk(path) => disk::run(path, move |path| disk::read(path, range)).await,
            Location::Bucket(url) => self.buckets.unless_missing(&url, |files| files.get(&url, range.clone())).await,
        }
    }

    fn relocated(&self, url: &str) -> String {
        let moved = self.moved.as_deref().and_then(|[from, to]| Some(format!("{to}/{}", location::within(from, url)?)));
        moved.unwrap_or_else(|| url.to_owned())
    }

    fn missing(&self, url: &str) -> Error {
        Error::fatal(format_args!("the table's file {} is missing", self.relocated(url)))
    }

    fn readable(&self, url: &str) -> Result<Location> {
        Location::parse(&self.relocated(url))
    }

    fn writable(&self, url: &str) -> Result<Location> {
        self.check_writable()?;
        Location::parse(url)
    }

    /// Fails for a table that was moved or copied, since its files may belong to the original.
    pub fn check_writable(&self) -> Result<()> {
        let Some([from, to]) = self.moved.as_deref() else { return Ok(()) };
        Err(Error::fatal(format_args!(
            "the table in {to} was moved or copied from {from}, and its metadata still names the files there, so it can \
             only be read. Write to it at {from}, or name an empty folder for a new table"
        )))
    }
}
