//! One file while it is read: its chunks, and its exact position after each.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::datatypes::SchemaRef;
use percent_encoding::percent_decode_str;
use tailrace_core::format::{FileRows, RowsWanted};
use tailrace_core::framing::{Framer, Reader};
use tailrace_core::host::Opaque;
use tailrace_core::{Chunk, Context, Error, ErrorKind, Result, evolution};

use super::follow::YOUNG;
use super::io::unreadable;
use super::ledger::Known;
use super::listed::Stamp;
use super::plan::Files;
use super::position::{HEAD_BYTES, Position, Prefix, Resume};
use super::ranges::Ranges;
use super::recognition::begins_as;
use super::rotations::has_shorter_copy;
use super::stream::{BLOCK_BYTES, Stream};
use super::surveyed::Work;

/// A small `limit` gets small blocks, since each position sums what is left of the block again.
const BLOCK_BYTES_A_RECORD: usize = 256;
const MIN_BLOCK_BYTES: usize = 4096;

pub(super) struct OpenFile {
    name: Arc<str>,
    stamp: Stamp,
    size_bytes: u64,
    head: Option<u64>,
    is_aside: bool,
    since: Option<i64>,
    /// What the position that the file was opened at depends on, if it had one.
    resumed: Option<Prefix>,
    content: Content,
    /// Whether it has given no chunk since it was opened.
    pub is_unread: bool,
}

/// What came of opening a file.
pub(super) enum Opened {
    File(Box<OpenFile>),
    /// It is no longer the file that was listed. Its position stays for the next survey to place.
    Replaced,
    /// Its rows need these columns, of a source that follows its columns.
    Needs(SchemaRef),
}

enum Content {
    Records(Box<Records>),
    Rows(Box<dyn FileRows>, Arc<Ranges>, Prefix),
}

impl OpenFile {
    pub fn open(work: &Work, known: Option<&Known>, files: &Files, cx: &Context) -> Result<Opened> {
        let (listed, from) = (&work.file, known.map(|known| &known.position));
        let failed = |error| unreadable(&listed.name, error);
        let mut stream = match Stream::open_records(listed) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Opened::Replaced),
            other => other.map_err(failed)?,
        };
        // The watch begins before the proof, so that a truncation at any moment meets one of the two.
        if work.grows {
            if stream.is_unpacked() {
                return Ok(Opened::Replaced);
            }
            stream.skip_to(from.map_or(0, Position::offset)).map_err(failed)?;
            stream.watch(listed.size_bytes).map_err(failed)?;
        }
        let holds = match known {
            Some(Known { position, witness: Some(witness), .. }) => {
                stream.bears_out(position.head, *witness).map_err(failed)?
            }
            Some(Known { position, .. }) if position.stamp != stream.stamp => {
                match begins_as(listed, position, &cx.stop) {
                    // The proof opens it again, and it has been renamed in between.
                    Err(error) if error.kind() == ErrorKind::Unavailable && !listed.is_remote() => false,
                    proof => proof?,
                }
            }
            _ => true,
        };
        // With nothing read, nothing proves that the content is still the one that was listed.
        let is_unproven = work.grows && stream.stamp != listed.stamp && from.is_none_or(|from| from.read.bytes == 0);
        if !holds || (is_unproven && has_shorter_copy(listed, files.selection.named_after(&listed.name))) {
            return Ok(Opened::Replaced);
        }
        let (name, head, resumed) = (listed.name.clone(), stream.head, from.map(|from| from.read));
        let stamp = if work.grows { listed.stamp } else { stream.stamp };
        let content = match Content::new(work, stream, from, &files.reader, cx)? {
            Ok(content) => content,
            Err(needed) => return Ok(Opened::Needs(needed)),
        };
        let since = from.and_then(|from| from.since).or((!listed.is_remote()).then_some(listed.modified_micros));
        let (size_bytes, is_aside) = (listed.size_bytes, listed.is_aside);
        let file = Self { name, stamp, size_bytes, head, is_aside, since, resumed, content, is_unread: true };
        Ok(Opened::File(Box::new(file)))
    }

    pub fn next_chunk(&mut self, limit: usize) -> Result<Option<Chunk>> {
        self.is_unread = false;
        match &mut self.content {
            Content::Records(records) => records.next_chunk(limit),
            Content::Rows(rows, ranges, _) => {
                let chunk = rows.next_chunk(limit).and_then(|chunk| chunk.map(|chunk| ranges.ready(chunk)).transpose());
                chunk.map_err(|error| ranges.blame(&self.name, error))
            }
        }
    }

    /// Where reading goes on after the last chunk.
    pub fn known(&mut self, is_read: bool) -> Known {
        let mut quiet_at = None;
        let (read, resume, done, witness) = match &mut self.content {
            Content::Rows(rows, _, whole) => (*whole, Resume::Rows(rows.rows_done()), is_read, None),
            Content::Records(records) => {
                // What is not yet given stays out, so that it may be fixed before the next run.
                let (mark, resumed) = (records.framer.mark(), self.resumed.unwrap_or_default());
                let unread = records.framer.unscanned();
                let taken_bytes = records.stream.offset() - unread.len() as u64;
                let read = if taken_bytes > resumed.bytes { records.summed.less(unread) } else { resumed };
                quiet_at = records.framer.timeout().filter(|_| is_read).map(|timeout| Instant::now() + timeout);
                let done = is_read && (records.ended || (mark.offset() >= self.size_bytes && quiet_at.is_none()));
                (read, Resume::Mark(mark), done, records.stream.watched().map(|(_, witness)| witness))
            }
        };
        let head = self.head.filter(|_| read.bytes >= HEAD_BYTES as u64);
        let position =
            Position { stamp: self.stamp, read, head, resume, done, aside: self.is_aside, since: self.since };
        Known { position, is_read, witness, quiet_at }
    }

    /// The handle of a file that may grow.
    pub fn handle(&self) -> Option<Arc<File>> {
        let Content::Records(records) = &self.content else { return None };
        records.stream.watched().map(|(file, _)| file)
    }

    /// Whether it is a new file, or had bytes that were not yet read or a record that was not yet given.
    pub fn is_news(&self) -> bool {
        self.resumed.is_none_or(|resumed| resumed.bytes < self.size_bytes)
            || matches!(&self.content, Content::Records(records) if records.has_given)
    }

    /// About how much of the file as stored is behind it.
    pub fn bytes_done(&mut self) -> u64 {
        match &mut self.content {
            Content::Records(records) => {
                records.stream.stored_offset().saturating_sub(records.framer.buffer().len() as u64)
            }
            Content::Rows(rows, ..) => rows.bytes_done(),
        }
    }
}

impl Content {
    /// The content, or else the columns that it needs.
    fn new(
        work: &Work,
        mut stream: Stream,
        from: Option<&Position>,
        reader: &Reader,
        cx: &Context,
    ) -> Result<Result<Self, SchemaRef>> {
        let (name, mut read) = (&work.file.name, from.map(|from| from.read).unwrap_or_default());
        let failed = |error| unreadable(name, error);
        let (mark, rows_done) = match (from.map(|from| &from.resume), reader.format().file_reading()) {
            (None, _) => (None, 0),
            (Some(Resume::Mark(mark)), None) => (Some(mark), 0),
            (Some(Resume::Rows(rows)), Some(_)) => (None, *rows),
            _ => {
                let message =
                    "an earlier run read it in another `format`: set that again, or start anew with `--fresh`";
                return Err(Error::fatal(message).context(name));
            }
        };
        let Some(reading) = reader.format().file_reading() else {
            stream.skip_to(from.map_or(0, Position::offset)).map_err(failed)?;
            let mut framer = reader.framer(name, Some(&cx.schema), mark)?;
            if !work.file.is_remote() {
                framer.set_modified(work.file.modified_micros);
            }
            // A file's age is by another clock if the disk is a network's, hence the margin.
            let quiet_for = if work.is_quiet { Duration::MAX } else { work.file.age().saturating_sub(YOUNG) };
            let quiet = (stream.stamp == work.file.stamp).then_some((work.file.size_bytes, quiet_for));
            let mut records = Records::new(name.clone(), stream, framer);
            (records.summed, records.grows, records.quiet) = (read, work.grows, quiet);
            return Ok(Ok(Self::Records(Box::new(records))));
        };
        // Row numbers only hold in the very same file, so they depend on all of it. An object's tag stands for that.
        if work.file.is_remote() {
            read = Prefix::UNMATCHED;
        } else {
            stream.skip_to(read.bytes).map_err(failed)?;
            stream.sum_to(&mut read, u64::MAX, || cx.stop.is_cancelled()).map_err(failed)?;
        }
        let mut wanted = rows_wanted(name, &cx.schema);
        wanted.rows_done = rows_done;
        let ranges = stream.into_ranges().map_err(failed)?;
        if cx.follows_columns
            && let Some(needed) =
                reading.needed_columns(ranges.clone(), &wanted).map_err(|it| ranges.blame(name, it))?
        {
            return evolution::grow(&cx.schema, &needed).map(Err);
        }
        let rows = reading.open(ranges.clone(), wanted).map_err(|error| ranges.blame(name, error))?;
        Ok(Ok(Self::Rows(rows, ranges, read)))
    }
}

/// A stream that fills a framer.
pub(super) struct Records {
    name: Arc<str>,
    stream: Stream,
    framer: Framer,
    /// All that this run or an earlier one has read.
    summed: Prefix,
    /// The last chunk's average. The engine only raises `limit` for chunks that reach it, so a block must hold as many.
    record_bytes: usize,
    /// The end of the stream is not that of the file.
    grows: bool,
    /// The size at which a file that grows is known to have been quiet, and for how long.
    quiet: Option<(u64, Duration)>,
    has_given: bool,
    ended: bool,
}

impl Records {
    pub fn new(name: Arc<str>, stream: Stream, framer: Framer) -> Self {
        let (summed, record_bytes, grows, quiet, has_given, ended) = Default::default();
        Self { name, stream, framer, summed, record_bytes, grows, quiet, has_given, ended }
    }

    pub fn next_chunk(&mut self, limit: usize) -> Result<Option<Chunk>> {
        let record_bytes = self.record_bytes.max(BLOCK_BYTES_A_RECORD);
        let block_bytes = limit.saturating_mul(record_bytes).clamp(MIN_BLOCK_BYTES, BLOCK_BYTES);
        loop {
            let chunk = self.framer.next_chunk(limit)?;
            if let Some(tailrace_core::host::Content::Frames(frames)) =
                chunk.as_ref().map(|chunk| &chunk.inner().content)
            {
                self.record_bytes = frames.bytes().len() / frames.len().max(1);
            }
            if chunk.is_some() || self.ended {
                self.has_given |= chunk.is_some();
                return Ok(chunk);
            }
            let buffer = self.framer.buffer();
            let length = self.stream.append_to(buffer, block_bytes).map_err(|error| unreadable(&self.name, error))?;
            let unsummed = self.stream.offset().saturating_sub(self.summed.bytes).min(length as u64) as usize;
            self.summed.extend(&buffer[buffer.len() - unsummed..]);
            if length == 0 && self.grows {
                let quiet = self.quiet.take().filter(|(size_bytes, _)| *size_bytes == self.stream.offset());
                match self.framer.timeout().zip(quiet) {
                    Some((timeout, (_, quiet_for))) if timeout <= quiet_for => self.framer.flush(),
                    _ => return Ok(None),
                }
            } else if length == 0 {
                self.framer.end();
                self.ended = true;
            }
        }
    }
}

/// All rows of a file, with the columns of its partition folders.
pub(super) fn rows_wanted(name: &Arc<str>, columns: &SchemaRef) -> RowsWanted {
    let mut wanted = RowsWanted::new(name.clone(), columns.clone());
    wanted.constants = partition_values(name);
    wanted
}

/// What the `key=value` folders above a file say, as Hive writes them.
pub(super) fn partition_values(name: &str) -> Vec<(String, Option<String>)> {
    let unescape = |text: &str| percent_decode_str(text).decode_utf8().map_or_else(|_| text.to_owned(), String::from);
    let folders = name.rsplit_once('/').map_or("", |(folders, _)| folders);
    let pairs = folders.split('/').filter_map(|folder| folder.split_once('=')).filter(|(key, _)| !key.is_empty());
    pairs.map(|(key, value)| (unescape(key), (value != HIVE_NULL).then(|| unescape(value)))).collect()
}

pub(super) const HIVE_NULL: &str = "__HIVE_DEFAULT_PARTITION__";
