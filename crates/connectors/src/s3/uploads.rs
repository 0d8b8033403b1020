//! The stage of a folder in a bucket: each file is a multipart upload, which the commit completes.
//!
//! Nothing of an upload is visible before that, and it can be completed only once. All parts but the last must be
//! 5 MiB or more, so the end of an open file is held in memory, and reaches the snapshots from there.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use futures::StreamExt;
use futures::future::{BoxFuture, try_join_all};
use futures::stream::FuturesUnordered;
use object_store::ObjectStoreExt;
use tailrace_core::{Error, ErrorKind, Result};
use tokio::sync::OnceCell;

use super::bucket::Bucket;
use super::failure::{Failure, unless_missing};
use super::parts::{self, Outbox, Part, UploadId};
use crate::file::sink::stage::{Leftover, Sent, Stage};

const MIN_PART_BYTES: usize = 5 << 20;
/// An upload may have 10,000 parts, and a file outgrows `roll.size` by its last record or group.
const PARTS_TO_ROLL: u64 = 8000;
const PARTS_UNDER_WAY: usize = 4;
/// However little `memory` is, an instance may hold the ends of this many files.
const PARTS_HELD: usize = 16;

#[derive(Default)]
struct Upload {
    id: UploadId,
    /// The tag of each part that was cut, which is empty until the part has arrived.
    tags: Vec<String>,
    cut_bytes: u64,
    held: Vec<u8>,
}

pub(crate) struct Uploads {
    bucket: Arc<Bucket>,
    part_bytes: usize,
    files: HashMap<String, Upload>,
    held_bytes: usize,
    max_held_bytes: usize,
    outbox: Outbox,
}

impl Uploads {
    pub(crate) fn new(bucket: Arc<Bucket>, file_bytes: u64, memory_bytes: usize) -> Self {
        let part_bytes = MIN_PART_BYTES.max((file_bytes / PARTS_TO_ROLL).min(1 << 30) as usize);
        let max_held_bytes = memory_bytes.max(PARTS_HELD * part_bytes);
        Self { bucket, part_bytes, files: HashMap::new(), held_bytes: 0, max_held_bytes, outbox: Outbox::default() }
    }

    /// Sends what is held of a file as its next part.
    fn cut(&mut self, url: &str) {
        let Some(file) = self.files.get_mut(url).filter(|file| !file.held.is_empty()) else { return };
        let (index, bytes) = (file.tags.len(), std::mem::take(&mut file.held));
        file.tags.push(String::new());
        file.cut_bytes += bytes.len() as u64;
        self.held_bytes -= bytes.len();
        self.outbox
            .push(&self.bucket, Part { url: url.to_owned(), upload: file.id.clone(), index, bytes: bytes.into() });
    }

    /// Sends the rest of an earlier run's upload, and completes it.
    async fn complete_with(&mut self, url: &str, upload: Upload, rest: Vec<u8>) -> Result<(), Failure> {
        let Upload { id, mut tags, cut_bytes, .. } = upload;
        // Some services want all parts but the last to be of one size.
        let rest = rest.chunks(cut_bytes as usize / tags.len().max(1)).zip(tags.len()..).map(|(bytes, index)| {
            Part { url: url.to_owned(), upload: id.clone(), index, bytes: bytes.to_vec().into() }.send(&self.bucket)
        });
        tags.extend(try_join_all(rest.collect::<Vec<_>>()).await?);
        parts::complete(&self.bucket, url, id.get().cloned().unwrap_or_default(), tags).await
    }

    async fn exists(&mut self, url: &str) -> Result<bool> {
        let head = self.bucket.request(url, |client, key| async move { Ok(client.store.head(&key).await?) });
        Ok(unless_missing(head.await)?.is_some())
    }
}

#[async_trait]
impl Stage for Uploads {
    async fn open(&mut self, root: &str) -> Result<()> {
        self.bucket.probe(root).await
    }

    fn reaches(&self, root: &str) -> bool {
        self.bucket.key(root).is_some()
    }

    fn append(&mut self, path: &str, _size_bytes: u64, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let held = &mut self.files.entry(path.to_owned()).or_default().held;
            let (fitting, rest) = bytes.split_at(bytes.len().min(self.part_bytes - held.len()));
            held.extend_from_slice(fitting);
            self.held_bytes += fitting.len();
            if held.len() == self.part_bytes {
                self.cut(path);
            }
            bytes = rest;
        }
        Ok(())
    }

    fn finish(&mut self, path: &str, _size_bytes: u64) -> Result<()> {
        self.cut(path);
        Ok(())
    }

    fn held(&self, path: &str) -> &[u8] {
        self.files.get(path).map_or(&[], |file| &file.held)
    }

    fn too_heavy(&self) -> Vec<String> {
        if self.held_bytes <= self.max_held_bytes {
            return Vec::new();
        }
        let mut files: Vec<_> = self.files.iter().map(|(url, file)| (Reverse(file.held.len()), url)).collect();
        files.sort_unstable();
        let mut excess_bytes = self.held_bytes - self.max_held_bytes / 16 * 15;
        let heaviest = files.into_iter().take_while(|(Reverse(held_bytes), _)| {
            let is_needed = excess_bytes > 0;
            excess_bytes = excess_bytes.saturating_sub(*held_bytes);
            is_needed
        });
        heaviest.map(|(_, url)| url.clone()).collect()
    }

    async fn catch_up(&mut self, all: bool) -> Result<()> {
        let most_bytes = if all { 0 } else { PARTS_UNDER_WAY * self.part_bytes };
        let files = &mut self.files;
        let arrived = |part: Part, tag| {
            if let Some(file) = files.get_mut(&part.url) {
                file.tags[part.index] = tag;
            }
        };
        let drained = self.outbox.drain(&self.bucket, most_bytes, arrived).await;
        drained.map_err(|failure| if failure.is_missing() { lost(failure.error) } else { failure.error })
    }

    fn save(&mut self) -> (BTreeMap<String, Sent>, BoxFuture<'static, Result<()>>) {
        let sent = self.files.iter().filter_map(|(url, file)| {
            let sent = Sent { upload: file.id.get()?.clone(), parts: file.tags.clone(), size_bytes: file.cut_bytes };
            Some((url.clone(), sent))
        });
        (sent.collect(), Box::pin(async { Ok(()) }))
    }

    fn restore(&mut self, sent: BTreeMap<String, Sent>) {
        self.files.extend(sent.into_iter().map(|(url, Sent { upload, parts, size_bytes })| {
            let id = Arc::new(OnceCell::new_with(Some(upload)));
            (url, Upload { id, tags: parts, cut_bytes: size_bytes, held: Vec::new() })
        }));
    }

    /// The run that began an upload may be alive, and send other parts of the same numbers. So it is completed here,
    /// while the snapshot still holds its end, and the tags see to it that it is made of the right parts or not at all.
    async fn conclude(&mut self, file: Leftover<'_>, new_path: String) -> Result<String> {
        let (url, upload) = (file.path, self.files.remove(file.path).unwrap_or_default());
        let unsent = file.size_bytes.checked_sub(upload.cut_bytes);
        let Some(start) = unsent.and_then(|unsent| file.held.len().checked_sub(unsent as usize)) else {
            return Err(Error::fatal(format_args!("the state of the unfinished file {url} is damaged")));
        };
        let rest = [&file.held[start..], file.ending].concat();
        if upload.cut_bytes == 0 {
            self.append(&new_path, 0, &rest)?;
            self.cut(&new_path);
            self.catch_up(false).await?;
            return Ok(new_path);
        }
        match self.complete_with(url, upload, rest).await {
            Ok(()) => {}
            // A recovery before this one has got this far.
            Err(failure) if failure.is_missing() && self.exists(url).await? => {}
            Err(failure) if failure.is_missing() => return Err(lost(failure.error)),
            Err(failure) if failure.code == "InvalidPart" => return Err(Error::unavailable(failure.error)),
            Err(failure) => return Err(failure.error),
        }
        Ok(url.to_owned())
    }

    async fn publish(&mut self, paths: &[String]) -> Result<()> {
        let mut completions = FuturesUnordered::new();
        for (url, file) in paths.iter().filter_map(|url| Some((url, self.files.get(url)?))) {
            let request =
                parts::complete(&self.bucket, url, file.id.get().cloned().unwrap_or_default(), file.tags.clone());
            completions.push(async move { (url, request.await) });
        }
        // Each is crossed off as it is done, so a commit that runs out of time gets further on its next try.
        while let Some((url, completed)) = completions.next().await {
            if unless_missing(completed)?.is_none() && !self.exists(url).await? {
                tracing::warn!(
                    "{url} is gone: it was moved or deleted after it was finished, or its upload was aborted"
                );
            }
            self.files.remove(url);
        }
        Ok(())
    }

    async fn sweep(&mut self, root: &str, unwanted: &(dyn for<'a> Fn(&'a str) -> bool + Sync)) -> Result<()> {
        let bucket = &self.bucket;
        let swept = async {
            let mut aborts = Vec::new();
            for upload in parts::unfinished(bucket, root).await? {
                if upload.key.rsplit('/').next().is_some_and(unwanted) {
                    aborts.push(parts::abort(bucket, &bucket.url(upload.key), upload.upload_id));
                }
            }
            for abort in aborts {
                unless_missing(abort.await)?;
            }
            Ok::<_, Error>(())
        };
        match swept.await {
            // They only take room, so this is no reason to stop.
            Err(error) if error.kind() == ErrorKind::Fatal => {
                tracing::warn!("cannot clear away the uploads of earlier runs: {error}");
                Ok(())
            }
            swept => swept,
        }
    }
}

fn lost(cause: Error) -> Error {
    Error::fatal(format_args!(
        "{cause}: the upload of this unfinished file is gone. If a reader has moved the file, put it back; if the \
         upload was aborted, run with `--fresh` to write every row again"
    ))
}
