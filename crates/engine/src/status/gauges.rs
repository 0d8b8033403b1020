//! The numbers that only the engine can keep of a node: where its time goes, and where its event time stands.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// One node's, for this run.
pub struct Gauges {
    /// The workers' time in it: decoding, processing or encoding.
    pub working: Stopwatch,
    /// The time in calls of a sink, over all of its instances.
    pub writing: Stopwatch,
    /// The time for which a source had records and the pipeline no room.
    pub held_back: Stopwatch,
    /// Whether a source has opened.
    pub has_opened: AtomicBool,
    /// Whether a source's input has ended.
    pub has_ended: AtomicBool,
    /// The rows of each of its further streams.
    pub further_out: Mutex<Vec<u64>>,
    /// The splits behind the watermark that it declares.
    pub splits: Mutex<SplitsSeen>,
    /// What waits in a sink's buffer.
    pub buffer: Mutex<BufferLevel>,
    watermark: AtomicI64,
}

/// How full a sink's buffer is. A sink that has one for each table or each shard has their sum.
#[derive(Clone, Copy, Default)]
pub struct BufferLevel {
    /// The rows that have yet to be delivered.
    pub rows: u64,
    /// What they take in state.
    pub size_bytes: u64,
    /// What they may take.
    pub limit_bytes: u64,
    /// How many of the buffers are full.
    pub full: u64,
}

impl BufferLevel {
    /// Changes one term of the sum.
    pub(crate) fn replace(&mut self, before: Self, now: Self) {
        let term = |of: fn(&Self) -> u64| of(self).saturating_sub(of(&before)).saturating_add(of(&now));
        *self = Self {
            rows: term(|level| level.rows),
            size_bytes: term(|level| level.size_bytes),
            limit_bytes: term(|level| level.limit_bytes),
            full: term(|level| level.full),
        };
    }
}

/// What a watermark waits for, and what it no longer does.
#[derive(Clone, Default)]
pub struct SplitsSeen {
    /// How many hold it back.
    pub active: usize,
    /// The name of the one that is furthest behind.
    pub slowest: Option<String>,
    /// How far that one trails the newest event, if it has nothing left to read and that is more than `max_delay`.
    /// It is [`Duration::MAX`] for a split that has had no event.
    pub trailing: Option<Duration>,
    /// The names of some that have had nothing for `idle_after`.
    pub idle: Vec<String>,
}

impl Default for Gauges {
    fn default() -> Self {
        let (working, writing, held_back, has_opened, has_ended, further_out, splits, buffer) = Default::default();
        let watermark = i64::MIN.into();
        Self { working, writing, held_back, has_opened, has_ended, further_out, splits, buffer, watermark }
    }
}

impl Gauges {
    /// The last watermark before the end of its input, in microseconds since the Unix epoch, if it has had one.
    pub fn watermark(&self) -> Option<i64> {
        Some(self.watermark.load(Relaxed)).filter(|watermark| *watermark > i64::MIN)
    }

    pub(crate) fn reach(&self, watermark: i64) {
        if watermark < i64::MAX {
            self.watermark.fetch_max(watermark, Relaxed);
        }
    }

    /// Counts rows on any stream but the main one, whose rows are the rest of `records_out`.
    pub(crate) fn count_out(&self, stream: usize, rows: usize) {
        let Some(further) = stream.checked_sub(1) else { return };
        let mut counts = self.further_out.lock();
        let streams = counts.len().max(stream);
        counts.resize(streams, 0);
        counts[further] += rows as u64;
    }
}

/// Adds up the time of calls that may overlap. Those under way count too, so one that is stuck shows.
#[derive(Default)]
pub struct Stopwatch(Mutex<Dial>);

#[derive(Default)]
struct Dial {
    total: Duration,
    running: u32,
    /// Up to when `total` has them.
    as_of: Option<Instant>,
}

pub(crate) struct Lap<'a>(&'a Stopwatch);

impl Stopwatch {
    /// The time so far.
    pub fn read(&self) -> Duration {
        self.change(0)
    }

    pub(crate) fn start(&self) -> Lap<'_> {
        self.change(1);
        Lap(self)
    }

    fn change(&self, by: i32) -> Duration {
        let dial = &mut *self.0.lock();
        let now = Instant::now();
        dial.total += dial.as_of.replace(now).map_or(Duration::ZERO, |before| (now - before) * dial.running);
        dial.running = dial.running.saturating_add_signed(by);
        dial.total
    }
}

impl Drop for Lap<'_> {
    fn drop(&mut self) {
        self.0.change(-1);
    }
}
