//! The structured data of RFC 5424, as JSON: `[login@32473 user="ada"]` is `{"login@32473":{"user":"ada"}}`.

use serde_json::{Map, Value};

/// The data that `text` begins with, unless that is `-`, and what follows it. `None` if it is malformed.
pub(super) fn read(mut text: &str) -> Option<(Option<String>, &str)> {
    if let Some(rest) = text.strip_prefix('-') {
        return Some((None, rest));
    }
    let mut elements = Map::new();
    while let Some(rest) = text.strip_prefix('[') {
        let (id, mut rest) = name(rest)?;
        let parameters = elements.entry(id).or_insert_with(|| Map::new().into()).as_object_mut()?;
        while let Some(parameter) = rest.strip_prefix(' ') {
            let (key, after) = name(parameter)?;
            let (value, after) = quoted(after.strip_prefix("=\"")?)?;
            // A parameter may repeat, and is then an array.
            match parameters.entry(key).or_insert(Value::Null) {
                none @ Value::Null => *none = value.into(),
                Value::Array(values) => values.push(value.into()),
                first => *first = Value::Array(vec![first.take(), value.into()]),
            }
            rest = after;
        }
        text = rest.strip_prefix(']')?;
    }
    (!elements.is_empty()).then(|| (Some(Value::Object(elements).to_string()), text))
}

fn name(text: &str) -> Option<(&str, &str)> {
    text.find([' ', '=', ']', '"']).filter(|end| *end > 0).map(|end| text.split_at(end))
}

/// A value up to its closing quote. A backslash before any character but `"`, `\` and `]` stands for itself.
fn quoted(text: &str) -> Option<(String, &str)> {
    let (mut value, mut letters) = (String::new(), text.char_indices().peekable());
    loop {
        match letters.next()? {
            (end, '"') => return Some((value, &text[end + 1..])),
            (_, '\\') => {
                let escaped = letters.next_if(|(_, next)| matches!(next, '"' | '\\' | ']'));
                value.push(escaped.map_or('\\', |(_, letter)| letter));
            }
            (_, letter) => value.push(letter),
        }
    }
}
