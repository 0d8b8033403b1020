//! The functions that a partition's rows pass through, in the order of their times.
//!
//! Most give a row its value at once. Those that *wait* for later rows put their values in their first queue, each with
//! the number of consecutive rows that it is for.

use std::sync::Arc;

use tailrace_changes::items;
use tailrace_core::Result;

use super::frame::{Extent, Frame, Unit};
use super::queue::Pages;
use super::state::FunctionState;
use crate::incremental::{OverFunction, OverKind};

const INCOMPLETE: &str = "incomplete: its frame or its session began before its operator was reset or added, so rows may \
                          be missing from it. To compute it in full, start over with `--fresh`";

pub(super) enum Function {
    /// A row's position, from 1.
    RowNumber,
    Rank,
    DenseRank,
    /// Its first queue has the last values, and its first number counts them.
    Lag(Neighbour),
    /// Its second queue has the lengths of the runs of rows that wait for the same successor, but for the last run.
    /// Its numbers are how many rows have taken its first value, the length of that queue, and that of the last run.
    Lead(Neighbour),
    Framed(Frame),
    /// Gives both edges. Its numbers are how many rows have taken its first value, and the open session's start and
    /// its number of rows.
    Session {
        gap: i64,
    },
}

#[derive(Clone, Copy)]
pub(super) struct Neighbour {
    distance: i64,
    ignores_nulls: bool,
}

/// One row, as one function sees it.
pub(super) struct Row<'a> {
    /// The row's cells, and then those of its later peers.
    pub(super) cells: &'a [&'a [u8]],
    /// How many cells a row has, and where the function's parts begin among them.
    pub(super) width: usize,
    pub(super) part: usize,
    pub(super) time: i64,
    /// The time of the partition's row before it.
    pub(super) previous_time: i64,
    /// How many rows of the partition come before it, how many before its first peer, and how many groups of peers.
    pub(super) index: i64,
    pub(super) first_peer: i64,
    pub(super) group: i64,
    /// See [`Time::missed`](tailrace_core::Time::missed).
    pub(super) missed: i64,
}

impl Function {
    /// `None` if its value is not final before its partition has ended.
    pub(super) fn new(function: &Arc<OverFunction>, extent: Option<Extent>) -> Option<Self> {
        let neighbour =
            |offset: i64| Neighbour { distance: offset.saturating_abs(), ignores_nulls: function.ignores_nulls };
        Some(match function.kind {
            OverKind::RowNumber => Self::RowNumber,
            OverKind::Rank => Self::Rank,
            OverKind::DenseRank => Self::DenseRank,
            OverKind::Neighbour(offset @ ..=0) => Self::Lag(neighbour(offset)),
            OverKind::Neighbour(offset) => Self::Lead(neighbour(offset)),
            OverKind::Nth(_) | OverKind::Aggregate(_) => {
                Self::Framed(Frame { extent: extent?, function: function.clone() })
            }
            OverKind::PercentRank | OverKind::CumeDist | OverKind::Ntile(_) => return None,
        })
    }

    pub(super) fn waits(&self) -> bool {
        matches!(self, Self::Lead(_) | Self::Session { .. })
    }

    /// How many cells of a row are its own.
    pub(super) fn parts(&self) -> usize {
        match self {
            Self::Lag(_) | Self::Lead(_) => 2,
            Self::Framed(_) => 1,
            _ => 0,
        }
    }

    /// The number of sums in its state, if it has one.
    pub(super) fn state(&self) -> Option<usize> {
        match self {
            Self::RowNumber | Self::Rank | Self::DenseRank => None,
            Self::Framed(frame) => match &frame.function.kind {
                OverKind::Aggregate(aggregator) => Some(aggregator.sums()),
                _ => Some(0),
            },
            _ => Some(0),
        }
    }

    /// How many microseconds before a row the rows that decide its value can be, if anything bounds that.
    pub(super) fn reach_micros(&self) -> Option<i64> {
        match self {
            Self::Framed(frame) => frame.extent.start.filter(|_| frame.extent.unit == Unit::Micros),
            Self::Session { gap } => Some(gap - 1),
            _ => None,
        }
    }

    /// Whether a row has the value of the peer before it.
    #[inline]
    pub(super) fn is_shared_by_peers(&self) -> bool {
        matches!(self, Self::Framed(frame) if frame.extent.unit != Unit::Rows)
    }

    /// The value of a function with no state.
    #[inline]
    pub(super) fn rank(&self, row: &Row<'_>) -> i64 {
        1 + match self {
            Self::Rank => row.first_peer,
            Self::DenseRank => row.group,
            _ => row.index,
        }
    }

    /// Takes in a row, or if it [is shared](Self::is_shared_by_peers), a row and its peers. It adds the encoded value to
    /// `out`, or says why the row fails. One that waits adds the value for a row that has waited in vain.
    #[inline]
    pub(super) async fn push(
        &self,
        state: &mut FunctionState,
        row: &Row<'_>,
        pages: &mut Pages<'_>,
        out: &mut Vec<u8>,
    ) -> Result<Result<(), String>> {
        let parts = &row.cells[row.part..];
        let is_counted = |neighbour: &Neighbour| !neighbour.ignores_nulls || parts[0] != [0];
        let mut start = row.time;
        match self {
            Self::RowNumber | Self::Rank | Self::DenseRank => {}
            Self::Lag(Neighbour { distance: 0, .. }) => out.extend_from_slice(parts[0]),
            Self::Lag(lag) => {
                let (FunctionState { queues: [values, ..], numbers: [count, ..], .. }, default) = (state, parts[1]);
                let is_full = *count == lag.distance;
                out.extend_from_slice(values.front(pages).await?.filter(|_| is_full).map_or(default, |it| it.0));
                if is_counted(lag) {
                    if is_full {
                        values.pop_front(pages)
                    } else {
                        *count += 1
                    }
                    values.push(&[parts[0]], 0);
                }
            }
            Self::Lead(lead) => {
                let FunctionState { queues: [values, runs, _], numbers: [_, run_count, last_run], .. } = state;
                if is_counted(lead) {
                    runs.push(&[], std::mem::take(last_run));
                    *run_count += 1;
                    if *run_count == lead.distance
                        && let Some((_, rows)) = runs.front(pages).await?
                    {
                        runs.pop_front(pages);
                        *run_count -= 1;
                        (rows > 0).then(|| values.push(&[parts[0]], rows));
                    }
                }
                *last_run += 1;
                out.extend_from_slice(parts[1]);
            }
            Self::Framed(frame) => {
                let (position, rows) = match frame.extent.unit {
                    Unit::Rows => (row.index, 1),
                    Unit::Groups => (row.group, usize::MAX),
                    Unit::Micros => (row.time, usize::MAX),
                };
                for index in (0..parts.len()).step_by(row.width).take(rows) {
                    frame.push(state, (parts[index], position), pages).await?;
                }
                frame.slide(state, position, pages).await?;
                if let Err(why) = frame.value(state, pages, out).await? {
                    return Ok(Err(why));
                }
            }
            Self::Session { gap } => {
                if row.time >= row.previous_time.saturating_add(*gap) {
                    self.flush(state, row.previous_time, pages).await?;
                }
                let [_, first, rows] = &mut state.numbers;
                (*first, *rows) = (if *rows == 0 { row.time } else { *first }, *rows + 1);
                start = *first;
            }
        }
        let is_incomplete =
            row.missed > i64::MIN && self.reach_micros().is_some_and(|reach| start.saturating_sub(reach) <= row.missed);
        Ok(if is_incomplete { Err(INCOMPLETE.to_owned()) } else { Ok(()) })
    }

    /// Gives every row that waits its value, since no further row comes. An empty value stands for a row's default.
    pub(super) async fn flush(&self, state: &mut FunctionState, last_time: i64, pages: &mut Pages<'_>) -> Result<()> {
        let FunctionState { queues: [values, runs, _], numbers: [_, second, rows], .. } = state;
        match self {
            Self::Lead(_) => {
                while let Some((_, run)) = runs.front(pages).await? {
                    *rows += run;
                    runs.pop_front(pages);
                }
                (*rows > 0).then(|| values.push(&[], *rows));
            }
            Self::Session { gap } if *rows > 0 => {
                let end = last_time.saturating_add(*gap);
                values.push(&[&[1], &second.to_le_bytes(), &[1], &end.to_le_bytes()], *rows);
            }
            _ => return Ok(()),
        }
        (*second, *rows) = (0, 0);
        Ok(())
    }
}

/// Adds the next value of a function that waits to `out`. `defaults` begins with the row's default for it.
#[inline]
pub(super) async fn take_value(
    state: &mut FunctionState,
    defaults: &mut &[u8],
    pages: &mut Pages<'_>,
    out: &mut Vec<u8>,
) -> Result<()> {
    let (FunctionState { queues: [values, ..], numbers: [taken, ..], .. }, default) =
        (state, items::take_bytes(defaults));
    let Some((value, rows)) = values.front(pages).await? else { return Ok(()) };
    out.extend_from_slice(if value.is_empty() { default } else { value });
    *taken += 1;
    if *taken == rows {
        *taken = 0;
        values.pop_front(pages);
    }
    Ok(())
}
