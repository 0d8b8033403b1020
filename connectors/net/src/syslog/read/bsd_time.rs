//! The time of an RFC 3164 message, such as `Mar  4 09:30:05`, which has neither a year nor a zone.

use chrono::{Datelike, Days, Month, NaiveDate, NaiveTime};
use tailrace_core::zone::Zone;
use tailrace_core::{Error, Result};

/// How far a sender's clock may be ahead before its time is taken for one of the year before.
const AHEAD: Days = Days::new(7);
/// February 29 comes at least once in so many years.
const LEAP_YEARS: i32 = 8;

/// What completes a time.
pub(super) struct Calendar {
    pub zone: Zone,
    pub year: Option<i32>,
    /// The day on which the messages arrived, or their file was last written.
    pub written: NaiveDate,
}

impl Calendar {
    /// The time that `text` begins with, in microseconds since 1970, and what follows it. Some devices write a year
    /// before the time of day, and some a fraction or a colon after it.
    pub fn read<'a>(&self, text: &'a str) -> Option<Result<(i64, &'a str)>> {
        let (month, rest) = text.split_once(' ').filter(|(month, _)| month.len() == 3)?;
        let month = month.parse::<Month>().ok()?.number_from_month();
        let (day, mut rest) = rest.strip_prefix(' ').unwrap_or(rest).split_once(' ')?;
        let (day, mut year) = (day.parse::<u32>().ok()?, self.year);
        if let Some((named, after)) = rest.split_once(' ').filter(|(word, _)| word.len() == 4) {
            (year, rest) = (Some(named.parse().ok()?), after);
        }
        let (clock, rest) = rest.split_once(' ').unwrap_or((rest, ""));
        if clock.as_bytes().get(2) != Some(&b':') {
            return None;
        }
        let date = match year {
            Some(year) => NaiveDate::from_ymd_opt(year, month, day),
            None => self.latest(month, day),
        };
        let clock = NaiveTime::parse_from_str(clock.trim_end_matches(':'), "%H:%M:%S%.f").ok();
        let instant = date.zip(clock).and_then(|(date, clock)| self.zone.to_instant(date.and_time(clock)));
        let instant = instant.ok_or_else(|| Error::invalid("the message's time is not one that exists"));
        Some(instant.map(|instant| (instant.and_utc().timestamp_micros(), rest)))
    }

    fn latest(&self, month: u32, day: u32) -> Option<NaiveDate> {
        let last = self.written.checked_add_days(AHEAD)?;
        let years = (last.year() - LEAP_YEARS..=last.year()).rev();
        years.filter_map(|year| NaiveDate::from_ymd_opt(year, month, day)).find(|date| *date <= last)
    }
}
