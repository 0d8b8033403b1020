//! Where the messages of a stream end: at line ends, or after the length that each begins with (RFC 6587).
//!
//! The layout is the day on which the messages were written. A dead letter keeps its layout, so a replay gives an
//! RFC 3164 time the same year however late it is.

use std::time::Duration;

use bytes::Bytes;
use chrono::{DateTime, NaiveDate, Utc};
use serde_json::{Value, json};
use tailrace_core::framing::{Lines, Multiline, Scan, Scanner};
use tailrace_core::{Error, Result};

const MOST_DIGITS: usize = 10;

/// The day in a layout. A datagram or a broker's message has no layout, and counts as today's.
pub(super) fn day_written(layout: &[u8]) -> NaiveDate {
    str::from_utf8(layout).ok().and_then(|day| day.parse().ok()).unwrap_or_else(|| Utc::now().date_naive())
}

pub(super) struct SyslogScanner {
    /// Whether each message follows its length, once the first has shown that.
    is_counted: Option<bool>,
    lines: Box<dyn Scanner>,
    /// What is still to come of a counted message that is too long to hold.
    owed_bytes: usize,
    layout: Bytes,
}

enum Prefix {
    Unfinished,
    Absent,
    Count { prefix_bytes: usize, message_bytes: usize },
}

fn prefix(bytes: &[u8]) -> Prefix {
    let digits = bytes.iter().take(MOST_DIGITS).take_while(|byte| byte.is_ascii_digit()).count();
    let count = str::from_utf8(&bytes[..digits]).ok().and_then(|count| count.parse().ok());
    match (count, &bytes[digits..]) {
        (_, []) | (Some(_), [b' ']) => Prefix::Unfinished,
        (Some(message_bytes), [b' ', b'<', ..]) => Prefix::Count { prefix_bytes: digits + 1, message_bytes },
        _ => Prefix::Absent,
    }
}

impl SyslogScanner {
    pub fn resume(multiline: Option<&Multiline>, state: &Value) -> Self {
        let lines: Box<dyn Scanner> = match multiline {
            Some(multiline) => multiline.scanner(false, &state["lines"]),
            None => Box::<Lines>::default(),
        };
        Self { is_counted: state["counted"].as_bool(), lines, owed_bytes: 0, layout: Bytes::new() }
    }

    fn scan_counted(&mut self, scan: &mut Scan<'_>) -> Result<()> {
        let mut has_taken = false;
        while !scan.is_full() {
            let rest = scan.rest();
            if scan.is_spilling() {
                let length = self.owed_bytes.min(rest.len());
                self.owed_bytes -= length;
                if self.owed_bytes > 0 && !scan.has_ended() {
                    scan.spill(length);
                    break;
                }
                scan.record(length);
            } else {
                match prefix(rest) {
                    // Some senders end a counted message with a line end too.
                    _ if matches!(rest, [b'\n' | b'\r', ..]) => {
                        scan.skip(1);
                        continue;
                    }
                    Prefix::Count { prefix_bytes, message_bytes } if message_bytes > scan.max_record_bytes() => {
                        scan.spill(0);
                        scan.skip(prefix_bytes);
                        self.owed_bytes = message_bytes;
                        continue;
                    }
                    Prefix::Count { prefix_bytes, message_bytes } if prefix_bytes + message_bytes <= rest.len() => {
                        scan.skip(prefix_bytes);
                        scan.record(message_bytes);
                    }
                    // An error would drop the messages that this scan has found, so it waits for the next scan.
                    Prefix::Absent if has_taken => break,
                    Prefix::Absent => return Err(Error::invalid("a message lacks the length that the first one had")),
                    _ if scan.has_ended() && !rest.is_empty() => {
                        scan.reject(rest.len(), Error::invalid("the input ends within this message"));
                    }
                    _ => break,
                }
            }
            scan.advance(1);
            has_taken = true;
        }
        Ok(())
    }
}

impl Scanner for SyslogScanner {
    fn scan(&mut self, scan: &mut Scan<'_>) -> Result<()> {
        let written = scan.modified_micros().and_then(DateTime::from_timestamp_micros).unwrap_or_else(Utc::now);
        self.layout = written.date_naive().to_string().into();
        self.is_counted = self.is_counted.or_else(|| match prefix(scan.rest()) {
            Prefix::Unfinished => (scan.has_ended() && !scan.rest().is_empty()).then_some(false),
            Prefix::Absent => Some(false),
            Prefix::Count { .. } => Some(true),
        });
        match self.is_counted {
            Some(true) => self.scan_counted(scan),
            Some(false) => self.lines.scan(scan),
            None => Ok(()),
        }
    }

    fn layout(&self) -> Bytes {
        self.layout.clone()
    }

    fn state(&self) -> Value {
        json!({"counted": self.is_counted, "lines": self.lines.state()})
    }

    fn timeout(&self) -> Option<Duration> {
        self.lines.timeout()
    }

    fn held_bytes(&self) -> usize {
        self.lines.held_bytes()
    }
}
