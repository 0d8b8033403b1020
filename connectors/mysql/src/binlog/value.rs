//! Values as the binlog stores them.

use std::fmt::Write;

use arrow::datatypes::DECIMAL128_MAX_PRECISION;
use mysql_async::consts::ColumnType;

use super::json;
use crate::cell::{Cell, Moment, SECOND_MICROS, clock_micros, without_leading_zeros};
use crate::sql_type::{Kind, Length};

/// Bytes that are read from their front.
#[derive(Clone, Copy)]
pub(super) struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    pub fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    pub fn little_endian(&mut self, bytes: usize) -> Option<u64> {
        Some(self.take(bytes)?.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    pub fn signed(&mut self, bytes: usize) -> Option<i64> {
        let unused = 64 - 8 * bytes;
        Some((self.little_endian(bytes)? << unused).cast_signed() >> unused)
    }

    fn big_endian(&mut self, bytes: usize) -> Option<u64> {
        Some(self.take(bytes)?.iter().fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }
}

/// How the values of one column are stored.
pub(super) struct Storage {
    kind: Kind,
    /// The size of a value, or of the length before it, where the kind does not tell.
    size_bytes: usize,
}

impl Storage {
    /// Gives `None` if a column of this kind is not logged with this type and these details.
    pub fn new(kind: Kind, logged: ColumnType, details: &[u8]) -> Option<Self> {
        use ColumnType::*;
        let size_bytes = match (kind, logged, details) {
            (Kind::Integer { bytes: 1, .. }, MYSQL_TYPE_TINY, _)
            | (Kind::Integer { bytes: 2, .. }, MYSQL_TYPE_SHORT, _)
            | (Kind::Integer { bytes: 3, .. }, MYSQL_TYPE_INT24, _)
            | (Kind::Integer { bytes: 4, .. }, MYSQL_TYPE_LONG, _)
            | (Kind::Integer { bytes: 8, .. }, MYSQL_TYPE_LONGLONG, _)
            | (Kind::Year, MYSQL_TYPE_YEAR, _)
            | (Kind::Float, MYSQL_TYPE_FLOAT, _)
            | (Kind::Double, MYSQL_TYPE_DOUBLE, _)
            | (Kind::Date, MYSQL_TYPE_NEWDATE, _) => 0,
            (Kind::Decimal(digits, scale), MYSQL_TYPE_NEWDECIMAL, _) if details == [digits, scale] => 0,
            (Kind::DateTime(digits), MYSQL_TYPE_DATETIME2, _)
            | (Kind::Timestamp(digits), MYSQL_TYPE_TIMESTAMP2, _)
            | (Kind::Time(digits), MYSQL_TYPE_TIME2, _)
                if details == [digits] =>
            {
                digits.div_ceil(2)
            }
            (Kind::Bit(bits), MYSQL_TYPE_BIT, _) if details == [bits % 8, bits / 8] => bits.div_ceil(8),
            (Kind::Enum, MYSQL_TYPE_ENUM, [_, bytes]) | (Kind::Set, MYSQL_TYPE_SET, [_, bytes]) => *bytes,
            // The two high bits of the longest length are kept, inverted, in the byte of the type.
            (Kind::Text(Length::Fixed(_)) | Kind::Binary(Length::Fixed(_)), MYSQL_TYPE_STRING, [high, _]) => {
                1 + u8::from(high & 0x30 != 0x30)
            }
            (Kind::Text(Length::Varying(_)) | Kind::Binary(Length::Varying(_)), MYSQL_TYPE_VARCHAR, [_, high]) => {
                1 + u8::from(*high != 0)
            }
            (Kind::Text(Length::Large(_)) | Kind::Binary(Length::Large(_)), MYSQL_TYPE_BLOB, [bytes])
            | (Kind::Json, MYSQL_TYPE_JSON, [bytes])
            | (Kind::Geometry, MYSQL_TYPE_GEOMETRY, [bytes])
            | (Kind::Vector(_), MYSQL_TYPE_VECTOR, [bytes]) => *bytes,
            _ => return None,
        };
        Some(Self { kind, size_bytes: size_bytes.into() })
    }

    pub fn read<'a>(&self, input: &mut Input<'a>) -> Option<Cell<'a>> {
        let size = self.size_bytes;
        // Each byte of a fraction holds two digits.
        let micros = |fraction: u64| fraction * 100u64.pow(3 - size as u32);
        Some(match self.kind {
            Kind::Integer { bytes, is_unsigned: true } => Cell::Int(input.little_endian(bytes.into())?.into()),
            Kind::Integer { bytes, .. } => Cell::Int(input.signed(bytes.into())?.into()),
            Kind::Year => Cell::Int(input.little_endian(1).map(|year| if year == 0 { 0 } else { year + 1900 })?.into()),
            Kind::Bit(_) => Cell::Int(input.big_endian(size)?.into()),
            Kind::Enum | Kind::Set => Cell::Int(input.little_endian(size)?.into()),
            Kind::Float => Cell::Float(f64::from(f32::from_bits(input.little_endian(4)? as u32)).to_bits()),
            Kind::Double => Cell::Float(input.little_endian(8)?),
            Kind::Decimal(digits @ ..=DECIMAL128_MAX_PRECISION, scale) => {
                let mut number = 0i128;
                let push = |group: u64, digits: u8, _| {
                    number = number.wrapping_mul(10i128.pow(digits.into())).wrapping_add(group.into());
                };
                let is_negative = decimal_groups(input, digits, scale, push)?;
                Cell::Int(if is_negative { -number } else { number })
            }
            Kind::Decimal(digits, scale) => Cell::Bytes(decimal_text(input, digits, scale)?.into_bytes().into()),
            Kind::Date => {
                let date = input.little_endian(3)? as u32;
                Moment([date >> 9, date >> 5 & 15, date & 31], [0; 4]).cell(self.kind)
            }
            Kind::DateTime(_) => {
                let whole = input.big_endian(5)?.checked_sub(1 << 39)?;
                unpack_moment(whole << 24 | micros(input.big_endian(size)?)).cell(self.kind)
            }
            Kind::Timestamp(_) => match (input.big_endian(4)?, micros(input.big_endian(size)?)) {
                (0, 0) => Moment([0; 3], [0; 4]).cell(self.kind),
                (seconds, micros) => Cell::Int(i128::from(seconds) * i128::from(SECOND_MICROS) + i128::from(micros)),
            },
            Kind::Time(_) => {
                // The whole value, with its fraction, is one signed number.
                let stored = input.big_endian(3 + size)?.cast_signed() - (1 << (23 + 8 * size));
                let (whole, fraction) =
                    (stored.unsigned_abs() >> (8 * size), stored.unsigned_abs() % (1 << (8 * size)));
                Cell::Int((stored.signum() * unpack_time(whole << 24 | micros(fraction))).into())
            }
            kind => {
                let length = input.little_endian(size)? as usize;
                let bytes = input.take(length)?;
                Cell::Bytes(match kind {
                    Kind::Json => json::text(bytes)?.into(),
                    // The log leaves the padding out.
                    Kind::Binary(Length::Fixed(full)) if length < full as usize => {
                        [bytes, &vec![0; full as usize - length]].concat().into()
                    }
                    _ => bytes.into(),
                })
            }
        })
    }
}

/// From the bits of a date, of a time of day, and 24 of microseconds.
pub(super) fn unpack_moment(packed: u64) -> Moment {
    let (months, time) = ((packed >> 46) as u32, (packed >> 24) as u32 & 0x1ffff);
    let date = [months / 13, months % 13, (packed >> 41) as u32 & 31];
    Moment(date, [time >> 12, time >> 6 & 63, time & 63, packed as u32 & 0xffffff])
}

/// The microseconds of a `time` that is not negative.
pub(super) fn unpack_time(packed: u64) -> i64 {
    let time = (packed >> 24) as u32;
    clock_micros([time >> 12 & 1023, time >> 6 & 63, time & 63, packed as u32 & 0xffffff])
}

pub(super) fn decimal_text(input: &mut Input<'_>, digits: u8, scale: u8) -> Option<String> {
    let mut text = String::new();
    let is_negative = decimal_groups(input, digits, scale, |group, digits, is_fraction| {
        let point = if is_fraction && !text.contains('.') { "." } else { "" };
        // Writing to a string cannot fail.
        let _ = write!(text, "{point}{group:0width$}", width = usize::from(digits));
    })?;
    Some(format!("{}{}", if is_negative { "-" } else { "" }, without_leading_zeros(&text)))
}

/// Gives each group of up to nine digits, with their count and whether they follow the point, and then whether the
/// number is negative. The first bit is flipped, and in a negative number so is every bit.
fn decimal_groups(input: &mut Input<'_>, digits: u8, scale: u8, mut each: impl FnMut(u64, u8, bool)) -> Option<bool> {
    let (whole, is_negative, mut is_first) = (digits.checked_sub(scale)?, *input.0.first()? < 0x80, true);
    let full = |count: u8, is_fraction: bool| std::iter::repeat_n((9, is_fraction), usize::from(count / 9));
    let groups = [(whole % 9, false)].into_iter().chain(full(whole, false)).chain(full(scale, true));
    for (digits, is_fraction) in groups.chain([(scale % 9, true)]).filter(|(digits, _)| *digits > 0) {
        let bytes = usize::from(digits.div_ceil(2).min(4));
        let first_bit = u64::from(std::mem::take(&mut is_first)) << (8 * bytes - 1);
        let all_bits = if is_negative { (1 << (8 * bytes)) - 1 } else { 0 };
        each(input.big_endian(bytes)? ^ first_bit ^ all_bits, digits, is_fraction);
    }
    Some(is_negative)
}
