//! JSON values as their text, so that no number passes through a double and what no column wants is never built.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use tailrace_core::{Error, Result};

use crate::values::excerpt;

pub(super) const NULL: &str = "null";

/// An object's keys, each with the text of its value.
pub(super) type Members<'a> = Vec<(Cow<'a, str>, &'a str)>;

pub(super) fn members(json: &str) -> Result<Members<'_>> {
    if !json.trim_ascii_start().starts_with('{') {
        return Err(Error::invalid(format_args!("`{}` is not a JSON object", excerpt(json.as_bytes()))));
    }
    let mut reader = serde_json::Deserializer::from_str(json);
    let members = reader.deserialize_map(ObjectVisitor).map_err(bad_json)?;
    reader.end().map_err(bad_json).map(|()| members)
}

/// The member of this name, unless it is missing or null.
pub(super) fn member<'a>(members: &Members<'a>, name: &str) -> Option<&'a str> {
    members.iter().find(|(key, value)| key == name && *value != NULL).map(|(_, value)| *value)
}

pub(super) fn items(json: &str) -> Result<impl Iterator<Item = &str>> {
    Ok(serde_json::from_str::<Vec<&RawValue>>(json).map_err(bad_json)?.into_iter().map(RawValue::get))
}

/// What a value says, if it is a string.
#[inline]
pub(super) fn string(json: &str) -> Option<Result<Cow<'_, str>>> {
    let inside = json.strip_prefix('"')?.strip_suffix('"')?;
    Some(match inside.contains('\\') {
        true => serde_json::from_str(json).map(Cow::Owned).map_err(bad_json),
        false => Ok(inside.into()),
    })
}

pub(super) fn bad_json(error: serde_json::Error) -> Error {
    Error::invalid(format_args!("bad JSON: {error}"))
}

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

struct ObjectVisitor;

impl<'a> Visitor<'a> for ObjectVisitor {
    type Value = Members<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::with_capacity(16);
        while let Some((Key(key), value)) = object.next_entry::<Key<'a>, &'a RawValue>()? {
            members.push((key, value.get()));
        }
        Ok(members)
    }
}
