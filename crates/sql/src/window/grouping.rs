//! What closes a group: the one of its keys that tells the time.
//!
//! If that key comes straight from a window function, rows are put into its windows here, once each. Any other, such
//! as the start of an earlier window's results, closes its group when the watermark has passed its value. That is a
//! window of one microsecond on the key's own clock.

use datafusion_expr::{Expr, LogicalPlan};

use super::{Edge, Window};
use crate::time_domain::TimeDomain;
use crate::timing::{Timed, Timing};

pub(super) struct Grouping<'a> {
    pub(super) input: &'a LogicalPlan,
    /// Each with the edge of the window that it is, if any. The others tell the groups of one window apart.
    pub(super) keys: Vec<(Expr, Option<Edge>)>,
    pub(super) window: Window,
    /// Each row's time, and what bounds it.
    pub(super) time: Expr,
    pub(super) clock: TimeDomain,
    /// Whether the window function leaves its work to the groups.
    pub(super) is_fresh: bool,
    /// The input's columns that still tell the time when their group has closed.
    pub(super) timing: Timing,
    /// The window, as it is in fingerprints.
    pub(super) words: String,
}

impl<'a> Grouping<'a> {
    /// `timing` is that of `input`, and `read` is whatever else is computed from each row.
    pub(super) fn of<'e>(
        input: &'a LogicalPlan,
        timing: Timing,
        keys: &[Expr],
        read: impl Iterator<Item = &'e Expr>,
    ) -> Option<Self> {
        let schema = input.schema();
        let timing = read.fold(timing, |timing, expr| timing.read_by(expr, schema));
        let computed = Vec::from_iter(keys.iter().filter(|key| timing.find(key, schema).is_none()));
        let timing = computed.into_iter().fold(timing, |timing, key| timing.read_by(key, schema));
        let decides = |timed: &Timed| timed.is_fresh && timed.bound.is_some_and(|(it, edge)| it.is_decided_by(edge));
        let is_decided = keys.iter().any(|key| timing.find(key, schema).is_some_and(decides));
        let timing = if is_decided { timing } else { timing.held() };

        let timed = keys.iter().filter_map(|key| Some((key, timing.find(key, schema)?)));
        let soonest = |(_, timed): &(_, &Timed)| (!timed.is_fresh, timed.bound.is_none(), timed.clock.lag_micros);
        let (time, closing) = timed.min_by_key(soonest)?;
        let fresh = closing.bound.filter(|_| closing.is_fresh);
        let edge = |key: &Expr| match (timing.find(key, schema), fresh) {
            (Some(timed), Some(_)) if timed.is_fresh => timed.bound.map(|(_, edge)| edge),
            (_, None) if key == time => Some(Edge::Start),
            _ => None,
        };
        let (window, clock) = match fresh {
            Some((window, edge)) => (window, window.rows_clock(edge, closing.clock)),
            None => closing.calendar_start().unwrap_or((Window::INSTANT, closing.clock)),
        };
        let mut words = match (fresh, closing.bound) {
            (None, Some((window, edge))) => format!("each {} of {window}", edge.name()),
            (None, None) => format!("each {}", crate::words::words(time)),
            (Some(_), _) => window.to_string(),
        };
        if clock.is_processing && !matches!(window, Window::Count { .. }) {
            words.push_str(" in processing time");
        }
        let still_tells = |timed: &&Timed| match timed.bound {
            // Nothing bounds how early a session starts, and each key counts its own windows.
            Some((Window::Session { .. }, Edge::Start) | (_, Edge::Index)) => false,
            _ if fresh.is_some() => timed.is_fresh,
            _ => timed.closes_with(closing),
        };
        Some(Self {
            input,
            keys: keys.iter().map(|key| (key.clone(), edge(key))).collect(),
            window,
            time: time.clone(),
            clock,
            is_fresh: fresh.is_some(),
            timing: Timing(timing.0.iter().filter(still_tells).cloned().collect()).held(),
            words,
        })
    }

    /// Whether a window's rows have event times that differ.
    pub(super) fn has_event_times(&self) -> bool {
        self.is_fresh && !self.clock.is_processing
    }
}
