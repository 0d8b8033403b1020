//! The scenarios, and how each went.

use std::fmt;

use crate::Fallible;

/// One promise of a connector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scenario {
    /// With no fault, every record arrives once and unaltered.
    Delivery,
    /// A stop ends the run promptly and loses nothing, and neither does a `read` that is dropped.
    Cancellation,
    /// `close` returns after an `open` that failed, was dropped or never came.
    FailedOpen,
    /// A record that is too large arrives whole, is refused or is a dead letter, and its neighbours pass.
    Oversize,
    /// A run goes on where the one before was stopped.
    Resume,
    /// A source's acknowledged messages do not come again.
    Acks,
    /// A message that a source is told has failed comes again.
    Nack,
    /// A commit may be repeated.
    RepeatedCommit,
    /// A kill between prepare and commit loses nothing, and repeats nothing where the plan says exactly once.
    Crash,
}

/// How a scenario went.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The promise held.
    Passed,
    /// It does not apply, for this reason.
    Skipped(&'static str),
    /// The promise was broken, in this way.
    Failed(String),
}

/// How each scenario went.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Report {
    outcomes: Vec<(Scenario, Outcome)>,
}

impl Report {
    pub(crate) fn add(&mut self, scenario: Scenario, outcome: Fallible<Outcome>) {
        self.outcomes.push((scenario, outcome.unwrap_or_else(|error| Outcome::Failed(error.to_string()))));
    }

    /// Each scenario that was tried, in order.
    pub fn outcomes(&self) -> &[(Scenario, Outcome)] {
        &self.outcomes
    }

    #[track_caller]
    pub(crate) fn assert(&self) {
        let conforms = !self.outcomes.iter().any(|(_, outcome)| matches!(outcome, Outcome::Failed(_)));
        assert!(conforms, "the connector does not conform:\n{self}");
        print!("{self}");
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.outcomes.iter().try_for_each(|(scenario, outcome)| match outcome {
            Outcome::Passed => writeln!(f, "{scenario:?}: passed"),
            Outcome::Skipped(why) => writeln!(f, "{scenario:?}: skipped, since {why}"),
            Outcome::Failed(why) => writeln!(f, "{scenario:?}: FAILED: {why}"),
        })
    }
}
