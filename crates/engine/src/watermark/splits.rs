//! A watermark as the lowest of its active splits'.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tailrace_core::SplitState;

use super::WatermarkAdvance;
use super::alignment::Report;
use super::alignment::SplitId;
use super::idleness::{Idleness, LONGEST_GAP_MICROS};
use super::options::{EventTime, micros};
use super::stored::StoredWatermarks;
use crate::job::JobMetadata;
use crate::{Graph, SplitsSeen};

const NAMED_IDLE: usize = 32;

struct Split {
    /// Its highest time, capped at the clock.
    highest: i64,
    is_behind: bool,
    idle_micros: i64,
    /// It has had rows in this job.
    is_fed: bool,
}

pub struct Splits {
    node: usize,
    options: EventTime,
    /// Every source upstream.
    sources: Vec<Idleness>,
    /// Whether rows reach the node in their own chunk's job. If not, they are all one split.
    keeps_splits: bool,
    /// Sources that have given nothing yet, which hold the watermark back as a split does.
    unheard: BTreeMap<usize, Split>,
    active: BTreeMap<SplitId, Split>,
    /// Some of those that are no longer active, only to be shown.
    idle: BTreeSet<SplitId>,
    /// The name of each node, under which an unheard source is shown.
    names: Vec<String>,
    watermark: i64,
    highest: i64,
    /// The highest time that any split has reached, capped at the clock.
    leading: Option<i64>,
    now: Option<i64>,
    ended: bool,
}

impl Split {
    fn new(highest: i64, is_behind: bool) -> Self {
        Self { highest, is_behind, idle_micros: 0, is_fed: false }
    }

    /// Lets time pass, and says whether it is still active. With no gap, its source is unavailable.
    fn wait(&mut self, gap_micros: Option<i64>, idle_after_micros: i64) -> bool {
        let is_busy = std::mem::take(&mut self.is_fed) || self.is_behind;
        self.idle_micros = gap_micros.map_or(0, |gap| self.idle_micros + if is_busy { 0 } else { gap });
        self.idle_micros <= idle_after_micros
    }
}

impl Splits {
    pub fn new(graph: &Graph, node: usize, options: &EventTime, stored: Option<&StoredWatermarks>) -> Self {
        let upstream = graph.upstream(node);
        let keeps_splits = !upstream.iter().any(|node| graph.nodes[*node].detaches());
        let sources: Vec<_> = graph.sources().filter(|(index, ..)| upstream.contains(index)).collect();
        let unheard = sources.iter().filter(|_| keeps_splits);
        let unheard = unheard.map(|(index, _, source)| (*index, Split::new(i64::MIN, source.plan.ends))).collect();
        let mut active = BTreeMap::new();
        for index in upstream {
            let splits = stored.and_then(|stored| stored.splits.get(&graph.nodes[index].name)).into_iter().flatten();
            active.extend(splits.map(|(name, highest)| ((index, name.as_str().into()), Split::new(*highest, false))));
        }
        let (watermark, highest) = stored.map_or((i64::MIN, i64::MIN), |stored| (stored.watermark, stored.highest));
        let (options, sources) = (options.clone(), sources.iter().map(|(index, ..)| Idleness::new(*index)).collect());
        let (idle, now, ended) = Default::default();
        let names = graph.nodes.iter().map(|node| node.name.clone()).collect();
        let leading = stored.and_then(|stored| stored.leading);
        Self {
            node,
            options,
            sources,
            keeps_splits,
            unheard,
            active,
            idle,
            names,
            watermark,
            highest,
            leading,
            now,
            ended,
        }
    }

    /// Whether this source's splits are the generator's.
    pub fn follows(&self, source: usize) -> bool {
        self.keeps_splits && self.sources.iter().any(|own| own.source == source)
    }

    /// A source has given a chunk, and by that has named the splits that it is behind on.
    pub fn begin(&mut self, source: usize) {
        self.unheard.remove(&source);
    }

    fn trailing(&self, highest: i64) -> i64 {
        self.options.max_delay.map_or(i64::MIN, |delay| highest.saturating_sub(micros(delay)))
    }

    /// Takes in some times of a split, or of rows that belong to none. Gives, for each that is behind the split's
    /// watermark at its place, that watermark.
    pub fn observe(&mut self, split: Option<SplitId>, times: &[i64], now: i64) -> Option<Arc<[i64]>> {
        let id = split.unwrap_or_else(|| (self.node, "".into()));
        let split = self.active.entry(id).or_insert_with(|| Split::new(i64::MIN, false));
        let (mut running, mut marks) = (split.highest, None);
        let highest = times.iter().copied().max().unwrap_or(i64::MIN);
        if let Some(delay) = self.options.max_delay.map(micros) {
            for (row, time) in times.iter().enumerate() {
                let mark = running.saturating_sub(delay);
                if *time < mark {
                    marks.get_or_insert_with(|| vec![i64::MIN; times.len()])[row] = mark;
                }
                running = running.max(now.min(*time));
            }
        }
        (split.highest, split.idle_micros, split.is_fed) = (split.highest.max(highest.min(now)), 0, true);
        self.highest = self.highest.max(highest);
        marks.map(Arc::from)
    }

    /// Takes in times that move no watermark.
    pub fn reach(&mut self, times: &[i64]) {
        self.highest = times.iter().copied().fold(self.highest, i64::max);
    }

    pub fn hear(&mut self, id: SplitId, state: SplitState) {
        if state == SplitState::Ended {
            // The last split to end leaves its watermark behind.
            self.rise();
            self.active.remove(&id);
            self.idle.remove(&id);
        } else {
            self.active.entry(id).or_insert_with(|| Split::new(i64::MIN, false)).is_behind =
                state == SplitState::Behind;
        }
    }

    /// An active split's highest time.
    pub fn highest_of(&self, id: &SplitId) -> Option<i64> {
        self.active.get(id).map(|split| split.highest)
    }

    /// Raises the watermark to the lowest active split's, and says whether there is one.
    fn rise(&mut self) -> bool {
        let lowest = self.active.values().chain(self.unheard.values()).map(|split| split.highest).min();
        self.leading = self.leading.max(self.active.values().map(|split| split.highest).max());
        // An idle split holds nothing back, also if it was the last to go idle.
        let reached = lowest.or(self.leading.filter(|_| !self.idle.is_empty()));
        self.watermark = self.watermark.max(reached.map_or(i64::MIN, |reached| self.trailing(reached)));
        lowest.is_some()
    }

    /// Ends a job, which may have had a chunk of some source.
    pub fn settle(&mut self, metadata: &JobMetadata, chunk_of: Option<usize>) {
        self.rise();
        for idleness in &mut self.sources {
            idleness.hear(metadata, chunk_of == Some(idleness.source));
            if idleness.is_unavailable && self.keeps_splits {
                self.unheard.entry(idleness.source).or_insert_with(|| Split::new(i64::MIN, false));
            }
        }
        let elapsed =
            self.now.replace(metadata.now).map_or(0, |before| (metadata.now - before).min(LONGEST_GAP_MICROS));
        let gap = |node: usize| match self.sources.iter().find(|idleness| idleness.source == node) {
            Some(idleness) => (!idleness.is_unavailable).then_some(idleness.gap_micros),
            // Rows that belong to no split wait for all sources.
            None => self.sources.iter().all(|idleness| !idleness.is_unavailable).then_some(elapsed),
        };
        let idle_after = micros(self.options.idle_after);
        self.unheard.retain(|source, split| !metadata.ended[*source] && split.wait(gap(*source), idle_after));
        self.active.retain(|id, split| {
            let is_active = !metadata.ended[id.0] && split.wait(gap(id.0), idle_after);
            if !is_active && self.idle.len() < NAMED_IDLE {
                self.idle.insert(id.clone());
            }
            is_active
        });
        self.idle.retain(|id| !metadata.ended[id.0] && !self.active.contains_key(id));
        self.ended = self.sources.iter().all(|idleness| metadata.ended[idleness.source]);
        let is_idle = self.sources.iter().all(|idleness| idleness.is_idle(idle_after));
        if !self.rise() && self.options.advances_when_idle && is_idle && !self.ended {
            self.watermark = self.watermark.max(self.trailing(metadata.now));
        }
    }

    fn has_fired(&self) -> bool {
        self.ended && self.options.fires_at_end
    }

    /// The watermark, as the nodes downstream see it.
    pub fn level(&self) -> i64 {
        if self.has_fired() { i64::MAX } else { self.watermark }
    }

    pub fn advance(&self, before: i64) -> WatermarkAdvance {
        let (watermarks, is_idle) = (Some((before, self.level())), self.active.is_empty() && self.unheard.is_empty());
        let (unended, highest) = (self.watermark, self.highest);
        WatermarkAdvance { watermarks, unended, is_idle, highest, ..WatermarkAdvance::untimed(self.has_fired()) }
    }

    pub fn report(&self) -> Report {
        let behind = self.active.values().chain(self.unheard.values()).filter(|split| split.is_behind);
        let unheard = self.unheard.keys().map(|source| ((*source, "".into()), i64::MIN));
        Report {
            lowest_behind: behind.map(|split| self.trailing(split.highest).max(self.watermark)).min(),
            max_lead_micros: micros(self.options.max_lead),
            splits: self
                .active
                .iter()
                .map(|(id, split)| (id.clone(), self.trailing(split.highest)))
                .chain(unheard)
                .collect(),
        }
    }

    pub fn seen(&self) -> SplitsSeen {
        let name = |(_, name): &SplitId| (!name.is_empty()).then(|| name.to_string());
        let active = self.active.iter().map(|(id, split)| (&*id.1, split));
        let unheard = self.unheard.iter().map(|(source, split)| (self.names[*source].as_str(), split));
        let slowest = active.chain(unheard).min_by_key(|(_, split)| split.highest);
        let newest = self.highest.min(self.now.unwrap_or(i64::MAX));
        let holding = slowest.filter(|(_, split)| !split.is_behind && split.highest < self.trailing(newest));
        SplitsSeen {
            active: self.active.len() + self.unheard.len(),
            slowest: slowest.map(|(name, _)| name.to_owned()).filter(|name| !name.is_empty()),
            trailing: holding.map(|(_, split)| match split.highest {
                i64::MIN => Duration::MAX,
                highest => Duration::from_micros(newest.abs_diff(highest)),
            }),
            idle: self.idle.iter().filter_map(name).collect(),
        }
    }

    pub fn store(&self, graph: &Graph) -> StoredWatermarks {
        let mut splits = BTreeMap::<_, BTreeMap<_, _>>::new();
        for ((source, name), split) in self.active.iter().filter(|(_, split)| split.highest > i64::MIN) {
            splits.entry(graph.nodes[*source].name.clone()).or_default().insert(name.to_string(), split.highest);
        }
        let Self { watermark, highest, leading, .. } = *self;
        StoredWatermarks { column: self.options.column.clone(), watermark, highest, splits, leading }
    }
}
