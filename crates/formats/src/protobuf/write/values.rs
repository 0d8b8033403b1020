//! Writes single values, with no tag and no length. Each array has the type that `target` gave its field.

use std::collections::HashMap;

use arrow::array::{Array, AsArray, LargeStringArray};
use arrow::datatypes::*;
use chrono::Datelike;
use num_bigint::BigInt;
use prost_reflect::prost::Message;
use prost_reflect::{DynamicMessage, EnumDescriptor, Kind, MessageDescriptor, Syntax};
use serde_json::{Map, Value};
use tailrace_core::Result;

use super::{Put, fields};
use crate::protobuf::known::{DURATION_SECONDS, Known, SECOND_NS, TIMESTAMP_SECONDS};
use crate::protobuf::wire::{Field, Flaw, MAX_DEPTH, WireType, put_tag, put_varint, zigzag};
use crate::values::excerpt;

const SECOND_US: i64 = 1_000_000;
/// The digits of a decimal that is given as text.
const MAX_DIGITS: usize = 1000;

/// A `Put` of each value of an array.
macro_rules! each {
    ($array:expr, |$value:ident, $out:ident| $write:expr) => {{
        let array = $array;
        Box::new(move |row: usize, $out: &mut Vec<u8>| -> Result<(), Flaw> {
            let $value = array.value(row);
            $write;
            Ok(())
        })
    }};
}

pub(super) fn value<'a>(kind: &Kind, array: &'a dyn Array, path: &str) -> Result<Put<'a>> {
    let (ints, longs) = (|| array.as_primitive::<Int32Type>(), || array.as_primitive::<Int64Type>());
    let put: Put<'a> = match kind {
        Kind::Bool => each!(array.as_boolean(), |value, out| out.push(value.into())),
        Kind::Int32 => each!(ints(), |value, out| put_varint(out, value as u64)),
        Kind::Int64 => each!(longs(), |value, out| put_varint(out, value as u64)),
        Kind::Sint32 => each!(ints(), |value, out| put_varint(out, zigzag(value.into()))),
        Kind::Sint64 => each!(longs(), |value, out| put_varint(out, zigzag(value))),
        Kind::Sfixed32 => each!(ints(), |value, out| out.extend(value.to_le_bytes())),
        Kind::Sfixed64 => each!(longs(), |value, out| out.extend(value.to_le_bytes())),
        Kind::Uint32 => each!(array.as_primitive::<UInt32Type>(), |value, out| put_varint(out, value.into())),
        Kind::Uint64 => each!(array.as_primitive::<UInt64Type>(), |value, out| put_varint(out, value)),
        Kind::Fixed32 => each!(array.as_primitive::<UInt32Type>(), |value, out| out.extend(value.to_le_bytes())),
        Kind::Fixed64 => each!(array.as_primitive::<UInt64Type>(), |value, out| out.extend(value.to_le_bytes())),
        Kind::Float => each!(array.as_primitive::<Float32Type>(), |value, out| out.extend(value.to_le_bytes())),
        Kind::Double => each!(array.as_primitive::<Float64Type>(), |value, out| out.extend(value.to_le_bytes())),
        Kind::Bytes => each!(array.as_binary::<i32>(), |value, out| out.extend_from_slice(value)),
        Kind::String => text(array),
        Kind::Enum(names) => symbol(names, array),
        Kind::Message(message) => match (array.as_struct_opt(), Known::of(message)) {
            (Some(columns), _) => fields::message(message, columns, path)?,
            (None, Some(Known::Wrapper(inner))) => fields::field(&inner, array, path)?,
            (None, Some(Known::Timestamp)) => match array.as_primitive_opt::<TimestampNanosecondType>() {
                Some(counts) => each!(counts, |count, out| timestamp(count, SECOND_NS, out)?),
                None => {
                    each!(array.as_primitive::<TimestampMicrosecondType>(), |us, out| timestamp(us, SECOND_US, out)?)
                }
            },
            (None, Some(Known::Duration)) => {
                each!(array.as_primitive::<Decimal128Type>(), |ns, out| duration(ns, out)?)
            }
            (None, Some(Known::Date)) => each!(array.as_primitive::<Date32Type>(), |days, out| date(days, out)?),
            (None, Some(Known::TimeOfDay)) => {
                each!(array.as_primitive::<Time64MicrosecondType>(), |us, out| time_of_day(us, out))
            }
            (None, Some(Known::Decimal)) => decimal(text(array)),
            (None, None) => json(message.clone(), None, array.as_string()),
        },
    };
    Ok(put)
}

fn text(array: &dyn Array) -> Put<'_> {
    match array.as_primitive_opt::<Decimal128Type>() {
        Some(decimals) => Box::new(move |row, out| {
            out.extend_from_slice(decimals.value_as_string(row).as_bytes());
            Ok(())
        }),
        None => each!(array.as_string::<i32>(), |value, out| out.extend_from_slice(value.as_bytes())),
    }
}

/// From a number, a name, or the digits that a number with no name is read as.
fn symbol<'a>(names: &EnumDescriptor, array: &'a dyn Array) -> Put<'a> {
    let numbers =
        HashMap::<_, _, ahash::RandomState>::from_iter(names.values().map(|it| (it.name().to_owned(), it.number())));
    // A reader of a proto2 enum takes a number that it does not know for no value.
    let (names, is_open) = (names.clone(), names.parent_file().syntax() == Syntax::Proto3);
    let (texts, ints) = (array.as_string_opt::<i32>(), array.as_primitive_opt::<Int32Type>());
    Box::new(move |row, out| {
        let (text, int) = (texts.map(|texts| texts.value(row)), ints.map(|ints| ints.value(row)));
        let unnamed = || int.or_else(|| text?.parse().ok()).filter(|it| is_open || names.get_value(*it).is_some());
        let number = text.and_then(|text| numbers.get(text).copied()).or_else(unnamed).ok_or_else(|| {
            let value = int.map_or_else(|| excerpt(text.unwrap_or_default().as_bytes()), |int| int.to_string());
            Flaw::new(format_args!("`{value}` is not a value of the enum `{}`", names.name()))
        })?;
        put_varint(out, number as u64);
        Ok(())
    })
}

/// Fields of integers, numbered from `first`.
fn put_integers<const N: usize>(out: &mut Vec<u8>, first: u32, integers: [i64; N]) {
    for (number, integer) in (first..).zip(integers).filter(|(_, integer)| *integer != 0) {
        put_tag(out, number, WireType::Varint);
        put_varint(out, integer as u64);
    }
}

fn timestamp(count: i64, in_a_second: i64, out: &mut Vec<u8>) -> Result<(), Flaw> {
    let (seconds, nanos) = (count.div_euclid(in_a_second), count.rem_euclid(in_a_second) * (SECOND_NS / in_a_second));
    put_integers(out, 1, [seconds, nanos]);
    TIMESTAMP_SECONDS.contains(&seconds).then_some(()).ok_or_else(beyond_the_calendar)
}

fn duration(total_ns: i128, out: &mut Vec<u8>) -> Result<(), Flaw> {
    let seconds = i64::try_from(total_ns / i128::from(SECOND_NS)).ok().filter(|it| DURATION_SECONDS.contains(it));
    let seconds = seconds.ok_or_else(|| Flaw::new("a Duration is 10,000 years at most"))?;
    put_integers(out, 1, [seconds, (total_ns % i128::from(SECOND_NS)) as i64]);
    Ok(())
}

fn date(days: i32, out: &mut Vec<u8>) -> Result<(), Flaw> {
    let date = arrow::temporal_conversions::date32_to_datetime(days).filter(|date| (1..=9999).contains(&date.year()));
    let date = date.ok_or_else(beyond_the_calendar)?;
    put_integers(out, 1, [date.year().into(), date.month().into(), date.day().into()]);
    Ok(())
}

fn beyond_the_calendar() -> Flaw {
    Flaw::new("it is not within the years 1 to 9999")
}

fn time_of_day(time_us: i64, out: &mut Vec<u8>) {
    let seconds = time_us / SECOND_US;
    put_integers(out, 1, [seconds / 3600, seconds / 60 % 60, seconds % 60, time_us % SECOND_US * 1000]);
}

/// Confluent's decimal, from its text.
fn decimal(text: Put<'_>) -> Put<'_> {
    Box::new(move |row, out| {
        let mut spelled = Vec::new();
        text(row, &mut spelled)?;
        let unfit = || Flaw::new(format_args!("`{}` is not a decimal", excerpt(&spelled)));
        let point = spelled.iter().position(|byte| *byte == b'.').unwrap_or(spelled.len());
        let (whole, fraction) = (&spelled[..point], spelled.get(point + 1..).unwrap_or_default());
        let is_plain = spelled.len() <= MAX_DIGITS && !whole.contains(&b'_') && fraction.iter().all(u8::is_ascii_digit);
        let digits =
            is_plain.then(|| BigInt::parse_bytes(&[whole, fraction].concat(), 10)).flatten().ok_or_else(unfit)?;
        Field { bytes: &digits.to_signed_bytes_be(), ..Field::empty(1, WireType::LengthDelimited) }.put(out);
        put_integers(out, 3, [fraction.len() as i64]);
        Ok(())
    })
}

/// The fields of `message` from its JSON, or with a `member`, from the JSON of that one field.
pub(super) fn json(message: MessageDescriptor, member: Option<String>, documents: &LargeStringArray) -> Put<'_> {
    Box::new(move |row, out| {
        let (document, start) = (documents.value(row), out.len());
        let mut json: Value = serde_json::from_str(document).map_err(Flaw::new)?;
        if let Some(member) = &member {
            json = Value::Object(Map::from_iter([(member.clone(), json)]));
        }
        DynamicMessage::deserialize(message.clone(), json).map_err(Flaw::of_library)?.encode(out).map_err(Flaw::new)?;
        // A level of JSON is up to three of messages, and no reader takes more of those than the limit.
        if 3 * memchr::memchr2_iter(b'{', b'[', document.as_bytes()).count() >= MAX_DEPTH {
            DynamicMessage::decode(message.clone(), &out[start..]).map_err(Flaw::of_library)?;
        }
        Ok(())
    })
}
