//! Dates and instants from text. With no format set only a year-first spelling passes, since no other is unambiguous.

use chrono::format::Parsed;
use chrono::{NaiveDate, NaiveTime};

use super::flaw::Flaw;
use super::number::{Digits, plain_integer};
use super::spelling::{Pattern, TimeFormat};

const SECOND_US: i64 = 1_000_000;
const DAY_US: i64 = 86_400 * SECOND_US;
/// The years 0 to 9999, which RFC 3339 can spell. A count in the wrong unit mostly falls outside.
const INSTANTS_US: std::ops::Range<i64> = -719_528 * DAY_US..2_932_897 * DAY_US;

/// Days since 1970.
#[inline]
pub(super) fn date(text: &[u8], format: &TimeFormat) -> Result<i32, Flaw> {
    if let (TimeFormat::YearFirst, Ok(text)) = (format, text.try_into())
        && let Some(days) = iso_date(text)
    {
        return Ok(days);
    }
    match any_instant(text.trim_ascii(), format)? {
        (instant, true) if instant % DAY_US == 0 => Ok((instant / DAY_US) as i32),
        _ => Err(Flaw::NotMidnight),
    }
}

/// Microseconds since 1970, rounded down.
#[inline]
pub(super) fn timestamp(text: &[u8], format: &TimeFormat) -> Result<i64, Flaw> {
    if let TimeFormat::YearFirst = format
        && let Some(instant) = utc_timestamp(text)
    {
        return Ok(instant);
    }
    Ok(any_instant(text.trim_ascii(), format)?.0)
}

/// Microseconds since midnight, rounded down.
pub(super) fn time_of_day(text: &[u8]) -> Result<i64, Flaw> {
    let mut rest = Rest(text.trim_ascii());
    match rest.clock()? {
        (time, _) if rest.0.is_empty() && time < DAY_US => Ok(time),
        _ => Err(Flaw::Malformed),
    }
}

/// Microseconds since 1970, and whether they are all that the text says.
pub(super) fn any_instant(text: &[u8], format: &TimeFormat) -> Result<(i64, bool), Flaw> {
    // One source often has both the set spelling and RFC 3339, which is safe unless a pattern could mean the same text.
    let or_year_first = |flaw| year_first(text).map_err(|_| flaw);
    match format {
        TimeFormat::YearFirst => year_first(text),
        TimeFormat::Pattern(pattern) if pattern.text.starts_with("%Y") => by_pattern(text, pattern),
        TimeFormat::Pattern(pattern) => by_pattern(text, pattern).or_else(or_year_first),
        TimeFormat::Epoch { unit_ns } => since_epoch(text, *unit_ns).or_else(or_year_first),
    }
}

#[inline]
fn two_digits(tens: u8, ones: u8) -> Option<u32> {
    let (tens, ones) = (tens.wrapping_sub(b'0'), ones.wrapping_sub(b'0'));
    (tens < 10 && ones < 10).then(|| u32::from(tens) * 10 + u32::from(ones))
}

#[inline]
fn iso_date(text: &[u8; 10]) -> Option<i32> {
    let [y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1] = *text else { return None };
    days(two_digits(y0, y1)? * 100 + two_digits(y2, y3)?, two_digits(m0, m1)?, two_digits(d0, d1)?)
}

#[inline]
fn days(year: u32, month: u32, day: u32) -> Option<i32> {
    NaiveDate::from_ymd_opt(year as i32, month, day).map(|date| date.to_epoch_days())
}

/// The spelling of nearly every program: fixed widths, up to six digits of fraction, and `Z` or no zone.
#[inline]
fn utc_timestamp(text: &[u8]) -> Option<i64> {
    let (date, rest) = text.split_first_chunk()?;
    let (&[b'T' | b' ', h0, h1, b':', m0, m1, b':', s0, s1], rest) = rest.split_first_chunk()? else { return None };
    let (hour, minute, second) = (two_digits(h0, h1)?, two_digits(m0, m1)?, two_digits(s0, s1)?);
    let fraction = match rest.strip_suffix(b"Z").unwrap_or(rest) {
        [] => 0,
        [b'.', digits @ ..] if matches!(digits, [b'0'..=b'9', ..]) => {
            [100_000, 10_000, 1_000, 100, 10, 1].get(digits.len() - 1)? * plain_integer(digits)?
        }
        _ => return None,
    };
    let seconds = (hour < 24 && minute < 60 && second < 60).then_some(hour * 3600 + minute * 60 + second)?;
    Some(i64::from(iso_date(date)?) * DAY_US + i64::from(seconds) * SECOND_US + fraction)
}

fn year_first(text: &[u8]) -> Result<(i64, bool), Flaw> {
    let mut rest = Rest(text);
    let year = rest.number(4, 4)?;
    let separator = rest.take(b"-/.").ok_or(Flaw::Malformed)?;
    let month = rest.number(1, 2)?;
    rest.take(&[separator]).ok_or(Flaw::Malformed)?;
    let day = rest.number(1, 2)?;
    let ((time, exact), offset) = match rest.take(b"Tt ") {
        Some(_) => (rest.clock()?, rest.zone()?),
        None => ((0, true), 0),
    };
    if !rest.0.is_empty() {
        return Err(Flaw::Malformed);
    }
    Ok((i64::from(days(year, month, day).ok_or(Flaw::NoSuchTime)?) * DAY_US + time - offset, exact))
}

/// What is left of a text.
struct Rest<'a>(&'a [u8]);

impl<'a> Rest<'a> {
    fn take(&mut self, any_of: &[u8]) -> Option<u8> {
        let (first, rest) = self.0.split_first().filter(|(first, _)| any_of.contains(first))?;
        self.0 = rest;
        Some(*first)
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

    fn clock(&mut self) -> Result<(i64, bool), Flaw> {
        let hour = self.number(1, 2)?;
        self.take(b":").ok_or(Flaw::Malformed)?;
        let minute = self.number(1, 2)?;
        let (mut second, mut fraction) = (0, &[][..]);
        if self.take(b":").is_some() {
            second = self.number(1, 2)?;
            if self.take(b".,").is_some() {
                fraction = self.digits(1, usize::MAX)?;
            }
        }
        // A leap second runs into the next minute, as in Unix time.
        if hour > 23 || minute > 59 || second > 60 || (second == 60 && minute % 15 != 14) {
            return Err(Flaw::NoSuchTime);
        }
        let micros = (0..6).fold(0, |value, at| value * 10 + fraction.get(at).map_or(0, |d| i64::from(d - b'0')));
        let exact = fraction.iter().skip(6).all(|digit| *digit == b'0');
        Ok((i64::from(hour * 3600 + minute * 60 + second) * SECOND_US + micros, exact))
    }

    /// Microseconds ahead of UTC.
    fn zone(&mut self) -> Result<i64, Flaw> {
        self.0 = self.0.trim_ascii_start();
        if let b"" | b"Z" | b"z" | b"UTC" | b"GMT" = self.0 {
            self.0 = &[];
            return Ok(0);
        }
        let sign = if self.take(b"+-").ok_or(Flaw::Malformed)? == b'-' { -1 } else { 1 };
        let hours = self.number(2, 2)?;
        let minutes = if self.take(b":").is_some() || !self.0.is_empty() { self.number(2, 2)? } else { 0 };
        if hours > 23 || minutes > 59 {
            return Err(Flaw::NoSuchTime);
        }
        Ok(sign * i64::from(hours * 3600 + minutes * 60) * SECOND_US)
    }
}

fn since_epoch(text: &[u8], unit_ns: i64) -> Result<(i64, bool), Flaw> {
    let (instant, exact) = match plain_integer(text) {
        Some(count) if unit_ns >= 1000 => (i128::from(count) * i128::from(unit_ns / 1000), true),
        _ => Digits::split(text, false).ok_or(Flaw::Malformed)?.scaled(unit_ns.ilog10() as i8 - 3)?,
    };
    let instant = i64::try_from(instant).ok().filter(|instant| INSTANTS_US.contains(instant));
    Ok((instant.ok_or(Flaw::OutOfRange)?, exact))
}

fn by_pattern(text: &[u8], pattern: &Pattern) -> Result<(i64, bool), Flaw> {
    let flaw = |error: chrono::ParseError| match error.kind() {
        chrono::format::ParseErrorKind::OutOfRange | chrono::format::ParseErrorKind::Impossible => Flaw::NoSuchTime,
        _ => Flaw::Malformed,
    };
    let text = str::from_utf8(text).map_err(|_| Flaw::Malformed)?;
    let mut parsed = Parsed::new();
    chrono::format::parse(&mut parsed, text, pattern.items.iter()).map_err(flaw)?;
    // `%Y` also takes `24`, as the year 24; `%Z` passes over any name, as if it were UTC.
    let unknown_zone =
        pattern.text.contains("%Z") && parsed.offset().is_none() && !text.contains("UTC") && !text.contains("GMT");
    if unknown_zone || parsed.year().is_some_and(|year| !(1000..=9999).contains(&year)) {
        return Err(Flaw::Malformed);
    }
    let offset = parsed.offset().unwrap_or(0);
    let local = match (parsed.timestamp(), parsed.hour_mod_12(), parsed.minute()) {
        (None, None, None) => parsed.to_naive_date().map(|date| date.and_time(NaiveTime::MIN)),
        (None, Some(_), None) => parsed.set_minute(0).and_then(|()| parsed.to_naive_datetime_with_offset(offset)),
        _ => parsed.to_naive_datetime_with_offset(offset),
    };
    let local = local.map_err(flaw)?.and_utc();
    Ok((local.timestamp_micros() - i64::from(offset) * SECOND_US, local.timestamp_subsec_nanos() % 1000 == 0))
}
