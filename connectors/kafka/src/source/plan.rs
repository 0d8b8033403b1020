//! The source's options, settled.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tailrace_core::framing::Reader;
use tailrace_core::{Error, Result};

use super::partitions::name;
use super::selection::{Extent, Selection};
use crate::cluster::Cluster;
use crate::fetcher;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Start {
    /// At the oldest message.
    #[default]
    Earliest,
    /// After the newest.
    Latest,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum OnGap {
    /// End the run with an error.
    #[default]
    Stop,
    /// Warn, count the offsets, and go on at the oldest message.
    Skip,
}

pub(super) struct Plan {
    pub cluster: Cluster,
    pub selection: Selection,
    pub group: Option<String>,
    pub start: Start,
    pub ends: bool,
    pub on_gap: OnGap,
    pub refresh: Duration,
    pub reader: Reader,
    /// Whether a tombstone's key is read into columns.
    pub has_key: bool,
    /// Where each partition ended when the source first looked for its columns, which may have had to wait.
    pub first_ends: OnceLock<HashMap<String, i64>>,
}

impl Plan {
    /// Where `start: latest` begins a partition. What came while the source waited for its columns is read.
    pub fn latest(&self, extent: &Extent) -> i64 {
        let first = |ends: &HashMap<String, i64>| ends.get(&name(&extent.topic, extent.number)).copied().unwrap_or(0);
        self.first_ends.get().map_or(extent.high, first).max(extent.low).min(extent.high)
    }

    /// Asking for the offsets needs no group, and leaves none behind. It blocks.
    pub fn probe(&self) -> Result<()> {
        let mut config = fetcher::config(&self.cluster, "");
        config.remove("group.id");
        match self.selection.survey(&self.cluster.client(&config)?)?.is_empty() && self.ends {
            true => Err(Error::fatal("no topic matches `topic`")),
            false => Ok(()),
        }
    }
}
