//! How many records a source is asked for, and when they may enter.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::Instant;

const FIRST_LIMIT: usize = 64;
const HIGHEST_LIMIT: usize = 16 * 1024;
/// A cut waits for the chunks in flight, so chunks shrink when they take longer than this.
const SLOW: Duration = Duration::from_millis(400);
/// Under `max_rate`, a chunk holds this long's worth of records, and as much lost time is made up for.
const SLICE: Duration = Duration::from_millis(25);

pub struct Pace {
    limit: Arc<AtomicUsize>,
    max_rate: Option<f64>,
    next: Instant,
}

/// Adjusts its source's limit by how long it lives.
pub struct Timing {
    limit: Arc<AtomicUsize>,
    records: usize,
    started: Instant,
}

impl Pace {
    pub fn new(max_rate: Option<f64>) -> Self {
        Self { limit: Arc::new(AtomicUsize::new(FIRST_LIMIT)), max_rate, next: Instant::now() }
    }

    pub fn limit(&self) -> usize {
        let slice = self.max_rate.map_or(usize::MAX, |rate| (rate * SLICE.as_secs_f64()) as usize);
        self.limit.load(Relaxed).min(slice).max(1)
    }

    /// How long so many records must wait before they enter, if at all.
    pub fn delay(&mut self, records: usize) -> Option<Duration> {
        let rate = self.max_rate.filter(|_| records > 0)?;
        let now = Instant::now();
        let due = self.next.max(now.checked_sub(SLICE).unwrap_or(now));
        self.next = due + Duration::from_secs_f64((records as f64 / rate).min(f64::from(u32::MAX)));
        due.checked_duration_since(now)
    }

    /// What starts the timing of a chunk of so many records.
    pub fn timing(&self, records: usize) -> impl FnOnce() -> Timing + use<> {
        let limit = self.limit.clone();
        move || Timing { limit, records, started: Instant::now() }
    }
}

impl Drop for Timing {
    fn drop(&mut self) {
        let lifetime = self.started.elapsed();
        if lifetime > SLOW && self.records > 0 {
            self.limit.fetch_min(self.records.div_ceil(2), Relaxed);
        } else if lifetime < SLOW / 2 {
            self.limit.fetch_max((self.records * 2).min(HIGHEST_LIMIT), Relaxed);
        }
    }
}
