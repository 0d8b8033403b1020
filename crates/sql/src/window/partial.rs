//! Folds a batch into partial aggregates before it goes to the keyed stage: one for each key and pane.
//!
//! It keeps no rows, so it runs on every worker at once, and with few keys the keyed stage has almost nothing left to do.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::take_arrays;
use arrow::datatypes::TimestampMicrosecondType;
use datafusion_common::HashMap;
use tailrace_core::{Error, Output, Parents, Processor, Result, async_trait};

use super::key_ids::KeyIds;
use super::layout::WindowLayout;
use super::{Grid, Hop, Window};
use crate::keys::Keys;

/// After a batch of this many rows or more in which few keys repeat, so many batches are passed on row for row.
const TELLING_ROWS: usize = 1024;
const UNFOLDED_BATCHES: usize = 15;

/// Its input has the key, the time, and each fold's arguments.
pub(super) struct Partial {
    layout: Arc<WindowLayout>,
    ids: KeyIds,
    unfolded_batches: usize,
}

impl Partial {
    pub(super) fn new(layout: Arc<WindowLayout>) -> Self {
        Self { layout, ids: KeyIds::default(), unfolded_batches: 0 }
    }

    /// A batch that a function refuses is halved, until the rows at fault are found.
    fn fold_or_fail(&mut self, rows: &RecordBatch, offset: usize, out: &mut Output) {
        match (self.fold(rows), rows.num_rows()) {
            (Ok(partials), _) => out.emit(partials, Parents::None),
            (Err(error), 1) => out.fail(offset, Error::invalid(error)),
            (Err(_), count) => {
                self.fold_or_fail(&rows.slice(0, count / 2), offset, out);
                self.fold_or_fail(&rows.slice(count / 2, count - count / 2), offset + count / 2, out);
            }
        }
    }

    fn fold(&mut self, rows: &RecordBatch) -> Result<RecordBatch> {
        let (layout, count) = (self.layout.clone(), rows.num_rows());
        let (keys, rest) = rows.columns().split_at(layout.key_columns());
        let times = || &rest[0].as_primitive::<TimestampMicrosecondType>().values()[..];
        let (groups, firsts, places) = match (layout.window.grid(), layout.window) {
            (Some(grid), _) => {
                let panes = panes(grid, times());
                let (groups, firsts) = self.group(keys, &panes)?;
                let places = vec![firsts.iter().map(|&row| panes[row as usize]).collect()];
                (groups, firsts, places)
            }
            (_, Window::Session { gap }) => {
                // Rows within one stretch as long as the gap are in one session, whatever else comes.
                let (groups, firsts) = self.group(keys, &panes(Grid::Hop(Hop::tumble(gap)), times()))?;
                let (mut first, mut last) = (vec![i64::MAX; firsts.len()], vec![i64::MIN; firsts.len()]);
                for (&group, &time) in groups.iter().zip(times()) {
                    (first[group], last[group]) = (first[group].min(time), last[group].max(time));
                }
                (groups, firsts, vec![first, last])
            }
            // Only the keyed stage knows where a window ends.
            _ => {
                let (groups, firsts) = apart(count);
                (groups, firsts, vec![vec![0; count], vec![1; count]])
            }
        };
        let mut accumulators = layout.accumulators()?;
        accumulators.update(&rest[1..], &groups, firsts.len())?;
        let keys =
            if firsts.len() == count { keys.to_vec() } else { take_arrays(keys, &UInt32Array::from(firsts), None)? };
        layout.join(&keys, places, &accumulators.states()?)
    }

    /// Each row's group, and each group's first row.
    fn group(&mut self, keys: &[ArrayRef], panes: &[i64]) -> Result<(Vec<usize>, Vec<u32>)> {
        if self.unfolded_batches > 0 {
            self.unfolded_batches -= 1;
            return Ok(apart(panes.len()));
        }
        let (keys, mut groups, mut firsts) = (Keys::with_nulls(keys)?, Vec::with_capacity(panes.len()), Vec::new());
        // A key's rows mostly share a pane with the one before, so only its other panes need a second look-up.
        let (mut latest, mut earlier) = (Vec::<(i64, usize)>::new(), HashMap::<_, _>::default());
        self.ids.clear();
        for (row, &pane) in panes.iter().enumerate() {
            let id = self.ids.id(keys.bytes(row));
            if id == latest.len() {
                latest.push((pane, firsts.len()));
            } else if latest[id].0 != pane {
                earlier.insert((id, latest[id].0), latest[id].1);
                latest[id] = (pane, earlier.get(&(id, pane)).copied().unwrap_or(firsts.len()));
            }
            if latest[id].1 == firsts.len() {
                firsts.push(row as u32);
            }
            groups.push(latest[id].1);
        }
        if groups.len() >= TELLING_ROWS && firsts.len() * 10 > groups.len() * 9 {
            self.unfolded_batches = UNFOLDED_BATCHES;
        }
        Ok((groups, firsts))
    }
}

/// So many rows, each in a group of its own.
fn apart(rows: usize) -> (Vec<usize>, Vec<u32>) {
    ((0..rows).collect(), (0..rows as u32).collect())
}

/// The start of each time's pane.
fn panes(grid: Grid, times: &[i64]) -> Vec<i64> {
    let mut pane = grid.panes();
    Vec::from_iter(times.iter().map(|time| pane(*time).start))
}

#[async_trait]
impl Processor for Partial {
    async fn process(&mut self, _port: usize, rows: &RecordBatch, out: &mut Output) -> Result<()> {
        self.fold_or_fail(rows, 0, out);
        Ok(())
    }
}
