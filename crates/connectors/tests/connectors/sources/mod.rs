//! The sources, run by hand as the engine would run them.

#[cfg(feature = "s3")]
mod bucket;
mod columns;
mod following;
mod generate;
mod listing;
mod parquet;
mod resuming;
mod rotation;

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::{Schema, SchemaRef};
use serde_json::Value;
use tailrace_core::host::{Content, Opaque};
use tailrace_core::{Chunk, Context, ErrorKind, PlanError, Planning, Read, Registry, Result, Source, SourcePlan};

/// A pipeline's folder, and a context that keeps the positions from one run to the next.
struct Project {
    folder: tempfile::TempDir,
    options: Value,
    cx: Context,
}

impl Project {
    fn new(options: Value) -> Self {
        Self { folder: tempfile::tempdir().unwrap(), options, cx: Context::detached("in") }
    }

    fn path(&self, name: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    fn append(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::File::options().append(true).open(self.path(name)).unwrap().write_all(content.as_ref()).unwrap();
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    fn plan(&self, kind: &str) -> Result<SourcePlan, PlanError> {
        let registry = tailrace_connectors::register(tailrace_formats::register(Registry::default()));
        let mut streams: SchemaRef = Arc::new(Schema::empty());
        registry.plan(kind, &self.options, &[], &mut Planning::new(&registry, self.folder.path(), &mut streams))
    }

    async fn discover(&mut self) -> Result<String> {
        self.cx.schema = self.plan("file").unwrap().inner().discover.clone().unwrap()().await?;
        Ok(tailrace_core::schema::describe(self.cx.schema.fields()))
    }

    /// One run, which is killed once `most` chunks are committed.
    async fn run(&mut self, kind: &str, limit: usize, most: usize) -> Result<Vec<Chunk>> {
        let mut source = (self.plan(kind).unwrap().inner().make)();
        source.open(&self.cx).await?;
        let mut chunks = Vec::new();
        while chunks.len() < most
            && let Read::Chunk(chunk) = source.read(limit).await?
        {
            assert!(chunk.len() + chunk.inner().rejected.len() <= limit);
            self.commit(&chunk);
            chunks.push(chunk);
        }
        Ok(chunks)
    }

    fn commit(&mut self, chunk: &Chunk) {
        for (key, value) in &chunk.inner().positions {
            match value {
                Some(value) => self.cx.positions.insert(key.clone(), value.to_string().parse().unwrap()),
                None => self.cx.positions.remove(key),
            };
        }
    }

    /// A run that is killed when it is dropped.
    async fn start(&self) -> Box<dyn Source> {
        loop {
            let mut source = (self.plan("file").unwrap().inner().make)();
            match source.open(&self.cx).await {
                Err(error) => assert_eq!(error.kind(), ErrorKind::Unavailable, "{error}"),
                Ok(()) => return source,
            }
        }
    }

    /// Commits the next chunk of a run that follows, and gives its records. It may have none.
    async fn next(&mut self, run: &mut Box<dyn Source>, limit: usize) -> Vec<String> {
        let read = tokio::time::timeout(Duration::from_secs(60), run.read(limit)).await;
        match read.unwrap_or_else(|_| panic!("nothing came after {:#?}", self.cx.positions)) {
            Ok(Read::Chunk(chunk)) => {
                self.commit(&chunk);
                if chunk.is_empty() { Vec::new() } else { placed(&[chunk]) }
            }
            other => panic!("{other:?}"),
        }
    }

    /// Checks that these records come next.
    async fn expect(&mut self, run: &mut Box<dyn Source>, expected: &[&str]) {
        let mut records = Vec::new();
        while records.len() < expected.len() {
            records.extend(self.next(run, 10_000).await);
        }
        assert_eq!(records, expected);
    }

    async fn read(&mut self) -> Result<Vec<Chunk>> {
        self.run("file", 10_000, usize::MAX).await
    }

    /// What a whole run gives, as `split:place=record`.
    async fn placed(&mut self) -> Vec<String> {
        placed(&self.read().await.unwrap())
    }

    /// Why a run fails, in the source or on the worker that decodes a chunk.
    async fn failure(&mut self) -> String {
        let decode = |chunk: &Chunk| {
            let chunk = chunk.inner();
            chunk.clone().resolved().map(drop).map_err(|error| error.context(&chunk.split))
        };
        self.read().await.and_then(|chunks| chunks.iter().try_for_each(decode)).unwrap_err().to_string()
    }
}

fn placed(chunks: &[Chunk]) -> Vec<String> {
    let mut records = Vec::new();
    for chunk in chunks {
        let Content::Frames(frames) = &chunk.inner().content else { panic!("expected frames") };
        records.extend(frames.iter().enumerate().map(|(index, frame)| {
            format!("{}:{}={}", chunk.inner().split, chunk.inner().places.get(index), String::from_utf8_lossy(frame))
        }));
    }
    records
}

fn gzip(content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn zstd(content: impl AsRef<[u8]>) -> Vec<u8> {
    zstd::encode_all(content.as_ref(), 1).unwrap()
}
