//! Values that remember where they were written, so that a path of keys leads back to a file and line.

use std::ops::Range;

use indexmap::IndexMap;
use serde_json::Value;

/// Some bytes of one of the [texts](super::texts::Texts).
#[derive(Clone, Debug)]
pub(super) struct Place {
    pub text: usize,
    pub bytes: Range<usize>,
}

#[derive(Clone)]
pub(super) struct Tree {
    pub place: Place,
    pub content: Content,
}

#[derive(Clone)]
pub(super) enum Content {
    Nothing,
    /// `bare` is true when it was written without quotes, and so may be a number or a truth value.
    Scalar {
        text: String,
        bare: bool,
    },
    List(Vec<Tree>),
    Map(Entries),
}

pub(super) type Entries = IndexMap<String, Entry>;

#[derive(Clone)]
pub(super) struct Entry {
    pub key: Place,
    pub value: Tree,
}

impl Tree {
    pub fn text(&self) -> Option<&str> {
        match &self.content {
            Content::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    pub fn entries_mut(&mut self) -> Option<&mut Entries> {
        match &mut self.content {
            Content::Map(entries) => Some(entries),
            _ => None,
        }
    }

    /// Follows `path` as far as it leads. Gives the last value, the place of its key, and whether the path was used up.
    pub fn follow(&self, path: &[String]) -> (&Tree, Option<&Place>, bool) {
        let (mut tree, mut key) = (self, None);
        for step in path {
            let next = match &tree.content {
                Content::Map(entries) => entries.get(step).map(|entry| (&entry.value, Some(&entry.key))),
                Content::List(items) => step.parse().ok().and_then(|at: usize| items.get(at)).map(|item| (item, None)),
                _ => None,
            };
            match next {
                Some(next) => (tree, key) = next,
                None => return (tree, key, false),
            }
        }
        (tree, key, true)
    }

    pub fn to_json(&self) -> String {
        match &self.content {
            Content::Scalar { text, bare: true } if text.parse::<serde_json::Number>().is_ok() => text.clone(),
            Content::List(items) => format!("[{}]", Vec::from_iter(items.iter().map(Tree::to_json)).join(",")),
            Content::Map(entries) => {
                let pairs =
                    entries.iter().map(|(key, entry)| format!("{}:{}", Value::from(&**key), entry.value.to_json()));
                format!("{{{}}}", Vec::from_iter(pairs).join(","))
            }
            _ => self.to_value().to_string(),
        }
    }

    pub fn to_value(&self) -> Value {
        match &self.content {
            Content::Nothing => Value::Null,
            Content::Scalar { text, bare } => {
                // Only a value that spells itself the same way again is typed, so `007` and `1.50` keep their text.
                let typed = serde_json::from_str(text).ok().filter(|value: &Value| {
                    *bare && (value.is_number() || value.is_boolean()) && value.to_string().as_str() == text
                });
                typed.unwrap_or_else(|| text.as_str().into())
            }
            Content::List(items) => items.iter().map(Tree::to_value).collect(),
            Content::Map(entries) => entries.iter().map(|(key, entry)| (key.clone(), entry.value.to_value())).collect(),
        }
    }
}
