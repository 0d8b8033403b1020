//! How a pipeline in Rust fails, and how its closures do.

use std::fmt;

use tailrace_core::Error;
use tailrace_engine::RunError;

/// Why a pipeline did not run to its end. Its `Debug` form is its message, so `main` may return it.
#[derive(Clone)]
#[non_exhaustive]
pub enum PipelineError {
    /// The pipeline is wrong, or does not fit its state. Nothing was written.
    Mistake(String),
    /// It failed while running. The next run resumes from the last commit.
    Failed(String),
}

impl fmt::Display for PipelineError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Mistake(message) | Self::Failed(message)) = self;
        f.write_str(message)
    }
}

impl fmt::Debug for PipelineError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for PipelineError {}

impl From<Error> for PipelineError {
    fn from(error: Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<RunError> for PipelineError {
    fn from(error: RunError) -> Self {
        match error {
            RunError::Unfit(message) => Self::Mistake(message),
            RunError::Failed(error) => error.into(),
        }
    }
}

/// Any error, such as a `String`, an `io::Error` or an `anyhow::Error`.
pub type AnyError = Box<dyn std::error::Error + Send + Sync>;

/// A closure's error, with its causes. One of ours keeps its kind, and any other may pass on another try.
#[cold]
pub(super) fn of_closure(error: impl Into<AnyError>) -> Error {
    error.into().downcast::<Error>().map(|ours| *ours).unwrap_or_else(|other| {
        let causes = std::iter::successors(other.source(), |cause| cause.source());
        Error::record(causes.fold(other.to_string(), |text, cause| format!("{text}: {cause}")))
    })
}
