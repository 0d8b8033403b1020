//! What can be seen of a run from outside, besides its counts of records.
//!
//! Any call anywhere may find its service unavailable, so the status is not handed down to each: it is known to every
//! task of the run that it [follows](Status::follow). A run that nobody follows keeps none.

mod gauges;
mod problem;
mod raised;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use parking_lot::Mutex;

use crate::DeadLetter;
use crate::letter_buffer::Cause;
pub use gauges::{BufferLevel, Gauges, SplitsSeen, Stopwatch};
pub use problem::{Problem, Severity};
pub(crate) use raised::Raised;

const RECENT: usize = 60;

tokio::task_local! {
    static STATUS: Option<Status>;
}

/// One run's status. Clones share it.
#[derive(Clone, Default)]
pub struct Status(Arc<Mutex<Kept>>);

#[derive(Default)]
struct Kept {
    problems: BTreeMap<u64, Problem>,
    raised: u64,
    history: History,
}

/// What a run has done so far.
#[derive(Clone, Default)]
pub struct History {
    /// The last few, the oldest first.
    pub checkpoints: VecDeque<Checkpoint>,
    /// How many there were in all.
    pub checkpoint_count: u64,
    /// How long those took.
    pub checkpoint_time: Duration,
    /// The last few that were committed, the oldest first, each with only the beginning of a long payload or error.
    pub dead_letters: VecDeque<Arc<DeadLetter>>,
    /// Each whole table's number of rows, and when they were read.
    pub tables: BTreeMap<String, (usize, DateTime<Utc>)>,
}

/// An epoch that was committed.
#[derive(Clone)]
pub struct Checkpoint {
    /// Its number.
    pub epoch: u64,
    /// When it was committed.
    pub time: DateTime<Utc>,
    /// How long that took, from the start of its cut.
    pub duration: Duration,
    /// The part of that for which the sources were held up.
    pub cut: Duration,
    /// The state and the spilled rows that it wrote.
    pub size_bytes: usize,
}

impl Status {
    /// Awaits a [run](crate::run), and keeps its status here.
    pub async fn follow<T>(&self, run: impl Future<Output = T>) -> T {
        STATUS.scope(Some(self.clone()), run).await
    }

    /// What is wrong now, with each operator's oldest problem of each severity.
    pub fn problems(&self) -> Vec<Problem> {
        let mut distinct = BTreeMap::new();
        for problem in self.0.lock().problems.values().filter(|problem| problem.holds()) {
            distinct.entry((problem.severity, problem.operator.clone())).or_insert_with(|| problem.clone());
        }
        distinct.into_values().collect()
    }

    /// What has been done.
    pub fn history(&self) -> History {
        self.0.lock().history.clone()
    }
}

fn current() -> Option<Status> {
    STATUS.try_with(Clone::clone).ok().flatten()
}

/// `task`, as a part of the caller's run.
pub(crate) fn inherited<F: Future>(task: F) -> impl Future<Output = F::Output> {
    STATUS.scope(current(), task)
}

/// What [`committed`] keeps of an epoch's dead letters.
pub(crate) fn excerpts(letters: &[DeadLetter], causes: &[Cause]) -> Vec<Arc<DeadLetter>> {
    let failed = Vec::from_iter(letters.iter().zip(causes).filter(|(_, cause)| **cause != Cause::Carried));
    failed[failed.len().saturating_sub(RECENT)..].iter().map(|(letter, _)| letter.excerpt().into()).collect()
}

pub(crate) fn committed(checkpoint: Checkpoint, excerpts: Vec<Arc<DeadLetter>>) {
    fn add<T>(recent: &mut VecDeque<T>, more: impl IntoIterator<Item = T>) {
        recent.extend(more);
        recent.drain(..recent.len().saturating_sub(RECENT));
    }
    let Some(status) = current() else { return };
    let history = &mut status.0.lock().history;
    history.checkpoint_count += 1;
    history.checkpoint_time += checkpoint.duration;
    add(&mut history.checkpoints, [checkpoint]);
    add(&mut history.dead_letters, excerpts);
}

pub(crate) fn loaded(table: &str, rows: usize) {
    if let Some(status) = current() {
        status.0.lock().history.tables.insert(table.to_owned(), (rows, Utc::now()));
    }
}
