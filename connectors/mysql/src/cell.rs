//! One value, in the one form that both a query and the binlog are brought to. So the two cannot disagree later.

use std::borrow::Cow;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, Decimal128Type, DecimalType};
use chrono::{DateTime, Datelike, NaiveDate, Timelike};
use mysql_async::Value;

use crate::shape::Column;
use crate::sql_type::{Kind, SqlType};

pub(crate) const SECOND_MICROS: i64 = 1_000_000;
pub(crate) const DAY_MICROS: i64 = 86_400 * SECOND_MICROS;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Cell<'a> {
    Null,
    /// An integer, a decimal without its point, the microseconds of a time or a date, or the number of some labels.
    Int(i128),
    /// The bits of an `f64`.
    Float(u64),
    /// Bytes, or text in its column's character set. JSON, a long decimal and a date that no calendar has are as the
    /// server prints them.
    Bytes(Cow<'a, [u8]>),
}

pub(crate) type Row<'a> = Vec<Cell<'a>>;

/// A year, month and day, and an hour, minute, second and microsecond. Any may be zero.
pub(crate) struct Moment(pub [u32; 3], pub [u32; 4]);

impl Cell<'_> {
    pub fn into_owned(self) -> Cell<'static> {
        match self {
            Self::Null => Cell::Null,
            Self::Int(number) => Cell::Int(number),
            Self::Float(bits) => Cell::Float(bits),
            Self::Bytes(bytes) => Cell::Bytes(bytes.into_owned().into()),
        }
    }

    pub fn size_bytes(&self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len() + 4,
            _ => 8,
        }
    }

    /// What a prepared [query](crate::shape::Shape::select) gave, or `None` if that is not of this kind.
    pub fn of_value(value: Value, kind: Kind) -> Option<Cell<'static>> {
        use Kind::*;
        Some(match (value, kind) {
            (Value::NULL, _) => Cell::Null,
            (Value::Int(number), Integer { .. } | Year | Bit(_) | Enum | Set) => Cell::Int(number.into()),
            (Value::UInt(number), Integer { .. } | Year | Bit(_) | Enum | Set) => Cell::Int(number.into()),
            (Value::Float(number), Float) => Cell::Float(f64::from(number).to_bits()),
            (Value::Double(number), Double) => Cell::Float(number.to_bits()),
            (Value::Bytes(text), Decimal(digits, scale)) => Self::decimal(str::from_utf8(&text).ok()?, digits, scale)?,
            (Value::Date(year, month, day, hour, minute, second, micros), Date | DateTime(_) | Timestamp(_)) => {
                let time = [hour.into(), minute.into(), second.into(), micros];
                Moment([year.into(), month.into(), day.into()], time).cell(kind)
            }
            (Value::Time(is_negative, days, hours, minutes, seconds, micros), Time(_)) => {
                let micros = clock_micros([days * 24 + u32::from(hours), minutes.into(), seconds.into(), micros]);
                Cell::Int(if is_negative { -micros } else { micros }.into())
            }
            (Value::Bytes(bytes), Text(_) | Binary(_) | Json | Geometry | Vector(_)) => Cell::Bytes(bytes.into()),
            _ => return None,
        })
    }

    /// A decimal that has all the digits of its scale, and may have zeros before it.
    pub fn decimal(text: &str, digits: u8, scale: u8) -> Option<Cell<'static>> {
        let (sign, unsigned) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        if fraction.len() != usize::from(scale) {
            return None;
        }
        if digits > DECIMAL128_MAX_PRECISION {
            return Some(Cell::Bytes(without_leading_zeros(text).into_bytes().into()));
        }
        let push = |number: i128, digit: char| number.checked_mul(10)?.checked_add(digit.to_digit(10)?.into());
        Some(Cell::Int(sign * whole.chars().chain(fraction.chars()).try_fold(0, push)?))
    }

    /// As the server prints it, for any kind but text, bytes and labels.
    pub fn text(&self, kind: Kind) -> String {
        match (self, kind) {
            (Self::Null, _) => "null".to_owned(),
            (Self::Int(number), Kind::Decimal(digits, scale)) => {
                Decimal128Type::format_decimal(*number, digits, scale as i8)
            }
            (Self::Int(micros), Kind::Time(digits)) => time_text(*micros as i64, digits),
            (Self::Int(micros), Kind::Date | Kind::DateTime(_) | Kind::Timestamp(_)) => {
                Moment::at(*micros as i64).map(|moment| moment.text(kind)).unwrap_or_default()
            }
            (Self::Int(number), _) => number.to_string(),
            (Self::Float(bits), _) => format!("{:e}", f64::from_bits(*bits)),
            (Self::Bytes(bytes), _) => String::from_utf8_lossy(bytes).into_owned(),
        }
    }

    /// A constant that a column of this type compares itself with, by its own collation.
    pub fn constant(&self, declared: &SqlType) -> String {
        match (self, declared.kind) {
            (Self::Null, kind) => self.text(kind),
            (_, kind @ (Kind::Date | Kind::DateTime(_) | Kind::Timestamp(_))) => format!("'{}'", self.text(kind)),
            (_, kind @ Kind::Time(_)) => format!("cast('{}' as time(6))", self.text(kind)),
            (Self::Bytes(bytes), kind) if !matches!(kind, Kind::Decimal(..)) => {
                let collation = declared.collation.as_ref().map(|name| format!(" collate {name}"));
                format!("_{} x'{}'{}", declared.charset(), hex::encode(bytes), collation.unwrap_or_default())
            }
            (_, kind) => self.text(kind),
        }
    }
}

impl Moment {
    /// So many microseconds after the Unix epoch.
    pub fn at(micros: i64) -> Option<Self> {
        let at = DateTime::from_timestamp_micros(micros)?;
        let date = [at.year().try_into().ok()?, at.month(), at.day()];
        Some(Self(date, [at.hour(), at.minute(), at.second(), at.timestamp_subsec_micros()]))
    }

    pub fn cell(&self, kind: Kind) -> Cell<'static> {
        let Self([year, month, day], time) = *self;
        match NaiveDate::from_ymd_opt(year.cast_signed(), month, day) {
            Some(date) => Cell::Int((i64::from(date.to_epoch_days()) * DAY_MICROS + clock_micros(time)).into()),
            None => Cell::Bytes(self.text(kind).into_bytes().into()),
        }
    }

    pub fn text(&self, kind: Kind) -> String {
        let Self([year, month, day], time) = *self;
        match kind {
            Kind::DateTime(digits) | Kind::Timestamp(digits) => {
                format!("{year:04}-{month:02}-{day:02} {}", time_text(clock_micros(time), digits))
            }
            _ => format!("{year:04}-{month:02}-{day:02}"),
        }
    }
}

pub(crate) fn clock_micros([hours, minutes, seconds, micros]: [u32; 4]) -> i64 {
    (i64::from(hours) * 3600 + i64::from(minutes) * 60 + i64::from(seconds)) * SECOND_MICROS + i64::from(micros)
}

/// A `time` with so many digits after its point.
pub(crate) fn time_text(micros: i64, digits: u8) -> String {
    let (sign, seconds) = (if micros < 0 { "-" } else { "" }, micros.abs() / SECOND_MICROS);
    let (hours, minutes, fraction) = (seconds / 3600, seconds / 60 % 60, micros.abs() % SECOND_MICROS);
    let mut text = format!("{sign}{hours:02}:{minutes:02}:{:02}.{fraction:06}", seconds % 60);
    text.truncate(text.len() - if digits == 0 { 7 } else { 6 - usize::from(digits) });
    text
}

/// A decimal, with at most one zero before its point.
pub(crate) fn without_leading_zeros(decimal: &str) -> String {
    let (sign, unsigned) = decimal.split_at(usize::from(decimal.starts_with('-')));
    let digits = unsigned.trim_start_matches('0');
    format!("{sign}{}{digits}", if digits.is_empty() || digits.starts_with('.') { "0" } else { "" })
}

/// The cells of what a query gave, or `None` if its columns are of other kinds.
pub(crate) fn of_row(row: mysql_async::Row, columns: &[Column]) -> Option<Row<'static>> {
    let mut cells = Row::with_capacity(columns.len());
    for (value, column) in row.unwrap_raw().into_iter().zip(columns) {
        cells.push(Cell::of_value(value?, column.declared.kind)?);
    }
    Some(cells)
}
