//! Records of several lines, such as a log message with its stack trace.
//!
//! A record stays in the buffer until it has ended, so the stream's mark never passes the first line of an open record.

use std::time::Duration;

use regex::bytes::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Scan, Scanner};
use crate::options::Period;
use crate::{PlanError, Result};

/// How lines are joined into records.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct MultilineOptions {
    /// A regular expression that matches the first line of each record, such as `^\d{4}-`.
    pub start: String,
    /// A record also ends when its input has been quiet for this long.
    #[serde(default = "default_timeout")]
    pub timeout: Period,
}

fn default_timeout() -> Period {
    Period::seconds(1)
}

impl MultilineOptions {
    pub(super) fn plan(&self) -> Result<Multiline, PlanError> {
        let start = Regex::new(&self.start).map_err(|error| {
            // The library draws the pattern above its reason, and our own report shows the pattern already.
            let report = error.to_string();
            let reason = report.rsplit_once("error: ").map_or(&*report, |(_, reason)| reason);
            PlanError::new(format_args!("the pattern is not a regular expression: {reason}")).at("start")
        })?;
        if self.timeout.0.is_zero() {
            return Err(PlanError::new("0 is out of range").hint("it must be more than 0").at("timeout"));
        }
        Ok(Multiline { start, timeout: self.timeout.0 })
    }
}

/// A source's planned [`MultilineOptions`].
#[derive(Clone, Debug)]
pub struct Multiline {
    start: Regex,
    timeout: Duration,
}

impl Multiline {
    /// The pattern sees only this much of a line, so that an overlong line need not be buffered.
    pub const MATCHED_BYTES: usize = 64 << 10;

    /// Whether this line, without its line end, begins a record.
    pub fn is_start(&self, line: &[u8]) -> bool {
        self.start.is_match(&line[..line.len().min(Self::MATCHED_BYTES)])
    }

    /// How long the input must be quiet for a record to end.
    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// A scanner that joins a stream's lines, and resumes from its saved [`state`](Scanner::state).
    pub fn scanner(&self, keeps_blank: bool, state: &Value) -> Box<dyn Scanner> {
        let skipping = Option::<Skipping>::deserialize(&state["skipping"]).unwrap_or_default();
        let rule = self.clone();
        Box::new(Joiner { rule, keeps_blank, held_bytes: 0, held_lines: 0, searched_bytes: 0, skipping })
    }
}

/// Where the scanner is in a record that it has already rejected as too long.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Skipping {
    BetweenLines,
    WithinLine,
}

struct Joiner {
    rule: Multiline,
    keeps_blank: bool,
    /// The open record's lines, with their line ends.
    held_bytes: usize,
    held_lines: u64,
    /// How much of the next line is known to hold no line end.
    searched_bytes: usize,
    skipping: Option<Skipping>,
}

fn without_line_end(lines: &[u8]) -> &[u8] {
    let lines = lines.strip_suffix(b"\n").unwrap_or(lines);
    lines.strip_suffix(b"\r").unwrap_or(lines)
}

impl Joiner {
    /// Takes the open record, which the scan rejects if it is too long.
    fn end_record(&mut self, scan: &mut Scan<'_>) {
        let held_bytes = std::mem::take(&mut self.held_bytes);
        let length = without_line_end(&scan.rest()[..held_bytes]).len();
        if length > 0 || (self.keeps_blank && held_bytes > 0) {
            scan.record(length);
        }
        scan.skip(held_bytes - length);
        scan.advance(std::mem::take(&mut self.held_lines));
    }

    /// The next line with its line end, or else as much of it as is enough to act on.
    fn next_line<'a>(&mut self, scan: &Scan<'a>) -> Option<&'a [u8]> {
        let (rest, searched) = (&scan.rest()[self.held_bytes..], std::mem::take(&mut self.searched_bytes));
        if let Some(end) = memchr::memchr(b'\n', &rest[searched..]) {
            return Some(&rest[..=searched + end]);
        }
        // The last byte may be the CR of a line end.
        let is_too_long = rest.len() > scan.max_record_bytes().max(Multiline::MATCHED_BYTES) + 1;
        if !rest.is_empty() && (is_too_long || scan.has_ended() || self.skipping == Some(Skipping::WithinLine)) {
            return Some(rest);
        }
        self.searched_bytes = rest.len();
        None
    }
}

impl Scanner for Joiner {
    fn scan(&mut self, scan: &mut Scan<'_>) -> Result<()> {
        while !scan.is_full() {
            let Some(line) = self.next_line(scan) else {
                if scan.has_ended() || scan.is_quiet() {
                    self.end_record(scan);
                    self.skipping.take_if(|skipping| *skipping == Skipping::BetweenLines);
                }
                break;
            };
            let (text, is_whole) = (without_line_end(line), line.ends_with(b"\n"));
            if self.timeout().is_some() && self.rule.is_start(text) {
                self.end_record(scan);
                self.skipping = None;
                continue;
            }
            let skipping = Some(if is_whole { Skipping::BetweenLines } else { Skipping::WithinLine });
            if self.skipping.is_some() {
                scan.skip(line.len());
                scan.advance(is_whole.into());
                self.skipping = skipping;
                continue;
            }
            let is_too_long = self.held_bytes + text.len() > scan.max_record_bytes();
            self.held_bytes += line.len();
            self.held_lines += u64::from(is_whole);
            // The dead letter does not wait for the record's end, which never comes if `start` matches nothing.
            if is_too_long {
                self.end_record(scan);
                self.skipping = skipping;
            }
        }
        Ok(())
    }

    fn state(&self) -> Value {
        self.skipping.map_or(Value::Null, |skipping| json!({"skipping": skipping}))
    }

    fn timeout(&self) -> Option<Duration> {
        (self.held_bytes > 0 || self.skipping == Some(Skipping::BetweenLines)).then_some(self.rule.timeout)
    }

    fn held_bytes(&self) -> usize {
        self.held_bytes
    }
}
