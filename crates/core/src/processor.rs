//! What turns rows into other rows.

use arrow::array::RecordBatch;
use async_trait::async_trait;

use crate::opaque::opaque;
use crate::{Context, Error, Result, Time};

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

/// One call of [`Output::emit_to`].
#[derive(Debug)]
pub struct Emitted {
    /// The stream; 0 is the main one.
    pub stream: usize,
    /// The rows, never none.
    pub rows: RecordBatch,
    /// What each was made from.
    pub parents: Parents,
}

/// Collects what a processor makes of one batch. An input row that is neither a parent nor failed was dropped.
#[derive(Debug, Default)]
pub struct Output(OutputData);

/// What an [`Output`] has collected.
#[derive(Debug, Default)]
pub struct OutputData {
    /// The rows that go on.
    pub emitted: Vec<Emitted>,
    /// The input rows that failed, each by its index.
    pub failed: Vec<(usize, Error)>,
    /// See [`Output::fail_results`].
    pub unmade: Vec<(RecordBatch, Error)>,
    /// See [`Output::go_on`].
    pub has_more: bool,
    /// See [`Output::time`].
    pub time: Time,
}

opaque!(Output, OutputData);

/// The metadata that tells the rows of [`Output::fail_held`] from other failed results.
const HELD_PORT: &str = "tailrace.held_port";

impl OutputData {
    /// The port that [unmade](Self::unmade) rows came to, if they are [held](Output::fail_held) input.
    pub fn held_port(rows: &RecordBatch) -> Option<usize> {
        rows.schema_ref().metadata().get(HELD_PORT)?.parse().ok()
    }
}

impl Output {
    /// An empty one, for a call at this time.
    pub fn at(time: Time) -> Self {
        Self(OutputData { time, ..OutputData::default() })
    }

    /// Where time stands for this call.
    pub fn time(&self) -> &Time {
        &self.0.time
    }

    /// Sends rows on.
    pub fn emit(&mut self, rows: RecordBatch, parents: Parents) {
        self.emit_to(0, rows, parents);
    }

    /// Sends rows to a [further stream](crate::ProcessorPlan::stream); the first of those is 1.
    pub fn emit_to(&mut self, stream: usize, rows: RecordBatch, parents: Parents) {
        if rows.num_rows() > 0 {
            self.0.emitted.push(Emitted { stream, rows, parents });
        }
    }

    /// Fails one input row, which then meets the operator's `on_error`. Nothing may be emitted for it.
    pub fn fail(&mut self, row: usize, error: Error) {
        self.0.failed.push((row, error));
    }

    /// Fails results that are no one input row's, such as a window's. `rows` say which, in any columns, and each meets
    /// the operator's `on_error`.
    pub fn fail_results(&mut self, rows: RecordBatch, error: Error) {
        self.0.unmade.push((rows, error));
    }

    /// Fails rows that came to `port` in an earlier call, and that the processor has held since. They get no retry, and
    /// their dead letters are replayed to that port.
    pub fn fail_held(&mut self, port: usize, mut rows: RecordBatch, error: Error) {
        rows.schema_metadata_mut().insert(HELD_PORT.to_owned(), port.to_string());
        self.fail_results(rows, error);
    }

    /// In [`advance`](crate::Stateful::advance), says that more is due. The call is repeated at the same time, with no
    /// rows and no checkpoint in between, as fast as the sinks take its results.
    pub fn go_on(&mut self) {
        self.0.has_more = true;
    }
}

/// One worker's instance of a processor.
#[async_trait]
pub trait Processor: Send {
    /// Gets ready.
    async fn open(&mut self, _cx: &Context) -> Result<()> {
        Ok(())
    }

    /// For `tailrace check`: fails if `open` would. It is called in place of `open`, and must start and change nothing.
    async fn check(&mut self, _cx: &Context) -> Result<()> {
        Ok(())
    }

    /// Handles a batch, never empty, from the input with this [`port`](crate::Input::port).
    ///
    /// An `Err` discards `out`. If it is about a record, every row of the batch fails with it.
    async fn process(&mut self, port: usize, rows: &RecordBatch, out: &mut Output) -> Result<()>;

    /// Hears that time has passed, if the plan [asks](crate::ProcessorPlan::ticks), and once more before
    /// [`finish`](Self::finish). What it emits has [no parents](Parents::None). Any `Err` but an unavailable service
    /// ends the run.
    async fn tick(&mut self, _out: &mut Output) -> Result<()> {
        Ok(())
    }

    /// Emits what it still holds outside its state, with [no parents](Parents::None). It is called when the input has
    /// ended or the run stops, after every operator upstream has finished. Where one source ends before the others, it
    /// is called again at the end of the run. Any `Err` but an unavailable service ends the run.
    async fn finish(&mut self, _out: &mut Output) -> Result<()> {
        Ok(())
    }

    /// Releases its connections and files. It is always called, also after a failed `open`.
    async fn close(&mut self) {}
}
