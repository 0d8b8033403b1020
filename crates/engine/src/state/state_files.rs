//! The bulky parts of snapshots, each written once and deleted when no manifest names it.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use tailrace_core::host::StateFiles;
use tailrace_core::{Error, Result};

use super::manifest::Manifest;
use super::{ownership, seal};
use crate::Store;
use crate::retry::retry;
use crate::store::damaged;

pub const FOLDER: &str = "attachments";

pub fn name(operator: &str, state_file: &str) -> Result<String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    match state_file.chars().all(is_plain) && state_file.contains(|c| c != '.') {
        true => Ok(format!("{FOLDER}/{operator}/{state_file}")),
        false => Err(Error::fatal(format_args!("{operator}: `{state_file}` is no name for a state file"))),
    }
}

/// The state files and the runs that a manifest needs.
pub fn named_by(manifest: &Manifest) -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    for (operator, state) in &manifest.operators {
        for own in state.state_files.iter().chain(state.position_log.files()) {
            names.insert(name(operator, own)?);
        }
        names.extend(state.keyed.iter().flat_map(|keyed| keyed.objects(operator)));
        names.extend(state.sink_tables.iter().flat_map(|tables| tables.objects(operator)));
    }
    Ok(names)
}

/// One operator's view of them.
pub struct OfOperator {
    pub store: Arc<dyn Store>,
    pub operator: String,
    pub owner: String,
}

#[async_trait]
impl StateFiles for OfOperator {
    async fn get(&self, state_file: &str) -> Result<Bytes> {
        let name = name(&self.operator, state_file)?;
        match seal::read(&*self.store, &name).await? {
            Some(bytes) => Ok(bytes),
            None => self.check_owner().await.and(Err(damaged(&*self.store, &name, "is missing"))),
        }
    }

    async fn put(&self, state_file: &str, bytes: Bytes) -> Result<()> {
        let (name, sealed) = (name(&self.operator, state_file)?, seal::seal(bytes));
        retry!("state", self.store.put(&name, sealed.clone()).await)
    }

    async fn check_owner(&self) -> Result<()> {
        ownership::check(&*self.store, &self.owner).await
    }
}
