//! Reads and writes `*.metadata.json`, for the catalogs that leave this to their clients.

use std::io::{Read, Write};

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use tailrace_core::{Error, Result};

use crate::spec::metadata::{MetadataLogEntry, TableMetadata};
use crate::spec::update::Update;
use crate::storage::{Location, Storage};

pub const PLAIN: &str = ".metadata.json";
pub const GZIP: &str = ".gz.metadata.json";
/// Iceberg's first releases named them so.
pub const OLD_GZIP: &str = ".metadata.json.gz";

/// A table with a million snapshots has less.
pub const MAX_BYTES: usize = 1 << 30;
const DEFAULT_PREVIOUS_VERSIONS: usize = 100;

pub fn is_named(url: &str) -> bool {
    url.ends_with(PLAIN) || url.ends_with(OLD_GZIP)
}

/// `None` if there is no such file.
pub async fn read(storage: &Storage, url: &str) -> Result<Option<TableMetadata>> {
    let Some(bytes) = storage.find(url).await? else { return Ok(None) };
    decode(&bytes).map(Some).map_err(|error| error.context(url))
}

fn decode(bytes: &[u8]) -> Result<TableMetadata> {
    if !bytes.starts_with(&[0x1f, 0x8b]) {
        return TableMetadata::parse(bytes);
    }
    let mut json = Vec::new();
    MultiGzDecoder::new(bytes).take(MAX_BYTES as u64).read_to_end(&mut json)?;
    TableMetadata::parse(&json)
}

/// How the name of a table's next file ends, and its content. Writers must agree on the name to see each other's.
pub fn encode(metadata: &TableMetadata) -> Result<(&'static str, Bytes)> {
    let json = serde_json::to_vec(metadata).map_err(Error::fatal)?;
    if !is_set(metadata, "write.metadata.compression-codec", "gzip") {
        return Ok((PLAIN, json.into()));
    }
    let mut packed = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(&json)?;
    Ok((GZIP, packed.finish()?.into()))
}

pub fn is_set(metadata: &TableMetadata, property: &str, value: &str) -> bool {
    metadata.property(property).is_some_and(|set| set.eq_ignore_ascii_case(value))
}

/// The metadata that follows `base`, which is in `file`, and the earlier files that are to be deleted after its commit.
pub fn advance(base: &TableMetadata, file: &str, updates: &[Update]) -> (TableMetadata, Vec<String>) {
    let mut next = base.apply(updates);
    next.metadata_log.push(MetadataLogEntry { metadata_file: file.to_owned(), timestamp_ms: base.last_updated_ms });
    let kept = next.property("write.metadata.previous-versions-max").and_then(|most| most.trim().parse().ok());
    let excess = next.metadata_log.len().saturating_sub(kept.unwrap_or(DEFAULT_PREVIOUS_VERSIONS).max(1));
    let mut dropped: Vec<_> = next.metadata_log.drain(..excess).map(|entry| entry.metadata_file).collect();
    let is_deleting = is_set(&next, "write.metadata.delete-after-commit.enabled", "true");
    // A table that was registered from another's metadata has that one's files in its log.
    dropped.retain(|old| is_deleting && is_named(old) && old != file && Location::is_same(folder(old), folder(file)));
    (next, dropped)
}

/// Deletes the oldest first. The commit stands whether or not this works.
pub async fn delete(storage: &Storage, files: &[String]) {
    for file in files {
        if let Err(error) = storage.delete(file).await {
            return tracing::warn!("cannot delete an old metadata file: {error}");
        }
    }
}

pub fn folder(url: &str) -> &str {
    url.rsplit_once('/').map_or("", |(folder, _)| folder)
}

pub fn name(url: &str) -> &str {
    url.rsplit_once('/').map_or(url, |(_, name)| name)
}
