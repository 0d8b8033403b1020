//! What came of a test.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use serde_json::Value;
use tailrace_core::PlanError;
use tailrace_core::format::Format;
use tailrace_engine::DeadLetter;

use super::Collector;
use crate::{PipelineError, Record, Report};

/// What came of a [`Test`](super::Test).
#[non_exhaustive]
pub struct Outcome {
    /// The records that failed, in the order of their commits.
    pub dead_letters: Vec<DeadLetter>,
    /// Each operator's counts.
    pub report: Report,
    /// How long the run took by the test's clock.
    pub elapsed: Duration,
    pub(super) sinks: BTreeMap<String, Collector>,
    /// Those of each source, table and sink.
    pub(super) columns: BTreeMap<String, SchemaRef>,
    pub(super) json: Arc<dyn Format>,
}

impl Outcome {
    /// What a sink was given, each row as a `T`. Of an updating input that is the final result.
    pub fn rows<T: Record>(&self, sink: &str) -> Result<Vec<T>, PipelineError> {
        self.sink(sink)?.rows()
    }

    /// What a sink was given, as the JSON format writes it.
    pub fn json(&self, sink: &str) -> Result<Vec<Value>, PipelineError> {
        self.sink(sink)?.json()
    }

    fn sink(&self, name: &str) -> Result<&Collector, PipelineError> {
        self.sinks.get(name).ok_or_else(|| {
            let error = PlanError::new(format_args!("the test collected no sink `{name}`"));
            PipelineError::Mistake(error.suggest(name, self.sinks.keys()).to_string())
        })
    }
}
