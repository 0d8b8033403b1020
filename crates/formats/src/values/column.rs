//! One column of a scalar type, built from text.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, BooleanArray, NullArray, PrimitiveArray, StringArray};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Field, Float32Type, Float64Type, Int32Type, Int64Type,
    Time64MicrosecondType, TimeUnit, TimestampMicrosecondType,
};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use tailrace_core::schema::type_name;
use tailrace_core::{Error, PlanError, Result};

use super::flaw::{Flaw, excerpt};
use super::number::{self, Digits};
use super::spelling::TimeFormat;
use super::{Nulls, Spelling, time};

/// A builder that a failed push leaves as it was, and that can be cut back when a later column fails the row.
pub(crate) struct Column {
    pub(super) values: Values,
    nulls: Nulls,
    spelling: Spelling,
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
    Bytes(Strings),
    Date(Vec<i32>),
    Time(Vec<i64>),
    Timestamp(Vec<i64>),
}

/// Runs `$fixed` on the vector of any fixed-width type, or else one of the other arms.
macro_rules! by_width {
    ($values:expr, $vector:ident => $fixed:expr, $($other:pat => $arm:expr),+) => {
        match $values {
            Values::Boolean($vector) => $fixed,
            Values::Int($vector) | Values::Date($vector) => $fixed,
            Values::Bigint($vector) | Values::Time($vector) | Values::Timestamp($vector) => $fixed,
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
            DataType::Binary => Values::Bytes(Strings::with_capacity(0, 0)),
            DataType::Date32 => Values::Date(Vec::new()),
            DataType::Time64(TimeUnit::Microsecond) => Values::Time(Vec::new()),
            DataType::Timestamp(TimeUnit::Microsecond, _) => Values::Timestamp(Vec::new()),
            other => {
                let (name, kind) = (field.name(), type_name(other));
                let message = format!("this format cannot read the column `{name}` as {kind}");
                return Err(PlanError::new(message).hint("read it as `text`"));
            }
        };
        Ok(Self { values, nulls: Nulls::default(), spelling: spelling.clone(), field: field.clone() })
    }

    /// The number of rows so far.
    #[inline]
    pub fn len(&self) -> usize {
        by_width!(&self.values, values => values.len(),
            Values::Pruned(rows) => *rows,
            Values::Text(strings) | Values::Bytes(strings) => strings.offsets.len() - 1)
    }

    /// Adds the value that `text` spells. Spaces around anything but text are passed over; bytes are base64.
    #[inline(always)]
    pub fn push_str(&mut self, text: &str) -> Result<()> {
        match &mut self.values {
            Values::Text(strings) => strings.push(text.as_bytes()),
            _ => self.parse(text),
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
            Values::Text(strings) | Values::Bytes(strings) => strings.offsets.push(strings.bytes.len() as i32))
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
            Values::Text(strings) | Values::Bytes(strings) => strings.truncate(rows))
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
    fn parse(&mut self, text: &str) -> Result<(), Flaw> {
        let (text, comma) = (text.as_bytes(), self.spelling.decimal_comma);
        match &mut self.values {
            Values::Pruned(rows) => *rows += 1,
            Values::Boolean(values) => values.push(number::boolean(text)?),
            Values::Int(values) => values.push(number::integer(text, comma)?),
            Values::Bigint(values) => values.push(number::integer(text, comma)?),
            Values::Float(values) => values.push(number::float(text, comma)?),
            Values::Double(values) => values.push(number::float(text, comma)?),
            Values::Decimal { values, scale, limit } => match number::scaled(text, *scale, comma)? {
                value if value.unsigned_abs() < *limit => values.push(value),
                _ => return Err(Flaw::OutOfRange),
            },
            Values::Text(strings) => strings.push(text)?,
            Values::Bytes(strings) => {
                strings.push(&BASE64_STANDARD.decode(text.trim_ascii()).map_err(|_| Flaw::Malformed)?)?;
            }
            Values::Date(values) => values.push(time::date(text, &self.spelling.date)?),
            Values::Time(values) => values.push(time::time_of_day(text)?),
            Values::Timestamp(values) => values.push(time::timestamp(text, &self.spelling.timestamp)?),
        }
        Ok(())
    }

    #[cold]
    fn explain(&self, flaw: Flaw, text: &[u8]) -> Error {
        let (kind, comma) = (type_name(self.field.data_type()), self.spelling.decimal_comma);
        let reason = match (&self.values, flaw) {
            (_, Flaw::NotMidnight) => "has a time of day: make the column a `timestamp`".into(),
            (Values::Date(_), _) => explain_time(flaw, text, &kind, &self.spelling.date, "%d/%m/%Y"),
            (Values::Timestamp(_), _) => explain_time(flaw, text, &kind, &self.spelling.timestamp, "%d/%m/%Y %H:%M:%S"),
            (Values::Bytes(_), Flaw::Malformed) => "is not base64".into(),
            (Values::Boolean(_), _) => "is neither true nor false".into(),
            (Values::Time(_), _) => "is not a time of day, such as 13:45:00".into(),
            (Values::Decimal { .. }, Flaw::TooPrecise) => format!("has more digits after the point than {kind} keeps"),
            (_, Flaw::TooPrecise) => format!("is not a whole number, as {kind} needs"),
            (_, Flaw::OutOfRange) => format!("is out of range for {kind}"),
            _ if Digits::split(text, !comma).is_some() => {
                let (set, found) = if comma { (',', '.') } else { ('.', ',') };
                format!(
                    "is not a number with `{set}` before its fraction: if `{found}` stands there, set the csv option \
                     `decimal`; if it groups thousands, read the column as text and remove it in SQL"
                )
            }
            _ => format!("is not a number, as {kind} needs"),
        };
        Error::invalid(format_args!("the column `{}`: `{}` {reason}", self.field.name(), excerpt(text)))
    }
}

fn explain_time(flaw: Flaw, text: &[u8], kind: &str, format: &TimeFormat, example: &str) -> String {
    let first_digits = text.trim_ascii().iter().take_while(|byte| byte.is_ascii_digit()).count();
    match (format, flaw) {
        (TimeFormat::YearFirst, Flaw::NoSuchTime) => format!("is not a {kind} that exists"),
        (TimeFormat::YearFirst, _) if Digits::split(text, false).is_some() => format!(
            "is a bare number: set `{kind}_format` to `epoch_s`, `epoch_ms`, `epoch_us`, `epoch_ns` or a pattern"
        ),
        (TimeFormat::YearFirst, _) if matches!(first_digits, 1 | 2) => {
            format!("is ambiguous, since its year is not first: set `{kind}_format`, such as `{example}`")
        }
        (TimeFormat::YearFirst, _) => format!("is not a year-first {kind}: set `{kind}_format`, such as `{example}`"),
        (_, Flaw::OutOfRange) => format!("is outside the years 0 to 9999 as `{format}`: check `{kind}_format`"),
        _ => format!("is not a {kind} by the `{kind}_format`, which is `{format}`"),
    }
}

fn primitive<T: ArrowPrimitiveType>(
    values: &mut Vec<T::Native>,
    nulls: Option<NullBuffer>,
    kind: &DataType,
) -> ArrayRef {
    let values = std::mem::replace(values, Vec::with_capacity(with_slack(values.len())));
    Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(kind.clone()))
}

/// The next batch is about as large as the last, and should not have to move when it is a little larger.
fn with_slack(length: usize) -> usize {
    length + length / 8
}

pub(super) struct Strings {
    offsets: Vec<i32>,
    bytes: Vec<u8>,
}

impl Strings {
    fn with_capacity(rows: usize, size_bytes: usize) -> Self {
        let mut offsets = Vec::with_capacity(rows + 1);
        offsets.push(0);
        Self { offsets, bytes: Vec::with_capacity(size_bytes) }
    }

    #[inline]
    pub fn push(&mut self, value: &[u8]) -> Result<(), Flaw> {
        self.offsets.push(i32::try_from(self.bytes.len() + value.len()).map_err(|_| Flaw::OutOfRange)?);
        self.bytes.extend_from_slice(value);
        Ok(())
    }

    fn truncate(&mut self, rows: usize) {
        if let Some(&end) = self.offsets.get(rows) {
            self.offsets.truncate(rows + 1);
            self.bytes.truncate(end as usize);
        }
    }

    fn take(&mut self) -> Self {
        std::mem::replace(self, Self::with_capacity(with_slack(self.offsets.len()), with_slack(self.bytes.len())))
    }
}
