//! How one node's time moves in one job.

use std::sync::Arc;

use tailrace_core::Time;

use crate::keyed_state::TimeProgress;
use crate::state::Missed;

/// How one node's time moves in one job.
#[derive(Clone, Copy, Debug)]
pub struct WatermarkAdvance {
    /// The watermark before the job and after it, unless nothing upstream declares event time.
    pub watermarks: Option<(i64, i64)>,
    /// How high the watermark would be if no input had ended.
    pub unended: i64,
    /// The highest event time so far.
    pub highest: i64,
    /// See [`Time::flushed`].
    pub flushed: i64,
    /// See [`Time::missed`]. Each processor has its own.
    pub missed: Missed,
    /// See [`Time::ended`].
    pub ended: bool,
    /// No split holds the watermark back.
    pub is_idle: bool,
    /// Behind an exchange: the processing time that every shard is known to have reached, before the job and after it.
    pub heard: Option<(i64, i64)>,
}

impl WatermarkAdvance {
    /// That of a source with no event time.
    pub fn untimed(ended: bool) -> Self {
        let (missed, unended) = (Missed::default(), i64::MAX);
        Self {
            watermarks: None,
            unended,
            highest: i64::MIN,
            flushed: i64::MIN,
            missed,
            ended,
            is_idle: false,
            heard: None,
        }
    }

    /// That of a node which reads both.
    pub fn meet(self, other: Self) -> Self {
        let lower = |one: Option<(i64, i64)>, other: Option<(i64, i64)>| {
            one.into_iter().chain(other).reduce(|one, other| (one.0.min(other.0), one.1.min(other.1)))
        };
        Self {
            watermarks: lower(self.watermarks, other.watermarks),
            unended: self.unended.min(other.unended),
            heard: lower(self.heard, other.heard),
            is_idle: self.is_idle && other.is_idle,
            highest: self.highest.max(other.highest),
            flushed: self.flushed.max(other.flushed),
            missed: Missed::default(),
            ended: self.ended && other.ended,
        }
    }

    /// The same, but never behind where an earlier run had come.
    pub fn resumed(self, from: TimeProgress) -> Self {
        let past =
            |pair: Option<(i64, i64)>, floor: i64| pair.map(|(before, after)| (before.max(floor), after.max(floor)));
        let (watermarks, heard) = (past(self.watermarks, from.watermark), past(self.heard, from.now));
        let (unended, flushed) = (self.unended.max(from.watermark), self.flushed.max(from.flushed));
        Self { watermarks, unended, heard, flushed, ..self }
    }

    /// The same, as if no input had ended.
    pub fn without_end(self) -> Self {
        let watermarks = self.watermarks.map(|(before, after)| (before.min(self.unended), after.min(self.unended)));
        Self { watermarks, ended: false, ..self }
    }

    /// The time that the job's rows meet.
    pub fn before(&self, now: i64, marks: Option<Arc<[i64]>>) -> Time {
        let mut time = self.after(now);
        (time.watermark, time.ended) = (self.watermarks.map_or(i64::MIN, |(before, _)| before), false);
        time.marks = marks;
        time
    }

    /// The time that the job leaves.
    pub fn after(&self, now: i64) -> Time {
        let mut time = Time::default();
        (time.now, time.flushed, time.ended) = (now, self.flushed, self.ended);
        (time.missed, time.missed_now) = (self.missed.event_time, self.missed.processing_time);
        time.watermark = if self.ended { i64::MAX } else { self.watermarks.map_or(i64::MIN, |(_, after)| after) };
        time
    }
}
