//! The kit passes sound connectors, and catches each kind of broken one in the scenario that is meant for it.

mod byte_sources;
mod sinks;
mod sources;

use std::time::Duration;

use tailrace_conformance::{Outcome, Report};

/// A broken connector often shows itself only by what never comes.
const PATIENCE: Duration = Duration::from_secs(6);

#[track_caller]
fn assert_caught(report: Report, words: &str) {
    assert!(matches!(report.outcomes(), [(_, Outcome::Failed(why))] if why.contains(words)), "{words}? {report}");
}

#[track_caller]
fn assert_passed(report: Report, count: usize) {
    assert_eq!(report.outcomes().iter().filter(|(_, outcome)| *outcome == Outcome::Passed).count(), count, "{report}");
}
