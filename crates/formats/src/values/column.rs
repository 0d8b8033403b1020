//! One column of a scalar type, built from text.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, BooleanArray, LargeStringArray, NullArray, PrimitiveArray, StringArray};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Field, Float32Type, Float64Type, Int32Type, Int64Type,
    Time64MicrosecondType, TimeUnit, TimestampMicrosecondType, TimestampNanosecondType,
};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::de::IgnoredAny;
use tailrace_core::schema::type_name;
use tailrace_core::zone::Zone;
use tailrace_core::{Error, PlanError, Result};

use super::flaw::{Flaw, excerpt};
use super::number_reader::{NumberReader, Token};
use super::strings::{Strings, with_slack};
use super::time::TimeFormat;
use super::{Nulls, Spelling, calendar, explain, number, time};

/// A builder that a failed push leaves as it was, and that can be cut back when a later column fails the row.
pub(crate) struct Column {
    pub(super) values: Values,
    nulls: Nulls,
    numbers: NumberReader,
    /// The spelling of a date or a timestamp.
    time_format: TimeFormat,
    /// Whether `column_formats` names that spelling.
    has_own_format: bool,
    zone: Option<Zone>,
    /// Whether the type is inferred, so that a value that it would change must fail.
    is_inferred: bool,
    field: Field,
}

/// With a plain tag, matching it is one load and one jump.
#[repr(u8)]
pub(super) enum Values {
    Pruned(usize),
    Boolean(Vec<bool>),
    Int(Vec<i32>),
    Bigint(Vec<i64>),
    Float(Vec<f32>),
    Double(Vec<f64>),
    Decimal { values: Vec<i128>, scale: i8, limit: u128 },
    Text(Strings),
    Json(Strings),
    Bytes(Strings),
    Date(Vec<i32>),
    Time(Vec<i64>),
    Timestamp(Vec<i64>),
    TimestampNs(Vec<i64>),
}

/// Runs `$fixed` on the vector of any fixed-width type, or else one of the other arms.
macro_rules! by_width {
    ($values:expr, $vector:ident => $fixed:expr, $($other:pat => $arm:expr),+) => {
        match $values {
            Values::Boolean($vector) => $fixed,
            Values::Int($vector) | Values::Date($vector) => $fixed,
            Values::Bigint($vector) | Values::Time($vector) => $fixed,
            Values::Timestamp($vector) | Values::TimestampNs($vector) => $fixed,
            Values::Float($vector) => $fixed,
            Values::Double($vector) => $fixed,
            Values::Decimal { values: $vector, .. } => $fixed,
            $($other => $arm),+
        }
    };
}

impl Column {
    /// An empty column. Errors call it by the field's name.
    pub fn new(field: &Field, spelling: &Spelling) -> Result<Self, PlanError> {
        let values = match field.data_type() {
            DataType::Null => Values::Pruned(0),
            DataType::Boolean => Values::Boolean(Vec::new()),
            DataType::Int32 => Values::Int(Vec::new()),
            DataType::Int64 => Values::Bigint(Vec::new()),
            DataType::Float32 => Values::Float(Vec::new()),
            DataType::Float64 => Values::Double(Vec::new()),
            &DataType::Decimal128(precision, scale) => {
                Values::Decimal { values: Vec::new(), scale, limit: 10u128.saturating_pow(precision.into()) }
            }
            DataType::Utf8 => Values::Text(Strings::with_capacity(0, 0)),
            DataType::LargeUtf8 => Values::Json(Strings::with_capacity(0, 0)),
            DataType::Binary => Values::Bytes(Strings::with_capacity(0, 0)),
            DataType::Date32 => Values::Date(Vec::new()),
            DataType::Time64(TimeUnit::Microsecond) => Values::Time(Vec::new()),
            DataType::Timestamp(TimeUnit::Microsecond, _) => Values::Timestamp(Vec::new()),
            DataType::Timestamp(TimeUnit::Nanosecond, _) => Values::TimestampNs(Vec::new()),
            other => {
                let (name, kind) = (field.name(), type_name(other));
                let message = format!("this format cannot read the column `{name}` as {kind}");
                return Err(PlanError::new(message).hint("read it as `text`"));
            }
        };
        let sampled = spelling.sampled(field.name());
        let (own, has_own_format) = (spelling.of_column(field.name()), spelling.columns.contains_key(field.name()));
        let option = if matches!(values, Values::Date(_)) { &own.date } else { &own.timestamp };
        let time_format = match (option, sampled.and_then(|sampled| sampled.date_order)) {
            (TimeFormat::YearFirst, Some(order)) => TimeFormat::Ordered(order),
            _ => option.clone(),
        };
        let (numbers, is_inferred) = (NumberReader::new(spelling, sampled), sampled.is_some());
        let (nulls, zone, field) = (Nulls::default(), spelling.zone, field.clone());
        Ok(Self { values, nulls, numbers, time_format, has_own_format, zone, is_inferred, field })
    }

    /// Says whether the input that follows is of a kind that mostly has decimal commas, so that `1.200` is ambiguous.
    pub fn expect_decimal_commas(&mut self, expected: bool) {
        self.numbers.expect_decimal_commas(expected);
    }

    /// The number of rows so far.
    #[inline]
    pub fn len(&self) -> usize {
        by_width!(&self.values, values => values.len(),
            Values::Pruned(rows) => *rows,
            Values::Text(strings) | Values::Json(strings) | Values::Bytes(strings) => strings.len())
    }

    /// Adds the value that `text` spells. Spaces around anything but text are passed over; bytes are base64.
    #[inline(always)]
    pub fn push_str(&mut self, text: &str) -> Result<()> {
        self.push_token(text, Token::Text)
    }

    /// Adds a value that its format marks as a number, so that it is no code and has no thousands mark.
    #[inline(always)]
    pub fn push_number(&mut self, text: &str) -> Result<()> {
        self.push_token(text, Token::Number)
    }

    #[inline(always)]
    fn push_token(&mut self, text: &str, token: Token) -> Result<()> {
        match &mut self.values {
            Values::Text(strings) => strings.push(text.as_bytes()),
            _ => self.parse(text, token),
        }
        .map_err(|flaw| self.explain(flaw, text.as_bytes()))
    }

    /// Adds a null, unless the column is `not null`.
    #[inline]
    pub fn push_null(&mut self) -> Result<()> {
        if !self.field.is_nullable() {
            return Err(Self::required(self.field.name()));
        }
        self.push_masked();
        Ok(())
    }

    /// Adds a null even to a `not null` column, for a row whose parent is null.
    #[inline]
    pub fn push_masked(&mut self) {
        if !matches!(self.values, Values::Pruned(_)) {
            self.nulls.push(self.len());
        }
        by_width!(&mut self.values, values => values.push(Default::default()),
            Values::Pruned(rows) => *rows += 1,
            Values::Text(strings) | Values::Json(strings) | Values::Bytes(strings) => strings.push_empty())
    }

    /// The error for a null in the `not null` column of this name.
    #[cold]
    pub fn required(name: &str) -> Error {
        Error::invalid(format_args!("the column `{name}` is `not null`, but has no value"))
    }

    /// Drops the rows after the first `rows`, if there are any.
    pub fn truncate(&mut self, rows: usize) {
        self.nulls.truncate(rows);
        by_width!(&mut self.values, values => values.truncate(rows),
            Values::Pruned(count) => *count = rows.min(*count),
            Values::Text(strings) | Values::Json(strings) | Values::Bytes(strings) => strings.truncate(rows))
    }

    /// Takes the rows out, and makes room for as many again.
    pub fn finish(&mut self) -> ArrayRef {
        let rows = self.len();
        let (nulls, kind) = (self.nulls.finish(rows), self.field.data_type());
        match &mut self.values {
            Values::Pruned(rows) => Arc::new(NullArray::new(std::mem::take(rows))),
            Values::Boolean(values) => Arc::new(BooleanArray::new(BooleanBuffer::from_iter(values.drain(..)), nulls)),
            Values::Int(values) => primitive::<Int32Type>(values, nulls, kind),
            Values::Bigint(values) => primitive::<Int64Type>(values, nulls, kind),
            Values::Float(values) => primitive::<Float32Type>(values, nulls, kind),
            Values::Double(values) => primitive::<Float64Type>(values, nulls, kind),
            Values::Decimal { values, .. } => primitive::<Decimal128Type>(values, nulls, kind),
            Values::Date(values) => primitive::<Date32Type>(values, nulls, kind),
            Values::Time(values) => primitive::<Time64MicrosecondType>(values, nulls, kind),
            Values::Timestamp(values) => primitive::<TimestampMicrosecondType>(values, nulls, kind),
            Values::TimestampNs(values) => primitive::<TimestampNanosecondType>(values, nulls, kind),
            Values::Json(strings) => {
                let Strings { offsets, bytes } = strings.take();
                let offsets = OffsetBuffer::new(offsets.into_iter().map(i64::from).collect());
                Arc::new(LargeStringArray::new(offsets, bytes.into(), nulls))
            }
            Values::Text(strings) => {
                let Strings { offsets, bytes } = strings.take();
                // SAFETY: the offsets start at 0 and only grow, up to the length of `bytes`, and each value between
                // two of them was a `str`. `nulls` has one bit for each.
                Arc::new(unsafe {
                    StringArray::new_unchecked(OffsetBuffer::new_unchecked(offsets.into()), bytes.into(), nulls)
                })
            }
            Values::Bytes(strings) => {
                let Strings { offsets, bytes } = strings.take();
                Arc::new(BinaryArray::new(OffsetBuffer::new(offsets.into()), bytes.into(), nulls))
            }
        }
    }

    #[inline]
    fn parse(&mut self, text: &str, token: Token) -> Result<(), Flaw> {
        let (text, numbers, format) = (text.as_bytes(), &self.numbers, &self.time_format);
        let unaltered =
            |(count, exact): (i64, bool)| (exact || !self.is_inferred).then_some(count).ok_or(Flaw::Altered);
        match &mut self.values {
            Values::Pruned(rows) => *rows += 1,
            Values::Boolean(values) if self.is_inferred => {
                values.push(number::true_or_false(text).ok_or(Flaw::Altered)?)
            }
            Values::Boolean(values) => values.push(number::boolean(text)?),
            Values::Int(values) => values.push(numbers.integer(text, token)?),
            Values::Bigint(values) => values.push(numbers.integer(text, token)?),
            Values::Float(values) => values.push(numbers.float(text, token)?),
            Values::Double(values) => values.push(numbers.float(text, token)?),
            Values::Decimal { values, scale, limit } => match numbers.scaled(text, *scale, token)? {
                value if value.unsigned_abs() < *limit => values.push(value),
                _ => return Err(Flaw::OutOfRange),
            },
            Values::Text(strings) => strings.push(text)?,
            Values::Json(strings) => strings.push(&one_line_of_json(text)?)?,
            Values::Bytes(strings) => {
                strings.push(&BASE64_STANDARD.decode(text.trim_ascii()).map_err(|_| Flaw::Malformed)?)?;
            }
            Values::Date(values) => values.push(time::date(text, format)?),
            Values::Time(values) => values.push(calendar::time_of_day(text)?),
            Values::Timestamp(values) => values.push(unaltered(time::timestamp_us(text, format, self.zone)?)?),
            Values::TimestampNs(values) => values.push(unaltered(time::timestamp_ns(text, format, self.zone)?)?),
        }
        Ok(())
    }

    #[cold]
    fn explain(&self, flaw: Flaw, text: &[u8]) -> Error {
        let format = (&self.time_format, self.has_own_format);
        let reason = explain::reason(flaw, text, self.field.data_type(), format, self.numbers.notation());
        Error::invalid(format_args!("the column `{}`: `{}` {reason}", self.field.name(), excerpt(text)))
    }
}

/// In valid JSON, a line end can only be white space between tokens.
fn one_line_of_json(text: &[u8]) -> Result<Vec<u8>, Flaw> {
    serde_json::from_slice::<IgnoredAny>(text).map_err(|_| Flaw::Malformed)?;
    Ok(text.trim_ascii().iter().map(|&byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { byte }).collect())
}

fn primitive<T: ArrowPrimitiveType>(
    values: &mut Vec<T::Native>,
    nulls: Option<NullBuffer>,
    kind: &DataType,
) -> ArrayRef {
    let values = std::mem::replace(values, Vec::with_capacity(with_slack(values.len())));
    Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(kind.clone()))
}
