//! A bucket, and the way that every request to it takes.
//!
//! Requests run on threads of their own. So they go on while a worker encodes, and blocking code can wait for them.

use std::sync::{Arc, LazyLock};

use futures::FutureExt;
use futures::future::BoxFuture;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt};
use tailrace_core::{Error, ErrorKind, PlanError, Result};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{OnceCell, Semaphore};
use tokio::task::JoinHandle;
use tokio_util::task::AbortOnDropHandle;

use super::client::{Client, Settings};
use super::failure::Failure;
use crate::S3Options;
use crate::bucket::SCHEME;

const MAX_REQUESTS: usize = 32;

static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(4);
    Builder::new_multi_thread().worker_threads(threads).thread_name("s3").enable_all().build()
});

/// Starts `work` on the threads of the requests. A connection that it opens goes on serving whatever a worker does.
pub fn spawn<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> Result<JoinHandle<T>> {
    RUNTIME.as_ref().map(|runtime| runtime.spawn(work)).map_err(Error::fatal)
}

/// A request that is under way, until it is dropped.
pub(super) type Request<T> = BoxFuture<'static, Result<T, Failure>>;

/// Objects are named by their URLs: `s3://BUCKET/KEY`, with nothing escaped.
pub(crate) struct Bucket {
    name: String,
    settings: Settings,
    client: OnceCell<Client>,
    turns: Semaphore,
}

impl Bucket {
    /// The bucket that `url` leads into. Nothing is tried yet.
    pub(crate) fn of(url: &str, options: &S3Options) -> Result<Arc<Self>, PlanError> {
        Self::with(url, || Settings::new(options))
    }

    pub(super) fn with(
        url: &str,
        settings: impl FnOnce() -> Result<Settings, PlanError>,
    ) -> Result<Arc<Self>, PlanError> {
        let rest = url.strip_prefix(SCHEME).unwrap_or_default();
        let (name, key) = rest.split_once('/').unwrap_or((rest, ""));
        let is_name = name.starts_with(|letter: char| letter.is_ascii_alphanumeric())
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || ".-_".contains(letter));
        if !is_name {
            return Err(PlanError::new("this names no bucket").hint("write `s3://BUCKET/FOLDER/`").at("path"));
        }
        if key.starts_with('/') || Path::parse(key).is_err() {
            let error = PlanError::new("a key cannot have `//`, a part that is `.` or `..`, or a control character");
            return Err(error.at("path"));
        }
        let (settings, turns) = (settings()?, Semaphore::new(MAX_REQUESTS));
        Ok(Arc::new(Self { name: name.to_owned(), settings, client: OnceCell::new(), turns }))
    }

    /// `None` if `url` leads elsewhere.
    pub(super) fn key<'a>(&self, url: &'a str) -> Option<&'a str> {
        let rest = url.strip_prefix(SCHEME)?.strip_prefix(&self.name)?;
        rest.strip_prefix('/').or(rest.is_empty().then_some(""))
    }

    pub(super) fn url(&self, key: impl std::fmt::Display) -> String {
        format!("{SCHEME}{}/{key}", self.name)
    }

    /// Starts `call` on the object at `url`, which its errors then name.
    pub(super) fn request<T: Send + 'static, F: Future<Output = Result<T, Failure>> + Send>(
        self: &Arc<Self>,
        url: &str,
        call: impl FnOnce(Client, Path) -> F + Send + 'static,
    ) -> Request<T> {
        let (bucket, url, key) = (self.clone(), url.to_owned(), self.key(url).map(Path::parse));
        let work = async move {
            let key = key.ok_or_else(|| Error::fatal("it is in another bucket"))?.map_err(Error::fatal)?;
            let client = bucket.client.get_or_try_init(|| bucket.settings.connect(&bucket.name)).await?;
            let _turn = bucket.turns.acquire().await;
            call(client.clone(), key).await
        };
        let task = spawn(work).map(AbortOnDropHandle::new);
        let outcome = async { task?.await.map_err(Error::fatal)? };
        let named = move |mut failure: Failure| {
            failure.error = failure.error.context(url);
            failure
        };
        outcome.map(|outcome| outcome.map_err(named)).boxed()
    }

    /// The objects whose URLs start with `prefix`: all, or those on a first page of `most`.
    pub(super) fn list(self: &Arc<Self>, prefix: &str, most: Option<usize>) -> Request<Vec<ObjectMeta>> {
        let (folder, key) = (prefix.rsplit_once('/').map_or(prefix, |(folder, _)| folder), self.key(prefix));
        let (folder, key) = (self.key(folder).map_or(prefix, |_| folder), key.unwrap_or_default().to_owned());
        self.request(folder, move |client, folder| async move {
            let (mut objects, mut page_token) = (Vec::new(), None);
            loop {
                let options = PaginatedListOptions { page_token, max_keys: most, ..PaginatedListOptions::default() };
                let page = client.store.list_paginated(Some(&key), options).await?;
                objects.extend(page.result.objects);
                page_token = page.page_token.filter(|token| !token.is_empty() && most.is_none());
                if page_token.is_none() {
                    break;
                }
            }
            // SeaweedFS lists nothing while it shuts down, and only other requests fail. Taken at its word, that would
            // start a state anew, or have objects forgotten and read again.
            if objects.is_empty()
                && let Err(failure) = client.store.head(&folder.join("_")).await.map_err(Failure::from)
                && failure.error.kind() == ErrorKind::Unavailable
            {
                return Err(failure);
            }
            Ok(objects)
        })
    }

    /// Whether the bucket is there, and the credentials may list `prefix` in it.
    pub(crate) async fn probe(self: &Arc<Self>, prefix: &str) -> Result<()> {
        self.list(prefix, Some(1)).await?;
        Ok(())
    }
}
