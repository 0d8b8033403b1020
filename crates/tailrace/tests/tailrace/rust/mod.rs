//! Pipelines that are written in Rust, and the test kit.

#[cfg(feature = "sql")]
mod functions;
mod keyed;
mod kit;
mod operators;
mod plugins;
mod records;
#[expect(dead_code, reason = "its `main` is the example's")]
#[path = "../../../../../examples/resent-numbers/main.rs"]
mod resent_numbers;
mod running_total;
mod steps;
mod updates;

use serde::{Deserialize, Serialize};
use tailrace::testing::{Collector, Feed, Outcome, Test};
use tailrace::{Configure, Pipeline, PipelineError, Record, Report, Spec, Stream};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Order {
    id: i64,
    total: f64,
}

fn order(id: i64) -> Order {
    Order { id, total: id as f64 * 10.0 }
}

/// A new pipeline's source `in`.
fn fed<T: Record>(feed: Feed) -> Stream<T> {
    Pipeline::new("test").source(feed.named("in"))
}

fn blackhole(name: &str) -> Spec {
    Spec::new("blackhole").named(name)
}

/// Runs a stream into the sink `out`.
fn outcome<T: Record>(stream: Stream<T>) -> Outcome {
    Test::of(&stream.sink(blackhole("out"))).run().unwrap()
}

fn errors(outcome: &Outcome) -> Vec<&str> {
    outcome.dead_letters.iter().map(|letter| letter.error.as_str()).collect()
}

#[track_caller]
fn mistake<T: Record>(stream: Stream<T>) -> String {
    match stream.sink(&Collector::default()).check() {
        Err(PipelineError::Mistake(message)) => message,
        other => panic!("expected a mistake, found {other:?}"),
    }
}

/// Really runs it. `Pipeline::run` would take the signals of all tests.
fn run(pipeline: &Pipeline) -> Result<Report, PipelineError> {
    let (runtime, pipeline) = (tokio::runtime::Runtime::new().unwrap(), pipeline.clone());
    runtime.block_on(runtime.spawn(async move { pipeline.run_until(std::future::pending()).await })).unwrap()
}
