//! Keeps passwords and tokens out of messages.
//!
//! A secret is known by its surroundings: the name of its option or variable, or its place in a URL. That works on
//! a file that does not parse, and under a misspelt name, which is just when a line gets shown.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::tree::{Content, Tree};

const WORDS: [&str; 10] = [
    "password",
    "passphrase",
    "secret",
    "token",
    "credential",
    "authorization",
    "apikey",
    "accesskey",
    "privatekey",
    "keypem",
];

/// The keys of these options are columns, and a column called `token` has no secret for its type.
const COLUMNS: [&str; 2] = ["schema", "metadata"];

/// A shorter secret is masked only where it is quoted, or it would blot out parts of ordinary words.
const SHORTEST: usize = 4;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static URL_PASSWORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"://[^\s:/@]*:(\S+)@"));
static NAMED: LazyLock<Regex> = LazyLock::new(|| pattern(r#"([A-Za-z][\w.-]*)["']?[ \t]*(:-|:|=)[ \t]*"#));
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^["']?\$\{[\w.-]+\}["']?$"#));

pub(super) fn is_secret_name(name: &str) -> bool {
    let name = name.to_lowercase();
    let joined = name.replace(['_', '-', '.'], "");
    let is_secret_word = |word: &str| {
        // A short word has room for one slip only: `then` and `open` are two from `token`.
        let is_misspelt = |secret: &&str| strsim::osa_distance(word, secret) <= secret.len() / 4;
        ["pass", "pwd"].contains(&word) || WORDS[..4].iter().any(is_misspelt)
    };
    WORDS.iter().any(|word| joined.contains(word)) || name.split(['_', '-', '.']).any(is_secret_word)
}

fn url_passwords(text: &str) -> impl Iterator<Item = Range<usize>> {
    URL_PASSWORD.captures_iter(text).filter_map(|found| Some(found.get(1)?.range()))
}

/// The values that follow a secret's name and one of `signs`.
fn named_values(text: &str, signs: &[&str]) -> Vec<Range<usize>> {
    let named = NAMED.captures_iter(text).filter(|found| signs.contains(&&found[2]) && is_secret_name(&found[1]));
    let values = named.map(|found| {
        let start = found.get_match().end();
        let rest = text[start..].lines().next().unwrap_or_default();
        let in_braces = text[..start].rsplit('\n').next().is_some_and(|before| before.contains('{'));
        let length = match rest.chars().next() {
            Some(quote @ ('"' | '\'')) => rest[1..].rfind(quote).map(|at| at + 2),
            _ if in_braces => rest.find(", ").or_else(|| rest.rfind('}')),
            _ => None,
        };
        start..start + length.unwrap_or(rest.len())
    });
    values.collect()
}

/// The secret values met so far.
#[derive(Clone, Default)]
pub(crate) struct Secrets(Vec<String>);

impl Secrets {
    pub fn add(&mut self, value: &str) {
        self.0.extend(value.lines().map(str::trim).filter(|line| !line.is_empty()).map(str::to_owned));
        self.0.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    }

    /// Learns the secrets among a pipeline's options.
    pub(super) fn learn(&mut self, name: &str, tree: &Tree) {
        match &tree.content {
            Content::Scalar { text, .. } if is_secret_name(name) => self.add(text),
            Content::Scalar { text, .. } => url_passwords(text).for_each(|bytes| self.add(&text[bytes])),
            Content::List(items) => items.iter().for_each(|item| self.learn(name, item)),
            Content::Map(_) if COLUMNS.contains(&name) => {}
            Content::Map(entries) => entries.iter().for_each(|(name, entry)| self.learn(name, &entry.value)),
            Content::Nothing => {}
        }
    }

    /// As [`learn`](Self::learn), for options that came from no file.
    pub fn learn_value(&mut self, name: &str, value: &Value) {
        match value {
            Value::String(text) if is_secret_name(name) => self.add(text),
            Value::String(text) => url_passwords(text).for_each(|bytes| self.add(&text[bytes])),
            Value::Array(items) => items.iter().for_each(|item| self.learn_value(name, item)),
            Value::Object(entries) if !COLUMNS.contains(&name) => {
                entries.iter().for_each(|(name, value)| self.learn_value(name, value));
            }
            _ => {}
        }
    }

    /// A file's text with a `*` for each byte of a secret, so that places in it still hold.
    pub fn mask_text(&self, text: &str) -> String {
        let known = self.0.iter().filter(|secret| secret.len() >= SHORTEST);
        let known = known.flat_map(|secret| text.match_indices(secret.as_str()).map(|(at, _)| at..at + secret.len()));
        let mut masked = text.as_bytes().to_vec();
        for bytes in named_values(text, &[":", ":-", "="]).into_iter().chain(url_passwords(text)).chain(known) {
            if !VARIABLE.is_match(text[bytes.clone()].trim()) {
                masked[bytes].fill(b'*');
            }
        }
        String::from_utf8_lossy(&masked).into_owned()
    }

    pub fn mask_message(&self, message: &str) -> String {
        let mut masked = message.to_owned();
        for bytes in url_passwords(message).collect::<Vec<_>>().into_iter().rev() {
            masked.replace_range(bytes, "***");
        }
        self.0.iter().fold(masked, |masked, secret| match secret.len() >= SHORTEST {
            true => masked.replace(secret, "***"),
            false => masked.replace(&format!("`{secret}`"), "`***`"),
        })
    }
}
