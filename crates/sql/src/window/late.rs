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
pub(crate) struct Deadline {
    window: Window,
    /// The first instant that is in no window which an earlier run's end has fired.
    unflushed: i64,
    /// The watermark that most rows meet, and the first instant that is on time for it.
    usual: (i64, i64),
}

impl Deadline {
    pub(crate) fn new(window: Window, time: &Time) -> Self {
        let unflushed = match window.grid() {
            _ if time.flushed == i64::MIN => i64::MIN,
            Some(grid) => grid.last_end(time.flushed),
            None => time.flushed.saturating_add(1),
        };
        Self { window, unflushed, usual: (time.watermark, first_on_time(window, time.watermark)) }
    }

    #[inline]
    pub(crate) fn is_missed(&self, time: i64, watermark: i64) -> bool {
        time < self.unflushed || self.is_behind(time, watermark)
    }

    /// Why a time has missed it.
    pub(crate) fn error(&self, time: i64, watermark: i64) -> Error {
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
            && time < if watermark == self.usual.0 { self.usual.1 } else { first_on_time(self.window, watermark) }
    }
}

/// The last end of a window that the watermark has reached.
fn first_on_time(window: Window, watermark: i64) -> i64 {
    match window {
        _ if watermark == i64::MIN || watermark == i64::MAX => watermark,
        Window::Hop(hop) => hop.end(hop.first_start(watermark)).saturating_sub(hop.slide),
        _ => window.grid().map_or(watermark, |grid| grid.pane(watermark).start),
    }
}

/// Fails the rows that are late.
pub(crate) struct OnTime {
    pub(crate) window: Window,
    pub(crate) clock: TimeDomain,
    /// Whether a window that the end of an earlier run has fired still takes rows.
    pub(crate) corrects: bool,
    /// Where the time is.
    pub(crate) column: usize,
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
