//! One of Connect's values into a column of a scalar type.

use arrow::datatypes::{DataType, Field, TimeUnit};
use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, NaiveDate, SecondsFormat};
use num_bigint::BigInt;
use serde::Deserialize;
use tailrace_core::database::Meaning;
use tailrace_core::schema::type_name;
use tailrace_core::{Error, Result};

use super::kind::Kind;
use super::tokens;
use crate::debezium::options::{Decimals, Unit};
use crate::values::{Column, excerpt};

/// PostgreSQL's limits on a `numeric`. Each place takes a byte of text, whatever the value.
const MAX_SCALE: u32 = 16_383;
const MAX_DECIMAL_BYTES: usize = 64 << 10;

pub(super) struct Scalar {
    kind: Kind,
    /// Its name is the whole path, for messages.
    column: Field,
}

/// A decimal that carries its own scale.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct VariableDecimal {
    scale: i32,
    value: String,
}

impl Scalar {
    /// The options stand in for a schema that says nothing of the value.
    pub fn new(kind: &Kind, column: Field, decimals: Option<Decimals>, unit: Option<Unit>) -> Self {
        let is_bare = matches!(kind, Kind::Unknown | Kind::Plain(DataType::Int32 | DataType::Int64, None));
        let kind = match (column.data_type(), unit.map(Unit::of_clock)) {
            (DataType::Date32 | DataType::Timestamp(..), Some(unit)) if is_bare => {
                unit.map_or(Kind::Date, Kind::Timestamp)
            }
            _ if *kind != Kind::Unknown => kind.clone(),
            (DataType::Utf8, Some(unit)) => unit.map_or(Kind::Date, |unit| Kind::Clock(unit, Meaning::Time)),
            (DataType::Date32, _) => Kind::Date,
            (DataType::Decimal128(_, scale), _) if decimals == Some(Decimals::Precise) => {
                Kind::Decimal { precision: None, scale: (*scale).into() }
            }
            _ if matches!(decimals, Some(Decimals::String | Decimals::Double)) => Kind::Plain(DataType::Utf8, None),
            _ => Kind::Unknown,
        };
        Self { kind, column }
    }

    /// Adds a value that is not null.
    #[inline]
    pub fn read(&self, json: &str, column: &mut Column) -> Result<()> {
        match (tokens::string(json), json.as_bytes().first()) {
            (Some(text), _) => self.string(&text.map_err(|error| self.misfit(json, error))?, column),
            (_, Some(b'-' | b'0'..=b'9')) => self.number(json, column),
            _ => self.other(json, column),
        }
    }

    fn string(&self, text: &str, column: &mut Column) -> Result<()> {
        match (&self.kind, self.column.data_type()) {
            (Kind::Decimal { precision, scale }, _) => {
                let number = self.decimal(text, *scale)?;
                // Debezium reads a negative scale of PostgreSQL's as one of some two thousand.
                let is_padded = *scale > 0 && precision.is_some_and(|precision| *scale > precision);
                column.push_number(if is_padded { number.trim_end_matches('0').trim_end_matches('.') } else { &number })
            }
            (Kind::Date | Kind::Clock(..), _) => column.push_str(text.strip_suffix('Z').unwrap_or(text)),
            (Kind::Unknown, kind)
                if kind.is_numeric() && text != "Infinity" && BASE64_STANDARD.decode(text).is_ok() =>
            {
                Err(self.misfit(
                    text,
                    "may be a decimal's bytes, and the event has no schema to tell. If it is, set the format's \
                     `decimals: precise`, and declare the column as a `decimal` with its scale in the database. If it \
                     is not, set `decimals: string`",
                ))
            }
            _ => column.push_str(text),
        }
    }

    fn number(&self, json: &str, column: &mut Column) -> Result<()> {
        let count = || json.parse::<i64>().map_err(|_| self.misfit(json, "is not a whole number of 64 bits"));
        let off_the_calendar = || self.misfit(json, "is infinite, or too far from today to be a date");
        match (&self.kind, self.column.data_type()) {
            (Kind::Date, kind) => {
                let date = i32::try_from(count()?).ok().and_then(NaiveDate::from_epoch_days);
                match (date.ok_or_else(off_the_calendar)?, kind) {
                    (date, DataType::Date32) => column.push_i32(date.to_epoch_days()),
                    (date, _) => column.push_str(&date.to_string())?,
                }
            }
            (Kind::Timestamp(unit), kind) => {
                let (seconds, nanos) = split(count()?.into(), *unit);
                let instant = DateTime::from_timestamp(seconds as i64, nanos).ok_or_else(off_the_calendar)?;
                match kind {
                    DataType::Timestamp(TimeUnit::Microsecond, _) if nanos % 1000 == 0 => {
                        column.push_i64(instant.timestamp_micros());
                    }
                    DataType::Timestamp(TimeUnit::Microsecond, _) => {
                        return Err(self.misfit(json, "is finer than a microsecond: read it as `timestamp(9)`"));
                    }
                    _ => column.push_str(&instant.to_rfc3339_opts(SecondsFormat::AutoSi, true))?,
                }
            }
            (Kind::Clock(unit, _), _) => column.push_str(&clock(count()?, *unit))?,
            // Java does not always write the shortest digits, which an inferred column would take for a loss.
            (Kind::Plain(DataType::Float32, _), DataType::Float32) if let Ok(value) = json.parse() => {
                column.push_f32(value)
            }
            (Kind::Plain(DataType::Float32 | DataType::Float64, _), DataType::Float64)
                if let Ok(value) = json.parse() =>
            {
                column.push_f64(value);
            }
            (_, DataType::Timestamp(..)) => {
                let name = self.column.name().trim_end_matches("[]");
                let how = format!("set the format's `time_units: {{{name}: us}}`, or `ms` or `ns`");
                return Err(self.misfit(json, format_args!("is a time in a unit that the event does not tell: {how}")));
            }
            (_, DataType::Binary) => return Err(self.misfit(json, "is not of the type bytes")),
            _ => column.push_number(json)?,
        }
        Ok(())
    }

    fn other(&self, json: &str, column: &mut Column) -> Result<()> {
        let may_be_decimal = json.starts_with('{') && !matches!(self.kind, Kind::Row(_) | Kind::Map(_));
        match self.column.data_type() {
            _ if may_be_decimal && let Ok(VariableDecimal { scale, value }) = serde_json::from_str(json) => {
                column.push_number(&self.decimal(&value, scale)?)
            }
            DataType::Boolean | DataType::Utf8 | DataType::LargeUtf8 => column.push_str(json),
            kind => Err(self.misfit(json, format_args!("is not of the type {}", type_name(kind)))),
        }
    }

    /// The text of a decimal whose digits are big-endian two's complement, in base64.
    fn decimal(&self, base64: &str, scale: i32) -> Result<String> {
        let bytes = BASE64_STANDARD.decode(base64).ok().filter(|bytes| !bytes.is_empty());
        let bytes = bytes.ok_or_else(|| self.misfit(base64, "is not a decimal's bytes in base64"))?;
        if scale.unsigned_abs() > MAX_SCALE || bytes.len() > MAX_DECIMAL_BYTES {
            return Err(self.misfit(base64, "is a decimal with too many digits"));
        }
        let (number, places) = (BigInt::from_signed_bytes_be(&bytes).to_string(), scale.unsigned_abs() as usize);
        if scale <= 0 {
            return Ok(if number == "0" { number } else { number + &"0".repeat(places) });
        }
        let (sign, digits) = number.split_at(number.starts_with('-').into());
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(places));
        let whole = if whole.is_empty() { "0" } else { whole };
        Ok([sign, whole, ".", &"0".repeat(places - fraction.len()), fraction].concat())
    }

    #[cold]
    fn misfit(&self, value: &str, why: impl std::fmt::Display) -> Error {
        Error::invalid(format_args!("the column `{}`: `{}` {why}", self.column.name(), excerpt(value.as_bytes())))
    }
}

/// A count of `unit` as seconds and their nanoseconds.
fn split(count: i128, unit: TimeUnit) -> (i128, u32) {
    let per_second = match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    };
    (count.div_euclid(per_second), (count.rem_euclid(per_second) * (1_000_000_000 / per_second)) as u32)
}

/// `HH:MM:SS` with any fraction. An interval, and MySQL's `time`, may be negative or longer than a day.
fn clock(count: i64, unit: TimeUnit) -> String {
    let ((seconds, nanos), sign) = (split(count.unsigned_abs().into(), unit), if count < 0 { "-" } else { "" });
    let text = format!("{sign}{:02}:{:02}:{:02}.{nanos:09}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}
