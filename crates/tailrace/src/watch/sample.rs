//! The counts at each of the last seconds, and the rates between two of them.

use std::collections::VecDeque;
use std::ops::{Add, Sub};
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use tailrace_engine::{Graph, Node};

use super::lag::Lag;
use super::totals::Totals;

pub(super) const PERIOD: Duration = Duration::from_secs(1);
/// How many periods the charts show, and how many a current rate is taken over.
const SHOWN: usize = 120;
const RECENT: usize = 5;

/// How far a split must trail the newest event, and for how long, to count as holding the watermark back.
const TRAILING: Duration = Duration::from_secs(30);
const HOLDING: Duration = Duration::from_secs(3);

/// Operators are in the order of [`Graph::operators`].
pub(super) struct Samples {
    /// The oldest first, and never none.
    taken: VecDeque<Sample>,
    /// What the earlier plans of the run add to each operator's totals.
    carried: Vec<Totals>,
    /// Since when a split has held each operator's watermark back.
    held_since: Vec<Option<DateTime<Utc>>>,
}

#[derive(Clone)]
pub(super) struct Sample {
    at: Instant,
    operators: Vec<Totals>,
    pub lag: Vec<Lag>,
    /// How far the lowest watermark is behind the clock.
    pub event_lag_seconds: Option<f64>,
}

/// The time from one sample to a later one, or to itself.
#[derive(Clone, Copy)]
pub(super) struct Period<'a> {
    from: &'a Sample,
    pub to: &'a Sample,
}

impl Samples {
    pub fn new(graph: &Graph) -> Self {
        let count = graph.operators().count();
        let (carried, held_since) = (vec![Totals::default(); count], vec![None; count]);
        let mut samples = Self { taken: VecDeque::new(), carried, held_since };
        samples.take(graph);
        samples
    }

    /// These samples of `earlier`, for the plan that follows it.
    pub fn continued(&self, earlier: &Graph, graph: &Graph) -> Self {
        let position = |node: &Node| earlier.operators().position(|it| it.name == node.name);
        let indexes = Vec::from_iter(graph.operators().map(position));
        let reordered = |totals: &[Totals]| {
            Vec::from_iter(indexes.iter().map(|index| index.map(|index| totals[index].clone()).unwrap_or_default()))
        };
        let taken = self.taken.iter().map(|it| Sample { operators: reordered(&it.operators), ..it.clone() });
        let last = reordered(&self.now(earlier));
        let carried = graph.operators().zip(last).map(|(node, last)| last.combined(&Totals::of(node, graph), Sub::sub));
        let held_since = indexes.iter().map(|index| self.held_since[(*index)?]).collect();
        Self { taken: taken.collect(), carried: carried.collect(), held_since }
    }

    /// Each operator's totals for the whole run.
    pub fn now(&self, graph: &Graph) -> Vec<Totals> {
        let operators = graph.operators().zip(&self.carried);
        operators.map(|(node, carried)| Totals::of(node, graph).combined(carried, Add::add)).collect()
    }

    pub fn take(&mut self, graph: &Graph) {
        for (node, since) in graph.operators().zip(&mut self.held_since) {
            let is_held = node.gauges.splits.lock().trailing >= Some(TRAILING);
            *since = is_held.then(|| since.unwrap_or_else(Utc::now));
        }
        let operators = self.now(graph);
        let live = graph.nodes.iter().filter(|node| !node.gauges.has_ended.load(std::sync::atomic::Ordering::Relaxed));
        let lowest = live.filter(|node| node.event_time.is_some()).filter_map(|node| node.gauges.watermark()).min();
        let behind = |watermark| Utc::now().timestamp_micros().saturating_sub(watermark) as f64 / 1e6;
        self.taken.push_back(Sample {
            at: Instant::now(),
            operators,
            lag: Lag::totals(graph),
            event_lag_seconds: lowest.map(behind),
        });
        self.taken.drain(..self.taken.len().saturating_sub(SHOWN + 1));
    }

    pub fn recent(&self) -> Period<'_> {
        let last = self.taken.len() - 1;
        Period { from: &self.taken[last.saturating_sub(RECENT)], to: &self.taken[last] }
    }

    /// The present rate of one of an operator's totals.
    ///
    /// Totals rise when a batch ends. Behind a slow step that may be rarer than the recent period is long, so the rate
    /// is then taken from one rise to the next, until the one after those is overdue.
    pub fn rate(&self, operator: usize, total: impl Fn(&Totals) -> f64) -> f64 {
        let recent = self.recent();
        let mut rises = self.all().rev().filter(|period| period.rate(operator, &total) > 0.0).map(|period| period.to);
        let Some(to) = rises.next() else { return 0.0 };
        let from = rises.next().unwrap_or(&self.taken[0]);
        let (is_rare, is_overdue) = (from.at < recent.from.at, recent.to.at - to.at > 2 * (to.at - from.at));
        let period = if is_rare && !is_overdue && recent.is_at_work() { Period { from, to } } else { recent };
        period.rate(operator, total)
    }

    /// Since when a split has held an operator's watermark back, unless that has only just begun.
    pub fn held_since(&self, operator: usize) -> Option<DateTime<Utc>> {
        self.held_since[operator].filter(|since| *since + HOLDING <= Utc::now())
    }

    /// Each period, the oldest first.
    pub fn all(&self) -> impl DoubleEndedIterator<Item = Period<'_>> {
        self.taken.iter().zip(self.taken.iter().skip(1)).map(|(from, to)| Period { from, to })
    }
}

impl Period<'_> {
    /// By how much a second one of an operator's totals rose.
    pub fn rate(self, operator: usize, total: impl Fn(&Totals) -> f64) -> f64 {
        let seconds = (self.to.at - self.from.at).as_secs_f64();
        let rise = total(&self.to.operators[operator]) - total(&self.from.operators[operator]);
        if seconds > 0.0 { (rise / seconds).max(0.0) } else { 0.0 }
    }

    /// Whether some operator was in the middle of a batch for much of the time.
    pub fn is_at_work(self) -> bool {
        let share = |index| self.rate(index, |totals| totals.working + totals.writing);
        (0..self.to.operators.len()).map(share).sum::<f64>() >= MUCH
    }

    /// The share of the time for which the source that waited most had to wait for room.
    pub fn backpressure(self, graph: &Graph) -> f64 {
        graph.sources().map(|(index, ..)| self.rate(index, |totals| totals.held_back)).fold(0.0, f64::max).min(1.0)
    }
}

/// The share of its time from which a source counts as held back, and an operator as busy.
pub(super) const MUCH: f64 = 0.5;
