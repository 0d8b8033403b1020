//! Why the server refused a statement that carried rows.

use tailrace_core::{Error, Result};
use tokio_postgres::error::SqlState;

use crate::fault::Explain;

pub(super) struct Refusal {
    pub error: Error,
    pub cause: Cause,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cause {
    /// A unique or exclusion constraint.
    Conflict,
    ForeignKey,
    Other,
}

impl From<tokio_postgres::Error> for Refusal {
    fn from(error: tokio_postgres::Error) -> Self {
        let cause = match error.code() {
            Some(&SqlState::UNIQUE_VIOLATION | &SqlState::EXCLUSION_VIOLATION) => Cause::Conflict,
            Some(&SqlState::FOREIGN_KEY_VIOLATION | &SqlState::RESTRICT_VIOLATION) => Cause::ForeignKey,
            _ => Cause::Other,
        };
        match Err::<std::convert::Infallible, _>(error).of_records() {
            Err(error) => Self { error, cause },
        }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self { error, cause: Cause::Other }
    }
}

/// The refusal if the rows are at fault, and otherwise an error. `doing` follows "cannot".
pub(super) fn of_rows(outcome: Result<(), Refusal>, doing: &str) -> Result<Option<Refusal>> {
    match outcome {
        Err(Refusal { error, .. }) if !error.is_about_a_record() => Err(error.context(format_args!("cannot {doing}"))),
        outcome => Ok(outcome.err()),
    }
}
