//! Where a pipeline's state is: a folder of this machine, or a prefix in a bucket.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tailrace_core::{Error, PlanError, Result};
use tailrace_engine::cluster::parts_of;
use tailrace_engine::{DeadLetter, LocalStore, Store, read_dead_letters};

/// What a command does with the state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    /// It only reads, perhaps beside a running pipeline, and the state need not exist.
    Read,
    /// It runs on it. A folder is locked; in a bucket, the engine fences off the run that had it.
    Own,
    /// It runs on parts of it, as one instance of a cluster.
    Share,
}

/// The store at a location. A bucket is not reached until the store is used.
pub(crate) fn open(location: &Path, access: Access) -> Result<Arc<dyn Store>> {
    match (url(location), access) {
        (Some(url), _) => in_bucket(url).map_err(Error::fatal),
        (None, Access::Read) => Ok(Arc::new(LocalStore::read_only(location))),
        (None, Access::Share) => Ok(Arc::new(LocalStore::shared(location)?)),
        (None, Access::Own) => Ok(Arc::new(LocalStore::lock(location)?)),
    }
}

/// Calls `visit` with each dead letter at a location: the oldest first, and in a cluster shard by shard.
pub(crate) async fn visit_dead_letters(location: &Path, mut visit: impl FnMut(DeadLetter) -> Result<()>) -> Result<()> {
    for part in parts_of(open(location, Access::Read)?).await? {
        read_dead_letters(&*part, &mut visit).await?;
    }
    Ok(())
}

/// Where the `state` of a pipeline in `folder` leads.
pub(crate) fn locate(folder: &Path, state: &Path) -> PathBuf {
    if url(state).is_some() { state.to_owned() } else { folder.join(state) }
}

/// Refuses what is neither a folder nor a place in a bucket.
pub(crate) fn check(state: &Path) -> Result<(), PlanError> {
    let text = state.to_string_lossy();
    match url(state) {
        Some(url) => in_bucket(url).map(drop),
        None if text.is_empty() || text.contains("://") => {
            let error = PlanError::new(format_args!("state cannot be kept in `{text}`"));
            Err(error.hint("name a local folder, or `s3://BUCKET/FOLDER`"))
        }
        None => Ok(()),
    }
}

/// The URL of a location that is in a bucket.
pub(crate) fn url(location: &Path) -> Option<&str> {
    location.to_str().filter(|text| text.starts_with("s3://"))
}

#[cfg(not(feature = "s3"))]
fn in_bucket(_url: &str) -> Result<Arc<dyn Store>, PlanError> {
    Err(PlanError::new("this build cannot reach `s3://`").hint("build it with the Cargo feature `s3`"))
}

#[cfg(feature = "s3")]
fn in_bucket(url: &str) -> Result<Arc<dyn Store>, PlanError> {
    use bytes::Bytes;
    use tailrace_connectors::s3::Prefix;

    struct BucketStore(Prefix);

    #[tailrace_core::async_trait]
    impl Store for BucketStore {
        async fn get(&self, name: &str) -> Result<Option<Bytes>> {
            self.0.get(name).await
        }

        async fn put(&self, name: &str, parts: Vec<Bytes>) -> Result<()> {
            self.0.put(name, parts).await
        }

        async fn create(&self, name: &str, parts: Vec<Bytes>) -> Result<bool> {
            self.0.create(name, parts).await
        }

        async fn list(&self, folder: &str) -> Result<Vec<String>> {
            self.0.list(folder).await
        }

        async fn delete(&self, name: &str) -> Result<()> {
            self.0.delete(name).await
        }

        fn locate(&self, name: &str) -> String {
            self.0.locate(name)
        }
    }

    Ok(Arc::new(BucketStore(Prefix::new(url)?)))
}
