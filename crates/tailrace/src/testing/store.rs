//! A test's state, which lasts for one run.

use std::collections::BTreeMap;

use bytes::Bytes;
use parking_lot::Mutex;
use tailrace_core::{Result, async_trait};
use tailrace_engine::Store;

#[derive(Default)]
pub(super) struct MemoryStore(Mutex<BTreeMap<String, Bytes>>);

#[async_trait]
impl Store for MemoryStore {
    async fn get(&self, name: &str) -> Result<Option<Bytes>> {
        Ok(self.0.lock().get(name).cloned())
    }

    async fn put(&self, name: &str, parts: Vec<Bytes>) -> Result<()> {
        self.0.lock().insert(name.to_owned(), parts.concat().into());
        Ok(())
    }

    async fn create(&self, name: &str, parts: Vec<Bytes>) -> Result<bool> {
        let mut objects = self.0.lock();
        Ok(!objects.contains_key(name) && objects.insert(name.to_owned(), parts.concat().into()).is_none())
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        let prefix = format!("{folder}/");
        Ok(self.0.lock().keys().filter(|name| name.starts_with(&prefix)).cloned().collect())
    }

    async fn delete(&self, name: &str) -> Result<()> {
        self.0.lock().remove(name);
        Ok(())
    }

    fn locate(&self, name: &str) -> String {
        format!("the test's state, {name}")
    }
}
