//! A manifest and an epoch's dead letters, with a line of `---` between them. A checksum would turn nearly every input
//! away, so they are sealed here, unless the input begins with a seal of its own.

#![no_main]

use std::collections::BTreeMap;

use async_trait::async_trait;
use bytes::Bytes;
use futures::executor::block_on;
use tailrace_core::Result;
use tailrace_engine::{Store, inferred_schemas, read_dead_letters, stored_operators};

struct Objects(BTreeMap<String, Bytes>);

#[async_trait]
impl Store for Objects {
    async fn get(&self, name: &str) -> Result<Option<Bytes>> {
        Ok(self.0.get(name).cloned())
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        Ok(self.0.keys().filter(|name| name.starts_with(folder)).cloned().collect())
    }

    async fn put(&self, name: &str, _: Vec<Bytes>) -> Result<()> {
        panic!("a reader wrote {name}")
    }

    async fn create(&self, name: &str, _: Vec<Bytes>) -> Result<bool> {
        panic!("a reader created {name}")
    }

    async fn delete(&self, name: &str) -> Result<()> {
        panic!("a reader deleted {name}")
    }

    fn locate(&self, name: &str) -> String {
        name.to_owned()
    }
}

fn sealed(content: &[u8]) -> Bytes {
    if content.starts_with(b"tailrace") {
        return Bytes::copy_from_slice(content);
    }
    [format!("tailrace 1 {} {:08x}\n", content.len(), crc32fast::hash(content)).as_bytes(), content].concat().into()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (manifest, letters) = match input.windows(5).position(|window| window == b"\n---\n") {
        Some(at) => (&input[..at], &input[at + 5..]),
        None => (input, &[][..]),
    };
    let objects = [("manifests", manifest), ("dead-letters", letters)];
    let store = Objects(objects.map(|(folder, content)| (format!("{folder}/{:020}", 102), sealed(content))).into());
    block_on(async {
        let operators = stored_operators(&store).await;
        if let Ok(schemas) = inferred_schemas(&store).await {
            assert!(schemas.len() <= operators.unwrap().len());
        }
        // Either outcome will do, as long as it is no panic.
        read_dead_letters(&store, |letter| Ok(drop(serde_json::to_string(&letter).unwrap()))).await.ok();
    });
});
