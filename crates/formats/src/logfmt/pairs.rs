//! The keys and values of one line.

use tailrace_core::{Error, Result};

use crate::json::string::escaped_unit;
use crate::values::excerpt;

/// Whether a character may be part of a key.
pub(super) fn is_in_key(letter: char) -> bool {
    letter > ' ' && letter != '=' && letter != '"'
}

/// A word with no `=` is a flag only if it looks like a name. Otherwise each time or number in a line of prose would
/// become a column.
fn is_flag(word: &str) -> bool {
    word.starts_with(|first: char| first.is_alphabetic() || first == '_')
        && word.chars().all(|letter| letter.is_alphanumeric() || matches!(letter, '_' | '-' | '.'))
}

/// Calls `pair` with each key and its value. A flag has the value `true`, and a bare `null` is no value.
pub(super) fn read(line: &str, scratch: &mut Vec<u8>, mut pair: impl FnMut(&str, Option<&[u8]>)) -> Result<()> {
    let (mut rest, mut has_pair) = (line.trim_ascii(), false);
    while !rest.is_empty() {
        let (word, after_word) =
            rest.split_at(rest.bytes().position(|byte| byte.is_ascii_whitespace()).unwrap_or(rest.len()));
        rest = match word.split_once('=').filter(|(key, _)| !key.is_empty() && key.chars().all(is_in_key)) {
            Some((key, value)) if value.starts_with('"') => {
                let in_key =
                    |why: &str| Error::invalid(format_args!("the value of `{}` {why}", excerpt(key.as_bytes())));
                let after = unquote(&rest[key.len() + 2..], scratch).map_err(in_key)?;
                pair(key, Some(&scratch[..]));
                has_pair = true;
                after
            }
            Some((key, value)) => {
                pair(key, (value != "null").then_some(value.as_bytes()));
                has_pair = true;
                after_word
            }
            None if is_flag(word) => {
                pair(word, Some(&b"true"[..]));
                after_word
            }
            None => return Err(Error::invalid(format_args!("`{}` is not `key=value`", excerpt(word.as_bytes())))),
        }
        .trim_ascii_start();
    }
    if has_pair { Ok(()) } else { Err(Error::invalid("the line has no `key=value`")) }
}

/// Puts the value before the closing quote in `value`, and gives what follows that quote.
fn unquote<'a>(text: &'a str, value: &mut Vec<u8>) -> Result<&'a str, &'static str> {
    let (bytes, mut at) = (text.as_bytes(), 0);
    value.clear();
    loop {
        let run = memchr::memchr2(b'"', b'\\', &bytes[at..]).ok_or("has no closing quote")?;
        value.extend_from_slice(&bytes[at..at + run]);
        at += run;
        match bytes[at..] {
            [b'"'] => return Ok(""),
            [b'"', next, ..] if next.is_ascii_whitespace() => return Ok(&text[at + 1..]),
            [b'"', ..] => return Err("goes on after its closing quote"),
            _ => at += unescape(&bytes[at..], value).ok_or("has an escape that stands for no character")?,
        }
    }
}

/// Appends what the escape at the front of `text` stands for, and gives its length. The escapes are those of JSON and
/// of Go. Any other backslash stands for itself.
fn unescape(text: &[u8], value: &mut Vec<u8>) -> Option<usize> {
    let hex = |count: usize| {
        text.get(2..2 + count)?.iter().try_fold(0_u32, |sum, digit| Some(sum << 4 | char::from(*digit).to_digit(16)?))
    };
    let (letter, length) = match (escaped_unit(text), text.get(1)) {
        (Some((high @ 0xD800..=0xDBFF, length)), _) => {
            let (low, more) = escaped_unit(&text[length..])?;
            (char::decode_utf16([high, low]).next()?.ok()?, length + more)
        }
        (Some((unit, length)), _) => (char::from_u32(unit.into())?, length),
        (_, Some(b'a')) => ('\x07', 2),
        (_, Some(b'v')) => ('\x0B', 2),
        (_, Some(b'U')) if let Some(code) = hex(8) => (char::from_u32(code)?, 10),
        (_, Some(b'x')) if let Some(byte) = hex(2) => {
            value.push(byte as u8);
            return Some(4);
        }
        _ => ('\\', 1),
    };
    value.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes());
    Some(length)
}
