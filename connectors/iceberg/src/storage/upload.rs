//! A file that is written in pieces: to a draft on disk, or as a multipart upload.

use bytes::Bytes;
use tailrace_core::{Error, ErrorKind, Result};
use tailrace_file::s3;
use tokio_util::task::AbortOnDropHandle;

use super::buckets::Buckets;
use super::disk::{self, Draft};
use super::location::Location;

/// The least that S3 takes. With its 10,000 parts, a file may have 48 GiB.
const PART_BYTES: usize = 5 << 20;
const DISK_WRITE_BYTES: usize = 1 << 20;

/// A large file that is being written. It is not there until it is finished, and is of no use after an error.
pub struct Upload {
    /// An error from when a call fails or is dropped, since some bytes are then missing.
    target: Result<Location>,
    held: Vec<u8>,
    draft: Option<Draft>,
    buckets: Buckets,
    multipart: Option<Multipart>,
}

impl Upload {
    pub(super) fn new(buckets: Buckets, target: Result<Location>) -> Self {
        Self { target, held: Vec::new(), draft: None, buckets, multipart: None }
    }

    pub async fn write(&mut self, mut bytes: Bytes) -> Result<()> {
        let target = self.target.clone()?;
        self.target = Err(Error::unavailable(format_args!("the upload of {target} was interrupted")));
        let piece_bytes = if matches!(target, Location::Disk(_)) { DISK_WRITE_BYTES } else { PART_BYTES };
        while !bytes.is_empty() {
            if self.held.len() == piece_bytes {
                self.send(&target).await?;
            }
            self.held.extend_from_slice(&bytes.split_to(bytes.len().min(piece_bytes - self.held.len())));
        }
        self.target = Ok(target);
        Ok(())
    }

    pub async fn finish(mut self) -> Result<()> {
        let target = self.target.clone()?;
        if let (Location::Bucket(url), None) = (&target, &self.multipart) {
            let bytes = Bytes::from(self.held);
            return Ok(self.buckets.retry(url, |files| files.put(url, bytes.clone())).await?);
        }
        self.send(&target).await?;
        match (target, self.draft, self.multipart) {
            (Location::Disk(path), Some(draft), _) => disk::run(path, |path| draft.publish(path)).await,
            (_, _, Some(multipart)) => multipart.complete().await,
            _ => unreachable!("`send` begins one of them"),
        }
    }

    async fn send(&mut self, target: &Location) -> Result<()> {
        let bytes = Bytes::from(std::mem::take(&mut self.held));
        match (target, &mut self.multipart) {
            (Location::Disk(path), _) => {
                let draft = self.draft.take();
                let write = move |path: &_| draft.map_or_else(|| Draft::of(path, &bytes), |draft| draft.append(&bytes));
                self.draft = Some(disk::run(path.clone(), write).await?);
                Ok(())
            }
            (Location::Bucket(_), Some(multipart)) => multipart.send(bytes).await,
            (Location::Bucket(url), unbegun) => {
                unbegun.insert(Multipart::begin(&self.buckets, url).await?).send(bytes).await
            }
        }
    }
}

/// One part is on its way while the next is filled. Dropping it aborts the upload.
struct Multipart {
    buckets: Buckets,
    url: String,
    id: String,
    tags: Vec<String>,
    sending: Option<AbortOnDropHandle<Result<String>>>,
    is_complete: bool,
}

impl Multipart {
    async fn begin(buckets: &Buckets, url: &str) -> Result<Self> {
        let id = buckets.retry(url, |files| files.begin_upload(url)).await?;
        Ok(Self {
            buckets: buckets.clone(),
            url: url.to_owned(),
            id,
            tags: Vec::new(),
            sending: None,
            is_complete: false,
        })
    }

    async fn send(&mut self, bytes: Bytes) -> Result<()> {
        self.catch_up().await?;
        let (buckets, url, id, index) = (self.buckets.clone(), self.url.clone(), self.id.clone(), self.tags.len());
        let sending = async move {
            let tag = buckets.unless_missing(&url, |files| files.send_part(&url, &id, index, bytes.clone())).await?;
            tag.ok_or_else(|| deleted(&url))
        };
        self.sending = Some(AbortOnDropHandle::new(s3::spawn(sending)?));
        Ok(())
    }

    async fn catch_up(&mut self) -> Result<()> {
        if let Some(sending) = self.sending.take() {
            self.tags.push(sending.await.map_err(Error::fatal)??);
        }
        Ok(())
    }

    async fn complete(mut self) -> Result<()> {
        self.catch_up().await?;
        let Self { buckets, url, id, tags, .. } = &self;
        let completed = buckets.unless_missing(url, |files| files.complete_upload(url, id, tags.clone())).await?;
        completed.ok_or_else(|| deleted(url))?;
        self.is_complete = true;
        Ok(())
    }
}

impl Drop for Multipart {
    fn drop(&mut self) {
        if !self.is_complete {
            let (buckets, url, id) = (self.buckets.clone(), self.url.clone(), self.id.clone());
            drop(s3::spawn(async move { buckets.retry(&url, |files| files.abort_upload(&url, &id)).await }));
        }
    }
}

fn deleted(url: &str) -> Error {
    Error::unavailable(format_args!("{url}: the service no longer has this upload"))
}

pub(super) async fn abort_all(buckets: &Buckets, folder: &str, prefix: &str) -> Result<()> {
    let folder = &format!("{}/", folder.trim_end_matches('/'));
    let aborted = async {
        for (url, id) in buckets.retry(folder, |files| async move { files.unfinished_uploads(folder).await }).await? {
            if url.starts_with(folder) && url.rsplit('/').next().is_some_and(|name| name.starts_with(prefix)) {
                buckets.unless_missing(&url, |files| files.abort_upload(&url, &id)).await?;
            }
        }
        Ok::<_, Error>(())
    };
    match aborted.await {
        // Vended keys often may not list uploads. These only take room, so this is no reason to stop.
        Err(error) if error.kind() == ErrorKind::Fatal => {
            tracing::debug!("cannot delete the uploads of earlier runs: {error}");
            Ok(())
        }
        outcome => outcome,
    }
}
