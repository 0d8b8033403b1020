//! State on disk: its lock, its checksums, and edited pipelines.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};

use bytes::Bytes;
use tailrace_core::{Result, async_trait};
use tailrace_engine::{Ending, Graph, LocalStore, RunError, RunOptions, Store, run};

use crate::operators::{Collect, Lines, dead_letters, graph, line};

fn pipeline(out: &Collect) -> Graph {
    graph(vec![Lines::new([line(1), "bad".into()]).node("in"), out.node("out", &[0])])
}

async fn run_in(folder: &Path, graph: Graph, options: RunOptions) -> Result<Ending, RunError> {
    run(graph, RunOptions { store: Some(Arc::new(LocalStore::lock(folder)?)), threads: false, ..options }).await
}

#[test]
fn a_folder_has_one_writer() {
    let folder = tempfile::tempdir().unwrap();
    let first = LocalStore::lock(folder.path()).unwrap();
    assert!(LocalStore::lock(folder.path()).err().unwrap().to_string().contains("in use"));
    drop(first);
    LocalStore::lock(folder.path()).unwrap();
}

#[tokio::test]
async fn fresh_and_reset_read_again_and_keep_the_dead_letters() {
    let (folder, out, usual) = (tempfile::tempdir().unwrap(), Collect::new(), RunOptions::default);
    let (fresh, reset) =
        (RunOptions { fresh: true, ..usual() }, |name: &str| RunOptions { reset: vec![name.into()], ..usual() });
    for (options, rows) in [(usual(), 1), (usual(), 0), (fresh, 1), (reset("out"), 0), (reset("in"), 1)] {
        run_in(folder.path(), pipeline(&out), options).await.unwrap();
        assert_eq!(out.take().len(), rows);
    }
    assert_eq!(dead_letters(&LocalStore::read_only(folder.path())).await.len(), 3);
    let misspelt = run_in(folder.path(), pipeline(&out), reset("ot")).await;
    assert!(matches!(misspelt, Err(RunError::Unfit(why)) if why.contains("`out`")));
}

#[tokio::test]
async fn a_position_fits_only_a_source_of_its_type() {
    let (folder, out) = (tempfile::tempdir().unwrap(), Collect::new());
    run_in(folder.path(), pipeline(&out), RunOptions::default()).await.unwrap();
    let mut edited = pipeline(&out);
    edited.nodes[0].kind = "other".into();
    let outcome = run_in(folder.path(), edited, RunOptions::default()).await;
    assert!(matches!(outcome, Err(RunError::Unfit(why)) if why.contains("--reset in") && why.contains("--fresh")));
}

#[tokio::test]
async fn any_damage_to_the_manifest_is_an_error_with_its_path() {
    let (folder, out) = (tempfile::tempdir().unwrap(), Collect::new());
    run_in(folder.path(), pipeline(&out), RunOptions::default()).await.unwrap();
    let path = fs::read_dir(folder.path().join("manifests")).unwrap().next().unwrap().unwrap().path();
    let whole = fs::read(&path).unwrap();
    for at in (0..whole.len()).step_by(7) {
        let mut flipped = whole.clone();
        flipped[at] ^= 2;
        for damaged in [&whole[..at], &flipped] {
            fs::write(&path, damaged).unwrap();
            let error = run_in(folder.path(), pipeline(&out), RunOptions::default()).await.unwrap_err();
            assert!(error.to_string().contains(path.to_str().unwrap()), "{error}");
        }
    }
    fs::remove_file(&path).unwrap();
    let error = run_in(folder.path(), pipeline(&out), RunOptions::default()).await.unwrap_err();
    assert!(error.to_string().contains("damaged"), "{error}");
}

/// A store in which another run makes so many checkpoints, each just before this one creates a manifest.
struct Contested(LocalStore, AtomicI32);

#[async_trait]
impl Store for Contested {
    async fn get(&self, name: &str) -> Result<Option<Bytes>> {
        self.0.get(name).await
    }

    async fn put(&self, name: &str, parts: Vec<Bytes>) -> Result<()> {
        self.0.put(name, parts).await
    }

    async fn create(&self, name: &str, parts: Vec<Bytes>) -> Result<bool> {
        if self.1.fetch_sub(1, Ordering::Relaxed) > 0 {
            let theirs = self.get(&self.list("manifests").await?[0]).await?;
            self.put(name, Vec::from_iter(theirs)).await?;
        }
        self.0.create(name, parts).await
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.0.list(folder).await
    }

    async fn delete(&self, name: &str) -> Result<()> {
        self.0.delete(name).await
    }

    fn locate(&self, name: &str) -> String {
        self.0.locate(name)
    }
}

#[tokio::test]
async fn a_later_run_takes_the_state_from_one_that_is_busy_with_checkpoints() {
    let (folder, out) = (tempfile::tempdir().unwrap(), Collect::new());
    run_in(folder.path(), pipeline(&out), RunOptions::default()).await.unwrap();
    let store = Arc::new(Contested(LocalStore::lock(folder.path()).unwrap(), AtomicI32::new(5)));
    run(pipeline(&out), RunOptions { store: Some(store), threads: false, ..RunOptions::default() }).await.unwrap();
    assert_eq!(out.take().len(), 1);
}
