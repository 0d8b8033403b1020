//! A view of a store that keeps all writes in memory, so that a recovery can be tried without any effect.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use tailrace_core::Result;

use crate::Store;

pub struct Overlay {
    below: Arc<dyn Store>,
    /// A folder of `below` that does not show.
    hidden: Option<&'static str>,
    /// Objects that are listed even if `below` no longer has them.
    pub assumed: BTreeSet<String>,
    /// `None` stands for a delete.
    written: Mutex<BTreeMap<String, Option<Bytes>>>,
}

impl Overlay {
    pub fn new(below: Arc<dyn Store>, hidden: Option<&'static str>) -> Self {
        Self { below, hidden, assumed: BTreeSet::new(), written: Mutex::default() }
    }
}

fn is_in(name: &str, folder: &str) -> bool {
    name.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/'))
}

#[async_trait]
impl Store for Overlay {
    async fn get(&self, name: &str) -> Result<Option<Bytes>> {
        let written = self.written.lock().get(name).cloned();
        match written {
            Some(object) => Ok(object),
            None if self.hidden.is_some_and(|folder| is_in(name, folder)) => Ok(None),
            None => self.below.get(name).await,
        }
    }

    async fn put(&self, name: &str, parts: Vec<Bytes>) -> Result<()> {
        self.written.lock().insert(name.to_owned(), Some(parts.concat().into()));
        Ok(())
    }

    async fn create(&self, name: &str, parts: Vec<Bytes>) -> Result<bool> {
        if self.get(name).await?.is_some() {
            return Ok(false);
        }
        self.put(name, parts).await.map(|()| true)
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        let mut names = if self.hidden == Some(folder) { Vec::new() } else { self.below.list(folder).await? };
        names.retain(|name| !self.assumed.contains(name));
        names.extend(self.assumed.iter().filter(|name| is_in(name, folder)).cloned());
        let written = self.written.lock();
        names.retain(|name| !written.contains_key(name));
        let own = written.iter().filter(|(name, object)| object.is_some() && is_in(name, folder));
        names.extend(own.map(|(name, _)| name.clone()));
        Ok(names)
    }

    async fn delete(&self, name: &str) -> Result<()> {
        self.written.lock().insert(name.to_owned(), None);
        Ok(())
    }

    fn locate(&self, name: &str) -> String {
        self.below.locate(name)
    }
}
