//! How far each partition has been read, and what the engine has yet to hear of that.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rdkafka::{Offset, TopicPartitionList};
use tailrace_core::{Chunk, Context, Error, Positions, Result, SplitState};

use super::plan::{OnGap, Plan};
use super::selection::Extent;

/// The positions hold this, and under each `TOPIC/PARTITION` the next offset to read.
const VERSION: (&str, u64) = ("version", 1);
/// With this after its name, a partition's further position is the id of the topic that its offset belongs to.
const TOPIC_ID: &str = " of";

pub(super) struct Partition {
    /// Its name as a split and as a position.
    pub name: Arc<str>,
    pub topic: String,
    topic_id: Option<String>,
    pub number: i32,
    /// All before this offset has been given.
    pub next: i64,
    /// Where the partition ends by the latest news, or where this run does.
    pub high: i64,
    pub is_paused: bool,
    /// The run reads no further than `high`.
    is_bounded: bool,
    /// Its topic has been deleted.
    is_gone: bool,
    told: Option<(i64, SplitState)>,
}

#[derive(Default)]
pub(super) struct Partitions {
    by_name: BTreeMap<Arc<str>, Partition>,
    has_begun: bool,
    /// Topics that it has met and has no partition of. Each has the position `TOPIC/`, so that it is not new later.
    passed: BTreeSet<String>,
    /// Its part of the metric, which the shards of a process add up.
    measured_lag: u64,
}

/// Whether a partition is this instance's. A shard keeps its positions, so this must never change.
pub(super) fn is_own(topic: &str, number: i32, cx: &Context) -> bool {
    (first_reader(topic) + number as usize) % cx.workers == cx.worker
}

/// Modulo the number of instances, the one that has a topic's first partition.
pub(crate) fn first_reader(topic: &str) -> usize {
    topic.bytes().map(usize::from).sum()
}

pub(super) fn name(topic: &str, number: i32) -> String {
    format!("{topic}/{number}")
}

impl Partition {
    pub fn state(&self) -> SplitState {
        match self.next < self.high {
            _ if self.is_gone => SplitState::Ended,
            true => SplitState::Behind,
            false if self.is_bounded => SplitState::Ended,
            false => SplitState::CaughtUp,
        }
    }

    /// The first offset that this run does not read.
    pub fn bound(&self) -> i64 {
        if self.is_bounded { self.high } else { i64::MAX }
    }

    /// Notes that nothing before `offset` is left to give.
    pub fn reach(&mut self, offset: i64) {
        self.next = self.next.max(offset.min(self.bound()));
    }

    pub fn hear_high(&mut self, high: Option<i64>) {
        self.high = high.filter(|_| !self.is_bounded).unwrap_or(self.high);
    }

    pub fn has_news(&self) -> bool {
        self.told != Some((self.next, self.state()))
    }

    pub fn tell(&mut self, chunk: Chunk) -> Chunk {
        let chunk = match (self.told.replace((self.next, self.state())), &self.topic_id) {
            (None, Some(id)) => chunk.position(format!("{}{TOPIC_ID}", self.name), &**id),
            _ => chunk,
        };
        chunk.position(&*self.name, self.next).split_is(self.name.clone(), self.state())
    }

    /// Holds the position against what the partition has. Says whether there was a gap.
    fn check(&mut self, extent: &Extent, on_gap: OnGap, cx: &Context) -> Result<bool> {
        let is_another = self.topic_id.as_ref().zip(extent.topic_id.as_ref()).is_some_and(|(was, is)| was != is);
        if extent.topic_id.is_some() && extent.topic_id != self.topic_id {
            (self.topic_id, self.told) = (extent.topic_id.clone(), None);
        }
        let (Self { topic, number, next, .. }, Extent { low, high, .. }) = (&*self, extent);
        let gap = match next {
            next if is_another => format!("it was read up to offset {next}, but the topic has been made anew"),
            next if next < low => format!("offsets {next} to {} were deleted before they were read", low - 1),
            next if next > high => {
                format!("it ends at offset {high}, but was read up to {next}, so it was truncated or made anew")
            }
            _ => return Ok(false),
        };
        let gap = format!("partition {number} of `{topic}`: {gap}");
        if on_gap == OnGap::Stop {
            return Err(Error::fatal(format_args!("{gap}. To go on at offset {low}, set `on_gap: skip`")));
        }
        tracing::warn!("{}: {gap}; going on at offset {low}", cx.operator);
        cx.metrics.named("lost_offsets").add(if is_another { 0 } else { (low - next).max(0) as usize });
        self.next = *low;
        Ok(true)
    }
}

impl Partitions {
    /// Whether it has been told of the partitions in this run.
    pub fn has_begun(&self) -> bool {
        self.has_begun
    }

    /// Takes in what the brokers hold now. Says whether that left a gap.
    pub fn adopt(&mut self, extents: &[Extent], plan: &Plan, cx: &Context) -> Result<bool> {
        if cx.positions.get(VERSION.0).is_some_and(|version| *version != VERSION.1) {
            return Err(Error::fatal("its positions were written by a newer release"));
        }
        let (mut has_gap, was_there) = (false, self.by_name.values().filter(|partition| !partition.is_gone));
        let mut gone: BTreeSet<_> = was_there.map(|partition| partition.name.clone()).collect();
        self.passed.extend(extents.iter().map(|extent| extent.topic.clone()));
        for extent in extents.iter().filter(|extent| is_own(&extent.topic, extent.number, cx)) {
            self.passed.remove(&extent.topic);
            let name: Arc<str> = name(&extent.topic, extent.number).into();
            gone.remove(&name);
            if self.has_begun && plan.ends() && !self.by_name.contains_key(&name) {
                continue;
            }
            let stored = cx.positions.get(&name).and_then(|next| next.as_i64());
            let partition = self.by_name.entry(name.clone()).or_insert_with(|| Partition {
                topic_id: cx.positions.get(&format!("{name}{TOPIC_ID}")).and_then(|id| Some(id.as_str()?.to_owned())),
                name,
                topic: extent.topic.clone(),
                number: extent.number,
                next: stored.or(extent.start).unwrap_or(extent.low),
                high: extent.until.unwrap_or(extent.high),
                is_paused: false,
                is_bounded: plan.ends(),
                is_gone: false,
                told: None,
            });
            (partition.is_paused, partition.is_gone) = (false, false);
            partition.hear_high(Some(extent.high));
            has_gap |= partition.check(extent, plan.on_gap, cx)?;
        }
        for partition in self.by_name.values_mut().filter(|partition| gone.contains(&partition.name)) {
            tracing::warn!("{}: {} was deleted, {} offsets from its end", cx.operator, partition.name, lag(partition));
            partition.is_gone = true;
        }
        self.has_begun = true;
        Ok(has_gap)
    }

    pub fn get(&mut self, topic: &str, number: i32) -> Option<&mut Partition> {
        self.by_name.get_mut(&*name(topic, number))
    }

    /// Those that the brokers have.
    pub fn iter(&self) -> impl Iterator<Item = &Partition> {
        self.by_name.values().filter(|partition| !partition.is_gone)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Partition> {
        self.by_name.values_mut().filter(|partition| !partition.is_gone)
    }

    /// The offsets that are left to read.
    pub fn lag(&self) -> u64 {
        self.iter().map(lag).sum()
    }

    /// Makes `lag` its part of the operator's.
    pub fn measure(&mut self, lag: u64, cx: &Context) {
        let before = std::mem::replace(&mut self.measured_lag, lag);
        cx.metrics.lag("offsets").add(lag.wrapping_sub(before) as usize);
    }

    /// A chunk of all that has changed since the engine was last told, if there is any or it is `wanted` anyway.
    pub fn news(&mut self, wanted: bool) -> Option<Chunk> {
        let mut changed = self.by_name.values_mut().filter(|partition| partition.has_news()).peekable();
        let chunk = (wanted || changed.peek().is_some()).then(|| Chunk::empty("").position(VERSION.0, VERSION.1))?;
        let chunk = self.passed.iter().fold(chunk, |chunk, topic| chunk.position(format!("{topic}/"), 0));
        Some(changed.fold(chunk, |chunk, partition| partition.tell(chunk)))
    }

    /// The offsets of these partitions in `positions`, as a group stores them.
    pub fn offsets(&self, positions: &Positions) -> TopicPartitionList {
        let mut offsets = TopicPartitionList::new();
        for partition in self.iter() {
            if let Some(next) = positions.get(&partition.name).and_then(|next| next.as_i64()) {
                // Only a negative offset fails, and then the partition is left out of the commit.
                drop(offsets.add_partition(&partition.topic, partition.number).set_offset(Offset::Offset(next)));
            }
        }
        offsets
    }
}

fn lag(partition: &Partition) -> u64 {
    (partition.high - partition.next).max(0) as u64
}
