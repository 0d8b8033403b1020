//! What an operator does with a record that fails.

use std::sync::Arc;
use std::time::Duration;

use tailrace_core::{Error, ErrorKind};

use crate::DeadLetter;

/// What happens to a record that fails.
#[derive(Clone)]
pub struct OnError {
    /// Tries after the first, for a failure that might not repeat.
    pub retries: u32,
    /// The wait before the first retry; it doubles with each.
    pub backoff: Duration,
    /// What happens when no try is left.
    pub then: Then,
    /// Chooses in place of `then`, from the dead letter that the record would be.
    pub handler: Option<ErrorHandler>,
    /// Whether the user wrote it, and so expects records to fail here.
    pub written: bool,
}

/// See [`OnError::handler`].
pub type ErrorHandler = Arc<dyn Fn(&DeadLetter) -> Then + Send + Sync>;

impl Default for OnError {
    fn default() -> Self {
        Self { retries: 3, backoff: Duration::from_millis(100), then: Then::DeadLetter, handler: None, written: false }
    }
}

/// The end of a record that has no try left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Then {
    /// It is kept, with its reason.
    DeadLetter,
    /// It is counted and dropped.
    Skip,
    /// The run fails, and the record stays unread.
    Stop,
    /// The source is told that the message behind it failed. Where it cannot be told, the record is a dead letter.
    Nack,
}

impl OnError {
    const LONGEST_WAIT: Duration = Duration::from_secs(60);

    /// Whether a row that failed on this try, counted from 1, gets another.
    pub(crate) fn tries_again(&self, error: &Error, attempt: u32) -> bool {
        match error.kind() {
            ErrorKind::Record => attempt <= self.retries,
            kind => kind == ErrorKind::Unavailable,
        }
    }

    /// The wait after this try. It doubles up to a minute, unless it starts longer.
    pub(crate) fn wait(&self, attempt: u32) -> Duration {
        self.backoff.saturating_mul(2_u32.saturating_pow(attempt - 1)).min(Self::LONGEST_WAIT.max(self.backoff))
    }
}
