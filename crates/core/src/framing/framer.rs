//! One stream's buffer, and how far its whole records reach.

use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use bytes::{Buf, Bytes, BytesMut};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::length_prefixed::LengthPrefixed;
use super::mark::VERSION;
use super::scan::ScanProgress;
use super::transcoder::Transcoder;
use super::{Charset, Framing, Lines, Mark, Reader, Scan, Scanner, Scanning};
use crate::{Chunk, Error, Frames, Rejected, Result};

const BYTE_ORDER_MARKS: [&[u8]; 3] = [b"\xEF\xBB\xBF", b"\xFF\xFE", b"\xFE\xFF"];

/// What stands between the buffer and the scanner.
enum Input {
    /// Text in this encoding, unless its first bytes name another.
    Undecided(&'static Encoding),
    Direct,
    Transcoded(Box<Transcoder>),
}

/// Cuts one byte stream into chunks of whole records, whose places are line numbers, or record numbers where records
/// have length prefixes.
pub struct Framer {
    split: Arc<str>,
    buffer: BytesMut,
    ended: bool,
    /// Once the stream has ended: the mark after the last record that no further byte could have changed.
    settled: Option<Mark>,
    input: Input,
    /// How many NULs have been passed over before the first character.
    hole_bytes: u64,
    /// How much transcoded text an earlier run gave, and this one has yet to pass over.
    repeated_bytes: u64,
    scanner: Box<dyn Scanner>,
    progress: ScanProgress,
}

impl Framer {
    pub(super) fn new(reader: &Reader, split: &str, schema: Option<&SchemaRef>, from: Option<&Mark>) -> Result<Self> {
        let from = from.cloned().unwrap_or_default();
        if from.version > VERSION {
            let message = "its position was saved by a newer tailrace: use that one, or start again with `--fresh`";
            return Err(Error::fatal(message).context(split));
        }
        let format = &reader.format;
        let (scanner, charset): (Box<dyn Scanner>, _) = match reader.framing {
            Framing::LengthPrefixed => (Box::<LengthPrefixed>::default(), Charset::Binary),
            Framing::Lines => {
                let own = format.scanner(&Scanning { schema, split, layout: &from.layout, state: &from.state });
                let lines = || -> Box<dyn Scanner> {
                    match &reader.multiline {
                        Some(multiline) => multiline.scanner(format.keeps_blank_lines(), &from.state),
                        None => Box::new(Lines::resume(format.keeps_blank_lines(), &from.state)),
                    }
                };
                (own.map_err(|error| error.context(split))?.unwrap_or_else(lines), format.charset())
            }
        };
        let input = match charset {
            Charset::Binary => Input::Direct,
            _ if from.offset() > 0 => Input::Direct,
            Charset::Unicode => Input::Undecided(UTF_8),
            Charset::Labelled(label) => Input::Undecided(
                Encoding::for_label_no_replacement(label.as_bytes())
                    .ok_or_else(|| Error::fatal(format_args!("there is no encoding `{label}`")))?,
            ),
        };
        let Mark { offset, place, given, .. } = from;
        let (max_record_bytes, is_quiet) = (reader.max_record_bytes, false);
        let (spill, malformed, modified_micros) = (None, None, None);
        Ok(Self {
            split: split.into(),
            buffer: BytesMut::new(),
            ended: false,
            settled: None,
            input,
            hole_bytes: 0,
            repeated_bytes: offset - from.offset(),
            scanner,
            progress: ScanProgress {
                place,
                offset,
                spill,
                given,
                max_record_bytes,
                malformed,
                is_quiet,
                modified_micros,
            },
        })
    }

    /// Where the source appends what it reads. Chunks are split off it without copying.
    pub fn buffer(&mut self) -> &mut BytesMut {
        &mut self.buffer
    }

    /// The unfinished record that [`next_chunk`](Self::next_chunk) has left. A source that is short of memory may take
    /// these bytes, if it puts them back before the next call, and before any new bytes in the [buffer](Self::buffer).
    pub fn unfinished(&mut self) -> &mut BytesMut {
        match &mut self.input {
            Input::Transcoded(transcoder) => &mut transcoder.text,
            _ => &mut self.buffer,
        }
    }

    /// Says that the stream has ended, so that a last record needs no line end.
    pub fn end(&mut self) {
        self.ended = true;
    }

    /// While a record of several lines is open: how long the source waits for more bytes before it calls
    /// [`flush`](Self::flush).
    pub fn timeout(&self) -> Option<Duration> {
        self.scanner.timeout()
    }

    /// Ends an open record of several lines. Take all chunks before appending more bytes.
    pub fn flush(&mut self) {
        self.progress.is_quiet = true;
    }

    /// Says when the stream's file was last written, in microseconds since 1970.
    pub fn set_modified(&mut self, micros: i64) {
        self.progress.modified_micros = Some(micros);
    }

    /// The end of the [buffer](Self::buffer), which the [mark](Self::mark) does not depend on.
    pub fn unscanned(&self) -> &[u8] {
        match self.input {
            Input::Direct => &self.buffer[self.scanner.held_bytes().min(self.buffer.len())..],
            _ => &self.buffer[..],
        }
    }

    /// Up to `limit` whole records. `None` asks for more bytes or, after [`end`](Self::end), says that all are out.
    /// A record past a limit is among the chunk's rejected ones. `Err` means that the stream as a whole is unreadable,
    /// and begins with its name.
    pub fn next_chunk(&mut self, limit: usize) -> Result<Option<Chunk>> {
        self.settle_encoding()?;
        if self.settled.is_none() {
            let chunk = self.scan(limit)?;
            self.progress.is_quiet &= chunk.is_some();
            if chunk.is_some() || !self.ended {
                return Ok(chunk);
            }
            self.settled = Some(self.current_mark());
        }
        self.scan(limit)
    }

    fn scan(&mut self, limit: usize) -> Result<Option<Chunk>> {
        let pending = match &mut self.input {
            Input::Undecided(_) => return Ok(None),
            Input::Direct => &mut self.buffer,
            Input::Transcoded(transcoder) => {
                transcoder.drain(&mut self.buffer, self.ended);
                let repeated = self.repeated_bytes.min(transcoder.text.len() as u64);
                transcoder.text.advance(repeated as usize);
                self.repeated_bytes -= repeated;
                self.progress.malformed = transcoder.malformed;
                &mut transcoder.text
            }
        };
        loop {
            let mut scan = Scan::new(pending, self.settled.is_some(), limit.max(1), &mut self.progress);
            self.scanner.scan(&mut scan).map_err(|error| error.context(&self.split))?;
            let found = scan.finish();
            if !found.spans.is_empty() || !found.rejected.is_empty() {
                let taken = pending.split_to(found.taken_bytes).freeze();
                match &mut self.settled {
                    // These come out of whole blocks.
                    Some(_) if found.unpacked.is_some() => self.settled = Some(self.current_mark()),
                    Some(settled) => settled.give(self.progress.offset),
                    None => {}
                }
                let bytes = found.unpacked.map_or(taken, Bytes::from);
                let frames = Frames::new(bytes, found.spans, self.scanner.layout());
                let chunk = Chunk::frames(self.split.clone(), frames, found.places);
                return Ok(Some(found.rejected.into_iter().fold(chunk, Chunk::reject)));
            }
            if found.taken_bytes == 0 {
                return Ok(None);
            }
            pending.advance(found.taken_bytes);
        }
    }

    /// Where to go on after what [`next_chunk`](Self::next_chunk) has given or passed over. If the stream ended within
    /// a record and has grown since, a framer made from this mark rejects that record whole.
    pub fn mark(&self) -> Mark {
        self.settled.clone().unwrap_or_else(|| self.current_mark())
    }

    fn current_mark(&self) -> Mark {
        let ScanProgress { offset, place, spill, given, .. } = &self.progress;
        let (offset, place) = spill.as_ref().map_or((*offset, *place), |spill| (spill.offset, spill.place));
        let transcoded = self.repeated_bytes > 0 || matches!(self.input, Input::Transcoded(_));
        let (layout, state) = (self.scanner.layout(), self.scanner.state());
        let mut mark = Mark { offset, place, transcoded, layout, state, ..Mark::default() };
        if let Some(given) = given.filter(|given| *given >= offset) {
            mark.give(given);
        }
        mark
    }

    /// Gives up a stream that was cut off. What [`next_chunk`](Self::next_chunk) has left is an unfinished record.
    pub fn abandon(self) -> Option<Rejected> {
        let rest = match self.input {
            Input::Transcoded(transcoder) => transcoder.text,
            _ => self.buffer,
        };
        let error = Error::invalid("the stream was cut off within this record");
        match self.progress.spill {
            Some(spill) => Some(Rejected::truncated(spill.place, &spill.kept, error)),
            None => (!rest.is_empty()).then(|| Rejected::new(self.progress.place, rest.freeze(), error)),
        }
    }

    fn settle_encoding(&mut self) -> Result<()> {
        let Input::Undecided(declared) = self.input else { return Ok(()) };
        // When a log is truncated under a writer that does not append, NULs fill its old length.
        let unit_bytes = if declared == UTF_16BE || declared == UTF_16LE { 2 } else { 1 };
        let nuls = self.buffer.iter().take_while(|byte| **byte == 0).count() / unit_bytes * unit_bytes;
        self.buffer.advance(nuls);
        self.hole_bytes += nuls as u64;
        let may_become_a_mark = |mark: &&[u8]| mark.len() > self.buffer.len() && mark.starts_with(&self.buffer);
        if !self.ended && (self.buffer.len() < unit_bytes || BYTE_ORDER_MARKS.iter().any(may_become_a_mark)) {
            return Ok(());
        }
        let hole_bytes = std::mem::take(&mut self.hole_bytes);
        if hole_bytes > 0 && self.repeated_bytes == 0 {
            tracing::warn!("`{}` begins with {hole_bytes} NUL byte(s), which are passed over", self.split);
        }
        if self.buffer.is_empty() {
            return Ok(());
        }
        let (encoding, mark_bytes) = Encoding::for_bom(&self.buffer).unwrap_or((declared, 0));
        if encoding != UTF_8 {
            self.input = Input::Transcoded(Box::new(Transcoder::new(encoding)));
        } else if self.repeated_bytes > 0 {
            let message = "an earlier run read it in another `encoding`: set that again, or start anew with `--fresh`";
            return Err(Error::fatal(message).context(&self.split));
        } else {
            self.buffer.advance(mark_bytes);
            self.progress.offset += hole_bytes + mark_bytes as u64;
            self.input = Input::Direct;
        }
        Ok(())
    }
}

impl Reader {
    /// A framer for the stream called `split`, from its beginning or from a mark. `schema` is the source's, or `None`
    /// while that is being inferred.
    pub fn framer(&self, split: &str, schema: Option<&SchemaRef>, from: Option<&Mark>) -> Result<Framer> {
        Framer::new(self, split, schema, from)
    }
}
