//! A single value into its column. One of an unlike type goes by way of its text, with the checks of every other format.

use std::collections::HashMap;

use arrow::datatypes::{DataType, Date32Type, TimeUnit};
use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::SecondsFormat;
use prost_reflect::{FieldDescriptor, Kind};

use super::value::{Parts, Value, text};
use crate::protobuf::known::Known;
use crate::protobuf::wire::{Field, Flaw};
use crate::values::Column;

pub(super) struct Leaf {
    /// The message that holds the value, if there is one.
    known: Option<Known>,
    /// The type of the field, or of that in a wrapper.
    kind: Kind,
    default: prost_reflect::Value,
    /// The names of an enum's values, if the column is for names.
    symbols: HashMap<i64, String, ahash::RandomState>,
    column: DataType,
    keeps_nanoseconds: bool,
}

impl Leaf {
    /// `None` if the field's values are not single ones, or if no such value fits the column.
    pub fn new(field: &FieldDescriptor, column: &DataType, keeps_nanoseconds: bool) -> Option<Self> {
        let known = match field.kind() {
            Kind::Message(message) => Some(Known::of(&message)?),
            _ => None,
        };
        let field = if let Some(Known::Wrapper(inner)) = &known { inner } else { field };
        let (mut kind, mut default, mut symbols) = (field.kind(), field.default_value(), HashMap::default());
        let is_text = column.is_string();
        let fits = match (&kind, &known) {
            _ if column.is_nested() => false,
            (Kind::String, _) => true,
            (Kind::Bytes, _) => is_text || *column == DataType::Binary,
            (_, Some(Known::Timestamp | Known::Date | Known::TimeOfDay)) => is_text || column.is_temporal(),
            _ => *column != DataType::Binary,
        };
        match &kind {
            Kind::String if *column == DataType::Binary => {
                default = prost_reflect::Value::Bytes(default.as_str().unwrap_or_default().to_owned().into());
                kind = Kind::Bytes;
            }
            Kind::Enum(names) if is_text => {
                // Of several names for one number, the first that is declared counts.
                for value in names.enum_descriptor_proto().value.iter().rev() {
                    symbols.insert(value.number().into(), value.name().to_owned());
                }
            }
            _ => {}
        }
        fits.then(|| Self { known, kind, default, symbols, column: column.clone(), keeps_nanoseconds })
    }

    #[inline(always)]
    pub fn read(&self, parts: &[Field<'_>], column: &mut Column) -> Result<(), Flaw> {
        let value = match &self.known {
            None => self.scalar(parts.last())?,
            Some(known) => self.message(known, parts)?,
        };
        match (value, &self.column) {
            (Value::Boolean(value), DataType::Boolean) => column.push_bool(value),
            (Value::Integer(value), DataType::Int32) if let Ok(value) = value.try_into() => column.push_i32(value),
            (Value::Integer(value), DataType::Int64) => column.push_i64(value),
            (Value::Unsigned(value), DataType::Decimal128(20.., 0)) => _ = column.push_decimal(value.into()),
            (Value::Float(value), DataType::Float32) => column.push_f32(value),
            (Value::Float(value), DataType::Float64) => column.push_f64(value.into()),
            (Value::Double(value), DataType::Float64) => column.push_f64(value),
            (Value::Text(value), _) => column.push_str(value)?,
            (value, _) => self.push_other(value, column)?,
        }
        Ok(())
    }

    #[inline(always)]
    fn scalar<'a>(&'a self, field: Option<&Field<'a>>) -> Result<Value<'a>, Flaw> {
        field.map_or_else(|| Ok(Value::of_default(&self.default)), |field| Value::of(&self.kind, field))
    }

    fn message<'a>(&'a self, known: &Known, parts: &[Field<'a>]) -> Result<Value<'a>, Flaw> {
        let parts = Parts::of(parts)?;
        match known {
            Known::Timestamp => parts.timestamp(self.keeps_nanoseconds),
            Known::Duration => parts.duration(),
            Known::Date => parts.date(),
            Known::TimeOfDay => parts.time_of_day(),
            Known::Decimal => parts.decimal(),
            Known::Wrapper(_) => self.scalar(parts.first()),
        }
    }

    fn push_other(&self, value: Value<'_>, column: &mut Column) -> Result<(), Flaw> {
        match (value, &self.column) {
            (Value::Integer(number), _) if let Some(name) = self.symbols.get(&number) => {
                self.push_word(name, column)?
            }
            (Value::Bytes(bytes), DataType::Binary) => {
                column.push_bytes(bytes).ok_or_else(|| Flaw::new("it has more bytes than a batch can hold"))?;
            }
            (Value::Bytes(bytes), DataType::Utf8) => column.push_str(text(bytes)?)?,
            (Value::Bytes(bytes), _) => self.push_word(&BASE64_STANDARD.encode(bytes), column)?,
            (Value::Instant(instant), DataType::Timestamp(TimeUnit::Nanosecond, _)) => {
                let why = "is beyond `timestamp(9)`, which ends in the years 1677 and 2262: set `nanoseconds: false`";
                let count = instant.timestamp_nanos_opt();
                column.push_i64(count.ok_or_else(|| Flaw::new(format_args!("{instant} {why}")))?);
            }
            (Value::Instant(instant), DataType::Timestamp(..)) => match instant.timestamp_subsec_nanos() % 1000 {
                0 => column.push_i64(instant.timestamp_micros()),
                _ => {
                    let why = "has nanoseconds: read it as `timestamp(9)`, or set `nanoseconds: false`";
                    return Err(Flaw::new(format_args!("{instant} {why}")));
                }
            },
            (Value::Instant(instant), _) => {
                self.push_word(&instant.to_rfc3339_opts(SecondsFormat::AutoSi, true), column)?;
            }
            (Value::Date(date), DataType::Date32) => column.push_i32(Date32Type::from_naive_date(date)),
            (Value::Date(date), _) => self.push_word(&date.to_string(), column)?,
            (Value::Time(time), _) => self.push_word(&time.to_string(), column)?,
            (Value::Text(value), _) => column.push_str(value)?,
            (Value::Boolean(value), _) => column.push_str(if value { "true" } else { "false" })?,
            (Value::Integer(value), _) => column.push_number(itoa::Buffer::new().format(value))?,
            (Value::Unsigned(value), _) => column.push_number(itoa::Buffer::new().format(value))?,
            (Value::Float(value), _) => column.push_number(&value.to_string())?,
            (Value::Double(value), _) => column.push_number(&value.to_string())?,
            (Value::Decimal(value), _) => column.push_number(&value)?,
        }
        Ok(())
    }

    /// Adds text that JSON would quote, and that has nothing to escape.
    fn push_word(&self, word: &str, column: &mut Column) -> tailrace_core::Result<()> {
        if self.column == DataType::LargeUtf8 { column.push_str(&format!("\"{word}\"")) } else { column.push_str(word) }
    }
}
