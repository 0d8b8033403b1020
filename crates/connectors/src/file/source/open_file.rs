//! One file while it is read: its chunks, and its exact position after each.

use std::sync::Arc;

use tailrace_core::format::{FileRows, RowsWanted};
use tailrace_core::framing::{Framer, Mark, Reader};
use tailrace_core::{Chunk, Context, Error, Result};

use super::columns::partition_values;
use super::position::{HEAD_BYTES, Position, Prefix, Resume, Stamp};
use super::stream::{BLOCK_BYTES, Stream};
use super::unreadable;

/// A small `limit` gets small blocks, since each position sums what is left of the block again.
const BLOCK_BYTES_A_RECORD: usize = 256;
const MIN_BLOCK_BYTES: usize = 4096;

pub(super) struct OpenFile {
    pub name: Arc<str>,
    stamp: Stamp,
    head: Option<u64>,
    /// What the position that the file was opened at depends on.
    resumed: Prefix,
    content: Content,
}

enum Content {
    Records(Box<Records>),
    Rows(Box<dyn FileRows>),
}

impl OpenFile {
    pub fn new(
        name: Arc<str>,
        mut stream: Stream,
        from: Option<&Position>,
        reader: &Reader,
        cx: &Context,
    ) -> Result<Self> {
        let (stamp, head) = (stream.stamp, stream.head);
        let failed = |error| unreadable(&name, error);
        let mut resumed = from.map(|from| from.read).unwrap_or_default();
        let (mark, rows_done) = match (from.map(|from| &from.resume), reader.format().file_reading()) {
            (None, _) => (None, 0),
            (Some(Resume::Mark(mark)), None) => (Some(mark), 0),
            (Some(Resume::Rows(rows)), Some(_)) => (None, *rows),
            _ => {
                let message =
                    "an earlier run read it in another `format`: set that again, or start anew with `--fresh`";
                return Err(Error::fatal(message).context(&name));
            }
        };
        let content = match reader.format().file_reading() {
            Some(reading) => {
                // Row numbers only hold in the very same file, so they depend on all of it.
                stream.skip_to(resumed.bytes).map_err(failed)?;
                stream.sum_to(&mut resumed, u64::MAX, || cx.stop.is_cancelled()).map_err(failed)?;
                let mut wanted = RowsWanted::new(name.clone(), cx.schema.clone());
                (wanted.rows_done, wanted.constants) = (rows_done, partition_values(&name));
                let ranges = Arc::new(stream.into_ranges().map_err(failed)?);
                Content::Rows(reading.open(ranges, wanted).map_err(|error| error.context(&name))?)
            }
            None => {
                stream.skip_to(mark.map_or(0, Mark::offset)).map_err(failed)?;
                let mut records = Records::new(name.clone(), stream, reader.framer(&name, Some(&cx.schema), mark)?);
                records.summed = resumed;
                Content::Records(Box::new(records))
            }
        };
        Ok(Self { name, stamp, head, resumed, content })
    }

    pub fn next_chunk(&mut self, limit: usize) -> Result<Option<Chunk>> {
        match &mut self.content {
            Content::Records(records) => records.next_chunk(limit),
            Content::Rows(rows) => rows.next_chunk(limit).map_err(|error| error.context(&self.name)),
        }
    }

    /// Where a run goes on after the last chunk.
    pub fn position(&mut self, done: bool) -> Position {
        let (read, resume) = match &mut self.content {
            Content::Rows(rows) => (self.resumed, Resume::Rows(rows.rows_done())),
            Content::Records(records) => {
                // What is not yet given stays out, so that it may be mended before the next run.
                let unread = records.framer.buffer();
                let taken_bytes = records.stream.offset() - unread.len() as u64;
                let read = if taken_bytes > self.resumed.bytes { records.summed.less(unread) } else { self.resumed };
                (read, Resume::Mark(records.framer.mark()))
            }
        };
        Position { stamp: self.stamp, read, head: self.head.filter(|_| read.bytes >= HEAD_BYTES as u64), resume, done }
    }

    /// About how much of the file as stored is behind it.
    pub fn bytes_done(&mut self) -> u64 {
        match &mut self.content {
            Content::Records(records) => {
                records.stream.stored_offset().saturating_sub(records.framer.buffer().len() as u64)
            }
            Content::Rows(rows) => rows.bytes_done(),
        }
    }
}

/// A stream that fills a framer.
pub(super) struct Records {
    name: Arc<str>,
    stream: Stream,
    framer: Framer,
    /// All that this run or an earlier one has read.
    summed: Prefix,
    ended: bool,
}

impl Records {
    pub fn new(name: Arc<str>, stream: Stream, framer: Framer) -> Self {
        Self { name, stream, framer, summed: Prefix::default(), ended: false }
    }

    pub fn next_chunk(&mut self, limit: usize) -> Result<Option<Chunk>> {
        let block_bytes = limit.saturating_mul(BLOCK_BYTES_A_RECORD).clamp(MIN_BLOCK_BYTES, BLOCK_BYTES);
        loop {
            let chunk = self.framer.next_chunk(limit)?;
            if chunk.is_some() || self.ended {
                return Ok(chunk);
            }
            let buffer = self.framer.buffer();
            let length = self.stream.append_to(buffer, block_bytes).map_err(|error| unreadable(&self.name, error))?;
            let unsummed = self.stream.offset().saturating_sub(self.summed.bytes).min(length as u64) as usize;
            self.summed.extend(&buffer[buffer.len() - unsummed..]);
            if length == 0 {
                self.framer.end();
                self.ended = true;
            }
        }
    }
}
