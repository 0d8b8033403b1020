//! The keys that a REST catalog gives out for one table's files, and their renewal.

use std::collections::HashMap;
use std::time::Instant;

use tailrace_core::{BoxFuture, Error, ErrorKind, PlanError, Result};
use tailrace_file::S3Options;
use tailrace_file::s3::Files;
use tokio::sync::Mutex;

use super::buckets::{OwnKeys, cached};
use super::location::Location;
use crate::spec::metadata::{Properties, now_ms};

/// Keys are renewed this long before they expire, or else when half of their time has passed.
const MARGIN_MS: i64 = 5 * 60 * 1000;
/// A catalog may go on giving out the same keys, or its clock may be behind ours.
const PAUSE_MS: i64 = 1000;

/// What a catalog says of the files whose URLs start with a prefix. It may have no keys.
pub struct Grant {
    prefix: String,
    options: S3Options,
    expires_ms: Option<i64>,
    clients: HashMap<String, Files>,
}

impl Grant {
    pub fn new(prefix: &str, config: &Properties) -> Self {
        let get = |name: &str| config.get(name).filter(|value| !value.is_empty()).cloned();
        let mut options = S3Options::default();
        options.endpoint = get("s3.endpoint");
        options.region = get("client.region").or_else(|| get("s3.region"));
        options.access_key_id = get("s3.access-key-id");
        options.secret_access_key = get("s3.secret-access-key");
        options.session_token = get("s3.session-token");
        Self {
            prefix: Location::parse(prefix).map_or_else(|_| prefix.to_owned(), |location| location.to_string()),
            expires_ms: get("s3.session-token-expires-at-ms").and_then(|time| time.parse().ok()),
            options,
            clients: HashMap::new(),
        }
    }

    fn files(&mut self, own: &OwnKeys, url: &str) -> Result<Files> {
        if self.options.access_key_id.is_some() {
            return cached(&mut self.clients, url, |bucket| {
                // A catalog may know the service by a name that only its own network has.
                let mut options = self.options.clone();
                options.endpoint = own.options.endpoint.clone().or(options.endpoint);
                options.region = own.options.region.clone().or(options.region);
                Files::vended(bucket, &options)
                    .map_err(|error| PlanError::new(format_args!("in the catalog's credentials, {}", error.message)))
            });
        }
        let endpoint = self.options.endpoint.as_ref().and_then(|endpoint| url::Url::parse(endpoint).ok());
        match endpoint.filter(|it| own.endpoint.is_none() && !it.host_str().unwrap_or("").ends_with(".amazonaws.com")) {
            Some(endpoint) => Err(Error::fatal(format_args!(
                "{url}: the catalog has this bucket at {}, and gives out no keys for it. Your own keys go only to an \
                 endpoint that you name, so set `s3.endpoint`",
                endpoint.origin().ascii_serialization()
            ))),
            None => own.files(url),
        }
    }
}

struct Grants {
    all: Vec<Grant>,
    fetched: Instant,
    renew_ms: i64,
    expires_ms: i64,
}

impl Grants {
    fn new(all: Vec<Grant>) -> Self {
        let expires_ms = all.iter().filter_map(|grant| grant.expires_ms).min().unwrap_or(i64::MAX);
        let margin_ms = (expires_ms.saturating_sub(now_ms()) / 2).clamp(0, MARGIN_MS);
        Self { all, fetched: Instant::now(), renew_ms: (expires_ms - margin_ms).max(now_ms() + PAUSE_MS), expires_ms }
    }
}

/// One table's grants.
pub struct VendedKeys {
    grants: Mutex<Grants>,
    fetch: Box<dyn Fn() -> BoxFuture<Result<Vec<Grant>>> + Send + Sync>,
}

impl VendedKeys {
    /// Of grants with equal prefixes, the last counts. `fetch` asks the catalog for new ones.
    pub fn new(grants: Vec<Grant>, fetch: impl Fn() -> BoxFuture<Result<Vec<Grant>>> + Send + Sync + 'static) -> Self {
        Self { grants: Mutex::new(Grants::new(grants)), fetch: Box::new(fetch) }
    }

    /// The client for `url`. If a request that began at `refused` was denied, its keys are newer than that.
    pub(super) async fn files(&self, own: &OwnKeys, url: &str, refused: Option<Instant>) -> Result<Files> {
        let mut grants = self.grants.lock().await;
        let is_refused = refused.is_some_and(|start| grants.fetched <= start);
        if is_refused || now_ms() >= grants.renew_ms {
            match (self.fetch)().await {
                Ok(new) => *grants = Grants::new(new),
                Err(error) if error.kind() == ErrorKind::Unavailable && !is_refused && now_ms() < grants.expires_ms => {
                    grants.renew_ms = now_ms() + PAUSE_MS;
                }
                Err(error) => return Err(error.context("cannot renew the keys of the table's files")),
            }
        }
        let fitting = grants.all.iter_mut().filter(|grant| url.starts_with(&grant.prefix));
        match fitting.max_by_key(|grant| grant.prefix.len()) {
            Some(grant) => grant.files(own, url),
            None => own.files(url),
        }
    }
}
