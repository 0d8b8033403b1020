//! The record that each of a container's two streams has open, and the rules that end it.
//!
//! ```text
//! stdout P {"n":          ┐ a line in parts ┐
//! stderr F oops           │                 │ a record of several lines, with `multiline`
//! stdout F  1}            ┘                 │
//! stdout F     at pay()                     ┘
//! ```
//!
//! A record is only a span of the buffer, so this state is small enough to be saved with every position.

use std::borrow::Cow;
use std::collections::VecDeque;

use chrono::DateTime;
use serde::{Deserialize, Serialize};
use tailrace_core::framing::Multiline;

use super::line::{self, Line};

/// Some lines of one stream. Lines of the other stream may lie between them.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Span {
    pub start: usize,
    pub end: usize,
    /// The length of its own lines, with a line end between each two.
    pub own_bytes: usize,
    /// The number of its first line.
    pub place: u64,
    /// `None` for a line that is in neither form.
    pub stream: Option<usize>,
}

impl Span {
    fn after(self, earlier: Option<Self>) -> Self {
        earlier.map_or(self, |earlier| Self {
            end: self.end,
            own_bytes: earlier.own_bytes + 1 + self.own_bytes,
            ..earlier
        })
    }

    pub fn lines(self, buffer: &[u8]) -> Cow<'_, [u8]> {
        let all = &buffer[self.start..self.end];
        if all.len() == self.own_bytes {
            return all.into();
        }
        let is_own = |line: &&[u8]| Line::parse(line).is_some_and(|line| Some(line.stream) == self.stream);
        Vec::from_iter(all.split(|byte| *byte == b'\n').filter(is_own)).join(&b'\n').into()
    }
}

/// What the rules depend on.
pub(super) struct Rules<'a> {
    pub buffer: &'a [u8],
    pub multiline: Option<&'a Multiline>,
    pub max_record_bytes: usize,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Stream {
    /// The whole lines of a record that may have more.
    record: Option<Span>,
    /// The parts of an unfinished line, which may turn out to begin the next record.
    line: Option<Span>,
    /// Whether the rest of a line, and of a record, is skipped because the record was rejected as too long.
    skips_line: bool,
    skips_record: bool,
    /// The time of its last line, if there is `multiline`.
    last_micros: Option<i64>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(super) struct OpenRecords {
    streams: [Stream; 2],
    /// The records that have ended and are yet to be given.
    pub ended: VecDeque<Span>,
}

impl OpenRecords {
    pub fn add(&mut self, line: &Line<'_>, span: Span, rules: &Rules<'_>) {
        if let Some(multiline) = rules.multiline {
            // One stream is quiet while the other keeps the file busy. The log's own times tell for how long, so that
            // a later reading finds the same records.
            let now = DateTime::parse_from_rfc3339(line.time).ok().map(|time| time.timestamp_micros());
            let (other, timeout) = (1 - line.stream, multiline.timeout().as_micros() as i64);
            if now.zip(self.streams[other].last_micros).is_some_and(|(now, last)| now - last > timeout) {
                self.end_record(other);
            }
            self.streams[line.stream].last_micros = now;
        }
        let stream = &mut self.streams[line.stream];
        if stream.skips_line {
            stream.skips_line = line.is_partial;
            return;
        }
        let whole = span.after(stream.line.take());
        if line.is_partial && whole.own_bytes <= rules.max_record_bytes {
            stream.line = Some(whole);
            return;
        }
        stream.skips_line = line.is_partial;
        self.end_line(line.stream, whole, (whole == span).then_some(&line.text[..]), rules);
    }

    /// `text` is the line's, if that is at hand.
    fn end_line(&mut self, index: usize, line: Span, text: Option<&[u8]>, rules: &Rules<'_>) {
        let is_start = |multiline: &Multiline| match text {
            Some(text) => multiline.is_start(text),
            None => {
                let mut text = Vec::new();
                line::join(&line.lines(rules.buffer), &mut text, |_, _| {}).is_ok() && multiline.is_start(&text)
            }
        };
        if rules.multiline.is_none_or(is_start) {
            self.end_record(index);
        }
        let stream = &mut self.streams[index];
        if stream.skips_record {
            return;
        }
        let record = line.after(stream.record.take());
        match rules.multiline {
            Some(_) if record.own_bytes <= rules.max_record_bytes => stream.record = Some(record),
            multiline => {
                stream.skips_record = multiline.is_some();
                self.ended.push_back(record);
            }
        }
    }

    fn end_record(&mut self, index: usize) {
        let stream = &mut self.streams[index];
        stream.skips_record = false;
        self.ended.extend(stream.record.take());
    }

    /// Ends a stream's record, and takes an unfinished line as it is.
    fn end_stream(&mut self, index: usize, rules: &Rules<'_>) {
        if let Some(line) = self.streams[index].line.take() {
            self.end_line(index, line, None, rules);
        }
        self.end_record(index);
    }

    /// The streams, by where their open records begin.
    fn oldest_first(&self) -> [usize; 2] {
        let [out, err] = self.streams.each_ref().map(|stream| stream.record.or(stream.line).map(|span| span.start));
        if out <= err { [0, 1] } else { [1, 0] }
    }

    /// For a quiet input. An unfinished line goes on waiting for its last part.
    pub fn end_records(&mut self) {
        self.oldest_first().into_iter().for_each(|index| self.end_record(index));
    }

    pub fn end_all(&mut self, rules: &Rules<'_>) {
        self.oldest_first().into_iter().for_each(|index| self.end_stream(index, rules));
    }

    /// Ends each record that keeps more than `most_bytes` of other lines in the buffer, up to `end`.
    pub fn end_overtaken(&mut self, end: usize, most_bytes: usize, rules: &Rules<'_>) {
        for index in self.oldest_first() {
            let Stream { record, line, .. } = self.streams[index];
            let open = line.map(|line| line.after(record)).or(record);
            if open.is_some_and(|open| end - open.start > open.own_bytes + most_bytes) {
                self.end_stream(index, rules);
            }
        }
    }

    /// Whether a quiet input would change anything.
    pub fn awaits_lines(&self) -> bool {
        self.streams.iter().any(|stream| stream.record.is_some() || stream.skips_record)
    }

    /// All that refers to the buffer.
    pub fn spans(&mut self) -> impl Iterator<Item = &mut Span> {
        self.streams
            .iter_mut()
            .flat_map(|stream| stream.record.iter_mut().chain(&mut stream.line))
            .chain(&mut self.ended)
    }
}
