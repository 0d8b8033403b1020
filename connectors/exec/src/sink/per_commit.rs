//! A child for the rows of each commit, whose exit status is the answer to them all.

use async_trait::async_trait;
use bytes::Bytes;
use serde_json::Value;
use tailrace_core::{Batch, Context, Error, Result, Sink};

use crate::child::Child;
use crate::fault::Fault;
use crate::program::Program;

/// Rows are kept until their child has exited, so a larger commit has several children.
const MOST_BYTES: usize = 64 << 20;
/// `EX_TEMPFAIL` of sysexits.h, by which a program says that its service is unavailable.
const TRY_AGAIN: i32 = 75;

pub(super) struct PerCommit {
    program: Program,
    header: Bytes,
    cx: Context,
    /// The rows for the next child.
    batches: Vec<Batch>,
    size_bytes: usize,
}

impl PerCommit {
    pub fn new(program: Program, header: Bytes) -> Self {
        Self { program, header, cx: Context::detached(""), batches: Vec::new(), size_bytes: 0 }
    }

    async fn hand_over(&self, child: &mut Child) -> Result<(), Fault> {
        let records = self.batches.iter().map(|batch| batch.encoded().bytes());
        for bytes in [&self.header].into_iter().chain(records) {
            child.outbox.extend_from_slice(bytes);
            child.feed(self.cx.message_timeout).await?;
        }
        child.conclude(self.cx.message_timeout).await
    }
}

#[async_trait]
impl Sink for PerCommit {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        self.cx = cx.clone();
        self.program.check()
    }

    async fn check(&mut self, _cx: &Context, _epoch: Option<u64>, _saved: &[Value]) -> Result<()> {
        self.program.check()
    }

    async fn write(&mut self, batch: &Batch) -> Result<()> {
        if self.size_bytes >= MOST_BYTES {
            self.flush().await?;
        }
        self.size_bytes += batch.encoded().bytes().len() + batch.rows().get_array_memory_size();
        self.batches.push(batch.clone());
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        if self.batches.is_empty() {
            return Ok(());
        }
        // It was there at the start, so what keeps it from starting now may pass.
        let mut child = Child::start_reader(&self.program, &self.cx.operator).map_err(Error::unavailable)?;
        let outcome = self.hand_over(&mut child).await;
        child.kill().await;
        let failure = match outcome {
            Ok(()) => None,
            Err(fault @ Fault::Exited(status)) if status.code() == Some(TRY_AGAIN) => {
                return Err(Error::unavailable(fault));
            }
            Err(fault) if fault.is_clean_exit() => {
                Some(Error::record(format_args!("{fault} before it had all its rows")))
            }
            Err(fault) => Some(Error::record(fault)),
        };
        for batch in std::mem::take(&mut self.batches) {
            failure
                .iter()
                .for_each(|error| (0..batch.rows().num_rows()).for_each(|row| batch.reject(row, error.clone())));
        }
        self.size_bytes = 0;
        Ok(())
    }
}
