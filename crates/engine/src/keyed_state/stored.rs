//! What a manifest holds of a stateful node.

use serde::{Deserialize, Serialize};
use tailrace_core::host::PlannedProcessor;
use tailrace_core::{StateTable, Time};

use super::file::part_names;
use super::order::KeyGroups;

/// How far a stateful node's time has come.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TimeProgress {
    /// Its last watermark before the end of its input.
    pub watermark: i64,
    pub flushed: i64,
    /// The processing time of its last change.
    pub now: i64,
}

impl Default for TimeProgress {
    fn default() -> Self {
        Self { watermark: i64::MIN, flushed: i64::MIN, now: 0 }
    }
}

impl TimeProgress {
    /// That of a node whose stages have come this far.
    pub fn latest(self, other: Self) -> Self {
        let (watermark, flushed) = (self.watermark.max(other.watermark), self.flushed.max(other.flushed));
        Self { watermark, flushed, now: self.now.max(other.now) }
    }

    pub fn time(self) -> Time {
        let mut time = Time::default();
        (time.watermark, time.flushed, time.now) = (self.watermark, self.flushed, self.now);
        time
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StoredKeyed {
    /// Version 1 did not store it.
    #[serde(default = "first_version")]
    pub version: u32,
    /// One for each stateful stage.
    pub fingerprints: Vec<String>,
    pub progress: TimeProgress,
    /// One for each stateful stage, from version 2 on.
    #[serde(default)]
    pub stages: Vec<StoredStage>,
    /// In version 1, each stateful stage's state files of Arrow rows, in the order in which they were saved.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub logs: Vec<Vec<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StoredStage {
    /// The [layouts](tailrace_core::row::layout) of the rows in its entries.
    pub layouts: Vec<String>,
    pub next_id: u64,
    /// Those of one table and key group have the oldest first.
    pub runs: Vec<StoredRun>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredRun {
    #[serde(with = "StoredTable")]
    pub table: StateTable,
    pub name: String,
    pub size_bytes: u64,
    pub written_groups: KeyGroups,
    pub groups: KeyGroups,
    pub times: (i64, i64),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "StateTable", rename_all = "snake_case")]
enum StoredTable {
    ByKey(u8),
    ByTime(u8),
}

fn first_version() -> u32 {
    1
}

impl StoredStage {
    /// The objects that hold its runs.
    pub fn objects<'a>(&'a self, operator: &'a str) -> impl Iterator<Item = String> {
        self.runs.iter().flat_map(move |run| part_names(operator, &run.name, run.size_bytes))
    }
}

impl StoredKeyed {
    pub const VERSION: u32 = 2;

    /// Whether its rows must pass through their stage's [migration](tailrace_core::Migration).
    pub fn is_outdated(&self) -> bool {
        self.version < Self::VERSION
    }

    /// Whether it may hold any row.
    pub fn has_rows(&self) -> bool {
        self.stages.iter().any(|stage| !stage.runs.is_empty()) || self.logs.iter().any(|log| !log.is_empty())
    }

    /// Whether it is the state of the stages that `plan` has.
    pub fn is_for(&self, plan: &PlannedProcessor) -> bool {
        let planned = plan.fingerprints().into_iter().zip(plan.stateful_stages());
        planned.len() == self.fingerprints.len()
            && planned.zip(&self.fingerprints).all(|((planned, stage), stored)| {
                let is_migrated = || stage.migration.as_ref().is_some_and(|migration| migration.accepts(stored));
                planned == *stored || (self.is_outdated() && is_migrated())
            })
    }

    /// The first layout of stored rows that `plan` would misread, and the one that it has in its place.
    pub fn misfit(&self, plan: &PlannedProcessor) -> Option<(String, String)> {
        let mut stages = self.stages.iter().zip(plan.stateful_stages());
        let (stored, planned) =
            stages.find(|(stored, plan)| !stored.runs.is_empty() && stored.layouts != plan.layouts)?;
        Some((stored.layouts.join("; "), planned.layouts.join("; ")))
    }

    /// The objects that hold its runs.
    pub fn objects<'a>(&'a self, operator: &'a str) -> impl Iterator<Item = String> {
        self.stages.iter().flat_map(move |stage| stage.objects(operator))
    }
}
