//! Finding the columns that files need before their rows are given, for a source that follows its columns.
//!
//! Any decoder tells what its chunk needs. But a run begins with chunks of a few records, so a new column's type would
//! come from a single value, and each new key would cost a plan of its own. So the source looks further ahead.

use arrow::datatypes::SchemaRef;
use futures::executor::block_on;
use tailrace_core::format::FileReading;
use tailrace_core::host::{Content, Opaque};
use tailrace_core::{Context, Result, evolution, schema};

use super::ledger::Ledger;
use super::open_file::{OpenFile, Opened, rows_wanted};
use super::plan::Files;
use super::stream::Stream;
use super::surveyed::Work;

/// The most records that are decoded at once. A chunk of as many needs no look ahead.
pub(super) const CHUNK_RECORDS: usize = 4096;
/// How far it goes. Each object costs a request, whatever its size.
const MOST_BYTES: u64 = 4 << 20;
const LEAST_FILE_BYTES: u64 = MOST_BYTES / 256;
const LEAST_OBJECT_BYTES: u64 = MOST_BYTES / 32;

/// One look ahead from the ledger's positions. It ends at any failure, which the reading then meets at its own place.
pub(super) struct Lookahead<'a> {
    files: &'a Files,
    ledger: &'a Ledger,
    cx: &'a Context,
    /// Whether it goes on after a chunk that needs nothing.
    is_wary: bool,
    /// Whether it is at the very rows that are to be given next.
    is_first: bool,
    needed: Option<SchemaRef>,
    seen_bytes: u64,
}

impl<'a> Lookahead<'a> {
    /// It looks at one chunk, and further if that needs other columns or if it `is_wary`.
    pub fn new(files: &'a Files, ledger: &'a Ledger, cx: &'a Context, is_wary: bool) -> Self {
        Self { files, ledger, cx, is_wary, is_first: true, needed: None, seen_bytes: 0 }
    }

    /// The columns that the beginning of this `work` needs, if those are not the source's. Too many columns are an
    /// error only for the first chunk or file, so that the rows before any other are given.
    pub fn through<'w>(mut self, work: impl IntoIterator<Item = &'w Work>) -> Result<Option<SchemaRef>> {
        for work in work {
            self.seen_bytes += if work.file.is_remote() { LEAST_OBJECT_BYTES } else { LEAST_FILE_BYTES };
            let goes_on = match self.files.reader.format().file_reading() {
                Some(reading) => self.through_rows(work, &*reading)?,
                None => self.through_records(work)?,
            };
            if !goes_on {
                break;
            }
        }
        Ok(self.needed)
    }

    fn through_rows(&mut self, work: &Work, reading: &dyn FileReading) -> Result<bool> {
        let Ok(ranges) = Stream::open(&work.file).and_then(Stream::into_ranges) else { return Ok(false) };
        let wanted = rows_wanted(&work.file.name, self.columns());
        reading.needed_columns(ranges, &wanted).map_or(Ok(false), |needed| self.take(needed))
    }

    fn through_records(&mut self, work: &Work) -> Result<bool> {
        let opened = OpenFile::open(work, self.ledger.files.get(&work.key), self.files, self.cx);
        let Ok(Opened::File(mut file)) = opened else { return Ok(false) };
        loop {
            let chunk = match file.next_chunk(CHUNK_RECORDS) {
                Ok(Some(chunk)) => chunk,
                ended => return Ok(ended.is_ok()),
            };
            let Content::Frames(frames) = &chunk.inner().content else { return Ok(false) };
            let Ok(mut decoder) = self.files.reader.format().decoder(&self.read_columns()) else { return Ok(false) };
            decoder.follow_columns();
            self.seen_bytes += frames.bytes().len().max(1) as u64;
            if !block_on(decoder.decode(frames)).map_or(Ok(false), |decoded| self.take(decoded.columns))? {
                return Ok(false);
            }
        }
    }

    fn columns(&self) -> &SchemaRef {
        self.needed.as_ref().unwrap_or(&self.cx.schema)
    }

    /// The columns as the workers' decoders have them.
    fn read_columns(&self) -> SchemaRef {
        let is_partial = |read: &[usize]| (0..self.cx.schema.fields().len()).any(|column| !read.contains(&column));
        match self.cx.read_columns.first() {
            Some(Some(read)) if is_partial(read) => schema::pruned(self.columns(), read),
            _ => self.columns().clone(),
        }
    }

    /// Takes in what a chunk or a file needs, and says whether to look further.
    fn take(&mut self, needed: Option<SchemaRef>) -> Result<bool> {
        match needed.map(|needed| evolution::grow(self.columns(), &needed)) {
            Some(Ok(columns)) => self.needed = Some(columns),
            Some(Err(error)) if self.is_first => return Err(error),
            Some(Err(_)) => return Ok(false),
            None => {}
        }
        self.is_first = false;
        Ok((self.is_wary || self.needed.is_some()) && self.seen_bytes < MOST_BYTES && !self.cx.stop.is_cancelled())
    }
}
