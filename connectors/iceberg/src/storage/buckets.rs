//! Which keys a request to a bucket is made with, and when it is repeated.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use tailrace_core::{Error, ErrorKind, PlanError, Result};
use tailrace_file::S3Options;
use tailrace_file::s3::{Failure, Files};

use super::vended::VendedKeys;

/// A job of thousands of requests should not start again for one `SlowDown`. Longer outages are the engine's to tell of.
const BACKOFF: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(400)];
const RETRY_WITHIN: Duration = Duration::from_secs(3);

/// The user's own credentials, with a client for each bucket. All of an operator's tables share them.
pub struct OwnKeys {
    pub options: S3Options,
    /// As the options or the `AWS_*` variables name it.
    pub endpoint: Option<String>,
    clients: Mutex<HashMap<String, Files>>,
    /// The buckets that were seen to heed `If-None-Match`.
    conditional: Mutex<HashSet<String>>,
}

impl OwnKeys {
    pub fn plan(options: &S3Options) -> Result<Arc<Self>, PlanError> {
        let (clients, conditional) = Default::default();
        Ok(Arc::new(Self { options: options.clone(), endpoint: Files::endpoint(options)?, clients, conditional }))
    }

    pub(super) fn files(&self, url: &str) -> Result<Files> {
        cached(&mut self.clients.lock(), url, |bucket| Files::new(bucket, &self.options))
    }
}

/// The client for the bucket of `url`.
pub(super) fn cached(
    clients: &mut HashMap<String, Files>,
    url: &str,
    make: impl FnOnce(&str) -> Result<Files, PlanError>,
) -> Result<Files> {
    let bucket = bucket_of(url);
    if let Some(files) = clients.get(bucket) {
        return Ok(files.clone());
    }
    let files = make(bucket).map_err(|error| Error::fatal(error.message).context(url))?;
    Ok(clients.entry(bucket.to_owned()).or_insert(files).clone())
}

/// `s3://BUCKET`
fn bucket_of(url: &str) -> &str {
    url.match_indices('/').nth(2).map_or(url, |(end, _)| &url[..end])
}

/// The way to one table's buckets.
#[derive(Clone)]
pub struct Buckets {
    pub own: Arc<OwnKeys>,
    pub vended: Option<Arc<VendedKeys>>,
}

impl Buckets {
    /// Makes a request that may be repeated.
    pub(super) async fn retry<T, F>(&self, url: &str, request: impl Fn(Files) -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let (start, mut pauses) = (Instant::now(), BACKOFF.into_iter());
        loop {
            let outcome = self.once(url, &request).await;
            let is_unavailable = matches!(&outcome, Err(failure) if failure.error.kind() == ErrorKind::Unavailable);
            match pauses.next().filter(|_| is_unavailable && start.elapsed() < RETRY_WITHIN) {
                Some(pause) => tokio::time::sleep(pause).await,
                None => return outcome,
            }
        }
    }

    /// As [`retry`](Self::retry), with `None` if there is no such object.
    pub(super) async fn unless_missing<T, F>(&self, url: &str, request: impl Fn(Files) -> F) -> Result<Option<T>>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        match self.retry(url, request).await {
            Err(failure) if failure.is_missing() => Ok(None),
            outcome => Ok(Some(outcome?)),
        }
    }

    /// Makes a request that takes effect at most once. It is repeated only if vended keys were refused.
    pub(super) async fn once<T, F>(&self, url: &str, request: impl Fn(Files) -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let Some(vended) = &self.vended else { return request(self.own.files(url)?).await };
        let start = Instant::now();
        match request(vended.files(&self.own, url, None).await?).await {
            Err(failure) if failure.is_denied() => request(vended.files(&self.own, url, Some(start)).await?).await,
            outcome => outcome,
        }
    }

    /// Gives `false` if the name is taken.
    pub(super) async fn create(&self, url: &str, bytes: Bytes) -> Result<bool> {
        if !self.own.conditional.lock().contains(bucket_of(url)) {
            self.check_condition(url.rsplit_once('/').map_or(url, |(folder, _)| folder)).await?;
            self.own.conditional.lock().insert(bucket_of(url).to_owned());
        }
        self.put_if_absent(url, bytes).await
    }

    /// A service that ignores the condition would let one commit overwrite another, and say nothing.
    async fn check_condition(&self, folder: &str) -> Result<()> {
        let (url, bytes) = (format!("{folder}/trial-{}", uuid::Uuid::new_v4()), Bytes::from_static(b"tailrace\n"));
        self.retry(&url, |files| files.put(&url, bytes.clone())).await?;
        let is_overwritten = self.put_if_absent(&url, bytes).await;
        // Keys that may not delete can still commit.
        drop(self.retry(&url, |files| files.delete(&url)).await);
        if is_overwritten? {
            return Err(Error::fatal(format_args!(
                "{folder}: this service ignores `If-None-Match`, so two commits could overwrite each other. Use a \
                 `catalog` in place of `path`"
            )));
        }
        Ok(())
    }

    async fn put_if_absent(&self, url: &str, bytes: Bytes) -> Result<bool> {
        match self.once(url, |files| files.create(url, bytes.clone())).await {
            Err(failure) if failure.is_unmet() => Ok(false),
            outcome => Ok(outcome.map(|()| true)?),
        }
    }
}
