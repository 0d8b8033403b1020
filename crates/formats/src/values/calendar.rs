//! Dates and times that need no pattern: the year comes first, the month has a name, or the order is known.

use chrono::{DateTime, Month, NaiveDate};
use serde::{Deserialize, Serialize};
use tailrace_core::zone::Zone;

use super::flaw::Flaw;

pub(super) const SECOND_NS: i64 = 1_000_000_000;
pub(super) const DAY_NS: i64 = 86_400 * SECOND_NS;

/// Which comes first in a date such as `3/4/2024`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum DateOrder {
    DayFirst,
    MonthFirst,
}

/// Days since 1970.
#[inline]
pub(super) fn days(year: u32, month: u32, day: u32) -> Option<i32> {
    NaiveDate::from_ymd_opt(year as i32, month, day).map(|date| date.to_epoch_days())
}

/// The instant at which the clocks of `zone`, or else of UTC, show so many nanoseconds since 1970.
pub(super) fn in_zone(local_ns: i128, zone: Option<Zone>) -> Result<i128, Flaw> {
    let Some(zone) = zone else { return Ok(local_ns) };
    let seconds = local_ns.div_euclid(SECOND_NS.into()) as i64;
    let instant = DateTime::from_timestamp(seconds, 0).and_then(|local| zone.to_instant(local.naive_utc()));
    let shift = instant.ok_or(Flaw::NoSuchTime)?.and_utc().timestamp() - seconds;
    Ok(local_ns + i128::from(shift * SECOND_NS))
}

/// Nanoseconds since 1970, and whether they are all that the text says. `zone` is for a text that names none.
pub(super) fn instant(text: &[u8], order: Option<DateOrder>, zone: Option<Zone>) -> Result<(i128, bool), Flaw> {
    let mut rest = Rest(text);
    let (year, month, day) = rest.date(order)?;
    let ((time_ns, exact), offset_ns) = match rest.word(b", ") || rest.take(b"Tt ").is_some() {
        true => (rest.clock()?, rest.zone()?),
        false => ((0, true), None),
    };
    if !rest.0.is_empty() {
        return Err(Flaw::Malformed);
    }
    let days = days(year, month, day).ok_or(Flaw::NoSuchTime)?;
    let local_ns = i128::from(days) * i128::from(DAY_NS) + i128::from(time_ns);
    match offset_ns {
        Some(offset_ns) => Ok((local_ns - i128::from(offset_ns), exact)),
        None => Ok((in_zone(local_ns, zone)?, exact)),
    }
}

/// Microseconds since midnight, rounded down.
pub(super) fn time_of_day(text: &[u8]) -> Result<i64, Flaw> {
    let mut rest = Rest(text.trim_ascii());
    match rest.clock()? {
        (time_ns, _) if rest.0.is_empty() && time_ns < DAY_NS => Ok(time_ns / 1000),
        _ => Err(Flaw::Malformed),
    }
}

/// The nanoseconds that these digits after a second's point stand for, rounded down.
pub(super) fn fraction_ns(digits: &[u8]) -> i64 {
    (0..9).fold(0, |value, at| value * 10 + digits.get(at).map_or(0, |digit| i64::from(digit - b'0')))
}

/// What is left of a text.
struct Rest<'a>(&'a [u8]);

impl<'a> Rest<'a> {
    fn take(&mut self, any_of: &[u8]) -> Option<u8> {
        let (first, rest) = self.0.split_first().filter(|(first, _)| any_of.contains(first))?;
        self.0 = rest;
        Some(*first)
    }

    fn expect(&mut self, any_of: &[u8]) -> Result<u8, Flaw> {
        self.take(any_of).ok_or(Flaw::Malformed)
    }

    /// Takes `word`, in any case, if it comes next.
    fn word(&mut self, word: &[u8]) -> bool {
        let found = self.0.split_at_checked(word.len()).filter(|(first, _)| first.eq_ignore_ascii_case(word));
        found.inspect(|(_, rest)| self.0 = rest).is_some()
    }

    fn digits(&mut self, least: usize, most: usize) -> Result<&'a [u8], Flaw> {
        let count = self.0.iter().take(most).take_while(|byte| byte.is_ascii_digit()).count();
        let digits;
        (digits, self.0) = self.0.split_at(count);
        if count < least { Err(Flaw::Malformed) } else { Ok(digits) }
    }

    fn number(&mut self, least: usize, most: usize) -> Result<u32, Flaw> {
        Ok(self.digits(least, most)?.iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0')))
    }

    fn month_name(&mut self) -> Option<u32> {
        let (name, rest) = self.0.split_at(self.0.iter().take_while(|byte| byte.is_ascii_alphabetic()).count());
        let month: Month = str::from_utf8(name).ok()?.parse().ok()?;
        self.0 = rest;
        Some(month.number_from_month())
    }

    /// The year, the month and the day.
    fn date(&mut self, order: Option<DateOrder>) -> Result<(u32, u32, u32), Flaw> {
        if self.0.first_chunk::<4>().is_some_and(|year| year.iter().all(u8::is_ascii_digit)) {
            let (year, separator, month) = (self.number(4, 4)?, self.expect(b"-/.")?, self.number(1, 2)?);
            self.expect(&[separator])?;
            return Ok((year, month, self.number(1, 2)?));
        }
        let (month, day, separator) = match self.month_name() {
            Some(month) => {
                let (separator, day) = (self.expect(b" ")?, self.number(1, 2)?);
                self.take(b",");
                (month, day, separator)
            }
            None => match (self.number(1, 2)?, self.expect(b"-/. ")?, self.month_name(), order) {
                (day, separator, Some(month), _) => (month, day, separator),
                (_, b' ', ..) | (.., None) => return Err(Flaw::Malformed),
                (day, separator, _, Some(DateOrder::DayFirst)) => (self.number(1, 2)?, day, separator),
                (month, separator, _, Some(DateOrder::MonthFirst)) => (month, self.number(1, 2)?, separator),
            },
        };
        self.expect(&[separator])?;
        Ok((self.number(4, 4)?, month, day))
    }

    /// Nanoseconds since midnight, and whether they are all that the text says.
    fn clock(&mut self) -> Result<(i64, bool), Flaw> {
        let (mut hour, _, minute) = (self.number(1, 2)?, self.expect(b":")?, self.number(1, 2)?);
        let (mut second, mut fraction) = (0, &[][..]);
        if self.take(b":").is_some() {
            second = self.number(1, 2)?;
            if self.take(b".,").is_some() {
                fraction = self.digits(1, usize::MAX)?;
            }
        }
        self.0 = self.0.trim_ascii_start();
        let is_pm = self.word(b"pm");
        if is_pm || self.word(b"am") {
            hour = Some(hour).filter(|hour| (1..=12).contains(hour)).ok_or(Flaw::NoSuchTime)? % 12;
            hour += if is_pm { 12 } else { 0 };
        }
        // A leap second runs into the next minute, as in Unix time.
        if hour > 23 || minute > 59 || second > 60 || (second == 60 && minute % 15 != 14) {
            return Err(Flaw::NoSuchTime);
        }
        let exact = fraction.iter().skip(9).all(|digit| *digit == b'0');
        Ok((i64::from(hour * 3600 + minute * 60 + second) * SECOND_NS + fraction_ns(fraction), exact))
    }

    /// Nanoseconds ahead of UTC, if the text names a zone.
    fn zone(&mut self) -> Result<Option<i64>, Flaw> {
        self.0 = self.0.trim_ascii_start();
        if let b"" | b"Z" | b"z" | b"UTC" | b"GMT" = self.0 {
            return Ok((!std::mem::take(&mut self.0).is_empty()).then_some(0));
        }
        let sign = if self.expect(b"+-")? == b'-' { -1 } else { 1 };
        let hours = self.number(2, 2)?;
        let minutes = if self.take(b":").is_some() || !self.0.is_empty() { self.number(2, 2)? } else { 0 };
        if hours > 23 || minutes > 59 {
            return Err(Flaw::NoSuchTime);
        }
        Ok(Some(sign * i64::from(hours * 3600 + minutes * 60) * SECOND_NS))
    }
}
