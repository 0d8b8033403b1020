//! The end of a buffer that takes part in the epochs: it appends rows to segments.
//!
//! A segment is some Zstandard frames of [blocks](super::block), and ends with its epoch at the latest. While the
//! delivery is behind, a small last segment is written anew with the next epoch's rows. So the number of segments, which
//! each manifest lists, does not grow with the length of an outage.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use tailrace_core::host::StateFiles;
use tailrace_core::{Result, SinkTable};

use super::block;
use super::queue::{Buffer, Segment};
use crate::failures::Failures;
use crate::lineage::Reading;
use crate::sink::{Commits, Order, Orders, Packed, SinkTask};

/// A full buffer has about this many segments, within these bounds on their size.
const SEGMENTS: u64 = 1024;
const SMALLEST_BYTES: u64 = 64 << 10;
const LARGEST_BYTES: u64 = 8 << 20;
const COMPRESSION_LEVEL: i32 = 1;

pub struct Spool {
    buffer: Arc<Buffer>,
    files: Arc<dyn StateFiles>,
    failures: Arc<Failures>,
    tables: Arc<[SinkTable]>,
    segment_bytes: u64,
    /// The rows since the last segment, and what is known of them.
    open: Option<(zstd::Encoder<'static, Vec<u8>>, Segment)>,
    /// The content of the last segment, if that is small.
    last: Option<Bytes>,
    written: u64,
}

impl Spool {
    pub fn new(task: &SinkTask, buffer: Arc<Buffer>, files: Arc<dyn StateFiles>) -> Self {
        let segment_bytes = (buffer.limit_bytes / SEGMENTS).clamp(SMALLEST_BYTES, LARGEST_BYTES);
        let (failures, tables) = (task.failures.clone(), task.planned.tables());
        Self { buffer, files, failures, tables, segment_bytes, open: None, last: None, written: 0 }
    }

    pub async fn serve(mut self, mut orders: Orders, mut commits: Commits) -> Result<()> {
        let (mut early, mut next_sequence) = (BTreeMap::new(), 0);
        loop {
            let order = tokio::select! {
                biased;
                Some((epoch, reply)) = commits.recv() => {
                    self.buffer.commit(epoch);
                    let _ = reply.send(());
                    continue;
                }
                Some(order) = orders.recv() => order,
                else => return Ok(()),
            };
            match order {
                Order::Write(parcel, place) => {
                    early.insert(parcel.sequence, (parcel, place));
                    while let Some((mut parcel, _place)) = early.remove(&next_sequence) {
                        next_sequence += u64::from(parcel.more_to_come.is_none());
                        for packed in parcel.packed.drain(..) {
                            self.append(packed).await?;
                        }
                    }
                }
                Order::Prepare(cut, reply) => {
                    self.end_segment().await?;
                    let (prepared, letters) = self.buffer.cut(cut.epoch);
                    letters.into_iter().for_each(|letter| self.failures.add(cut.epoch, letter));
                    let _ = reply.send(prepared);
                }
            }
        }
    }

    async fn append(&mut self, packed: Packed) -> Result<()> {
        let (encoder, open) = match &mut self.open {
            Some(open) => open,
            none => none.insert((zstd::Encoder::new(Vec::new(), COMPRESSION_LEVEL)?, Segment::default())),
        };
        block::write(&self.failures.graph, &self.tables[packed.table], &packed, encoder)?;
        open.rows += packed.values.num_rows() as u64;
        open.size_bytes = encoder.get_ref().len() as u64;
        open.has_replayed |= packed.rows.origin.reading != Reading::First;
        self.buffer.set_open(open.clone());
        if open.size_bytes >= self.segment_bytes { self.end_segment().await } else { Ok(()) }
    }

    async fn end_segment(&mut self) -> Result<()> {
        let Some((encoder, mut segment)) = self.open.take() else { return Ok(()) };
        let mut content = encoder.finish()?;
        let extended = self.last.take().and_then(|content| Some((content, self.buffer.reopen_last()?)));
        if let Some((before, last)) = &extended {
            content = [before, &content[..]].concat();
            (segment.rows, segment.has_replayed) =
                (last.rows + segment.rows, last.has_replayed || segment.has_replayed);
        }
        self.written += 1;
        segment.name = format!("buffer-{}-{}", self.buffer.owner, self.written);
        segment.size_bytes = content.len() as u64;
        let content = Bytes::from(content);
        self.files.put(&segment.name, content.clone()).await?;
        self.last = (segment.size_bytes < self.segment_bytes).then_some(content);
        self.buffer.push(segment, extended.is_some());
        Ok(())
    }
}
