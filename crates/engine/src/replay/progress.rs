//! What a manifest says of the requests that its run has taken up. It changes in the same epoch as the letters do.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::letter_buffer::Cause;

/// What came of a replay or a discard.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReplayOutcome {
    /// How many letters it was for.
    pub chosen: usize,
    /// How many of those are still dead letters of the same operator.
    pub stayed: usize,
    /// How many new letters came of the others.
    pub failed_further: usize,
    /// Why some were not even tried, each with their number.
    pub obstacles: BTreeMap<String, usize>,
}

impl ReplayOutcome {
    /// Adds the outcome for other letters.
    pub fn add(&mut self, other: Self) {
        self.chosen += other.chosen;
        self.stayed += other.stayed;
        self.failed_further += other.failed_further;
        other.obstacles.into_iter().for_each(|(why, count)| *self.obstacles.entry(why).or_default() += count);
    }

    /// A sentence for each obstacle.
    pub fn explanations(&self) -> impl Iterator<Item = String> {
        self.obstacles.iter().map(|(why, count)| format!("{count} of the dead letters cannot be replayed: {why}"))
    }

    pub(crate) fn hold(&mut self, why: String, count: usize) {
        self.stayed += count;
        *self.obstacles.entry(why).or_default() += count;
    }
}

/// One request, from when a run takes it up until its object is gone. At most one is unfinished.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RequestProgress {
    /// The name of its object.
    pub name: String,
    /// The last epoch whose letters it goes through. Those that it puts back are in later ones.
    pub until: u64,
    pub outcome: ReplayOutcome,
    pub is_done: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
}

/// What happened to requests in one epoch. All but `forgotten` is about the same request.
#[derive(Default)]
pub struct RequestChanges {
    pub begun: Option<RequestProgress>,
    pub outcome: ReplayOutcome,
    pub is_done: bool,
    pub refusal: Option<String>,
    pub forgotten: Vec<String>,
}

impl RequestChanges {
    /// `causes` are those of the epoch's dead letters.
    pub fn apply(mut self, requests: &mut Vec<RequestProgress>, causes: &[Cause]) {
        requests.extend(self.begun);
        if let Some(active) = requests.iter_mut().find(|request| !request.is_done) {
            let count = |cause| causes.iter().filter(|own| **own == cause).count();
            self.outcome.stayed += count(Cause::FailedAgain);
            self.outcome.failed_further += count(Cause::FailedFurther);
            active.outcome.add(self.outcome);
            (active.is_done, active.refusal) = (self.is_done, self.refusal);
        }
        requests.retain(|request| !self.forgotten.contains(&request.name));
    }
}
