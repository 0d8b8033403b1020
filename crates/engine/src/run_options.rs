//! What a run is given besides its pipeline, and how it ends.

use std::collections::BTreeMap;
use std::fmt;
use std::io::Write;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use chrono::{DateTime, Utc};
use tailrace_core::Error;
use tokio_util::sync::CancellationToken;

use crate::Store;
use crate::dead_letter::Chooser;
use crate::keyed_state::Budget;
use crate::replay::PipelineDigest;

/// What a run is given besides its pipeline.
#[derive(Clone)]
pub struct RunOptions {
    /// How many copies of the pipeline share the work.
    pub workers: usize,
    /// Where state is kept. With none, dead letters are printed.
    pub store: Option<Arc<dyn Store>>,
    /// Prints a dead letter's line. The default writes it to standard error.
    pub print: Print,
    /// Drops all state but the dead letters.
    pub fresh: bool,
    /// Drops the state of these operators.
    pub reset: Vec<String>,
    /// Cancel it to have the run commit what it has read, and end.
    pub stop: CancellationToken,
    /// Whether each worker has a thread. If not, everything runs on the caller's runtime, whose clock may be virtual.
    pub threads: bool,
    /// Whether sources begin with small chunks on one worker, to learn how long a record takes. Tests do without, so
    /// that their chunks are the same in every run.
    pub probes: bool,
    /// The processing time at its start, from which only the runtime's clock moves it. The default is the machine's.
    pub starts_at: Option<DateTime<Utc>>,
    /// Makes it a replay, which opens no source and goes through the dead letters.
    pub replay: Option<Chooser>,
    /// Has a replay deliver dead letters that may overwrite a newer row, or that may have been read again.
    pub force: bool,
    /// That of its pipeline file. With one, it answers the [requests](crate::ReplayRequest) of other processes.
    pub digest: Option<PipelineDigest>,
    /// Whether the caller plans and runs it again when it has [outgrown](Ending::Outgrown) its columns.
    pub plans_again: bool,
    /// It is such a run, so its pipeline is the last run's and only the columns differ.
    pub is_planned_again: bool,
    /// Makes it one shard of a cluster.
    pub share: Option<Share>,
}

impl Default for RunOptions {
    fn default() -> Self {
        Self {
            workers: std::thread::available_parallelism().map_or(1, usize::from),
            store: None,
            // With standard error closed, there is nobody left to tell.
            print: Arc::new(|line| drop(std::io::stderr().write_all(line))),
            fresh: false,
            reset: Vec::new(),
            stop: CancellationToken::new(),
            threads: true,
            probes: true,
            starts_at: None,
            replay: None,
            force: false,
            digest: None,
            plans_again: false,
            is_planned_again: false,
            share: None,
        }
    }
}

/// Why a run that went well is over.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Every source ended.
    InputEnded,
    /// It was asked to stop.
    Stopped,
    /// These sources need these columns to go on. All that was read before is committed.
    Outgrown(BTreeMap<String, SchemaRef>),
}

/// Why a run did not go well.
#[derive(Clone, Debug)]
pub enum RunError {
    /// The state does not fit the pipeline or the options. Nothing was read or written.
    Unfit(String),
    /// It failed while running. The next run resumes from the last commit.
    Failed(Error),
}

impl From<Error> for RunError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl fmt::Display for RunError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unfit(message) => f.write_str(message),
            Self::Failed(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for RunError {}

/// A run's place in a cluster. A lone process is the first of one shard.
#[derive(Clone)]
pub struct Share {
    /// Its shard, and how many there are.
    pub(crate) shard: (usize, usize),
    /// That of all shards of the process.
    pub(crate) budget: Arc<Budget>,
}

/// See [`RunOptions::print`].
pub(crate) type Print = Arc<dyn Fn(&[u8]) + Send + Sync>;
