//! The windows whose places in time do not depend on the rows. Lengths and instants are in microseconds.

use std::ops::Range;

use super::{Calendar, Hop};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Grid {
    Hop(Hop),
    /// Windows that start at each multiple of `size`, and end at each multiple of `step` up to the next one.
    Cumulate {
        step: i64,
        size: i64,
    },
    Calendar(Calendar),
}

impl Grid {
    /// Whether each row is in just one window.
    pub(crate) fn is_tumble(self) -> bool {
        self.most_windows() == 1
    }

    /// How many windows can hold one row.
    pub(crate) fn most_windows(self) -> i64 {
        match self {
            Self::Hop(Hop { slide: step, size }) | Self::Cumulate { step, size } => (size - 1) / step + 1,
            Self::Calendar(_) => 1,
        }
    }

    /// Of the windows that hold `time`, the one that ends first. No later window starts before it.
    #[inline]
    pub(crate) fn first_window(self, time: i64) -> Range<i64> {
        match self {
            Self::Hop(hop) => hop.first_start(time)..hop.end(hop.first_start(time)),
            Self::Cumulate { size, .. } => Hop::tumble(size).last_start(time)..self.pane(time).end,
            Self::Calendar(calendar) => calendar.window(time),
        }
    }

    /// When the last window that holds `time` ends.
    pub(crate) fn last_end(self, time: i64) -> i64 {
        match self {
            Self::Hop(hop) => hop.end(hop.last_start(time)),
            Self::Cumulate { size, .. } => Hop::tumble(size).pane(time).end,
            Self::Calendar(calendar) => calendar.window(time).end,
        }
    }

    /// Every window that holds `time`.
    pub(crate) fn windows(self, time: i64) -> impl Iterator<Item = Range<i64>> {
        let next = move |window: &Range<i64>| Some(self.first_window(window.end)).filter(|next| next.start <= time);
        std::iter::successors(Some(self.first_window(time)), next)
    }

    /// The pane that holds `time`: a stretch in which no window starts or ends.
    #[inline]
    pub(crate) fn pane(self, time: i64) -> Range<i64> {
        match self {
            Self::Hop(hop) => hop.pane(time),
            Self::Cumulate { step, .. } => Hop::tumble(step).pane(time),
            Self::Calendar(calendar) => calendar.window(time),
        }
    }

    /// Gives the pane of one time after another. Neighbours mostly share one, or alternate between two, which spares
    /// the arithmetic.
    pub(crate) fn panes(self) -> impl FnMut(i64) -> Range<i64> {
        let (mut last, mut other) = (0..0, 0..0);
        move |time| {
            if !last.contains(&time) {
                std::mem::swap(&mut last, &mut other);
                if !last.contains(&time) {
                    last = self.pane(time);
                }
            }
            last.clone()
        }
    }
}
