//! A row as a line of COPY's text form: values between tabs, with `\N` for null. Every record of a source has this
//! form, whether a query or the log gave it.

use std::borrow::Cow;

pub(super) const NULL: &str = "\\N";
const ESCAPES: [(u8, u8); 7] =
    [(b'\\', b'\\'), (b'\t', b't'), (b'\n', b'n'), (b'\r', b'r'), (0x08, b'b'), (0x0B, b'v'), (0x0C, b'f')];

/// Replaces `line` with one of these values.
pub(super) fn write_line<'a>(line: &mut Vec<u8>, values: impl IntoIterator<Item = Option<&'a [u8]>>) {
    line.clear();
    for value in values {
        let Some(mut rest) = value else {
            line.extend_from_slice(NULL.as_bytes());
            line.push(b'\t');
            continue;
        };
        let is_special = |byte: &u8| matches!(byte, b'\\' | 0x08..=b'\r');
        // With no early exit, the compiler checks many bytes at once.
        let has_special = rest.iter().fold(false, |found, byte| found | is_special(byte));
        while has_special && let Some(at) = rest.iter().position(is_special) {
            line.extend_from_slice(&rest[..at]);
            line.extend(ESCAPES.iter().filter(|(byte, _)| *byte == rest[at]).flat_map(|(_, letter)| [b'\\', *letter]));
            rest = &rest[at + 1..];
        }
        line.extend_from_slice(rest);
        line.push(b'\t');
    }
    line.pop();
}

/// What stood between two tabs.
pub(super) fn value(field: &str) -> Option<Cow<'_, str>> {
    if memchr::memchr(b'\\', field.as_bytes()).is_none() {
        return Some(field.into());
    }
    let mut letters = field.chars();
    let unescaped =
        |letter: char| ESCAPES.iter().find(|at| char::from(at.1) == letter).map_or(letter, |at| at.0.into());
    let next =
        || letters.next().and_then(|letter| if letter == '\\' { letters.next().map(unescaped) } else { Some(letter) });
    (field != NULL).then(|| std::iter::from_fn(next).collect())
}
