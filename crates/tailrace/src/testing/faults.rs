//! Operators that fail on purpose, and otherwise do as they would.

use std::sync::Arc;

use arrow::array::RecordBatch;
use parking_lot::Mutex;
use serde_json::Value;
use tailrace_core::host::{Make, PlannedProcessor};
use tailrace_core::{
    Barrier, Batch, Commit, Context, Cut, Error, Output, Processor, Read, Result, Saved, Sink, Source, Stateful,
    async_trait,
};
use tailrace_engine::NodeRole;

const MESSAGE: &str = "the test injected this failure";

/// Some calls of one operator that are to fail.
#[derive(Clone)]
pub(super) struct Fault {
    pub operator: String,
    /// Whether it strikes a sink's `commit`, rather than `read`, `process` or `write`.
    pub on_commit: bool,
    pub count: usize,
    /// The default is whatever is tried again.
    pub error: Option<Error>,
}

/// The errors still to come. All instances of an operator share them.
#[derive(Clone)]
struct Errors(Arc<Mutex<std::iter::RepeatN<Error>>>);

impl Errors {
    fn next(&self) -> Result<()> {
        self.0.lock().next().map_or(Ok(()), Err)
    }
}

struct Failing<T: ?Sized> {
    errors: Errors,
    on_commit: bool,
    inner: Box<T>,
}

impl Fault {
    /// Has a source give one record a read, and fails nothing.
    pub fn none() -> Self {
        Self { operator: String::new(), on_commit: false, count: 0, error: None }
    }

    pub fn inject(&self, role: &mut NodeRole) {
        let is_about_rows = !self.on_commit && !matches!(role, NodeRole::Source(_));
        let default = if is_about_rows { Error::record(MESSAGE) } else { Error::unavailable(MESSAGE) };
        let errors = std::iter::repeat_n(self.error.clone().unwrap_or(default), self.count);
        let (errors, on_commit) = (Errors(Arc::new(Mutex::new(errors))), self.on_commit);
        match role {
            NodeRole::Source(source) => {
                let make = source.plan.make.clone();
                source.plan.make =
                    Arc::new(move || Box::new(Failing { errors: errors.clone(), on_commit, inner: make() }));
            }
            NodeRole::Processor(plan) => inject(plan, errors),
            NodeRole::Sink(sink) => {
                let make = sink.plan.make.clone();
                sink.plan.make =
                    Arc::new(move || Box::new(Failing { errors: errors.clone(), on_commit, inner: make() }));
                // A transactional sink can also run as a plain one, which is what `make` gives.
                sink.plan.transactional = None;
            }
        }
    }
}

fn inject(plan: &mut PlannedProcessor, errors: Errors) {
    match &mut plan.make {
        Make::Plain(make) => {
            let inner = make.clone();
            *make = Arc::new(move || Box::new(Failing { errors: errors.clone(), on_commit: false, inner: inner() }));
        }
        Make::Stateful(make, _) => {
            let inner = make.clone();
            *make = Arc::new(move |state| {
                Box::new(Failing { errors: errors.clone(), on_commit: false, inner: inner(state) })
            });
        }
        Make::Staged(stages) => stages.iter_mut().take(1).for_each(|first| inject(&mut first.plan, errors.clone())),
    }
}

#[async_trait]
impl Source for Failing<dyn Source> {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        self.inner.open(cx).await
    }

    async fn read(&mut self, limit: usize) -> Result<Read> {
        self.errors.next()?;
        // Then a failed try further on concerns only what was made of one record.
        self.inner.read(limit.min(1)).await
    }

    async fn commit(&mut self, commit: &Commit) -> Result<()> {
        self.inner.commit(commit).await
    }

    async fn ack(&mut self, messages: &[u64]) -> Result<()> {
        self.inner.ack(messages).await
    }

    async fn fail(&mut self, message: u64, error: &Error) -> Result<()> {
        self.inner.fail(message, error).await
    }

    async fn close(&mut self) {
        self.inner.close().await;
    }
}

#[async_trait]
impl<P: Processor + ?Sized> Processor for Failing<P> {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        self.inner.open(cx).await
    }

    async fn process(&mut self, port: usize, rows: &RecordBatch, out: &mut Output) -> Result<()> {
        self.errors.next()?;
        self.inner.process(port, rows, out).await
    }

    async fn tick(&mut self, out: &mut Output) -> Result<()> {
        self.inner.tick(out).await
    }

    async fn finish(&mut self, out: &mut Output) -> Result<()> {
        self.inner.finish(out).await
    }

    async fn close(&mut self) {
        self.inner.close().await;
    }
}

#[async_trait]
impl Stateful for Failing<dyn Stateful> {
    async fn advance(&mut self, out: &mut Output) -> Result<()> {
        self.inner.advance(out).await
    }

    async fn barrier(&mut self, barrier: &mut dyn Barrier) -> Result<()> {
        self.inner.barrier(barrier).await
    }

    fn save(&mut self) -> Result<()> {
        self.inner.save()
    }

    fn evict(&mut self) {
        self.inner.evict();
    }

    fn restore(&mut self, rows: &RecordBatch) -> Result<()> {
        self.inner.restore(rows)
    }

    fn size_bytes(&self) -> usize {
        self.inner.size_bytes()
    }
}

#[async_trait]
impl Sink for Failing<dyn Sink> {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        self.inner.open(cx).await
    }

    async fn recover(&mut self, epoch: u64, saved: &[Value]) -> Result<()> {
        self.inner.recover(epoch, saved).await
    }

    fn key(&self) -> Option<Vec<usize>> {
        self.inner.key()
    }

    fn takes_partial_snapshots(&self) -> bool {
        self.inner.takes_partial_snapshots()
    }

    async fn write(&mut self, batch: &Batch) -> Result<()> {
        if !self.on_commit {
            self.errors.next()?;
        }
        self.inner.write(batch).await
    }

    async fn clear(&mut self) -> Result<()> {
        self.inner.clear().await
    }

    async fn flush(&mut self) -> Result<()> {
        self.inner.flush().await
    }

    async fn prepare(&mut self, cut: Cut) -> Result<Saved> {
        self.inner.prepare(cut).await
    }

    async fn commit(&mut self, epoch: u64) -> Result<()> {
        if self.on_commit {
            self.errors.next()?;
        }
        self.inner.commit(epoch).await
    }

    async fn close(&mut self) {
        self.inner.close().await;
    }
}
