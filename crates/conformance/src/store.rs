//! State in memory, which can hold a run still at a chosen write so that it is killed just there.

use std::collections::BTreeMap;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use tailrace_core::Result;
use tailrace_engine::Store;

/// An edge is the moment before a write, the one after it, or the one before a deletion. Counting them takes no
/// knowledge of what the engine writes, and reaches every step between a prepare and the end of its commit.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Trap {
    #[default]
    None,
    /// It springs after this many edges, once it is armed.
    Laid(usize),
    Armed(usize),
    Sprung,
}

#[derive(Default)]
pub(crate) struct TrapStore {
    objects: Mutex<BTreeMap<String, Bytes>>,
    trap: Mutex<Trap>,
}

impl TrapStore {
    pub fn lay(&self, edge: Option<usize>) {
        *self.trap.lock() = edge.map_or(Trap::None, Trap::Laid);
    }

    /// Starts the count. It is called when rows flow, so that the opening of a run is not counted.
    pub fn arm(&self) {
        let mut trap = self.trap.lock();
        if let Trap::Laid(edge) = *trap {
            *trap = Trap::Armed(edge);
        }
    }

    pub fn has_sprung(&self) -> bool {
        *self.trap.lock() == Trap::Sprung
    }

    async fn edge(&self) {
        {
            let mut trap = self.trap.lock();
            if let Trap::Armed(left) = *trap {
                *trap = left.checked_sub(1).map_or(Trap::Sprung, Trap::Armed);
            }
        }
        if self.has_sprung() {
            std::future::pending().await
        }
    }
}

#[async_trait]
impl Store for TrapStore {
    async fn get(&self, name: &str) -> Result<Option<Bytes>> {
        Ok(self.objects.lock().get(name).cloned())
    }

    async fn put(&self, name: &str, parts: Vec<Bytes>) -> Result<()> {
        self.edge().await;
        self.objects.lock().insert(name.to_owned(), parts.concat().into());
        self.edge().await;
        Ok(())
    }

    async fn create(&self, name: &str, parts: Vec<Bytes>) -> Result<bool> {
        let is_new = !self.objects.lock().contains_key(name);
        if is_new {
            self.put(name, parts).await?;
        }
        Ok(is_new)
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        let prefix = format!("{folder}/");
        Ok(self.objects.lock().keys().filter(|name| name.starts_with(&prefix)).cloned().collect())
    }

    async fn delete(&self, name: &str) -> Result<()> {
        self.edge().await;
        self.objects.lock().remove(name);
        Ok(())
    }

    fn locate(&self, name: &str) -> String {
        format!("memory:/{name}")
    }
}
