//! A test in a pipeline file, as it is written.

use chrono::{DateTime, Utc};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

/// One test of the pipeline.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Case {
    /// What it shows.
    pub name: String,
    /// The records of each source, table or updating processor: rows, raw text to decode, `{$wait: 5s}`, or `{$delete: ROW}`.
    #[serde(default)]
    pub given: IndexMap<String, Vec<Value>>,
    /// All rows of each sink, in any order. Only the columns that a row names are compared. Of an updating input, they
    /// are the final result.
    #[serde(default)]
    pub expect: IndexMap<String, Vec<IndexMap<String, Value>>>,
    /// How many records become dead letters.
    #[serde(default)]
    pub dead_letters: usize,
    /// How many of each operator's first tries fail.
    #[serde(default)]
    pub fail: IndexMap<String, usize>,
    /// The time at which it starts, such as `2024-03-04T09:00:00Z`. The default is the coming midnight, UTC.
    #[schemars(with = "Option<String>")]
    pub now: Option<DateTime<Utc>>,
    /// Whether it runs on the real clock, as a processor that waits for a socket needs. With `exec` it always does.
    #[serde(default)]
    pub real_time: bool,
}
