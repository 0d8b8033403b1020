//! Which dead letters a command is for.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::DeadLetter;

/// A dead letter must meet all that is given.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LetterFilter {
    /// It failed in one of these.
    pub operators: Vec<String>,
    /// It last failed at this time or later.
    pub since: Option<DateTime<Utc>>,
    /// Its error has this text, in any case.
    pub error: Option<String>,
    /// It has one of these.
    pub ids: Vec<String>,
}

impl LetterFilter {
    /// Whether a letter meets it.
    pub fn takes(&self, letter: &DeadLetter) -> bool {
        (self.operators.is_empty() || self.operators.contains(&letter.operator))
            && (self.ids.is_empty() || self.ids.contains(&letter.id))
            && self.since.is_none_or(|since| letter.time >= since)
            && self.error.as_ref().is_none_or(|text| letter.error.to_lowercase().contains(&text.to_lowercase()))
    }
}
