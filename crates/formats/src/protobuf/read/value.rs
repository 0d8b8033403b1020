//! Single values, from a field or from a well-known message.

use chrono::{DateTime, NaiveDate, NaiveTime, Utc};
use num_bigint::BigInt;
use prost_reflect::Kind;

use crate::protobuf::known::{DURATION_SECONDS, SECOND_NS, TIMESTAMP_SECONDS};
use crate::protobuf::wire::{Field, Flaw, WireType, unzigzag};

/// Each digit of a decimal takes a byte of text, whatever its value.
const MAX_SCALE: u64 = 1000;
const MAX_DECIMAL_BYTES: usize = 512;

pub(super) enum Value<'a> {
    Boolean(bool),
    Integer(i64),
    Unsigned(u64),
    Float(f32),
    Double(f64),
    Text(&'a str),
    Bytes(&'a [u8]),
    /// An exact number, spelled out.
    Decimal(String),
    Instant(DateTime<Utc>),
    Date(NaiveDate),
    Time(NaiveTime),
}

impl<'a> Value<'a> {
    /// Google's libraries cut a number that is too wide for its field. Here it fails.
    #[inline(always)]
    pub fn of(kind: &Kind, field: &Field<'a>) -> Result<Self, Flaw> {
        use WireType::{LengthDelimited, SixtyFourBit, ThirtyTwoBit, Varint};
        let bits = field.bits;
        Ok(match (kind, field.wire) {
            (Kind::Bool, Varint) => Self::Boolean(bits != 0),
            (Kind::Int32 | Kind::Enum(_), Varint) => Self::Integer(narrow::<i32>(bits as i64, kind)?),
            (Kind::Sint32, Varint) => Self::Integer(narrow::<i32>(unzigzag(bits), kind)?),
            (Kind::Uint32, Varint) | (Kind::Fixed32, ThirtyTwoBit) => Self::Integer(narrow::<u32>(bits as i64, kind)?),
            (Kind::Sfixed32, ThirtyTwoBit) => Self::Integer((bits as i32).into()),
            (Kind::Int64, Varint) | (Kind::Sfixed64, SixtyFourBit) => Self::Integer(bits as i64),
            (Kind::Sint64, Varint) => Self::Integer(unzigzag(bits)),
            (Kind::Uint64, Varint) | (Kind::Fixed64, SixtyFourBit) => Self::Unsigned(bits),
            (Kind::Float, ThirtyTwoBit) => Self::Float(f32::from_bits(bits as u32)),
            (Kind::Double, SixtyFourBit) => Self::Double(f64::from_bits(bits)),
            (Kind::String, LengthDelimited) => Self::Text(text(field.bytes)?),
            (Kind::Bytes, LengthDelimited) => Self::Bytes(field.bytes),
            _ => return Err(field.mismatch()),
        })
    }

    /// The default of a field that holds no message.
    pub fn of_default(default: &'a prost_reflect::Value) -> Self {
        use prost_reflect::Value::*;
        match default {
            Bool(value) => Self::Boolean(*value),
            I32(value) | EnumNumber(value) => Self::Integer((*value).into()),
            U32(value) => Self::Integer((*value).into()),
            I64(value) => Self::Integer(*value),
            U64(value) => Self::Unsigned(*value),
            F32(value) => Self::Float(*value),
            F64(value) => Self::Double(*value),
            String(value) => Self::Text(value),
            Bytes(value) => Self::Bytes(value),
            Message(_) | List(_) | Map(_) => unreachable!("only a single scalar takes its default"),
        }
    }
}

#[inline(always)]
fn narrow<T: TryFrom<i64>>(number: i64, kind: &Kind) -> Result<i64, Flaw> {
    T::try_from(number).map(|_| number).map_err(|_| Flaw::new(format_args!("{number} does not fit {kind:?}")))
}

#[inline(always)]
pub(super) fn text(bytes: &[u8]) -> Result<&str, Flaw> {
    simdutf8::basic::from_utf8(bytes).map_err(|_| Flaw::new("it is not UTF-8: read it as `bytes`"))
}

/// The last occurrence of each of the first fields of a well-known message.
pub(super) struct Parts<'a>([Option<Field<'a>>; 4]);

impl<'a> Parts<'a> {
    pub fn of(occurrences: &[Field<'a>]) -> Result<Self, Flaw> {
        let mut parts = [None; 4];
        for occurrence in occurrences {
            let mut cursor = occurrence.message()?;
            while let Some(field) = cursor.field()? {
                if let Some(part) = parts.get_mut(field.number as usize - 1) {
                    *part = Some(field);
                }
            }
        }
        Ok(Self(parts))
    }

    pub fn first(&self) -> Option<&Field<'a>> {
        self.0[0].as_ref()
    }

    fn get(&self, number: u32, wire: WireType) -> Result<Field<'a>, Flaw> {
        let field = self.0[number as usize - 1].unwrap_or(Field::empty(number, wire));
        if field.wire == wire { Ok(field) } else { Err(field.mismatch()) }
    }

    fn integer(&self, number: u32) -> Result<i64, Flaw> {
        Ok(self.get(number, WireType::Varint)?.bits as i64)
    }

    pub fn timestamp(&self, keeps_nanoseconds: bool) -> Result<Value<'a>, Flaw> {
        let (seconds, nanos) = (self.integer(1)?, self.integer(2)?);
        let is_valid = TIMESTAMP_SECONDS.contains(&seconds) && (0..SECOND_NS).contains(&nanos);
        let kept = if keeps_nanoseconds { nanos } else { nanos - nanos % 1000 };
        let instant = DateTime::from_timestamp(seconds, kept as u32).filter(|_| is_valid);
        instant.map(Value::Instant).ok_or_else(|| Flaw::new(format_args!("{seconds} s and {nanos} ns is no Timestamp")))
    }

    pub fn duration(&self) -> Result<Value<'a>, Flaw> {
        let (seconds, nanos) = (self.integer(1)?, self.integer(2)?);
        let signs_differ = seconds.signum() * nanos.signum() < 0;
        if signs_differ || !DURATION_SECONDS.contains(&seconds) || !(1 - SECOND_NS..SECOND_NS).contains(&nanos) {
            return Err(Flaw::new(format_args!("{seconds} s and {nanos} ns is no Duration")));
        }
        let total = with_point(&(i128::from(seconds) * i128::from(SECOND_NS) + i128::from(nanos)).to_string(), 9);
        Ok(Value::Decimal(total.trim_end_matches('0').trim_end_matches('.').to_owned()))
    }

    pub fn date(&self) -> Result<Value<'a>, Flaw> {
        let (year, month, day) = (self.integer(1)?, self.integer(2)?, self.integer(3)?);
        let date = match (year, month, day) {
            (1..=9999, 1..=12, 1..=31) => NaiveDate::from_ymd_opt(year as i32, month as u32, day as u32),
            _ => None,
        };
        date.map(Value::Date).ok_or_else(|| Flaw::new(format_args!("{year:04}-{month:02}-{day:02} is no whole date")))
    }

    pub fn time_of_day(&self) -> Result<Value<'a>, Flaw> {
        let (hours, minutes, seconds, nanos) = (self.integer(1)?, self.integer(2)?, self.integer(3)?, self.integer(4)?);
        let time = match (hours, minutes, seconds, nanos) {
            (0..24, 0..60, 0..60, 0..SECOND_NS) => {
                NaiveTime::from_hms_nano_opt(hours as u32, minutes as u32, seconds as u32, nanos as u32)
            }
            _ => None,
        };
        let unfit = || Flaw::new(format_args!("{hours:02}:{minutes:02}:{seconds:02}.{nanos:09} is no time of day"));
        time.map(Value::Time).ok_or_else(unfit)
    }

    pub fn decimal(&self) -> Result<Value<'a>, Flaw> {
        let (bytes, scale) = (self.get(1, WireType::LengthDelimited)?.bytes, self.integer(3)?);
        if bytes.len() > MAX_DECIMAL_BYTES || scale.unsigned_abs() > MAX_SCALE {
            return Err(Flaw::new(format_args!("the decimal has over {MAX_SCALE} digits")));
        }
        let digits = BigInt::from_signed_bytes_be(bytes).to_string();
        Ok(Value::Decimal(match scale {
            1.. => with_point(&digits, scale as usize),
            _ => digits + &"0".repeat(scale.unsigned_abs() as usize),
        }))
    }
}

/// An integer's text, with a point before its last `scale` digits.
fn with_point(integer: &str, scale: usize) -> String {
    let (sign, digits) = integer.split_at(usize::from(integer.starts_with('-')));
    let digits = format!("{digits:0>width$}", width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    format!("{sign}{whole}.{fraction}")
}
