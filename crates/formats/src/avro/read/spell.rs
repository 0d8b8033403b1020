//! Any value as text: a single one as a text format would spell it, and a nested one as JSON.
//!
//! That is how a column of `text` holds what no other can, and how a value reaches a column of an unlike type with the
//! same checks as in every other format.

use arrow::datatypes::TimeUnit;
use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, NaiveDate, NaiveTime, SecondsFormat};
use serde_json::{Map, Value};
use tailrace_core::schema::MAX_DEPTH;

use crate::avro::binary::{Cursor, Flaw, wide_unscaled};
use crate::avro::schema::{DURATION_PARTS, Id, Kind, Logical, Schema};

/// Each place after the point takes a byte of text, whatever the value.
const MAX_SCALE: u64 = 1000;

pub(super) fn spell(schema: &Schema, id: Id, cursor: &mut Cursor<'_>) -> Result<String, Flaw> {
    Ok(match as_json(schema, id, cursor)? {
        Value::String(text) => text,
        other => other.to_string(),
    })
}

pub(super) fn as_json(schema: &Schema, id: Id, cursor: &mut Cursor<'_>) -> Result<Value, Flaw> {
    Spelling::new(schema, cursor, true).value(id, MAX_DEPTH)
}

/// The same with no regard to logical types, so a time is its number and a decimal its bytes.
pub(in crate::avro) fn as_underlying_json(schema: &Schema, id: Id, cursor: &mut Cursor<'_>) -> Result<Value, Flaw> {
    Spelling::new(schema, cursor, false).value(id, MAX_DEPTH)
}

struct Spelling<'a, 'b> {
    schema: &'a Schema,
    cursor: &'a mut Cursor<'b>,
    /// Records of nulls take no bytes, and can be nested to hold any number of them.
    values_left: usize,
    is_logical: bool,
}

impl<'a, 'b> Spelling<'a, 'b> {
    fn new(schema: &'a Schema, cursor: &'a mut Cursor<'b>, is_logical: bool) -> Self {
        Self { values_left: 1024 + 16 * cursor.rest.len(), schema, cursor, is_logical }
    }

    fn value(&mut self, id: Id, depth: usize) -> Result<Value, Flaw> {
        self.values_left = self.values_left.checked_sub(1).ok_or(Flaw::Items)?;
        let (own, inner) = (&self.schema[id], depth.checked_sub(1).ok_or(Flaw::Depth));
        if let Some(logical) = own.logical.filter(|_| self.is_logical) {
            return logical_value(logical, own.kind.size(), self.cursor);
        }
        Ok(match &own.kind {
            Kind::Null => Value::Null,
            Kind::Boolean => self.cursor.boolean()?.into(),
            Kind::Int | Kind::Long => self.cursor.long()?.into(),
            Kind::Float => float(&f32::from_le_bytes(self.cursor.array()?).to_string()),
            Kind::Double => float(&f64::from_le_bytes(self.cursor.array()?).to_string()),
            Kind::String => self.cursor.text()?.into(),
            Kind::Bytes | Kind::Fixed(_) => BASE64_STANDARD.encode(self.cursor.bytes(own.kind.size())?).into(),
            Kind::Enum { symbols, .. } => self.cursor.choice(symbols, Flaw::Symbol)?.as_str().into(),
            Kind::Union(branches) => {
                let branch = self.cursor.choice(branches, Flaw::Branch)?;
                self.value(*branch, depth)?
            }
            Kind::Array(item) => {
                let mut items = Vec::new();
                while let count @ 1.. = self.cursor.block()? {
                    for _ in 0..count {
                        items.push(self.value(*item, inner?)?);
                    }
                }
                items.into()
            }
            Kind::Map(value) => {
                let mut entries = Map::new();
                while let count @ 1.. = self.cursor.block()? {
                    for _ in 0..count {
                        entries.insert(self.cursor.text()?.to_owned(), self.value(*value, inner?)?);
                    }
                }
                entries.into()
            }
            Kind::Record(members) => {
                let mut fields = Map::new();
                for member in members {
                    fields.insert(member.name.clone(), self.value(member.id, inner?)?);
                }
                fields.into()
            }
        })
    }
}

/// From its shortest digits, so that the `float` 0.1 is not 0.10000000149.
fn float(digits: &str) -> Value {
    match digits.parse::<f64>() {
        Ok(number) if number.is_finite() => number.into(),
        _ => digits.replace("inf", "Infinity").into(),
    }
}

fn logical_value(logical: Logical, size: Option<usize>, cursor: &mut Cursor<'_>) -> Result<Value, Flaw> {
    let text = match logical {
        Logical::Decimal { scale, .. } => decimal(cursor.bytes(size)?, scale.into())?,
        Logical::BigDecimal => {
            let mut parts = Cursor::new(cursor.sized()?);
            decimal(parts.sized()?, parts.long()?)?
        }
        Logical::Uuid if size.is_none() => cursor.text()?.to_owned(),
        Logical::Uuid => {
            let hex = format!("{:032x}", u128::from_be_bytes(cursor.array()?));
            [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
        }
        Logical::Date => {
            cursor.long()?.try_into().ok().and_then(NaiveDate::from_epoch_days).ok_or(Flaw::Range)?.to_string()
        }
        Logical::Time(unit) => {
            let time = instant(cursor.long()?, unit).filter(|time| (0..86_400).contains(&time.timestamp()));
            NaiveTime::to_string(&time.ok_or(Flaw::Range)?.time())
        }
        Logical::Timestamp(unit) => {
            instant(cursor.long()?, unit).ok_or(Flaw::Range)?.to_rfc3339_opts(SecondsFormat::AutoSi, true)
        }
        Logical::Duration => {
            return DURATION_PARTS.iter().map(|part| Ok((*part, u32::from_le_bytes(cursor.array()?)))).collect();
        }
    };
    Ok(text.into())
}

fn instant(count: i64, unit: TimeUnit) -> Option<DateTime<chrono::Utc>> {
    match unit {
        TimeUnit::Millisecond => DateTime::from_timestamp_millis(count),
        TimeUnit::Nanosecond => Some(DateTime::from_timestamp_nanos(count)),
        _ => DateTime::from_timestamp_micros(count),
    }
}

fn decimal(bytes: &[u8], scale: i64) -> Result<String, Flaw> {
    if scale.unsigned_abs() > MAX_SCALE {
        return Err(Flaw::Range);
    }
    let (digits, places) = (wide_unscaled(bytes)?.to_string(), scale.unsigned_abs() as usize);
    if scale <= 0 {
        return Ok(digits + &"0".repeat(places));
    }
    let (sign, digits) = digits.split_at(digits.starts_with('-').into());
    let padded = format!("{digits:0>width$}", width = places + 1);
    let (whole, fraction) = padded.split_at(padded.len() - places);
    Ok(format!("{sign}{whole}.{fraction}"))
}
