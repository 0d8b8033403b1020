//! The end of a buffer that drives the sink. To the sink, each batch is an epoch of its own.

use tailrace_core::host::{Opaque, StateFiles};
use tailrace_core::{Cut, Error, Result, Saved, Sink};

use super::block::{Reader, Waiting};
use super::columns::conform;
use super::queue::{Buffer, Delivered};
use crate::failures::FailedRow;
use crate::retry::retry;
use crate::sink::SinkTask;
use crate::sink::writing::{Prepared, Writing};

/// The sink's epochs are numbered from the pipeline's, shifted by this much, so no two runs share a number.
const BATCH_BITS: u32 = 20;

pub struct Delivery<'a> {
    task: &'a SinkTask,
    buffer: &'a Buffer,
    writing: Writing<'a>,
    epoch: u64,
}

impl<'a> Delivery<'a> {
    /// Opens the sink, and delivers rows until the buffer is halted.
    pub async fn run(
        task: &'a SinkTask,
        buffer: &'a Buffer,
        files: &dyn StateFiles,
        sink: &'a mut dyn Sink,
    ) -> Result<()> {
        let Some(opened) = buffer.halt.run_until_cancelled(task.open(sink)).await else { return Ok(()) };
        opened.map_err(|error| error.context(&task.node.name))?;
        let keys = task.open_keys(sink.key()).await?;
        let writing = Writing::new(&task.node, &task.planned, sink, &task.failures, keys);
        let mut delivery = Self { task, buffer, writing, epoch: 0 };
        buffer.abandon.run_until_cancelled(delivery.deliver_all(files)).await.transpose()?;
        delivery.writing.correct_count();
        Ok(())
    }

    async fn deliver_all(&mut self, files: &dyn StateFiles) -> Result<()> {
        let (buffer, task) = (self.buffer, self.task);
        self.end_epoch(false).await?;
        while let Some(Some((segment, delivered_blocks))) = buffer.halt.run_until_cancelled(buffer.first()).await {
            let unreadable = |error: Error| error.context(format_args!("{}: cannot read {segment}", task.node.name));
            let mut reader = Reader::new(files.get(&segment).await?, delivered_blocks).map_err(unreadable)?;
            while !buffer.halt.is_cancelled() {
                let delivered = self.deliver(reader.next().map_err(unreadable)?).await?;
                if buffer.advance(delivered).await {
                    break;
                }
            }
        }
        self.end_epoch(true).await
    }

    async fn deliver(&mut self, Waiting { blocks, input, table, mut rows }: Waiting) -> Result<Delivered> {
        let (SinkTask { node, failures, .. }, tables) = (self.task, self.task.planned.tables());
        let (origin, count, _writing) = (rows.origin.clone(), rows.rows.num_rows(), node.gauges.writing.start());
        let index = tables.iter().position(|own| own.name.as_ref().map(ToString::to_string) == table);
        let index = index.ok_or_else(|| Error::invalid("the row was buffered for a table that the sink no longer has"));
        match index.and_then(|index| Ok((index, conform(&rows.rows, &tables[index].columns)?))) {
            Ok((index, conformed)) => {
                rows.rows = conformed;
                self.writing.write_rows(input, index, rows).await?;
            }
            Err(error) => {
                let failed = (0..count).map(|row| FailedRow { row, error: error.clone(), attempts: 1 });
                failures.settle_rows(node, &input, &rows, failed.collect()).await?;
            }
        }
        self.end_epoch(false).await?;
        let Prepared { saved, written, .. } = self.writing.prepared(self.epoch, Saved::default())?;
        let letters = origin.buffered.iter().flat_map(|lineage| std::mem::take(&mut *lineage.letters.lock())).collect();
        Ok(Delivered { blocks, rows: count as u64, letters, keys: written, key_files: saved.into_inner().attached })
    }

    async fn end_epoch(&mut self, is_last: bool) -> Result<()> {
        self.writing.flush().await?;
        self.epoch = (self.epoch + 1).max(self.buffer.committed() << BATCH_BITS);
        let (task, cut, sink) = (self.task, Cut::new(self.epoch, is_last), &mut *self.writing.sink);
        let committing = async {
            let saved = retry!(&task.node.name, sink.prepare(cut).await)?.into_inner();
            if !saved.value.is_null() || !saved.attached.is_empty() || !saved.kept.is_empty() {
                return Err(Error::fatal("this sink saves state with each commit, so it cannot have a `buffer`"));
            }
            futures::future::try_join_all(saved.pending).await?;
            task.commit(sink, cut.epoch).await
        };
        committing.await.map_err(|error| error.context(&task.node.name))
    }
}
