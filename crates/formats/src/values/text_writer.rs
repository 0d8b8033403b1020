//! The cells of an array as text that [`Column`](super::Column) reads back.

use std::io::Write;

use arrow::array::{Array, AsArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::*;
use arrow::util::display::{ArrayFormatter, DurationFormat, FormatOptions};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chrono::{DateTime, Datelike, NaiveDate};
use tailrace_core::zone::Zone;
use tailrace_core::{Error, Result};

use super::Spelling;
use super::calendar::SECOND_NS;
use super::time::TimeFormat;

const DAY_S: i64 = 86_400;

/// What a column's cells look like, which tells a format whether to quote and escape them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    /// A number or a boolean.
    Bare,
    /// A number, or `NaN`, `Infinity` or `-Infinity`.
    Float,
    /// ASCII with no quote, backslash, comma, space or control character.
    Plain,
    /// Any text.
    Text,
}

type Cell<'a> = Box<dyn Fn(usize, &mut Vec<u8>) -> Result<()> + 'a>;

/// Writes the cells of one array of any type. It is made for each batch.
pub(crate) struct TextWriter<'a> {
    nulls: Option<NullBuffer>,
    shape: Shape,
    cell: Cell<'a>,
}

impl<'a> TextWriter<'a> {
    pub fn new(array: &'a dyn Array, spelling: &'a Spelling) -> Result<Self> {
        let (shape, cell) = cells(array, spelling)?;
        Ok(Self { nulls: array.logical_nulls(), shape, cell })
    }

    pub fn shape(&self) -> Shape {
        self.shape
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Appends a cell that is not null. The error, for a time that cannot be spelled, does not name the column.
    #[inline]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) -> Result<()> {
        (self.cell)(row, out)
    }
}

fn cells<'a>(array: &'a dyn Array, spelling: &'a Spelling) -> Result<(Shape, Cell<'a>)> {
    macro_rules! each {
        ($shape:ident, $array:expr, |$value:ident, $out:ident| $write:expr) => {{
            let array = $array;
            let cell = move |row, $out: &mut Vec<u8>| {
                let $value = array.value(row);
                $write;
                Ok(())
            };
            (Shape::$shape, Box::new(cell) as Cell<'a>)
        }};
    }
    macro_rules! integers {
        ($kind:ty) => {
            each!(Bare, array.as_primitive::<$kind>(), |value, out| push(out, itoa::Buffer::new().format(value)))
        };
    }
    let (dates, instants) = (&spelling.date, &spelling.timestamp);
    let (shape, cell) = match array.data_type() {
        DataType::Boolean => {
            each!(Bare, array.as_boolean(), |value, out| push(out, if value { "true" } else { "false" }))
        }
        DataType::Int32 => integers!(Int32Type),
        DataType::Int64 => integers!(Int64Type),
        DataType::UInt64 => integers!(UInt64Type),
        DataType::Float32 => each!(Float, array.as_primitive::<Float32Type>(), |value, out| float(value, out)),
        DataType::Float64 => each!(Float, array.as_primitive::<Float64Type>(), |value, out| float(value, out)),
        DataType::Float16 => each!(Float, array.as_primitive::<Float16Type>(), |value, out| float(value.to_f32(), out)),
        &DataType::Decimal128(_, scale @ 0..) => {
            each!(Bare, array.as_primitive::<Decimal128Type>(), |value, out| decimal(value, scale as usize, out))
        }
        DataType::Utf8 => each!(Text, array.as_string::<i32>(), |value, out| push(out, value)),
        DataType::LargeUtf8 => each!(Text, array.as_string::<i64>(), |value, out| push(out, value)),
        DataType::Binary => each!(Plain, array.as_binary::<i32>(), |value, out| base64(value, out)),
        DataType::LargeBinary => each!(Plain, array.as_binary::<i64>(), |value, out| base64(value, out)),
        DataType::BinaryView => each!(Plain, array.as_binary_view(), |value, out| base64(value, out)),
        DataType::FixedSizeBinary(_) => each!(Plain, array.as_fixed_size_binary(), |value, out| base64(value, out)),
        DataType::Date32 => times(array.as_primitive::<Date32Type>().values(), DAY_S * SECOND_NS, dates, false, None),
        DataType::Date64 => times(array.as_primitive::<Date64Type>().values(), 1_000_000, dates, false, None),
        DataType::Timestamp(unit, of_column) => {
            let (counts, unit_ns) = match unit {
                TimeUnit::Second => (array.as_primitive::<TimestampSecondType>().values(), SECOND_NS),
                TimeUnit::Millisecond => (array.as_primitive::<TimestampMillisecondType>().values(), 1_000_000),
                TimeUnit::Microsecond => (array.as_primitive::<TimestampMicrosecondType>().values(), 1_000),
                TimeUnit::Nanosecond => (array.as_primitive::<TimestampNanosecondType>().values(), 1),
            };
            // A query's local time is no instant, so no zone applies to it.
            times(counts, unit_ns, instants, true, spelling.zone.filter(|_| of_column.is_some()))
        }
        DataType::Dictionary(..) if !array.as_any_dictionary().values().is_empty() => {
            let dictionary = array.as_any_dictionary();
            let (keys, (shape, cell)) = (dictionary.normalized_keys(), cells(dictionary.values(), spelling)?);
            return Ok((shape, Box::new(move |row, out| cell(keys[row], out))));
        }
        other => {
            const OPTIONS: FormatOptions = FormatOptions::new().with_duration_format(DurationFormat::ISO8601);
            let formatter = ArrayFormatter::try_new(array, &OPTIONS)?;
            let cell = move |row, out: &mut Vec<u8>| {
                push(out, &formatter.value(row).try_to_string().map_err(Error::invalid)?);
                Ok(())
            };
            (if other.is_numeric() { Shape::Bare } else { Shape::Text }, Box::new(cell) as Cell<'a>)
        }
    };
    if !spelling.notation.has_comma() || !array.data_type().is_numeric() {
        return Ok((shape, cell));
    }
    let with_comma = move |row, out: &mut Vec<u8>| {
        let start = out.len();
        cell(row, out)?;
        out[start..].iter_mut().filter(|byte| **byte == b'.').for_each(|point| *point = b',');
        Ok(())
    };
    Ok((Shape::Text, Box::new(with_comma)))
}

#[inline]
fn push(out: &mut Vec<u8>, text: &str) {
    out.extend_from_slice(text.as_bytes());
}

#[inline]
fn float<T: zmij::Float + Into<f64> + Copy>(value: T, out: &mut Vec<u8>) {
    match value.into() {
        wide if wide.is_finite() => push(out, zmij::Buffer::new().format_finite(value)),
        f64::INFINITY => push(out, "Infinity"),
        f64::NEG_INFINITY => push(out, "-Infinity"),
        _ => push(out, "NaN"),
    }
}

#[inline]
fn decimal(digits: i128, places: usize, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let text = match u64::try_from(digits.unsigned_abs()) {
        Ok(narrow) => buffer.format(narrow),
        Err(_) => buffer.format(digits.unsigned_abs()),
    };
    let (whole, fraction) = text.split_at(text.len().saturating_sub(places));
    out.extend((digits < 0).then_some(b'-'));
    push(out, if whole.is_empty() { "0" } else { whole });
    if places > 0 {
        out.push(b'.');
        out.resize(out.len() + places - fraction.len(), b'0');
        push(out, fraction);
    }
}

fn base64(value: &[u8], out: &mut Vec<u8>) {
    push(out, &BASE64_STANDARD.encode(value));
}

/// Writes counts of `unit_ns` since 1970.
fn times<'a, T: Copy + Into<i64>>(
    counts: &'a [T],
    unit_ns: i64,
    format: &'a TimeFormat,
    with_clock: bool,
    zone: Option<Zone>,
) -> (Shape, Cell<'a>) {
    let split = move |row: usize| -> (i64, u32) {
        let count: i64 = counts[row].into();
        match unit_ns {
            1_000 => (count.div_euclid(1_000_000), count.rem_euclid(1_000_000) as u32 * 1_000),
            SECOND_NS.. => (count * (unit_ns / SECOND_NS), 0),
            _ => (count.div_euclid(SECOND_NS / unit_ns), (count.rem_euclid(SECOND_NS / unit_ns) * unit_ns) as u32),
        }
    };
    match format {
        TimeFormat::YearFirst | TimeFormat::Ordered(_) if let Some(zone) = zone => {
            (Shape::Plain, Box::new(move |row, out| rfc3339_in(zone, split(row), out)))
        }
        TimeFormat::YearFirst | TimeFormat::Ordered(_) => {
            (Shape::Plain, Box::new(move |row, out| rfc3339(split(row), with_clock, out)))
        }
        &TimeFormat::Epoch { unit_ns } => {
            let cell = move |row, out: &mut Vec<u8>| {
                let (seconds, nanos) = split(row);
                let count = i128::from(seconds) * i128::from(SECOND_NS / unit_ns) + i128::from(nanos / unit_ns as u32);
                push(out, itoa::Buffer::new().format(count));
                Ok(())
            };
            (Shape::Bare, Box::new(cell))
        }
        TimeFormat::Pattern(pattern) => {
            let items = pattern.writing(unit_ns == 1);
            let cell = move |row, out: &mut Vec<u8>| {
                let (seconds, nanos) = split(row);
                let instant = DateTime::from_timestamp(seconds, nanos).ok_or_else(off_the_calendar)?;
                let mut text = String::new();
                let written = match zone {
                    Some(zone) => zone.at(instant.naive_utc()).format_with_items(items.iter()).write_to(&mut text),
                    None => instant.format_with_items(items.iter()).write_to(&mut text),
                };
                written.map_err(|_| Error::invalid(format_args!("the pattern `{}` can only be read", pattern.text)))?;
                push(out, &text);
                Ok(())
            };
            (Shape::Text, Box::new(cell))
        }
    }
}

/// The local time and its offset. RFC 3339 cannot spell the seconds that some offsets had long ago, so those times are
/// written in UTC.
fn rfc3339_in(zone: Zone, (seconds, nanos): (i64, u32), out: &mut Vec<u8>) -> Result<()> {
    let offset = zone.offset_seconds(DateTime::from_timestamp(seconds, 0).ok_or_else(off_the_calendar)?.naive_utc());
    if offset == 0 || offset % 60 != 0 {
        return rfc3339((seconds, nanos), true, out);
    }
    rfc3339((seconds + i64::from(offset), nanos), true, out)?;
    out.pop();
    let (sign, minutes) = (if offset < 0 { '-' } else { '+' }, offset.abs() / 60);
    Ok(write!(out, "{sign}{:02}:{:02}", minutes / 60, minutes % 60)?)
}

#[inline]
fn rfc3339((seconds, nanos): (i64, u32), with_clock: bool, out: &mut Vec<u8>) -> Result<()> {
    let days = i32::try_from(seconds.div_euclid(DAY_S)).ok();
    let date = days.and_then(NaiveDate::from_epoch_days).ok_or_else(off_the_calendar)?;
    match date.year() {
        year @ 0..=9999 => {
            let mut text = *b"0000-00-00";
            fill(&mut text[..4], year as u32);
            fill(&mut text[5..7], date.month());
            fill(&mut text[8..], date.day());
            out.extend_from_slice(&text);
        }
        _ => write!(out, "{date}")?,
    }
    if with_clock {
        let (mut text, second) = (*b"T00:00:00.000000000", seconds.rem_euclid(DAY_S) as u32);
        fill(&mut text[1..3], second / 3600);
        fill(&mut text[4..6], second / 60 % 60);
        fill(&mut text[7..9], second % 60);
        fill(&mut text[10..], nanos);
        let unused = match nanos {
            0 => 10,
            _ if nanos % 1_000_000 == 0 => 6,
            _ if nanos % 1_000 == 0 => 3,
            _ => 0,
        };
        out.extend_from_slice(&text);
        out.truncate(out.len() - unused);
        out.push(b'Z');
    }
    Ok(())
}

#[inline]
fn fill(digits: &mut [u8], mut value: u32) {
    for digit in digits.iter_mut().rev() {
        *digit = b'0' + (value % 10) as u8;
        value /= 10;
    }
}

#[cold]
fn off_the_calendar() -> Error {
    Error::invalid("the time is too far from today to be written as a date")
}
