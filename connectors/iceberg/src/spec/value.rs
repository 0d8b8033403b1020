//! Single values, as partitions and column bounds have them.

use arrow::array::{Array, AsArray};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type, Time64MicrosecondType,
    TimeUnit, TimestampMicrosecondType, TimestampNanosecondType,
};
use serde::{Deserialize, Serialize};
use tailrace_core::{Error, Result};

use super::schema::Type;

/// A value of a primitive type. It stays the same when its column widens. The sink's state stores it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Literal {
    Boolean(bool),
    /// An `int` or a `long`; a date in days; a time or a timestamp in its type's unit.
    Integer(i64),
    /// The bits of a `double`, or of a `float` as one.
    Float(u64),
    /// Without its scale.
    Decimal(i128),
    Text(String),
    /// Of `binary`, `fixed` or `uuid`.
    Bytes(Vec<u8>),
}

/// A file's value for each field of its partition spec.
pub type Partition = Vec<Option<Literal>>;

impl Literal {
    pub fn float(value: f64) -> Self {
        Self::Float(if value.is_nan() { f64::NAN } else { value }.to_bits())
    }

    /// The value at `row` of an array that has the [Arrow form](super::arrow) of a primitive type.
    pub fn at(array: &dyn Array, row: usize) -> Result<Option<Self>> {
        Ok(Some(match array.data_type() {
            kind if kind.is_null() || array.is_null(row) => return Ok(None),
            DataType::Boolean => Self::Boolean(array.as_boolean().value(row)),
            DataType::Int32 => Self::Integer(array.as_primitive::<Int32Type>().value(row).into()),
            DataType::Date32 => Self::Integer(array.as_primitive::<Date32Type>().value(row).into()),
            DataType::Int64 => Self::Integer(array.as_primitive::<Int64Type>().value(row)),
            DataType::Time64(TimeUnit::Microsecond) => {
                Self::Integer(array.as_primitive::<Time64MicrosecondType>().value(row))
            }
            DataType::Timestamp(TimeUnit::Microsecond, _) => {
                Self::Integer(array.as_primitive::<TimestampMicrosecondType>().value(row))
            }
            DataType::Timestamp(TimeUnit::Nanosecond, _) => {
                Self::Integer(array.as_primitive::<TimestampNanosecondType>().value(row))
            }
            DataType::Float32 => Self::float(array.as_primitive::<Float32Type>().value(row).into()),
            DataType::Float64 => Self::float(array.as_primitive::<Float64Type>().value(row)),
            DataType::Decimal128(..) => Self::Decimal(array.as_primitive::<Decimal128Type>().value(row)),
            DataType::Utf8 => Self::Text(array.as_string::<i32>().value(row).to_owned()),
            DataType::Binary => Self::Bytes(array.as_binary::<i32>().value(row).to_vec()),
            DataType::FixedSizeBinary(_) => Self::Bytes(array.as_fixed_size_binary().value(row).to_vec()),
            other => return Err(Error::fatal(format_args!("a value of {other} cannot be a partition's"))),
        }))
    }

    /// The binary form that bounds have, as a value of `kind`.
    pub fn to_bytes(&self, kind: &Type) -> Vec<u8> {
        match (self, kind) {
            (Self::Boolean(value), _) => vec![u8::from(*value)],
            (Self::Integer(value), Type::Int | Type::Date) => (*value as i32).to_le_bytes().to_vec(),
            (Self::Integer(value), _) => value.to_le_bytes().to_vec(),
            (Self::Float(bits), Type::Float) => (f64::from_bits(*bits) as f32).to_le_bytes().to_vec(),
            (Self::Float(bits), _) => bits.to_le_bytes().to_vec(),
            (Self::Decimal(value), _) => shortest_bytes(*value),
            (Self::Text(text), _) => text.as_bytes().to_vec(),
            (Self::Bytes(bytes), _) => bytes.clone(),
        }
    }

    pub fn is_nan(&self) -> bool {
        matches!(self, Self::Float(bits) if f64::from_bits(*bits).is_nan())
    }

    /// The order of two values of one type.
    pub fn compare(&self, other: &Self) -> std::cmp::Ordering {
        match (self, other) {
            (Self::Boolean(one), Self::Boolean(other)) => one.cmp(other),
            (Self::Integer(one), Self::Integer(other)) => one.cmp(other),
            (Self::Float(one), Self::Float(other)) => f64::from_bits(*one).total_cmp(&f64::from_bits(*other)),
            (Self::Decimal(one), Self::Decimal(other)) => one.cmp(other),
            (Self::Text(one), Self::Text(other)) => one.cmp(other),
            (Self::Bytes(one), Self::Bytes(other)) => one.cmp(other),
            _ => std::cmp::Ordering::Equal,
        }
    }
}

/// A number in two's complement, big-endian, in as few bytes as hold it.
pub fn shortest_bytes(value: i128) -> Vec<u8> {
    let sign_bits = if value < 0 { value.leading_ones() } else { value.leading_zeros() };
    value.to_be_bytes()[(sign_bits as usize - 1) / 8..].to_vec()
}

/// The bytes that a fixed-length decimal of this precision takes.
pub fn decimal_bytes(precision: u8) -> usize {
    shortest_bytes(10_i128.pow(precision.into()) - 1).len()
}
