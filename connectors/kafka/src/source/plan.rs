//! The source's options, settled.

use std::collections::{BTreeSet, HashMap};
use std::sync::OnceLock;
use std::time::Duration;

use rdkafka::Offset;
use rdkafka::consumer::BaseConsumer;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tailrace_core::framing::Reader;
use tailrace_core::{Error, Positions, Result};

use super::bound::{Bound, eager_consumer};
use super::partitions::name;
use super::selection::{Extent, Selection, offsets};
use crate::cluster::Cluster;
use crate::fetcher;
use crate::watch::Watch;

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
    pub start: Bound,
    pub until: Option<Bound>,
    pub on_gap: OnGap,
    pub refresh: Duration,
    pub reader: Reader,
    /// Whether a tombstone's key is read into columns.
    pub has_key: bool,
    /// Where each partition ended when the source first looked for its columns, which may have had to wait.
    pub first_ends: OnceLock<HashMap<String, i64>>,
}

impl Plan {
    pub fn ends(&self) -> bool {
        self.until.is_some()
    }

    /// The selected partitions at the start of a run that has these `positions`, with their bounds. It blocks.
    pub fn first_survey(&self, consumer: &BaseConsumer<Watch>, positions: &Positions) -> Result<Vec<Extent>> {
        let mut extents = self.selection.survey(consumer)?;
        if positions.is_empty() {
            self.start.check_partitions("start", &extents)?;
        }
        if let Some(until) = &self.until {
            until.check_partitions("until", &extents)?;
            let found = until.resolve("until", &self.cluster, &Vec::from_iter(&extents))?;
            extents.iter_mut().zip(found).for_each(|(extent, offset)| extent.until = Some(offset));
        }
        // A partition or a matching topic that has appeared since the source began is read whole.
        let known: BTreeSet<_> = positions.keys().filter_map(|key| Some(key.rsplit_once('/')?.0)).collect();
        let is_new = |topic: &str| positions.is_empty() || !known.contains(topic) && self.selection.names(topic);
        let mut new = Vec::from_iter(extents.iter_mut().filter(|extent| is_new(&extent.topic)));
        let starts = match &self.start {
            Bound::Latest => new.iter().map(|extent| self.latest(extent)).collect(),
            start => start.resolve("start", &self.cluster, &Vec::from_iter(new.iter().map(|extent| &**extent)))?,
        };
        for (extent, start) in new.iter_mut().zip(starts) {
            extent.start = Some(start);
            if start > extent.high {
                extent.high = self.await_start(consumer, extent, start)?;
            } else if matches!(self.start, Bound::Time(_)) && start == extent.low && start > 0 {
                let name = name(&extent.topic, extent.number);
                tracing::warn!("`{name}` has no message from before `start`, so retention may have deleted later ones");
            }
        }
        Ok(extents)
    }

    /// The partition's new end, if that has reached a `start` which was past it.
    fn await_start(&self, consumer: &BaseConsumer<Watch>, extent: &Extent, start: i64) -> Result<i64> {
        let (partition, name) = ([(extent.topic.clone(), extent.number)], name(&extent.topic, extent.number));
        let end = |consumer: &BaseConsumer<Watch>| offsets(consumer, &partition, Offset::End).map(|ends| ends[0]);
        match end(consumer)? {
            high if high >= start => Ok(high),
            _ => Err(match end(&eager_consumer(&self.cluster, None)?)? {
                high if high >= start => {
                    Error::unavailable(format_args!("`{name}` has an open transaction at `start`"))
                }
                high => Error::fatal(format_args!("`start` is offset {start} of `{name}`, which ends at {high}")),
            }),
        }
    }

    /// Where `start: latest` begins a partition. What came while the source waited for its columns is read.
    fn latest(&self, extent: &Extent) -> i64 {
        let first = |ends: &HashMap<String, i64>| ends.get(&name(&extent.topic, extent.number)).copied().unwrap_or(0);
        self.first_ends.get().map_or(extent.high, first).max(extent.low).min(extent.high)
    }

    /// Asking for the offsets needs no group, and leaves none behind. It blocks.
    pub fn probe(&self, positions: Option<&Positions>) -> Result<Vec<Extent>> {
        let mut config = fetcher::config(&self.cluster, "");
        let consumer = self.cluster.client(config.remove("group.id"))?;
        let extents = match positions {
            Some(positions) => self.first_survey(&consumer, positions)?,
            None => self.selection.survey(&consumer)?,
        };
        if extents.is_empty() && self.ends() { Err(Error::fatal("no topic matches `topic`")) } else { Ok(extents) }
    }
}
