//! Parts of a text: by position, by trimming, and between separators.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::function::Type::{BigInt, Bytes, ListOf, Text};
use crate::function::list::items::collect;
use crate::function::offset::byte_offset;
use crate::function::{Function, regex};
use crate::value::{Outcome, Value};

pub(super) fn functions() -> Vec<Function> {
    vec![
        Function::new(
            "substr",
            "The characters from a position on, or so many of them. With a regular expression in place of the \
             position, its first match, or that match's first group.",
            "substr('hello', 2, 3)",
        )
        .aliases(&["substring"])
        .rows(&[Text, BigInt, BigInt], Text, |args| Ok(characters(args[0].text(), span(args)?).into()))
        .optional(1)
        .rows(&[Bytes, BigInt, BigInt], Bytes, |args| {
            let (bytes, span) = (args[0].bytes(), span(args)?);
            Ok(bytes[span.start.min(bytes.len())..span.end.min(bytes.len())].into())
        })
        .optional(1)
        .planned(&[Text, Text], Text, regex::substring),
        Function::new("left", "The first characters, or with a negative count, all but the last.", "left('hello', 2)")
            .rows(&[Text, BigInt], Text, |args| {
                let (text, count) = (args[0].text(), args[1].int());
                Ok(text[..if count < 0 { offset_from_end(text, count) } else { byte_offset(text, count as usize) }]
                    .into())
            }),
        Function::new(
            "right",
            "The last characters, or with a negative count, all but the first.",
            "right('hello', 2)",
        )
        .rows(&[Text, BigInt], Text, |args| {
            let (text, count) = (args[0].text(), args[1].int());
            let skipped = count.unsigned_abs() as usize;
            Ok(text[if count < 0 { byte_offset(text, skipped) } else { offset_from_end(text, count) }..].into())
        }),
        Function::new(
            "btrim",
            "The text without spaces, or the given characters, at either end.",
            "btrim('--a-b-', '-')",
        )
        .aliases(&["trim"])
        .rows(&[Text, Text], Text, |args| Ok(trimmed(args, |text, unwanted| text.trim_matches(unwanted))))
        .optional(1),
        Function::new("ltrim", "The text without spaces, or the given characters, at its start.", "ltrim('007', '0')")
            .rows(&[Text, Text], Text, |args| Ok(trimmed(args, |text, unwanted| text.trim_start_matches(unwanted))))
            .optional(1),
        Function::new("rtrim", "The text without spaces, or the given characters, at its end.", "rtrim('1.500', '0')")
            .rows(&[Text, Text], Text, |args| Ok(trimmed(args, |text, unwanted| text.trim_end_matches(unwanted))))
            .optional(1),
        Function::new(
            "split_part",
            "One of the parts between separators, counted from the end if negative. It is empty if there is none.",
            "split_part('a/b/c', '/', 2)",
        )
        .rows(&[Text, Text, BigInt], Text, |args| {
            Ok(split_part(args[0].text(), args[1].text(), args[2].int())?.into())
        }),
        Function::new(
            "substr_index",
            "What stands before so many separators, or with a negative count, after so many from the end.",
            "substr_index('www.example.org', '.', 2)",
        )
        .aliases(&["substring_index"])
        .rows(&[Text, Text, BigInt], Text, |args| {
            Ok(up_to_separator(args[0].text(), args[1].text(), args[2].int()).into())
        }),
        Function::new(
            "string_split",
            "The parts between separators. An empty separator gives each character.",
            "string_split('a b c', ' ')",
        )
        .aliases(&["str_split", "split"])
        .rows(&[Text, Text], ListOf(&Text), |args| match args {
            [Value::Null, _] => Ok(Value::Null),
            [text, Value::Null] => collect([text.text()]),
            _ if args[1].text().is_empty() => collect(each_character(args[0].text())),
            _ => collect(args[0].text().split(args[1].text())),
        })
        .takes_nulls(),
        Function::new(
            "string_to_array",
            "The parts between separators, with null for those that equal the third argument. An empty text has no \
             parts, and a null separator gives each character.",
            "string_to_array('a,-,c', ',', '-')",
        )
        .aliases(&["string_to_list"])
        .rows(&[Text, Text, Text], ListOf(&Text), string_to_array)
        .optional(1)
        .takes_nulls(),
    ]
}

/// Where the last characters begin. The sign of `count` is ignored.
fn offset_from_end(text: &str, count: i64) -> usize {
    text.char_indices().rev().take(count.unsigned_abs() as usize).last().map_or(text.len(), |(at, _)| at)
}

/// Those of these characters, counted from 0, that the text has.
pub(in crate::function) fn characters(text: &str, span: Range<usize>) -> &str {
    let rest = &text[byte_offset(text, span.start)..];
    &rest[..byte_offset(rest, span.len())]
}

/// The positions that `substr` asks for. Those before the first count too, and hold nothing.
fn span(args: &[Value<'_>]) -> Result<Range<usize>, String> {
    let start = args[1].int().saturating_sub(1);
    let end = match args.get(2).map(Value::int) {
        Some(..0) => return Err("a substring's length cannot be negative".to_owned()),
        Some(count) => start.saturating_add(count),
        None => i64::MAX,
    };
    Ok(start.max(0) as usize..end.max(0) as usize)
}

fn trimmed<'a>(args: &'a [Value<'a>], trim: impl Fn(&'a str, &dyn Fn(char) -> bool) -> &'a str) -> Value<'a> {
    match args.get(1).map(Value::text) {
        None => trim(args[0].text(), &|letter| letter == ' ').into(),
        Some(unwanted) => {
            let unwanted = BTreeSet::from_iter(unwanted.chars());
            trim(args[0].text(), &|letter| unwanted.contains(&letter)).into()
        }
    }
}

/// As `str::split`, which is slow for a separator of one byte. The separator is not empty.
pub(super) fn split<'a>(text: &'a str, separator: &str) -> impl Iterator<Item = &'a str> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let text = rest?;
        let end = match separator.as_bytes() {
            [byte] => text.bytes().position(|own| own == *byte),
            _ => text.find(separator),
        };
        rest = end.map(|end| &text[end + separator.len()..]);
        Some(&text[..end.unwrap_or(text.len())])
    })
}

fn split_part<'a>(text: &'a str, separator: &str, number: i64) -> Result<&'a str, String> {
    let distance = number.unsigned_abs() as usize;
    let part = match number {
        0 => return Err("parts are counted from 1, or from -1 at the end".to_owned()),
        _ if separator.is_empty() => (distance == 1).then_some(text),
        1.. => split(text, separator).nth(distance - 1),
        // Separators that overlap are still found from the left.
        _ => split(text, separator).count().checked_sub(distance).and_then(|index| split(text, separator).nth(index)),
    };
    Ok(part.unwrap_or_default())
}

fn up_to_separator<'a>(text: &'a str, separator: &str, count: i64) -> &'a str {
    match (count.unsigned_abs() as usize).checked_sub(1).filter(|_| !separator.is_empty()) {
        None => "",
        Some(skipped) if count > 0 => text.match_indices(separator).nth(skipped).map_or(text, |(at, _)| &text[..at]),
        Some(skipped) => {
            text.rmatch_indices(separator).nth(skipped).map_or(text, |(at, _)| &text[at + separator.len()..])
        }
    }
}

fn each_character(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive(|_| true)
}

fn string_to_array<'a>(args: &'a [Value<'a>]) -> Outcome<'a> {
    let text_at = |index: usize| args.get(index).and_then(Value::present).map(Value::text);
    let item = |part: &'a str| Some(part).filter(|part| Some(*part) != text_at(2));
    match (text_at(0), text_at(1)) {
        (None, _) => Ok(Value::Null),
        (Some(""), _) => Ok(Value::List(Vec::new())),
        (Some(text), None) => collect(each_character(text).map(item)),
        (Some(text), Some("")) => collect([item(text)]),
        (Some(text), Some(separator)) => collect(text.split(separator).map(item)),
    }
}
