//! Processors that remember.

use arrow::array::RecordBatch;
use async_trait::async_trait;

use crate::{Error, Output, Processor, Result, Time};

/// The end of an epoch, as a processor that [asks for it](crate::ProcessorPlan::at_barriers) sees it. Every operator
/// upstream has emitted all that it will in this epoch.
#[async_trait]
pub trait Barrier: Send {
    /// Where time stands.
    fn time(&self) -> &Time;

    /// Whether a source is still reading its first snapshot, so that only a plain copy should show its rows.
    fn is_mid_snapshot(&self) -> bool;

    /// Whether it is the run's last.
    fn is_last(&self) -> bool;

    /// Sends on rows that have [no parents](crate::Parents::None), and waits until there is room for more.
    async fn send(&mut self, out: Output) -> Result<()>;
}

/// A processor that keeps what it must remember in a [`KeyedState`](crate::KeyedState), which it is given when it is
/// made.
///
/// An instance has the rows of some [keys](crate::ProcessorPlan::key), and gets them in the order in which the sources
/// gave them, however many workers there are. It may read and write its state for each batch. For speed it may instead
/// cache state in its fields, and then it also has `save`, `evict` and `size_bytes`.
#[async_trait]
pub trait Stateful: Processor {
    /// Emits what [time](Output::time) has made due, with [no parents](crate::Parents::None), and frees its state. It
    /// follows each chunk's rows, also where there were none, and comes at least ten times a second, so it must be
    /// cheap when nothing is due. When much is due, it emits a part and [asks to go on](Output::go_on). Any `Err` but
    /// an unavailable service ends the run.
    async fn advance(&mut self, out: &mut Output) -> Result<()>;

    /// Emits what the epoch's rows have changed, if the plan [asks](crate::ProcessorPlan::at_barriers). An epoch that
    /// ends inside a source's transaction has no barrier. Any `Err` ends the run.
    async fn barrier(&mut self, _barrier: &mut dyn Barrier) -> Result<()> {
        Ok(())
    }

    /// Writes what has changed in its cache to its state. It is called before each checkpoint and before `evict`.
    fn save(&mut self) -> Result<()> {
        Ok(())
    }

    /// Empties its cache, because all state together takes too much memory.
    fn evict(&mut self) {}

    /// About how much memory its cache takes. It is asked after each chunk.
    fn size_bytes(&self) -> usize {
        0
    }

    /// Takes over its share of one batch that tailrace 0.1.0 saved, after `open`. That release stored state as rows
    /// whose first columns are the key. They come in the order in which they were saved.
    fn restore(&mut self, _rows: &RecordBatch) -> Result<()> {
        Err(Error::fatal("its state is from tailrace 0.1.0, which it cannot take over: drop it with `--reset`"))
    }
}
