//! An operator's `on_error`, with the handler that only code can give.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};
use tailrace_core::options::Period;
use tailrace_engine::{DeadLetter, ErrorHandler, Then};

/// What happens to a record that fails. The default is three retries, from 100 ms apart, and then a dead letter.
#[derive(Clone, Default)]
#[must_use]
pub struct OnError {
    pub(super) options: Map<String, Value>,
    pub(super) handler: Option<ErrorHandler>,
}

impl OnError {
    fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.options.insert(key.to_owned(), value.into());
        self
    }

    /// Tries after the first, for a failure that might not repeat.
    pub fn retries(self, retries: u32) -> Self {
        self.with("retries", retries)
    }

    /// The wait before the first retry; it doubles with each.
    pub fn backoff(self, backoff: Duration) -> Self {
        self.with("backoff", Period(backoff).to_string())
    }

    /// What happens when no try is left.
    pub fn then(self, then: Then) -> Self {
        let word = match then {
            Then::Skip => "skip",
            Then::Stop => "stop",
            Then::Nack => "nack",
            _ => "dead_letter",
        };
        self.with("then", word)
    }

    /// Chooses for each record that has no try left, from the dead letter that it would be.
    pub fn handler(mut self, handler: impl Fn(&DeadLetter) -> Then + Send + Sync + 'static) -> Self {
        self.handler = Some(Arc::new(handler));
        self
    }
}
