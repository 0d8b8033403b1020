//! A bucket's objects by their URLs, which is what a table format needs of it.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use object_store::multipart::MultipartStore;
use object_store::{GetOptions, ObjectStore, ObjectStoreExt, PutMode};
use tailrace_core::PlanError;
use tokio::sync::OnceCell;

use super::bucket::{Bucket, Request};
use super::client::Settings;
use super::failure::Failure;
use super::parts::{self, UploadPart};
use crate::S3Options;

/// One bucket, with one set of keys. A URL is `s3://BUCKET/KEY`, with nothing escaped. No request is tried twice.
#[derive(Clone)]
pub struct Files(Arc<Bucket>);

impl Files {
    /// The bucket that `url` leads into. Nothing is tried yet.
    pub fn new(url: &str, options: &S3Options) -> Result<Self, PlanError> {
        Bucket::of(url, options).map(Self)
    }

    /// As [`new`](Self::new), where a catalog gave out the keys in `options`. All such buckets share their
    /// connections, and take no credential from the `AWS_*` variables.
    pub fn vended(url: &str, options: &S3Options) -> Result<Self, PlanError> {
        Bucket::with(url, || Settings::vended(options)).map(Self)
    }

    /// Checks `options`, and gives the endpoint that they or the `AWS_*` variables name.
    pub fn endpoint(options: &S3Options) -> Result<Option<String>, PlanError> {
        Ok(Settings::new(options)?.endpoint().cloned())
    }

    /// An object, or as much of a range as it has.
    pub fn get(&self, url: &str, range: Option<Range<u64>>) -> Request<Bytes> {
        let options = GetOptions::new().with_range(range);
        self.0.request(url, |client, key| async move { Ok(client.store.get_opts(&key, options).await?.bytes().await?) })
    }

    /// A text that changes when the object is replaced.
    pub fn tag(&self, url: &str) -> Request<String> {
        self.0.request(url, |client, key| async move {
            let object = client.store.head(&key).await?;
            Ok(object.e_tag.unwrap_or_else(|| object.last_modified.to_string()))
        })
    }

    /// Creates or replaces an object.
    pub fn put(&self, url: &str, bytes: Bytes) -> Request<()> {
        self.write(url, bytes, PutMode::Overwrite)
    }

    /// Fails as [unmet](Failure::is_unmet) if the object exists, unless the service ignores `If-None-Match`.
    pub fn create(&self, url: &str, bytes: Bytes) -> Request<()> {
        self.write(url, bytes, PutMode::Create)
    }

    /// Some services fail this for an object that is [missing](Failure::is_missing).
    pub fn delete(&self, url: &str) -> Request<()> {
        self.0.request(url, |client, key| async move { Ok(client.store.delete(&key).await?) })
    }

    /// The URLs that start with `prefix`.
    pub async fn list(&self, prefix: &str) -> Result<Vec<String>, Failure> {
        Ok(self.0.list(prefix, None).await?.into_iter().map(|object| self.0.url(object.location)).collect())
    }

    /// Begins a multipart upload, and gives its id.
    pub fn begin_upload(&self, url: &str) -> Request<String> {
        self.0.request(url, |client, key| async move { Ok(client.store.create_multipart(&key).await?) })
    }

    /// Gives the part's tag. `index` counts from 0.
    pub fn send_part(&self, url: &str, id: &str, index: usize, bytes: Bytes) -> Request<String> {
        let upload = Arc::new(OnceCell::new_with(Some(id.to_owned())));
        UploadPart { url: url.to_owned(), upload, index, bytes }.send(&self.0)
    }

    /// Makes the object appear.
    pub fn complete_upload(&self, url: &str, id: &str, tags: Vec<String>) -> Request<()> {
        parts::complete(&self.0, url, id.to_owned(), tags)
    }

    /// Frees an upload's parts.
    pub fn abort_upload(&self, url: &str, id: &str) -> Request<()> {
        parts::abort(&self.0, url, id.to_owned())
    }

    /// The URL and the id of each upload under `folder` that is neither completed nor aborted.
    pub async fn unfinished_uploads(&self, folder: &str) -> Result<Vec<(String, String)>, Failure> {
        let uploads = parts::unfinished(&self.0, folder).await?;
        Ok(uploads.into_iter().map(|upload| (self.0.url(upload.key), upload.upload_id)).collect())
    }

    fn write(&self, url: &str, bytes: Bytes, mode: PutMode) -> Request<()> {
        self.0.request(url, |client, key| async move {
            client.store.put_opts(&key, bytes.into(), mode.into()).await?;
            Ok(())
        })
    }
}
