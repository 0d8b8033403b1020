//! Texts made from a text by replacing, repeating, padding or quoting.

use std::collections::BTreeMap;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::part::split;
use super::{byte_offset, push};
use crate::function::Function;
use crate::function::Type::{Any, BigInt, List, Text};
use crate::function::list::items::copies;
use crate::value::{Outcome, Value, check_bytes, check_items};

pub(super) fn functions() -> Vec<Function> {
    vec![
        Function::new("replace", "The text with each occurrence of a part replaced.", "replace('a-b-c', '-', '+')")
            .rows(&[Text, Text, Text], Text, replace),
        Function::new(
            "translate",
            "The text with each character of the second argument replaced by the one at its place in the third, or \
             removed if there is none.",
            "translate('1.234,5', ',.', '.')",
        )
        .prepared(
            &[Text, Text, Text],
            Text,
            &[1, 2],
            |args| Ok(translation(args[1].text(), args[2].text())),
            |table, args| {
                let letters = args[0].text().chars().filter_map(|letter| *table.get(&letter).unwrap_or(&Some(letter)));
                Ok(String::from_iter(letters).into())
            },
        ),
        Function::new(
            "overlay",
            "The text with so many characters from a position on replaced: by default, as many as replace them.",
            "overlay('hello' placing 'ipp' from 2 for 3)",
        )
        .rows(&[Text, Text, BigInt, BigInt], Text, overlay)
        .optional(1),
        Function::new("repeat", "A text or an array so many times over.", "repeat('ab', 3)")
            .rows(&[Text, BigInt], Text, |args| {
                let count = args[1].int().max(0) as usize;
                check_bytes(args[0].text().len().saturating_mul(count))?;
                Ok(args[0].text().repeat(count).into())
            })
            .rows(&[List, BigInt], List, |args| {
                let length = check_items(args[0].list().len().saturating_mul(args[1].int().max(0) as usize))?;
                copies(args[0].list().iter().cycle().take(length))
            }),
        Function::new("reverse", "The characters in reverse order.", "reverse('abc')")
            .rows(&[Text], Text, |args| Ok(String::from_iter(args[0].text().chars().rev()).into())),
        Function::new(
            "lpad",
            "The text filled on the left to a length, with spaces or the given text. A longer one is cut to it.",
            "lpad('7', 3, '0')",
        )
        .rows(&[Text, BigInt, Text], Text, |args| padding(args).map(|(text, fill)| (fill + text).into()))
        .optional(1),
        Function::new(
            "rpad",
            "The text filled on the right to a length, with spaces or the given text. A longer one is cut to it.",
            "rpad('ab', 5, '.')",
        )
        .rows(&[Text, BigInt, Text], Text, |args| padding(args).map(|(text, fill)| [text, &fill].concat().into()))
        .optional(1),
        Function::new("strip_accents", "The text without the accents on its letters.", "strip_accents('Crème brûlée')")
            .rows(&[Text], Text, |args| {
                Ok(String::from_iter(args[0].text().nfd().filter(|letter| !is_combining_mark(*letter)).nfc()).into())
            }),
        Function::new(
            "nfc_normalize",
            "The text in Unicode's composed form, so that texts which look the same are equal.",
            "length(nfc_normalize('e' || chr(769)))",
        )
        .rows(&[Text], Text, |args| Ok(String::from_iter(args[0].text().nfc()).into())),
        Function::new(
            "quote_literal",
            "A value as text in quotes, for a PostgreSQL statement.",
            "quote_literal('it''s')",
        )
        .rows(&[Any], Text, |args| Ok(quoted(&args[0].to_text()).into())),
        Function::new(
            "quote_nullable",
            "As `quote_literal`, but a null gives the text `NULL`.",
            "quote_nullable(null)",
        )
        .rows(&[Any], Text, |args| Ok(args[0].present().map_or("NULL".into(), |it| quoted(&it.to_text()).into())))
        .takes_nulls(),
    ]
}

fn replace<'a>(args: &'a [Value<'a>]) -> Outcome<'a> {
    let (text, old, new) = (args[0].text(), args[1].text(), args[2].text());
    if old.is_empty() {
        return Ok(text.into());
    }
    let mut result = String::with_capacity(text.len());
    for (index, kept) in split(text, old).enumerate() {
        push(&mut result, if index == 0 { "" } else { new })?;
        push(&mut result, kept)?;
    }
    Ok(result.into())
}

/// Where a character is listed twice, the first counts.
fn translation(from: &str, to: &str) -> BTreeMap<char, Option<char>> {
    let (mut table, mut to) = (BTreeMap::new(), to.chars());
    for letter in from.chars() {
        table.entry(letter).or_insert(to.next());
    }
    table
}

fn overlay<'a>(args: &'a [Value<'a>]) -> Outcome<'a> {
    let (text, new) = (args[0].text(), args[1].text());
    let kept = Some(args[2].int()).filter(|from| *from >= 1).ok_or("positions are counted from 1")? - 1;
    let resumed = kept.saturating_add(args.get(3).map_or(new.chars().count() as i64, Value::int)).max(0);
    Ok([&text[..byte_offset(text, kept as usize)], new, &text[byte_offset(text, resumed as usize)..]].concat().into())
}

/// As much of the text as fits, and what fills the rest.
fn padding<'a>(args: &'a [Value<'a>]) -> Result<(&'a str, String), String> {
    let (length, fill) = (args[1].int().max(0) as usize, args.get(2).map_or(" ", Value::text));
    let text = &args[0].text()[..byte_offset(args[0].text(), length)];
    let missing = if fill.is_empty() { 0 } else { check_bytes(length - text.chars().count())? };
    Ok((text, fill.chars().cycle().take(missing).collect()))
}

pub(in crate::function) fn quoted(text: &str) -> String {
    let prefix = if text.contains('\\') { "E" } else { "" };
    format!("{prefix}'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}
