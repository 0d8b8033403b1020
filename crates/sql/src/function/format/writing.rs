//! Dates, times and intervals written in a pattern.

use chrono::{Datelike, NaiveDate, NaiveDateTime, Timelike};

use super::pattern::Field::{self, *};
use super::pattern::{Case, Pattern, Piece, Style};
use crate::value::interval::{HOUR_NANOS, MINUTE_NANOS, SECOND_NANOS};
use crate::value::{Interval, Value};

/// The fields that an interval or a time has.
pub(super) const OF_INTERVALS: &[Field] =
    &[Year, Month, Day, Hour, Hour12, Half, Minute, Second, SecondOfDay, Fraction];

/// The Julian day of the day before 0001-01-01.
const JULIAN_EPOCH: i64 = 1_721_425;

impl Pattern {
    /// An interval or a time needs a pattern of [its own fields](OF_INTERVALS).
    pub(super) fn write(&self, value: &Value<'_>) -> String {
        let mut text = String::with_capacity(32);
        for piece in &self.pieces {
            match *piece {
                Piece::Literal(letter) => text.push(letter),
                Piece::Field { field: Zone, .. } if matches!(value, Value::Local(_)) => {}
                Piece::Field { field, style: Style::Names(names, width), case, is_padded, .. } => {
                    let name = names[(number(value, field) - i64::from(field == Month)) as usize];
                    text += &in_case(name, case);
                    text.extend(std::iter::repeat_n(' ', if is_padded { width.saturating_sub(name.len()) } else { 0 }));
                }
                Piece::Field { field, style: Style::Digits(digits), is_padded, ordinal, .. } => {
                    let number = match (field, number(value, field)) {
                        (Year | IsoYear, year) if digits < 4 => year % 10_i64.pow(digits as u32),
                        (Fraction, nanos) => nanos / 10_i64.pow(9 - digits as u32),
                        (_, number) => number,
                    };
                    let width = match field {
                        Fraction | OffsetHours | OffsetMinutes => digits,
                        _ if !is_padded => 0,
                        Day => digits,
                        _ => digits + usize::from(number < 0),
                    };
                    text += if matches!(field, Offset | OffsetHours) { "+" } else { "" };
                    push_padded(&mut text, number, width);
                    text.extend(ordinal.map(|case| in_case(ordinal_suffix(number), case)));
                }
            }
        }
        text
    }
}

/// As `{number:0width$}` does, which takes several times as long.
fn push_padded(text: &mut String, number: i64, width: usize) {
    let mut buffer = itoa::Buffer::new();
    let (sign, digits) = (if number < 0 { "-" } else { "" }, buffer.format(number.unsigned_abs()));
    text.extend(sign.chars().chain(std::iter::repeat_n('0', width.saturating_sub(sign.len() + digits.len()))));
    text.push_str(digits);
}

fn in_case(word: &str, case: Case) -> String {
    match case {
        Case::Upper => word.to_ascii_uppercase(),
        Case::Lower => word.to_ascii_lowercase(),
        Case::Capital => word.to_owned(),
    }
}

fn ordinal_suffix(number: i64) -> &'static str {
    match (number.abs() % 100, number.abs() % 10) {
        (11..=13, _) => "th",
        (_, 1) => "st",
        (_, 2) => "nd",
        (_, 3) => "rd",
        _ => "th",
    }
}

fn number(value: &Value<'_>, field: Field) -> i64 {
    let since_midnight = |time: chrono::NaiveTime| {
        let nanos = i64::from(time.num_seconds_from_midnight()) * SECOND_NANOS + i64::from(time.nanosecond());
        Interval { nanos, ..Interval::default() }
    };
    match value {
        Value::Interval(interval) => of_interval(*interval, field),
        Value::Time(time) => of_interval(since_midnight(*time), field),
        _ => {
            let time: NaiveDateTime = value.timestamp();
            of_date(time.date(), field).unwrap_or_else(|| of_interval(since_midnight(time.time()), field))
        }
    }
}

/// Every timestamp is in UTC, so the fields of an offset are 0.
fn of_interval(Interval { months, days, nanos }: Interval, field: Field) -> i64 {
    let hours = nanos / HOUR_NANOS;
    match field {
        Year => (months / 12).into(),
        Month => (months % 12).into(),
        Day => days.into(),
        Hour => hours,
        Hour12 => Some(hours % 12).filter(|hours| *hours != 0).unwrap_or(12),
        Half => (hours % 24 >= 12).into(),
        Minute => nanos / MINUTE_NANOS % 60,
        Second => nanos / SECOND_NANOS % 60,
        SecondOfDay => nanos / SECOND_NANOS,
        Fraction => nanos % SECOND_NANOS,
        _ => 0,
    }
}

fn of_date(date: NaiveDate, field: Field) -> Option<i64> {
    let (from_sunday, from_monday) = (date.weekday().num_days_from_sunday(), date.weekday().num_days_from_monday());
    Some(i64::from(match field {
        Year => return Some(date.year().into()),
        IsoYear => return Some(date.iso_week().year().into()),
        Century => return Some((i64::from(date.year()) + 99) / 100),
        Julian => return Some(i64::from(date.num_days_from_ce()) + JULIAN_EPOCH),
        Quarter => date.month0() / 3 + 1,
        Month => date.month(),
        Day => date.day(),
        DayOfYear => date.ordinal(),
        IsoDayOfYear => date.iso_week().week0() * 7 + from_monday + 1,
        WeekOfMonth => date.day0() / 7 + 1,
        WeekOfYear => date.ordinal0() / 7 + 1,
        IsoWeek => date.iso_week().week(),
        SundayWeek => (date.ordinal0() + 7 - from_sunday) / 7,
        MondayWeek => (date.ordinal0() + 7 - from_monday) / 7,
        Weekday => from_sunday,
        WeekdayFrom1 => from_sunday + 1,
        IsoWeekday => from_monday + 1,
        _ => return None,
    }))
}
