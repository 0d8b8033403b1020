//! MySQL's binary JSON, printed byte for byte as the server prints it.
//!
//! The client library reads this form too, but prints it otherwise, and a row must equal itself whether it came from a
//! query or from the log.

use base64::prelude::{BASE64_STANDARD, Engine};
use mysql_async::consts::ColumnType;

use super::value::{Input, decimal_text, unpack_moment, unpack_time};
use crate::cell::time_text;
use crate::sql_type::Kind;

/// The server nests no deeper.
const MOST_LEVELS: usize = 100;

pub(super) fn text(document: &[u8]) -> Option<Vec<u8>> {
    // A `not null` column that was given no value has no bytes.
    let Some((tag, data)) = document.split_first() else { return Some(b"null".to_vec()) };
    let mut out = Vec::with_capacity(2 * document.len());
    write(*tag, Input(data), &mut out, 0)?;
    Some(out)
}

fn write(tag: u8, mut input: Input<'_>, out: &mut Vec<u8>, level: usize) -> Option<()> {
    let mut digits = itoa::Buffer::new();
    let text = match tag {
        0..=3 if level <= MOST_LEVELS => return write_container(tag, input.0, out, level),
        4 => *["null", "true", "false"].get(input.little_endian(1)? as usize)?,
        5 | 7 | 9 => digits.format(input.signed(1 << (tag / 2 - 1))?),
        6 | 8 | 10 => digits.format(input.little_endian(1 << (tag / 2 - 2))?),
        11 => &double(f64::from_bits(input.little_endian(8)?))?,
        12 => return write_string(sized(input)?, out),
        15 => &opaque(input.little_endian(1)? as u8, sized(input)?)?,
        _ => return None,
    };
    out.extend_from_slice(text.as_bytes());
    Some(())
}

/// An object or an array: a count and a size, then an entry for each key, and then one for each value.
fn write_container(tag: u8, data: &[u8], out: &mut Vec<u8>, level: usize) -> Option<()> {
    let (is_object, width) = (tag < 2, if tag % 2 == 1 { 4 } else { 2 });
    let mut values = Input(data);
    let (count, _) = (values.little_endian(width)? as usize, values.take(width)?);
    let mut keys = Input(values.take(if is_object { count * (width + 2) } else { 0 })?);
    out.push(if is_object { b'{' } else { b'[' });
    for index in 0..count {
        out.extend_from_slice(if index > 0 { b", " } else { b"" });
        if is_object {
            let (start, length) = (keys.little_endian(width)? as usize, keys.little_endian(2)? as usize);
            write_string(data.get(start..start + length)?, out)?;
            out.extend_from_slice(b": ");
        }
        let (tag, mut entry) = (values.little_endian(1)? as u8, Input(values.take(width)?));
        let is_inline = matches!(tag, 4..=6) || width == 4 && matches!(tag, 7 | 8);
        let value = if is_inline { entry } else { Input(data.get(entry.little_endian(width)? as usize..)?) };
        write(tag, value, out, level + 1)?;
    }
    out.push(if is_object { b'}' } else { b']' });
    Some(())
}

/// The bytes after a length that has seven bits in each of its own.
fn sized(mut input: Input<'_>) -> Option<&[u8]> {
    let mut length = 0;
    for shift in (0..35).step_by(7) {
        let byte = input.little_endian(1)?;
        length |= (byte & 127) << shift;
        if byte < 128 {
            return input.take(length as usize);
        }
    }
    None
}

fn write_string(text: &[u8], out: &mut Vec<u8>) -> Option<()> {
    serde_json::to_writer(out, str::from_utf8(text).ok()?).ok()
}

/// The shortest digits that give the number back, with an exponent only where there would be many zeros.
fn double(number: f64) -> Option<String> {
    let shortest = format!("{:e}", number.abs());
    let count = shortest.bytes().take_while(|byte| *byte != b'e').filter(u8::is_ascii_digit).count();
    // Of two that are equally near, the server takes the even one, as only formatting with a precision does.
    let nearest = Some(format!("{:.*e}", count - 1, number.abs())).filter(|text| text.parse() == Ok(number.abs()));
    let (scientific, sign) = (nearest.unwrap_or(shortest), if number.is_sign_negative() { "-" } else { "" });
    let (mantissa, exponent) = scientific.split_once('e')?;
    let digits = mantissa.replace('.', "");
    Some(match exponent.parse::<isize>().ok()? + 1 {
        whole @ -14..=0 => format!("{sign}0.{}{digits}", "0".repeat(whole.unsigned_abs())),
        whole @ 1..
            if let Some((before, after)) = digits.split_at_checked(whole as usize)
                && !after.is_empty() =>
        {
            format!("{sign}{before}.{after}")
        }
        whole @ 1..=15 => format!("{sign}{digits:0<width$}.0", width = whole as usize),
        _ => format!("{sign}{scientific}"),
    })
}

/// A value of an SQL type that JSON does not have.
fn opaque(code: u8, bytes: &[u8]) -> Option<String> {
    use ColumnType::*;
    let mut input = Input(bytes);
    let text = match ColumnType::try_from(code) {
        Ok(MYSQL_TYPE_NEWDECIMAL) => {
            let &[digits, scale] = input.take(2)? else { return None };
            return decimal_text(&mut input, digits, scale);
        }
        Ok(MYSQL_TYPE_DATE) => unpack_moment(input.little_endian(8)?).text(Kind::Date),
        Ok(MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP) => {
            unpack_moment(input.little_endian(8)?).text(Kind::DateTime(6))
        }
        Ok(MYSQL_TYPE_TIME) => {
            input.signed(8).map(|time| time_text(time.signum() * unpack_time(time.unsigned_abs()), 6))?
        }
        Ok(MYSQL_TYPE_VAR_STRING) => String::from_utf8(bytes.to_vec()).ok()?,
        _ => {
            let lines = Vec::from_iter(bytes.chunks(57).map(|line| BASE64_STANDARD.encode(line)));
            format!("base64:type{code}:{}", lines.join("\n"))
        }
    };
    serde_json::to_string(&text).ok()
}
