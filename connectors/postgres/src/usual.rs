//! Numbers and times in the form in which the server usually writes them, which are read with no detour.
//!
//! A column with any other value, or with one that does not fit, is left to the general conversion, which also words the
//! errors.

use std::sync::Arc;

use arrow::array::{ArrayRef, NullBufferBuilder, PrimitiveArray};
use arrow::compute::kernels::cast_utils::Parser;
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Int32Type, Int64Type, TimeUnit, TimestampMicrosecondType,
};

use super::copy_text::NULL;

/// So many digits always fit 64 bits.
const MOST_DIGITS: usize = 18;

/// The fields of a column as values of `kind`, if each is null or usual.
pub(super) fn parse(fields: &[&str], kind: &DataType) -> Option<ArrayRef> {
    match *kind {
        DataType::Int32 => column::<Int32Type>(fields, kind, |text| text.parse().ok()),
        DataType::Int64 => column::<Int64Type>(fields, kind, |text| text.parse().ok()),
        DataType::Decimal128(precision, scale @ 0..) => {
            let limit = 10_i128.checked_pow(precision.into())?;
            column::<Decimal128Type>(fields, kind, |text| decimal(text, scale as usize).filter(|it| it.abs() < limit))
        }
        DataType::Date32 => column::<Date32Type>(fields, kind, date),
        DataType::Timestamp(TimeUnit::Microsecond, _) => column::<TimestampMicrosecondType>(fields, kind, timestamp),
        _ => None,
    }
}

fn column<T: ArrowPrimitiveType>(
    fields: &[&str],
    kind: &DataType,
    parse: impl Fn(&str) -> Option<T::Native>,
) -> Option<ArrayRef> {
    let (mut values, mut nulls) = (Vec::with_capacity(fields.len()), NullBufferBuilder::new(fields.len()));
    for field in fields {
        nulls.append(*field != NULL);
        values.push(if *field == NULL { T::Native::default() } else { parse(field)? });
    }
    Some(Arc::new(PrimitiveArray::<T>::new(values.into(), nulls.finish()).with_data_type(kind.clone())))
}

fn digits(text: &[u8]) -> Option<i64> {
    let next = |number: i64, byte: &u8| byte.is_ascii_digit().then(|| number * 10 + i64::from(byte - b'0'));
    (1..=MOST_DIGITS).contains(&text.len()).then(|| text.iter().try_fold(0, next))?
}

/// What follows a point, in units of so many places.
fn fraction(text: &[u8], places: usize) -> Option<i64> {
    match text {
        [] => Some(0),
        [b'.', rest @ ..] => Some(10_i64.pow(places.checked_sub(rest.len())? as u32) * digits(rest)?),
        _ => None,
    }
}

fn decimal(text: &str, scale: usize) -> Option<i128> {
    let (sign, text) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let (whole, rest) = text.as_bytes().split_at(text.bytes().position(|byte| byte == b'.').unwrap_or(text.len()));
    let unit = (scale <= MOST_DIGITS).then(|| 10_i64.pow(scale as u32))?;
    Some(sign * (i128::from(digits(whole)?) * i128::from(unit) + i128::from(fraction(rest, scale)?)))
}

fn date(text: &str) -> Option<i32> {
    matches!(text.as_bytes(), [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, _]).then(|| Date32Type::parse(text))?
}

/// `2024-01-31 23:59:59`, perhaps with a fraction, and perhaps with `+00`.
fn timestamp(text: &str) -> Option<i64> {
    let (day, time) = text.strip_suffix("+00").unwrap_or(text).split_at_checked(10)?;
    let (time @ [b' ', _, _, b':', _, _, b':', _, _], rest) = time.as_bytes().split_first_chunk::<9>()? else {
        return None;
    };
    let (hour, minute, second) = (digits(&time[1..3])?, digits(&time[4..6])?, digits(&time[7..])?);
    let seconds = ((i64::from(date(day)?) * 24 + hour) * 60 + minute) * 60 + second;
    (hour < 24 && minute < 60 && second < 60).then_some(seconds * 1_000_000 + fraction(rest, 6)?)
}
