//! The functions that make a partition's value from a column's.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, Int32Array, NullArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Int32Type, Int64Type};
use serde::{Deserialize, Serialize};
use tailrace_core::{Error, Result};

use super::schema::Type;
use super::value::shortest_bytes;

const HOUR_MICROS: i64 = 3_600_000_000;
/// The Gregorian calendar repeats after 400 years, which have so many days.
const ERA_DAYS: i64 = 146_097;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Transform {
    Identity,
    Bucket(i32),
    Truncate(i32),
    Year,
    Month,
    Day,
    Hour,
    Void,
    /// One that can be read past, but not written.
    Other(String),
}

impl Transform {
    /// The type of its values, or `None` if it does not take `source`.
    pub fn result_type(&self, source: &Type) -> Option<Type> {
        let is_timestamp =
            matches!(source, Type::Timestamp | Type::Timestamptz | Type::TimestampNs | Type::TimestamptzNs);
        match (self, source) {
            (_, Type::Struct(_) | Type::List(_) | Type::Map(_) | Type::Other(_)) => None,
            (Self::Identity | Self::Void, _) => Some(source.clone()),
            (Self::Bucket(_), Type::Boolean | Type::Float | Type::Double) => None,
            (Self::Bucket(_), _) => Some(Type::Int),
            (Self::Truncate(_), Type::Int | Type::Long | Type::Decimal(..) | Type::String | Type::Binary) => {
                Some(source.clone())
            }
            (Self::Year | Self::Month, _) if is_timestamp || *source == Type::Date => Some(Type::Int),
            (Self::Day, _) if is_timestamp || *source == Type::Date => Some(Type::Date),
            (Self::Hour, _) if is_timestamp => Some(Type::Int),
            _ => None,
        }
    }

    /// Its value for each of `values`, which have the [Arrow form](super::arrow) of a type that it takes in format 2.
    pub fn apply(&self, values: &ArrayRef) -> Result<ArrayRef> {
        let per_day = if *values.data_type() == DataType::Date32 { 1 } else { 24 * HOUR_MICROS };
        let of_integers = |function: &dyn Fn(i64) -> i64| -> Result<ArrayRef> {
            let integers = cast(values, &DataType::Int64)?;
            Ok(Arc::new(integers.as_primitive::<Int64Type>().unary::<_, Int32Type>(|value| function(value) as i32)))
        };
        match self {
            Self::Identity => Ok(values.clone()),
            Self::Void => Ok(Arc::new(NullArray::new(values.len()))),
            Self::Year => of_integers(&|value| months(value.div_euclid(per_day)).div_euclid(12)),
            Self::Month => of_integers(&|value| months(value.div_euclid(per_day))),
            Self::Day => of_integers(&|value| value.div_euclid(per_day)),
            Self::Hour => of_integers(&|value| value.div_euclid(HOUR_MICROS)),
            Self::Bucket(count) => {
                Ok(Arc::new(hashes(values)?.unary::<_, Int32Type>(|hash| (hash & i32::MAX) % count)))
            }
            Self::Truncate(width) => truncate(values, *width),
            Self::Other(name) => Err(Error::fatal(format_args!("the partition transform `{name}` is unknown"))),
        }
    }
}

/// The months from January 1970 to a day. It also takes days that are beyond `chrono`'s years.
fn months(days: i64) -> i64 {
    use chrono::Datelike;
    let date = chrono::DateTime::UNIX_EPOCH + chrono::TimeDelta::days(days.rem_euclid(ERA_DAYS));
    days.div_euclid(ERA_DAYS) * 400 * 12 + i64::from(date.year() - 1970) * 12 + i64::from(date.month0())
}

fn hashes(values: &ArrayRef) -> Result<Int32Array> {
    let hash = |mut bytes: &[u8]| murmur3::murmur3_32(&mut bytes, 0).unwrap_or_default().cast_signed();
    Ok(match values.data_type() {
        DataType::Decimal128(..) => values.as_primitive::<Decimal128Type>().unary(|value| hash(&shortest_bytes(value))),
        DataType::Utf8 | DataType::Binary | DataType::FixedSizeBinary(_) => {
            cast(values, &DataType::Binary)?.as_binary::<i32>().iter().map(|bytes| bytes.map(hash)).collect()
        }
        _ => cast(values, &DataType::Int64)?.as_primitive::<Int64Type>().unary(|value| hash(&value.to_le_bytes())),
    })
}

/// The lowest numbers wrap around, as they do in the readers that prune by the result.
fn truncate(values: &ArrayRef, width: i32) -> Result<ArrayRef> {
    Ok(match values.data_type() {
        DataType::Int32 => {
            let floor = |value: i32| value.wrapping_sub(value.rem_euclid(width));
            Arc::new(values.as_primitive::<Int32Type>().unary::<_, Int32Type>(floor))
        }
        DataType::Int64 => {
            let floor = |value: i64| value.wrapping_sub(value.rem_euclid(width.into()));
            Arc::new(values.as_primitive::<Int64Type>().unary::<_, Int64Type>(floor))
        }
        kind @ DataType::Decimal128(..) => {
            let floor = |value: i128| value.wrapping_sub(value.rem_euclid(width.into()));
            let floors = values.as_primitive::<Decimal128Type>().unary::<_, Decimal128Type>(floor);
            Arc::new(floors.with_data_type(kind.clone()))
        }
        DataType::Utf8 => {
            let texts = values.as_string::<i32>().iter();
            Arc::new(StringArray::from_iter(texts.map(|text| Some(first_chars(text?, width as usize)))))
        }
        DataType::Binary => {
            let all = values.as_binary::<i32>().iter();
            Arc::new(BinaryArray::from_iter(all.map(|bytes| bytes.map(|it| &it[..it.len().min(width as usize)]))))
        }
        other => return Err(Error::fatal(format_args!("a value of {other} cannot be truncated"))),
    })
}

pub fn first_chars(text: &str, count: usize) -> &str {
    text.char_indices().nth(count).map_or(text, |(end, _)| &text[..end])
}

impl fmt::Display for Transform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Identity => f.write_str("identity"),
            Self::Bucket(count) => write!(f, "bucket[{count}]"),
            Self::Truncate(width) => write!(f, "truncate[{width}]"),
            Self::Year => f.write_str("year"),
            Self::Month => f.write_str("month"),
            Self::Day => f.write_str("day"),
            Self::Hour => f.write_str("hour"),
            Self::Void => f.write_str("void"),
            Self::Other(name) => f.write_str(name),
        }
    }
}

impl From<String> for Transform {
    fn from(name: String) -> Self {
        let number = |start| name.strip_prefix(start)?.strip_suffix(']')?.parse().ok().filter(|number| *number > 0);
        let plain = [Self::Identity, Self::Year, Self::Month, Self::Day, Self::Hour, Self::Void];
        let known = plain.into_iter().find(|own| own.to_string() == name);
        let known = known.or(number("bucket[").map(Self::Bucket)).or(number("truncate[").map(Self::Truncate));
        known.unwrap_or(Self::Other(name))
    }
}

impl From<Transform> for String {
    fn from(transform: Transform) -> Self {
        transform.to_string()
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{Date32Array, Decimal128Array, Int64Array, TimestampMicrosecondArray};

    use super::*;

    #[test]
    fn hashes_are_those_of_the_specification() {
        let cases: [(ArrayRef, i32); 6] = [
            (Arc::new(Int32Array::from(vec![34])), 2_017_239_379),
            (Arc::new(Int64Array::from(vec![34])), 2_017_239_379),
            (Arc::new(Decimal128Array::from(vec![1420])), -500_754_589),
            (Arc::new(Date32Array::from(vec![17_486])), -653_330_422),
            (Arc::new(TimestampMicrosecondArray::from(vec![1_510_871_468_000_000])), -2_047_944_441),
            (Arc::new(StringArray::from(vec!["iceberg"])), 1_210_000_089),
        ];
        for (value, hash) in cases {
            assert_eq!(hashes(&value).unwrap().value(0), hash, "{value:?}");
        }
    }

    #[test]
    fn times_before_1970_round_down() {
        let times: ArrayRef = Arc::new(TimestampMicrosecondArray::from(vec![-1, 0, 32 * 24 * HOUR_MICROS]));
        let of = |transform: Transform| transform.apply(&times).unwrap().as_primitive::<Int32Type>().values().to_vec();
        assert_eq!(of(Transform::Year), [-1, 0, 0]);
        assert_eq!(of(Transform::Month), [-1, 0, 1]);
        assert_eq!(of(Transform::Day), [-1, 0, 32]);
        assert_eq!(of(Transform::Hour), [-1, 0, 768]);
    }
}
