//! The kinds of window, and their arithmetic. Lengths and instants are in microseconds.

use std::fmt;
use std::ops::Range;

use super::{Calendar, Grid};
use crate::time_domain::TimeDomain;

pub(crate) const DAY_MICROS: i64 = 86_400_000_000;
/// Stands for no bound on how far a column trails the watermark, and leaves room to add to it.
const UNBOUNDED_MICROS: i64 = 1 << 58;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Window {
    /// A tumble is a hop that slides by its size.
    Hop(Hop),
    Cumulate {
        step: i64,
        size: i64,
    },
    Calendar(Calendar),
    Session {
        gap: i64,
    },
    Count {
        rows: i64,
    },
}

/// Windows of `size` that start at each multiple of `slide`, which is no longer than that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Hash)]
pub(crate) struct Hop {
    pub(crate) slide: i64,
    pub(crate) size: i64,
}

/// A column that a window function adds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Edge {
    Start,
    End,
    Index,
}

impl Edge {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Start => "window_start",
            Self::End => "window_end",
            Self::Index => "window_index",
        }
    }
}

impl Window {
    /// It closes as soon as the watermark has passed its rows.
    pub(crate) const INSTANT: Self = Self::Hop(Hop::tumble(1));

    pub(crate) fn grid(self) -> Option<Grid> {
        match self {
            Self::Hop(hop) => Some(Grid::Hop(hop)),
            Self::Cumulate { step, size } => Some(Grid::Cumulate { step, size }),
            Self::Calendar(calendar) => Some(Grid::Calendar(calendar)),
            Self::Session { .. } | Self::Count { .. } => None,
        }
    }

    /// Whether one of its columns says what the others are.
    pub(crate) fn is_decided_by(self, edge: Edge) -> bool {
        !matches!((self, edge), (Self::Cumulate { .. }, Edge::Start))
    }

    pub(crate) fn edges(self) -> &'static [Edge] {
        match self {
            Self::Count { .. } => &[Edge::Index],
            _ => &[Edge::Start, Edge::End],
        }
    }

    /// The clock of one of its columns, given that of the rows' time.
    ///
    /// A window is open while its end is past the watermark. So its end leads that by a microsecond, and its start
    /// trails it by a microsecond less than its longest size. A session's start has no such bound.
    pub(crate) fn clock(self, edge: Edge, rows: TimeDomain) -> TimeDomain {
        let (lag, lead) = self.offsets(edge);
        TimeDomain { lag_micros: rows.lag_micros + lag, lead_micros: rows.lead_micros + lead, ..rows }
    }

    /// The clock of the rows' time, given that of one of its columns.
    pub(crate) fn rows_clock(self, edge: Edge, own: TimeDomain) -> TimeDomain {
        let (lag, lead) = self.offsets(edge);
        TimeDomain { lag_micros: own.lag_micros - lag, lead_micros: own.lead_micros - lead, ..own }
    }

    fn offsets(self, edge: Edge) -> (i64, i64) {
        let longest = match self {
            Self::Hop(Hop { size, .. }) | Self::Cumulate { size, .. } | Self::Session { gap: size } => size,
            Self::Calendar(calendar) => calendar.longest,
            Self::Count { .. } => return (0, 0),
        };
        match (self, edge) {
            (_, Edge::End) => (-1, longest),
            (Self::Session { .. }, _) => (UNBOUNDED_MICROS, 0),
            _ => (longest - 1, 0),
        }
    }
}

impl Hop {
    pub(crate) const fn tumble(size: i64) -> Self {
        Self { slide: size, size }
    }

    /// The start of the last window that holds `time`.
    pub(crate) fn last_start(self, time: i64) -> i64 {
        time.saturating_sub(time.rem_euclid(self.slide))
    }

    /// The start of the first window that holds `time`.
    pub(crate) fn first_start(self, time: i64) -> i64 {
        self.last_start(time.saturating_sub(self.size - self.slide))
    }

    pub(crate) fn end(self, start: i64) -> i64 {
        start.saturating_add(self.size)
    }

    /// The pane that holds `time`: a stretch in which no window starts or ends. A slide has two at most.
    pub(crate) fn pane(self, time: i64) -> Range<i64> {
        let start = self.last_start(time);
        let cut = start.saturating_add(self.size % self.slide);
        if time < cut { start..cut } else { cut..start.saturating_add(self.slide) }
    }
}

/// As it is in fingerprints, so the words may never change.
impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Hop(Hop { slide, size }) if slide == size => write!(f, "{} windows", Length(size)),
            Self::Hop(Hop { slide, size }) => write!(f, "{} windows every {}", Length(size), Length(slide)),
            Self::Cumulate { step, size } => write!(f, "{} windows that grow by {}", Length(size), Length(step)),
            Self::Calendar(calendar) => calendar.fmt(f),
            Self::Session { gap } => write!(f, "sessions with a gap of {}", Length(gap)),
            Self::Count { rows } => write!(f, "windows of {rows} rows"),
        }
    }
}

/// In the largest unit that it is a whole number of.
pub(crate) struct Length(pub(crate) i64);

impl fmt::Display for Length {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [("d", DAY_MICROS), ("h", 3_600_000_000), ("m", 60_000_000), ("s", 1_000_000), ("ms", 1000)];
        let (unit, micros) = units.into_iter().find(|(_, micros)| self.0 % micros == 0).unwrap_or(("us", 1));
        write!(f, "{}{unit}", self.0 / micros)
    }
}
