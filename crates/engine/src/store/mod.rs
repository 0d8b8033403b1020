//! Where state is kept: named objects that are written whole. Nothing is appended, cut or renamed, so that an object
//! store can serve.

mod local;

use async_trait::async_trait;
use bytes::Bytes;
use tailrace_core::Result;

pub use local::LocalStore;

/// Named objects. A name is segments joined by `/`. A write is atomic, and durable when it returns.
#[async_trait]
pub trait Store: Send + Sync {
    /// An object, if it exists.
    async fn get(&self, name: &str) -> Result<Option<Bytes>>;

    /// Writes an object, in place of any other of its name.
    async fn put(&self, name: &str, parts: Vec<Bytes>) -> Result<()>;

    /// Writes an object unless one of its name exists, and says whether it did.
    async fn create(&self, name: &str, parts: Vec<Bytes>) -> Result<bool>;

    /// The full names of all objects under a folder, in any order.
    async fn list(&self, folder: &str) -> Result<Vec<String>>;

    /// Deletes an object, if it exists.
    async fn delete(&self, name: &str) -> Result<()>;

    /// Where an object is, for a message. The empty name stands for the store itself.
    fn locate(&self, name: &str) -> String;
}
