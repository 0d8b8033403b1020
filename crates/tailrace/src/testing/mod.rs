//! Tests of pipelines that touch no service, write no file and take no time.
//!
//! A [`Test`] plans a pipeline as it is written, so its options and queries are really checked. It then plays a
//! [`Feed`] in the place of each source and has a [`Collector`] in that of each sink, and runs the real engine on one
//! thread and a virtual clock.
//!
//! ```
//! use tailrace::testing::{Feed, Test};
//! use tailrace::{Files, Pipeline};
//!
//! let pipeline = Pipeline::new("doubles").source::<i64>(Files::json("in/")).map(|n| n * 2).sink(Files::json("out/"));
//!
//! let outcome = Test::of(&pipeline).given("source", Feed::rows(1..=3)).fail("map", 2).run()?;
//! assert_eq!(outcome.rows::<i64>("sink")?, [2, 4, 6]);
//! assert_eq!(outcome.elapsed.as_millis(), 100 + 200);
//! # Ok::<(), tailrace::PipelineError>(())
//! ```

mod case;
mod collector;
mod difference;
mod faults;
mod feed;
mod outcome;
mod stage;
mod store;
mod swap;
mod tables;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use serde_json::Value;
use tailrace_core::Error;
pub use tailrace_core::Kind;

use crate::builder::block_on;
use crate::file::Overrides;
pub(crate) use crate::plan::case::Case;
use crate::{Configure, Pipeline, PipelineError, Registry};
pub(crate) use case::check_cases;
pub use collector::Collector;
use faults::Fault;
pub use feed::Feed;
pub use outcome::Outcome;
use swap::{Swap, Target};

/// One run of a pipeline, with some of its operators replaced.
///
/// Each source and table must be [given](Self::given) records, [swapped](Self::swap) or [kept](Self::keep), so that no test reads
/// a service by mistake. Each sink is collected unless it is swapped or kept.
#[derive(Clone)]
#[must_use]
pub struct Test {
    subject: Subject,
    overrides: Overrides,
    given: BTreeMap<String, Feed>,
    kept: Vec<String>,
    swaps: Vec<Swap>,
    faults: Vec<Fault>,
    workers: usize,
    stop_after: Option<Duration>,
    real_time: bool,
    /// The processing time at which it starts, if not the machine's.
    starts_at: Option<DateTime<Utc>>,
    /// Whether a source with no declared columns has those of its files, as in a run, where it can read them.
    samples_files: bool,
}

#[derive(Clone)]
enum Subject {
    Built(Pipeline),
    File(PathBuf, Registry),
}

impl Test {
    /// A test of a pipeline that is written in Rust.
    pub fn of(pipeline: &Pipeline) -> Self {
        Self::new(Subject::Built(pipeline.clone()))
    }

    /// A test of a pipeline file, with the operators of `registry`.
    pub fn of_file(path: impl AsRef<Path>, registry: Registry) -> Self {
        Self::new(Subject::File(path.as_ref().to_owned(), registry))
    }

    /// What each of the tests in a pipeline file starts from.
    pub(crate) fn of_cases(path: &Path, overrides: Overrides, registry: Registry) -> Self {
        Self { overrides, samples_files: true, ..Self::of_file(path, registry) }
    }

    fn new(subject: Subject) -> Self {
        let (overrides, given, kept, swaps, faults) = Default::default();
        let (stop_after, real_time, starts_at, samples_files) = Default::default();
        Self {
            subject,
            overrides,
            given,
            kept,
            swaps,
            faults,
            workers: 1,
            stop_after,
            real_time,
            starts_at,
            samples_files,
        }
    }

    /// Gives a pipeline file's `${NAME}` a value.
    pub fn set(mut self, name: &str, value: &str) -> Self {
        self.overrides.variables.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Plays `feed` in the place of a source or a table, with its columns and format. In the place of a processor
    /// with an updating output, it gives that output. A source with `tables` is given each as `SOURCE.TABLE`, whose
    /// first column is then its key.
    pub fn given(mut self, source: &str, feed: Feed) -> Self {
        self.given.insert(source.to_owned(), feed);
        self
    }

    /// Really runs a source, a table or a sink.
    pub fn keep(mut self, operator: &str) -> Self {
        self.kept.push(operator.to_owned());
        self
    }

    /// Runs another operator in the place of this one. `with` sees the options that this one was given. Those that all
    /// of its kind share, such as `input`, `schema` and `on_error`, carry over.
    pub fn swap<C: Configure>(self, operator: &str, with: impl Fn(&Value) -> C + Send + Sync + 'static) -> Self {
        self.with_swap(Target::Name(operator.to_owned()), with)
    }

    /// As [`swap`](Self::swap), for every operator of a kind and `type`.
    pub fn swap_type<C: Configure>(
        self,
        kind: Kind,
        name: &str,
        with: impl Fn(&Value) -> C + Send + Sync + 'static,
    ) -> Self {
        self.with_swap(Target::Type(kind, name.to_owned()), with)
    }

    fn with_swap<C: Configure>(mut self, target: Target, with: impl Fn(&Value) -> C + Send + Sync + 'static) -> Self {
        self.swaps.push(Swap { target, with: Arc::new(move |options| with(options).into_spec()) });
        self
    }

    /// Fails an operator's first tries. In a processor or a sink each costs its record a try; a source is unavailable.
    ///
    /// Sources then give one record at a time, so a try is of what was made from one record.
    pub fn fail(self, operator: &str, tries: usize) -> Self {
        self.with_fault(operator, false, tries, None)
    }

    /// As [`fail`](Self::fail), with an error of any kind.
    pub fn fail_with(self, operator: &str, tries: usize, error: Error) -> Self {
        self.with_fault(operator, false, tries, Some(error))
    }

    /// Makes a sink unavailable for its first tries at a commit.
    pub fn fail_commit(self, sink: &str, tries: usize) -> Self {
        self.with_fault(sink, true, tries, None)
    }

    fn with_fault(mut self, operator: &str, on_commit: bool, count: usize, error: Option<Error>) -> Self {
        self.faults.push(Fault { operator: operator.to_owned(), on_commit, count, error });
        self
    }

    /// How many copies of the pipeline share the work. The default is 1.
    pub fn workers(self, workers: usize) -> Self {
        Self { workers, ..self }
    }

    /// Stops the run after this long, as a signal would. Virtual time passes only while every operator waits, so a
    /// source that is never idle needs a `max_rate`.
    pub fn stop_after(self, time: Duration) -> Self {
        Self { stop_after: Some(time), ..self }
    }

    /// Uses the real clock. An operator that waits for a socket or a child needs it, or its timeouts pass at once.
    pub fn real_time(self) -> Self {
        Self { real_time: true, ..self }
    }

    /// Runs it from an empty state, until its input ends.
    pub fn run(&self) -> Result<Outcome, PipelineError> {
        block_on(tokio::runtime::Builder::new_current_thread().start_paused(!self.real_time), || self.perform())
    }
}
