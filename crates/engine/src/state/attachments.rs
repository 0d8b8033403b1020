//! The bulky parts of snapshots, each written once and deleted when no manifest names it.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use tailrace_core::{Attachments, Error, Result};

use super::manifest::Manifest;
use super::{ownership, seal};
use crate::Store;

pub const FOLDER: &str = "attachments";

pub fn name(operator: &str, attachment: &str) -> Result<String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    match attachment.chars().all(is_plain) && attachment.contains(|c| c != '.') {
        true => Ok(format!("{FOLDER}/{operator}/{attachment}")),
        false => Err(Error::fatal(format_args!("{operator}: `{attachment}` is no name for an attachment"))),
    }
}

pub fn named_by(manifest: &Manifest) -> Result<BTreeSet<String>> {
    let operators = manifest.operators.iter();
    operators.flat_map(|(operator, state)| state.attachments.iter().map(|own| name(operator, own))).collect()
}

/// One operator's view of them.
pub struct OfOperator {
    pub store: Arc<dyn Store>,
    pub operator: String,
    pub owner: String,
}

#[async_trait]
impl Attachments for OfOperator {
    async fn get(&self, attachment: &str) -> Result<Bytes> {
        let name = name(&self.operator, attachment)?;
        seal::read(&*self.store, &name).await?.ok_or_else(|| seal::damaged(&*self.store, &name, "is missing"))
    }

    async fn check_owner(&self) -> Result<()> {
        ownership::check(&*self.store, &self.owner).await
    }
}
