//! What turns rows into other rows.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;

use crate::{Context, Error, Result};

/// Which input row each output row was made from. It gives a later failure its position in the source.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Parents {
    /// Each output row comes from the input row of the same index.
    Same,
    /// For each output row, the index of its input row.
    Rows(Vec<u32>),
    /// The rows come from no input row, as those of a [tick](Processor::tick) do.
    None,
}

#[doc(hidden)]
#[derive(Debug)]
pub struct Emitted {
    pub stream: usize,
    pub rows: RecordBatch,
    pub parents: Parents,
}

/// Collects what a processor makes of one batch. An input row that is neither a parent nor failed was dropped.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Output {
    #[doc(hidden)]
    pub emitted: Vec<Emitted>,
    #[doc(hidden)]
    pub failed: Vec<(usize, Error)>,
}

impl Output {
    /// Sends rows on.
    pub fn emit(&mut self, rows: RecordBatch, parents: Parents) {
        self.emit_to(0, rows, parents);
    }

    /// Sends rows to a [further stream](ProcessorPlan::stream); the first of those is 1.
    pub fn emit_to(&mut self, stream: usize, rows: RecordBatch, parents: Parents) {
        if rows.num_rows() > 0 {
            self.emitted.push(Emitted { stream, rows, parents });
        }
    }

    /// Fails one input row, which then meets the operator's `on_error`. Nothing may be emitted for it.
    pub fn fail(&mut self, row: usize, error: Error) {
        self.failed.push((row, error));
    }
}

/// One worker's instance of a processor.
#[async_trait]
pub trait Processor: Send {
    /// Gets ready.
    async fn open(&mut self, _cx: &Context) -> Result<()> {
        Ok(())
    }

    /// Handles a batch, never empty, from the input with this [`port`](crate::Input::port).
    ///
    /// An `Err` discards `out`. If it is about a record, every row of the batch fails with it.
    async fn process(&mut self, port: usize, rows: &RecordBatch, out: &mut Output) -> Result<()>;

    /// Hears that time has passed, if the plan [asks](ProcessorPlan::ticks), and once more when the run ends. What it
    /// emits has [no parents](Parents::None). Any `Err` but an unavailable service ends the run.
    async fn tick(&mut self, _out: &mut Output) -> Result<()> {
        Ok(())
    }

    /// Lets go of everything. It is always called, also after a failed `open`.
    async fn close(&mut self) {}
}

/// A planned processor: its output columns and how to make an instance.
#[derive(Clone)]
#[non_exhaustive]
pub struct ProcessorPlan {
    #[doc(hidden)]
    pub make: Arc<dyn Fn() -> Box<dyn Processor> + Send + Sync>,
    #[doc(hidden)]
    pub schema: SchemaRef,
    #[doc(hidden)]
    pub streams: Vec<(String, SchemaRef)>,
    #[doc(hidden)]
    pub reads: BTreeMap<usize, Vec<usize>>,
    #[doc(hidden)]
    pub tick: Option<Duration>,
}

impl ProcessorPlan {
    /// A processor that emits rows of `schema`.
    pub fn new<P: Processor + 'static>(schema: SchemaRef, make: impl Fn() -> P + Send + Sync + 'static) -> Self {
        let make = Arc::new(move || Box::new(make()) as Box<dyn Processor>);
        Self { make, schema, streams: Vec::new(), reads: BTreeMap::new(), tick: None }
    }

    /// Asks for [`Processor::tick`] on each instance, between batches, this often.
    pub fn ticks(mut self, period: Duration) -> Self {
        self.tick = Some(period);
        self
    }

    /// Adds a further output, which others read as `OPERATOR.NAME`.
    pub fn stream(mut self, name: impl Into<String>, schema: SchemaRef) -> Self {
        self.streams.push((name.into(), schema));
        self
    }

    /// Promises to look only at these columns of an input, so that a source need not decode the rest. Those may
    /// then arrive [pruned](crate::schema::pruned).
    pub fn reads(mut self, port: usize, columns: impl IntoIterator<Item = usize>) -> Self {
        self.reads.entry(port).or_default().extend(columns);
        self
    }
}
