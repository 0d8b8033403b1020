//! Finds the records of a container's log.
//!
//! The buffer keeps everything from the first line of the oldest open record, so the stream's mark stays there. Later
//! records may be given meanwhile. The saved state says how far past the mark the scanner has come, and a run that
//! resumes reads those bytes again without giving their records twice.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tailrace_core::framing::{Multiline, Scan, Scanner};
use tailrace_core::{Error, Result};

use super::line::Line;
use super::open_records::{OpenRecords, Rules, Span};

/// A line of up to this length is parsed even if it is over `max_record_size`, to learn which record it is part of.
const PARSED_BYTES: usize = 1 << 20;

/// Saved with a stream's position. Its offsets count from the mark.
#[derive(Default, Serialize, Deserialize)]
struct Progress {
    scanned_bytes: usize,
    /// Whether the next bytes are the rest of a line that was rejected as too long.
    is_within_line: bool,
    records: OpenRecords,
}

pub(super) struct ContainerScanner {
    multiline: Option<Multiline>,
    progress: Progress,
    /// How much of the next line is known to hold no line end.
    searched_bytes: usize,
}

impl ContainerScanner {
    pub fn resume(multiline: Option<Multiline>, state: &Value) -> Result<Self> {
        let progress = Option::<Progress>::deserialize(state).map_err(|_| {
            Error::fatal("an earlier run read it in another `format`: set that again, or start anew with `--fresh`")
        })?;
        Ok(Self { multiline, progress: progress.unwrap_or_default(), searched_bytes: 0 })
    }

    /// Takes in the next line. Says whether there was one, or enough of one to reject it.
    fn take_line(&mut self, scan: &mut Scan<'_>) -> bool {
        let (buffer, max_record_bytes) = (scan.rest(), scan.max_record_bytes());
        let rules = Rules { buffer, multiline: self.multiline.as_ref(), max_record_bytes };
        let (progress, most_bytes) = (&mut self.progress, max_record_bytes.max(PARSED_BYTES));
        let (start, searched) = (progress.scanned_bytes, std::mem::take(&mut self.searched_bytes));
        let line_end = memchr::memchr(b'\n', &buffer[start + searched..]).map(|at| start + searched + at);
        let end = line_end.unwrap_or(buffer.len());
        let is_enough = end - start > most_bytes || progress.is_within_line || scan.has_ended();
        if line_end.is_none() && (end == start || !is_enough) {
            self.searched_bytes = end - start;
            return false;
        }
        let (text, records) = (&buffer[start..end], &mut progress.records);
        let span = Span { start, end, own_bytes: text.len(), place: scan.place(), stream: None };
        if progress.is_within_line {
            // The line has had its dead letter.
        } else if text.len() > most_bytes {
            // Its rest cannot be dropped from the buffer while an earlier line is kept there.
            records.end_all(&rules);
            records.ended.push_back(span);
        } else if let Some(line) = Line::parse(text) {
            records.add(&line, Span { stream: Some(line.stream), ..span }, &rules);
        } else if !text.trim_ascii().is_empty() {
            records.ended.push_back(span);
        }
        records.end_overtaken(end, most_bytes, &rules);
        progress.is_within_line = line_end.is_none() && !scan.has_ended();
        progress.scanned_bytes = line_end.map_or(end, |end| end + 1);
        scan.advance(line_end.is_some().into());
        true
    }
}

impl Scanner for ContainerScanner {
    fn scan(&mut self, scan: &mut Scan<'_>) -> Result<()> {
        let (buffer, max_record_bytes) = (scan.rest(), scan.max_record_bytes());
        if buffer.len() < self.progress.scanned_bytes {
            let shrunk = || Error::fatal("it is shorter than when an earlier run read it: start anew with `--fresh`");
            return if scan.has_ended() { Err(shrunk()) } else { Ok(()) };
        }
        while !scan.is_full() {
            if let Some(record) = self.progress.records.ended.pop_front() {
                scan.unpacked_at(record.place, &record.lines(buffer));
            } else if !self.take_line(scan) {
                let records = &mut self.progress.records;
                if scan.has_ended() {
                    records.end_all(&Rules { buffer, multiline: self.multiline.as_ref(), max_record_bytes });
                } else if scan.is_quiet() {
                    records.end_records();
                }
                if records.ended.is_empty() {
                    break;
                }
            }
        }
        let Progress { scanned_bytes, records, .. } = &mut self.progress;
        let done_bytes = records.spans().map(|span| span.start).min().unwrap_or(*scanned_bytes);
        records.spans().for_each(|span| (span.start, span.end) = (span.start - done_bytes, span.end - done_bytes));
        *scanned_bytes -= done_bytes;
        scan.skip(done_bytes);
        Ok(())
    }

    fn state(&self) -> Value {
        serde_json::json!(self.progress)
    }

    fn timeout(&self) -> Option<Duration> {
        self.multiline.as_ref().filter(|_| self.progress.records.awaits_lines()).map(Multiline::timeout)
    }

    fn held_bytes(&self) -> usize {
        self.progress.scanned_bytes
    }
}
