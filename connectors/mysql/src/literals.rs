//! A column of values, as constants for one of a table's columns.

use std::fmt::Write;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Date32Type, Float64Type, Int64Type, TimestampMicrosecondType};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use base64::prelude::{BASE64_STANDARD, Engine};
use tailrace_core::convert::Failures;
use tailrace_core::{Result, schema};

use crate::cell::{DAY_MICROS, Moment};
use crate::name::{list, push_text, quoted};
use crate::shape::Column;
use crate::sql_type::{Kind, Length};

const NULL: &str = "null";
/// So many bytes are sent in a shorter form, since a statement must fit the server's `max_allowed_packet`.
const LARGE_BYTES: usize = 64 << 10;

pub(crate) struct Literals {
    text: String,
    ends: Vec<usize>,
}

type WriteValue<'a> = Box<dyn Fn(usize, &mut String) -> Result<(), String> + 'a>;

impl Literals {
    /// With `has_zero_dates`, a null is the zero date. A value that the server would round or cannot have is a failure.
    pub fn new(array: &ArrayRef, column: &Column, has_zero_dates: bool, failures: &mut Failures) -> Result<Self> {
        let array = match array.data_type() {
            DataType::Boolean | DataType::Int32 => cast(array, &DataType::Int64)?,
            DataType::Float32 => cast(array, &DataType::Float64)?,
            DataType::LargeUtf8 => cast(array, &DataType::Utf8)?,
            DataType::Timestamp(..) => cast(array, &schema::timestamp())?,
            _ => array.clone(),
        };
        let (write, nulls) = (writer(&array, column.declared.kind)?, array.logical_nulls());
        let (mut text, mut ends) = (String::new(), Vec::with_capacity(array.len()));
        for row in 0..array.len() {
            if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                text.push_str(if has_zero_dates { "'0000-00-00'" } else { NULL });
            } else if let Err(why) = write(row, &mut text) {
                let (name, declared) = (&column.name, &column.declared);
                failures.entry(row).or_insert_with(|| format!("column `{name}`: {why} does not fit {declared}"));
            }
            ends.push(text.len());
        }
        Ok(Self { text, ends })
    }

    pub fn get(&self, row: usize) -> &str {
        &self.text[row.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[row]]
    }

    pub fn is_null(&self, row: usize) -> bool {
        self.get(row) == NULL
    }

    pub fn size_bytes(&self) -> usize {
        self.text.len()
    }
}

fn writer(array: &ArrayRef, kind: Kind) -> Result<WriteValue<'_>> {
    Ok(match array.data_type() {
        DataType::Int64 => Box::new(|row, out| {
            out.push_str(itoa::Buffer::new().format(array.as_primitive::<Int64Type>().value(row)));
            Ok(())
        }),
        DataType::Float64 => Box::new(move |row, out| match array.as_primitive::<Float64Type>().value(row) {
            number if !number.is_finite() => Err(number.to_string()),
            number => write!(out, "{number:e}").map_err(|error| error.to_string()),
        }),
        DataType::Date32 => Box::new(move |row, out| {
            let days = i64::from(array.as_primitive::<Date32Type>().value(row));
            write_moment(days.saturating_mul(DAY_MICROS), kind, out)
        }),
        DataType::Timestamp(..) => Box::new(move |row, out| {
            write_moment(array.as_primitive::<TimestampMicrosecondType>().value(row), kind, out)
        }),
        DataType::Binary => Box::new(move |row, out| {
            let bytes = array.as_binary::<i32>().value(row);
            let full = if let Kind::Binary(Length::Fixed(full)) = kind { full as usize } else { 0 };
            match bytes.len() {
                ..LARGE_BYTES => {
                    out.extend(["x'", &hex::encode(bytes), &"00".repeat(full.saturating_sub(bytes.len())), "'"])
                }
                _ => out.extend(["from_base64('", &BASE64_STANDARD.encode(bytes), "')"]),
            }
            Ok(())
        }),
        DataType::Utf8 => Box::new(move |row, out| write_text(array.as_string::<i32>().value(row), kind, out)),
        other => {
            let (is_number, values) = (other.is_numeric(), ArrayFormatter::try_new(array, &FormatOptions::new())?);
            Box::new(move |row, out| match values.value(row).to_string() {
                text if is_number => check_fraction(&text, kind).map(|()| out.push_str(&text)),
                text => write_text(&text, kind, out),
            })
        }
    })
}

fn write_moment(micros: i64, kind: Kind, out: &mut String) -> Result<(), String> {
    let moment = Moment::at(micros).filter(|moment| moment.0[0] <= 9999).ok_or("a year outside 0 to 9999")?;
    let text = moment.text(if micros % DAY_MICROS == 0 { Kind::Date } else { Kind::DateTime(6) });
    write_text(&text, kind, out)
}

fn write_text(text: &str, kind: Kind, out: &mut String) -> Result<(), String> {
    check_fraction(text, kind)?;
    let (before, text, after) = match kind {
        Kind::Json => ("cast(", text, " as json)"),
        Kind::Vector(_) => ("string_to_vector(", text, ")"),
        // The server drops them too, so only this finds the row again.
        Kind::Text(Length::Fixed(_)) => ("", text.trim_end_matches(' '), ""),
        // Text would be compared as a double.
        Kind::Decimal(..) if is_decimal(text) => {
            out.push_str(text);
            return Ok(());
        }
        _ => ("", text, ""),
    };
    out.push_str(before);
    push_text(out, text);
    out.push_str(after);
    Ok(())
}

fn is_decimal(text: &str) -> bool {
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    text.strip_prefix('-').unwrap_or(text).splitn(2, '.').all(is_digits)
}

/// The server rounds these without an error.
fn check_fraction(text: &str, kind: Kind) -> Result<(), String> {
    let (Kind::Decimal(_, digits) | Kind::DateTime(digits) | Kind::Timestamp(digits) | Kind::Time(digits)) = kind
    else {
        return Ok(());
    };
    let fraction = text.split_once('.').unwrap_or_default().1.bytes().take_while(u8::is_ascii_digit);
    if fraction.skip(digits.into()).any(|digit| digit != b'0') { Err(text.to_owned()) } else { Ok(()) }
}

/// A column's text, to be compared letter for letter whatever its collation is.
fn exactly(column: &Column, name: &str) -> Option<String> {
    matches!(column.declared.kind, Kind::Text(_))
        .then(|| format!("convert({name} using utf8mb4) collate utf8mb4_0900_bin"))
}

/// The condition that a stored row equals one of `rows`, which have no nulls. It can use an index.
pub(crate) fn any_of(columns: &[(&Column, &Literals)], rows: &[usize]) -> String {
    let value = |row: &usize| format!("({})", list(columns.iter().map(|(_, values)| values.get(*row))));
    let (values, mut loose, mut exact) = (list(rows.iter().map(value)), Vec::new(), Vec::new());
    for (column, _) in columns {
        let name = quoted(&column.name);
        exact.push(exactly(column, &name).unwrap_or(name.clone()));
        loose.push(name);
    }
    let conditions = if loose == exact { vec![loose] } else { vec![loose, exact] };
    Vec::from_iter(conditions.iter().map(|names| format!("({}) in ({values})", list(names)))).join(" and ")
}

/// The condition that a stored row equals this one, in which null is a value like any other.
pub(crate) fn equal_to(columns: &[(&Column, &Literals)], row: usize) -> String {
    let mut condition = "true".to_owned();
    for (column, values) in columns {
        let name = quoted(&column.name);
        // Vectors have no equality of their own.
        if let Kind::Vector(_) = column.declared.kind {
            condition.extend([" and hex(", &name, ") <=> hex(", values.get(row), ")"]);
            continue;
        }
        for name in [exactly(column, &name), Some(name)].into_iter().flatten() {
            condition.extend([" and ", &name, " <=> ", values.get(row)]);
        }
    }
    condition
}
