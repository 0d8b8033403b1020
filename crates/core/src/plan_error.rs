//! A mistake in the pipeline, found before anything is read or written.

use std::fmt;
use std::ops::Range;

/// A mistake in the pipeline: exit 2. It names the option at fault, from which the file and line follow.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlanError {
    /// What is wrong.
    pub message: String,
    /// What to do, shown beside the offending word.
    pub hint: Option<String>,
    /// The keys and list indexes that lead to the option, outermost first.
    pub path: Vec<String>,
    /// Whether the last key of `path` is at fault, rather than its value.
    pub on_key: bool,
    /// The bytes at fault within a text value, such as one word of a query.
    pub within: Option<Range<usize>>,
}

impl PlanError {
    /// A mistake in the operator as a whole, until [`at`](Self::at) says more.
    pub fn new(message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), hint: None, path: Vec::new(), on_key: false, within: None }
    }

    /// Puts `key` before the path, so an error gains its path from the inside out.
    pub fn at(mut self, key: impl fmt::Display) -> Self {
        self.path.insert(0, key.to_string());
        self
    }

    /// As [`at`](Self::at), where the key itself is the mistake.
    pub fn at_key(mut self, key: impl fmt::Display) -> Self {
        self.on_key = true;
        self.at(key)
    }

    /// Narrows the mistake to some bytes of the option's text.
    pub fn within(mut self, bytes: Range<usize>) -> Self {
        self.within = Some(bytes);
        self
    }

    /// Says what to do.
    pub fn hint(mut self, hint: impl fmt::Display) -> Self {
        self.hint = Some(hint.to_string());
        self
    }

    /// Hints at the nearest of `valid` to `word`, or lists them when none is near.
    pub fn suggest<S: AsRef<str>>(self, word: &str, valid: impl IntoIterator<Item = S>) -> Self {
        let valid: Vec<S> = valid.into_iter().collect();
        let valid: Vec<&str> = valid.iter().map(AsRef::as_ref).collect();
        match nearest(word, valid.iter().copied()) {
            Some(near) => self.hint(format_args!("did you mean `{near}`?")),
            None if valid.is_empty() => self,
            None => self.hint(format_args!("expected one of `{}`", valid.join("`, `"))),
        }
    }
}

impl fmt::Display for PlanError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            write!(f, "{}: ", self.path.join("."))?;
        }
        f.write_str(&self.message)?;
        self.hint.iter().try_for_each(|hint| write!(f, " ({hint})"))
    }
}

impl std::error::Error for PlanError {}

/// The one of `valid` that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, valid: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    // A word of one letter is that near to every other.
    let length = word.chars().count();
    let allowed = length.div_ceil(3).min(4).min(length.saturating_sub(1));
    valid
        .into_iter()
        .filter(|name| name.len().abs_diff(word.len()) <= 4 * allowed)
        .map(|name| (strsim::osa_distance(&word, &name.to_lowercase()), name))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, name)| name)
}
