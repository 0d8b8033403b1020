//! A row as a line of COPY's text form: values between tabs, with `\N` for null. Every record of a source has this
//! form, whether a query or the log gave it.

use std::borrow::Cow;

const NULL: &str = "\\N";
/// Stands for a value that the log left out. COPY never writes it.
pub(super) const LEFT_OUT: &str = "\\U";
const ESCAPES: [(u8, u8); 7] =
    [(b'\\', b'\\'), (b'\t', b't'), (b'\n', b'n'), (b'\r', b'r'), (0x08, b'b'), (0x0B, b'v'), (0x0C, b'f')];

pub(super) enum Value<'a> {
    Text(&'a [u8]),
    Null,
    LeftOut,
}

pub(super) fn line<'a>(values: impl IntoIterator<Item = Value<'a>>) -> Vec<u8> {
    let mut line = Vec::new();
    for value in values {
        let Value::Text(mut rest) = value else {
            line.extend_from_slice(if matches!(value, Value::Null) { NULL } else { LEFT_OUT }.as_bytes());
            line.push(b'\t');
            continue;
        };
        while let Some(at) = rest.iter().position(|byte| matches!(byte, b'\\' | 0x08..=b'\r')) {
            line.extend_from_slice(&rest[..at]);
            line.extend(ESCAPES.iter().filter(|(byte, _)| *byte == rest[at]).flat_map(|(_, letter)| [b'\\', *letter]));
            rest = &rest[at + 1..];
        }
        line.extend_from_slice(rest);
        line.push(b'\t');
    }
    line.pop();
    line
}

/// What stood between two tabs.
pub(super) fn value(field: &str) -> Option<Cow<'_, str>> {
    if !field.contains('\\') {
        return Some(field.into());
    }
    let mut letters = field.chars();
    let unescaped =
        |letter: char| ESCAPES.iter().find(|at| char::from(at.1) == letter).map_or(letter, |at| at.0.into());
    let next =
        || letters.next().and_then(|letter| if letter == '\\' { letters.next().map(unescaped) } else { Some(letter) });
    (field != NULL).then(|| std::iter::from_fn(next).collect())
}
