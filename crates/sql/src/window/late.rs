//! What comes too late for its window.

use arrow::array::AsArray;
use arrow::datatypes::TimestampMicrosecondType;
use chrono::{DateTime, SecondsFormat};
use tailrace_core::{Error, Result, Time};

use super::Window;
use crate::step::{Call, Rows, Transform};
use crate::time_domain::TimeDomain;

/// Judges times in one call. Rows meet it before they are folded. Partial aggregates meet it again in the keyed stage,
/// whose watermark may be further on where the stages run apart.
pub(super) struct Deadline {
    window: Window,
    /// The first instant that is in no window which an earlier run's end has fired.
    unflushed: i64,
}

impl Deadline {
    pub(super) fn new(window: Window, time: &Time) -> Self {
        let unflushed = match window {
            _ if time.flushed == i64::MIN => i64::MIN,
            Window::Hop(hop) => hop.end(hop.last_start(time.flushed)),
            _ => time.flushed.saturating_add(1),
        };
        Self { window, unflushed }
    }

    #[inline]
    pub(super) fn is_missed(&self, time: i64, watermark: i64) -> bool {
        time < self.unflushed || self.is_behind(time, watermark)
    }

    /// Why a time has missed it.
    pub(super) fn error(&self, time: i64, watermark: i64) -> Error {
        if watermark == i64::MAX || !self.is_behind(time, watermark) {
            return Error::late("its window fired when the input ended before; `on_end: keep` leaves windows open");
        }
        let [time, watermark] = [time, watermark].map(|micros| match DateTime::from_timestamp_micros(micros) {
            Some(instant) => instant.to_rfc3339_opts(SecondsFormat::AutoSi, true),
            None => format!("{micros}us"),
        });
        Error::late(format_args!(
            "its time is {time}, and the watermark was at {watermark}; a longer `max_delay` waits for it"
        ))
    }

    #[inline]
    fn is_behind(&self, time: i64, watermark: i64) -> bool {
        time < watermark
            && match self.window {
                Window::Hop(hop) => hop.end(hop.first_start(time)) <= watermark,
                _ => true,
            }
    }
}

/// Fails the rows that are late.
pub(super) struct OnTime {
    pub(super) window: Window,
    pub(super) clock: TimeDomain,
    /// Whether a window that the end of an earlier run has fired still takes rows.
    pub(super) corrects: bool,
    /// Where the time is.
    pub(super) column: usize,
}

impl Transform for OnTime {
    fn apply(&self, rows: Rows, call: &mut Call<'_>) -> Result<Rows> {
        let mut time = self.clock.read(call.time);
        if self.corrects {
            time.flushed = i64::MIN;
        }
        let deadline = Deadline::new(self.window, &time);
        let times = rows.batch.column(self.column).as_primitive::<TimestampMicrosecondType>().values();
        for (row, &own) in times.iter().enumerate() {
            let parent = rows.parent(row);
            let watermark = time.watermark_of(parent as usize);
            if deadline.is_missed(own, watermark) {
                call.fail(parent, || deadline.error(own, watermark));
            }
        }
        Ok(rows)
    }
}
