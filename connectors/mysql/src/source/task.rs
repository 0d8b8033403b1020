//! The source's one instance. It reads in a task of its own, ahead of the engine.
//!
//! A task that fails is replaced by one that starts from the positions of the chunks that were handed over. So an
//! outage is survived in the same way as a crash.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use async_trait::async_trait;
use tailrace_core::host::Opaque;
use tailrace_core::{Chunk, Context, Error, Read, Result, Source};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::output::Output;

/// One mode of the source.
#[async_trait]
pub(super) trait Reading: Clone + Send + 'static {
    /// Tries the server, once in a run and before any task.
    async fn open(&mut self) -> Result<()>;

    /// See [`Source::check`]. Nothing may be sent to `output`.
    async fn check(self, _output: Output) -> Result<()> {
        Ok(())
    }

    /// Sends chunks, and then gives the end of the input or new columns.
    async fn run(self, output: Output) -> Result<Read>;
}

pub(super) struct Task<R> {
    reading: R,
    cx: Context,
    limit: Arc<AtomicUsize>,
    running: Option<Running>,
}

struct Running {
    chunks: mpsc::Receiver<Vec<Chunk>>,
    outcome: AbortOnDropHandle<Result<Read>>,
}

impl<R: Reading> Task<R> {
    pub fn new(reading: R) -> Self {
        Self { reading, cx: Context::detached(""), limit: Arc::default(), running: None }
    }
}

#[async_trait]
impl<R: Reading> Source for Task<R> {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        self.cx = cx.clone();
        self.reading.open().await
    }

    async fn check(&mut self, cx: &Context) -> Result<()> {
        let output = Output::new(cx.clone(), mpsc::channel(1).0, self.limit.clone());
        self.reading.clone().check(output).await
    }

    async fn read(&mut self, limit: usize) -> Result<Read> {
        self.limit.store(limit.max(1), Relaxed);
        let running = self.running.get_or_insert_with(|| {
            let (sender, chunks) = mpsc::channel(2);
            let run = self.reading.clone().run(Output::new(self.cx.clone(), sender, self.limit.clone()));
            Running { chunks, outcome: AbortOnDropHandle::new(tokio::spawn(run)) }
        });
        let Some(mut chunks) = running.chunks.recv().await else {
            let outcome = (&mut running.outcome).await;
            self.running = None;
            return outcome.map_err(Error::fatal)?;
        };
        for chunk in chunks.iter().map(Opaque::inner) {
            if chunk.clears {
                self.cx.copy_again.remove(&chunk.table);
            }
            for (key, value) in &chunk.positions {
                match value {
                    Some(value) => self.cx.positions.insert(key.clone(), value.clone()),
                    None => self.cx.positions.remove(key),
                }
            }
        }
        Ok(if chunks.len() == 1 { Read::Chunk(chunks.remove(0)) } else { Read::Chunks(chunks) })
    }

    async fn close(&mut self) {
        self.running = None;
    }
}
