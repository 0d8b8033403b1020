//! A function of a frame that slides over a partition. Each row enters the frame once and leaves it once.
//!
//! Sums are exact, so a row that has left leaves no trace in them. `min`, `max` and their like keep only the rows that no
//! later one beats, of which the first is the result.

use std::fmt;
use std::sync::Arc;

use datafusion_common::ScalarValue;
use datafusion_expr::{WindowFrame, WindowFrameBound, WindowFrameUnits};
use tailrace_changes::items;
use tailrace_core::Result;

use super::queue::Pages;
use super::state::{FunctionState, Inputs};
use crate::incremental::{Exact, Keeps, OverFunction, OverKind};
use crate::value::Interval;
use crate::window::Length;

/// What a row's position in its partition is measured in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Unit {
    Rows,
    /// Of peers, which are the rows that the order does not tell apart.
    Groups,
    Micros,
}

/// How far before a row's position its frame starts and ends.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub(super) unit: Unit,
    /// `None` is unbounded.
    pub(super) start: Option<i64>,
    end: i64,
}

impl Extent {
    /// `None` if the frame holds later rows, or has no fixed length.
    pub(super) fn of(frame: &WindowFrame) -> Option<Self> {
        let offset = |bound: &WindowFrameBound| match (bound, frame.units) {
            (WindowFrameBound::CurrentRow, _) => Some(Some(0)),
            (WindowFrameBound::Preceding(offset), _) if offset.is_null() => Some(None),
            (WindowFrameBound::Preceding(ScalarValue::IntervalMonthDayNano(Some(it))), WindowFrameUnits::Range) => {
                let nanos = Interval { months: 0, days: it.days, nanos: it.nanoseconds }.total_nanos();
                (it.months == 0 && nanos % 1000 == 0).then(|| i64::try_from(nanos / 1000).ok().map(Some))?
            }
            (_, WindowFrameUnits::Range) => None,
            (WindowFrameBound::Preceding(ScalarValue::Int64(count)), _) => Some(*count),
            _ => None,
        };
        let (start, end) = (offset(&frame.start_bound)?, offset(&frame.end_bound)??);
        let is_by_value = |bound: &WindowFrameBound| matches!(bound, WindowFrameBound::Preceding(it) if !it.is_null());
        let unit = match frame.units {
            WindowFrameUnits::Rows => Unit::Rows,
            WindowFrameUnits::Range if is_by_value(&frame.start_bound) || is_by_value(&frame.end_bound) => Unit::Micros,
            _ => Unit::Groups,
        };
        Some(Self { unit, start, end })
    }
}

/// Its queues have inputs with their positions: those that have yet to enter the frame, those in it that it still
/// needs, and for `nth_value`, those that it skips at its start. Its first number counts the last of these.
pub(super) struct Frame {
    pub(super) extent: Extent,
    pub(super) function: Arc<OverFunction>,
}

impl Frame {
    /// Takes in a row, by its [part](OverFunction::writers).
    #[inline]
    pub(super) async fn push(
        &self,
        state: &mut FunctionState,
        (part, position): (&[u8], i64),
        pages: &mut Pages<'_>,
    ) -> Result<()> {
        let input = match (&self.function.kind, part) {
            (OverKind::Aggregate(_), []) => return Ok(()),
            (OverKind::Aggregate(_), [_, input @ ..]) => input,
            (_, [0]) if self.function.ignores_nulls => return Ok(()),
            _ => part,
        };
        if self.extent.end == 0 {
            return self.enter(state, input, position, pages).await;
        }
        state.queues[0].push(&[input], position);
        Ok(())
    }

    #[inline]
    async fn enter(&self, state: &mut FunctionState, input: &[u8], position: i64, pages: &mut Pages<'_>) -> Result<()> {
        let is_bounded = self.extent.start.is_some();
        let [_, frame, _] = &mut state.queues;
        let is_needed = match &self.function.kind {
            OverKind::Aggregate(aggregator) if matches!(aggregator.keeps, Keeps::First) => {
                while frame.back(pages).await?.is_some_and(|(last, _)| items::compare(last, input).is_ge()) {
                    frame.pop_back();
                }
                is_bounded || frame.is_empty()
            }
            OverKind::Aggregate(_) => {
                count(&self.function, &mut state.sums, &mut state.inputs, input, 1);
                is_bounded
            }
            OverKind::Nth(-1) => {
                if frame.back(pages).await?.is_some() {
                    frame.pop_back();
                }
                true
            }
            OverKind::Nth(index) if !is_bounded && state.numbers[0] < *index => {
                state.numbers[0] += 1;
                false
            }
            _ => is_bounded || frame.is_empty(),
        };
        if is_needed {
            state.queues[1].push(&[input], position);
        }
        Ok(())
    }

    /// Moves the frame to the row at `position`.
    #[inline]
    pub(super) async fn slide(&self, state: &mut FunctionState, position: i64, pages: &mut Pages<'_>) -> Result<()> {
        while self.extent.end > 0
            && let Some((input, own)) = state.queues[0].front(pages).await?
            && own <= position.saturating_sub(self.extent.end)
        {
            let input = input.to_vec();
            state.queues[0].pop_front(pages);
            self.enter(state, &input, own, pages).await?;
        }
        let Some(first) = self.extent.start.map(|start| position.saturating_sub(start)) else { return Ok(()) };
        let FunctionState { queues: [_, frame, skipped], numbers: [skipped_count, ..], sums, inputs } = state;
        while let Some((input, own)) = frame.front(pages).await?
            && own < first
        {
            count(&self.function, sums, inputs, input, -1);
            frame.pop_front(pages);
        }
        if let OverKind::Nth(index @ 1..) = self.function.kind {
            while skipped.front(pages).await?.is_some_and(|(_, own)| own < first) {
                skipped.pop_front(pages);
                *skipped_count -= 1;
            }
            while *skipped_count < index
                && let Some((_, own)) = frame.front(pages).await?
            {
                skipped.push(&[], own);
                frame.pop_front(pages);
                *skipped_count += 1;
            }
        }
        Ok(())
    }

    /// Adds its encoded value to `out`, or says why it has none.
    #[inline]
    pub(super) async fn value(
        &self,
        state: &mut FunctionState,
        pages: &Pages<'_>,
        out: &mut Vec<u8>,
    ) -> Result<Result<(), String>> {
        let OverKind::Aggregate(aggregator) = &self.function.kind else {
            out.extend_from_slice(state.queues[1].front(pages).await?.map_or(&[0], |(value, _)| value));
            return Ok(Ok(()));
        };
        let outcome = match aggregator.keeps {
            Keeps::First => aggregator.finish(&[], state.queues[1].front(pages).await?.into_iter(), out),
            _ => aggregator.finish(&state.sums, state.inputs.counts.iter().map(|(it, count)| (&**it, *count)), out),
        };
        Ok(outcome.map_err(|why| format!("`{}`: {why}", aggregator.words)))
    }
}

/// Adds an input to what an aggregate counts, or takes it away.
#[inline]
fn count(function: &OverFunction, sums: &mut [Exact], inputs: &mut Inputs, input: &[u8], weight: i64) {
    let OverKind::Aggregate(aggregator) = &function.kind else { return };
    match &aggregator.keeps {
        Keeps::Totals(totals) => totals.add(sums, input, weight),
        Keeps::DistinctTotals(totals) => totals.add(sums, input, inputs.add(input, weight)),
        Keeps::All(_) => _ = inputs.add(input, weight),
        Keeps::First => {}
    }
}

/// As it is in fingerprints, so the words may never change.
impl fmt::Display for Extent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let length = |length: i64| match self.unit {
            Unit::Rows => format!("{length} rows"),
            Unit::Groups => format!("{length} groups"),
            Unit::Micros => Length(length).to_string(),
        };
        let start = self.start.map_or("the start".to_owned(), |start| format!("{} before", length(start)));
        match (self.end, self.unit) {
            (0, Unit::Rows) => write!(f, "from {start} to the row"),
            (0, _) => write!(f, "from {start} to the row's peers"),
            (end, _) => write!(f, "from {start} to {} before", length(end)),
        }
    }
}
