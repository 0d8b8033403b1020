//! `${NAME}`: filled into values that are already parsed, so a variable can never add structure.

use std::collections::HashMap;
use std::path::Path;

use java_properties::PropertiesIter;
use tailrace_core::{PlanError, nearest};

use super::mistake::Mistake;
use super::secrets::{Secrets, is_secret_name};
use super::texts::{self, Texts};
use super::tree::{Content, Tree};

/// The values from `--set` and `--properties`. The environment lies beneath them.
#[derive(Default)]
pub(super) struct Variables(HashMap<String, String>);

impl Variables {
    pub fn set(&mut self, name: String, value: String) {
        self.0.insert(name, value);
    }

    pub fn read_properties(&mut self, path: &Path) -> Result<(), PlanError> {
        let text = texts::read(path)?;
        let mut properties = PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8);
        // The library's own message may quote the line, and with it a secret.
        properties.read_into(|name, value| self.set(name, value)).map_err(|error| {
            let line = error.line_number().unwrap_or(1);
            PlanError::new(format_args!("{}:{line} is not a property", path.display()))
                .hint("write `name = value`, and `\\\\` for a backslash")
        })
    }

    /// Fills every value of `tree`.
    pub fn fill(&self, tree: &mut Tree, texts: &Texts, secrets: &mut Secrets) -> Result<(), Mistake> {
        match &mut tree.content {
            Content::Scalar { text, bare } if text.contains("${") => {
                *bare = false;
                *text = self.filled(text, secrets).map_err(|error| {
                    let bytes = error.within.clone().unwrap_or_default();
                    let word = &text[bytes.clone()];
                    let place = texts.narrow(&tree.place, word, text[..bytes.start].matches(word).count());
                    Mistake::of(error, Some(&place))
                })?;
                Ok(())
            }
            Content::List(items) => items.iter_mut().try_for_each(|item| self.fill(item, texts, secrets)),
            Content::Map(map) => map.values_mut().try_for_each(|entry| self.fill(&mut entry.value, texts, secrets)),
            _ => Ok(()),
        }
    }

    fn filled(&self, text: &str, secrets: &mut Secrets) -> Result<String, PlanError> {
        let (mut filled, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once("${") {
            filled.push_str(before);
            if before.ends_with('$') {
                filled.push('{');
                rest = after;
                continue;
            }
            let start = text.len() - after.len() - 2;
            let malformed = || {
                let error = PlanError::new("a variable is written `${NAME}` or `${NAME:-default}`");
                error.hint("for a literal `${`, write `$${`").within(start..start + 2)
            };
            let (inside, after) = after.split_once('}').ok_or_else(malformed)?;
            let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, rest)| (name, Some(rest)));
            let is_name = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c));
            if !is_name || inside.contains("${") {
                return Err(malformed());
            }
            let value = self.value(name, default).map_err(|error| error.within(start..text.len() - after.len()))?;
            if is_secret_name(name) {
                secrets.add(&value);
            }
            filled.push_str(&value);
            rest = after;
        }
        Ok(filled + rest)
    }

    fn value(&self, name: &str, default: Option<&str>) -> Result<String, PlanError> {
        let value = match (self.0.get(name), std::env::var(name)) {
            (Some(value), _) => Some(value.clone()),
            (None, Err(std::env::VarError::NotUnicode(_))) => {
                return Err(PlanError::new(format_args!("the variable `{name}` is not UTF-8 text")));
            }
            (None, value) => value.ok(),
        };
        // As in a shell, the default also stands in for an empty value.
        let value = value.filter(|value| !value.is_empty() || default.is_none()).or(default.map(str::to_owned));
        value.ok_or_else(|| {
            let error = PlanError::new(format_args!("the variable `{name}` is not set"));
            match nearest(name, self.0.keys().map(String::as_str)) {
                Some(near) => error.hint(format_args!("did you mean `{near}`?")),
                None => error.hint(format_args!("pass `--set {name}=VALUE`, or write `${{{name}:-default}}`")),
            }
        })
    }
}
