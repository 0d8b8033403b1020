//! When to believe that a topic is missing.
//!
//! A broker that has just restarted may answer before it knows the topics. So a missing topic counts as an outage at
//! first, and as a fact only when the brokers have kept saying so.

use std::collections::HashMap;
use std::fmt::Display;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tailrace_core::Error;

/// For a topic that this run has seen. It is as long as librdkafka's producer waits for a topic.
const SEEN_GRACE: Duration = Duration::from_secs(30);
/// For a topic that it has not, whose name is more likely misspelt.
const UNSEEN_GRACE: Duration = Duration::from_secs(5);
/// For a topic that a pattern matched. The source's other topics wait meanwhile.
const MATCHED_GRACE: Duration = Duration::from_secs(10);
/// The most that the time between two answers counts for, so that an outage between them proves nothing.
const LONGEST_STEP: Duration = Duration::from_millis(2500);

/// What the brokers have said of each topic that an operator uses.
#[derive(Default)]
pub(super) struct Absences(Mutex<HashMap<String, History>>);

#[derive(Default)]
struct History {
    was_seen: bool,
    last_missed: Option<Instant>,
    missing_for: Duration,
}

impl History {
    fn miss(&mut self) -> Duration {
        let step = self.last_missed.replace(Instant::now()).map(|last| last.elapsed().min(LONGEST_STEP));
        self.missing_for += step.unwrap_or_default();
        self.missing_for
    }
}

impl Absences {
    pub fn found(&self, topic: &str) {
        self.0.lock().insert(topic.to_owned(), History { was_seen: true, ..History::default() });
    }

    pub fn was_seen(&self, topic: &str) -> bool {
        self.0.lock().get(topic).is_some_and(|history| history.was_seen)
    }

    /// The error for a topic that must exist and was not found. `advice` ends the message once that is fatal.
    pub fn missing(&self, topic: &str, advice: impl Display) -> Error {
        let mut histories = self.0.lock();
        let history = histories.entry(topic.to_owned()).or_default();
        match history.miss() < if history.was_seen { SEEN_GRACE } else { UNSEEN_GRACE } {
            true => Error::unavailable(format_args!("there is no topic `{topic}`, or the broker is still starting")),
            false => Error::fatal(format_args!("there is no topic `{topic}`{advice}")),
        }
    }

    /// Fails as unavailable while a topic that was found before `is_absent`, until that topic counts as deleted.
    pub fn confirm_deleted(&self, is_absent: impl Fn(&str) -> bool) -> Result<(), Error> {
        let mut histories = self.0.lock();
        histories.retain(|topic, history| !is_absent(topic) || history.miss() < MATCHED_GRACE);
        match histories.keys().find(|topic| is_absent(topic)) {
            Some(topic) => {
                Err(Error::unavailable(format_args!("the topic `{topic}` is gone, or the broker is still starting")))
            }
            None => Ok(()),
        }
    }
}
