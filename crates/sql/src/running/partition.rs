//! One key's rows on their way through the functions.

use tailrace_changes::items;
use tailrace_core::Result;

use super::function::{Row, take_value};
use super::layout::{COLUMNS_CELL, Layout};
use super::queue::Pages;
use super::results::Results;
use super::state::FunctionState;

#[derive(Default)]
pub(super) struct Partition {
    /// How many rows it has had, and how many groups of peers.
    pub(super) rows: i64,
    pub(super) groups: i64,
    pub(super) last_time: i64,
    /// One for each function that has state. If any waits, a last one has the rows that wait, in its first queue. Such a
    /// row is its defaults, why it has failed if it has, and its values so far.
    states: Box<[FunctionState]>,
}

/// Buffers that are used again for each row.
#[derive(Default)]
pub(super) struct Scratch {
    /// Each function's latest value.
    values: Vec<(Vec<u8>, Option<String>)>,
    row: Vec<u8>,
    defaults: Vec<u8>,
}

impl Partition {
    fn start(&mut self, layout: &Layout) {
        let sums = layout.functions.iter().filter_map(|it| it.state()).chain((layout.waiting > 0).then_some(0));
        self.states = sums.enumerate().map(|(index, sums)| FunctionState::new(index, sums)).collect();
    }

    /// Takes in a group of peers, by the cells of one after the other.
    pub(super) async fn push(
        &mut self,
        layout: &Layout,
        (time, cells): (i64, &[&[u8]]),
        pages: &mut Pages<'_>,
        Scratch { values, row: own, defaults }: &mut Scratch,
        results: &mut Results,
    ) -> Result<()> {
        if self.rows == 0 {
            self.start(layout);
        }
        values.resize_with(layout.functions.len(), Default::default);
        let (first_peer, group, width, missed) = (self.rows, self.groups, layout.cells, results.missed);
        for first in (0..cells.len()).step_by(width) {
            let (cells, index, previous_time) = (&cells[first..], self.rows, self.last_time);
            let mut row =
                Row { cells, width, part: COLUMNS_CELL + 1, time, previous_time, index, first_peer, group, missed };
            let (mut states, mut failure) = (self.states.iter_mut(), None);
            own.clear();
            defaults.clear();
            own.extend_from_slice(cells[COLUMNS_CELL]);
            for (function, (value, why)) in layout.functions.iter().zip(values.iter_mut()) {
                let Some(state) = function.state().and_then(|_| states.next()) else {
                    own.push(1);
                    own.extend(function.rank(&row).to_le_bytes());
                    continue;
                };
                if first == 0 || !function.is_shared_by_peers() {
                    value.clear();
                    *why = function.push(state, &row, pages, value).await?.err();
                }
                if function.waits() {
                    items::put_bytes(defaults, &[value])
                } else {
                    own.extend_from_slice(value)
                }
                failure = failure.or(why.as_deref());
                row.part += function.parts();
            }
            match states.next() {
                Some(waiting) => {
                    let why = failure.unwrap_or_default().as_bytes();
                    items::put_bytes(defaults, &[why]);
                    waiting.queues[0].push(&[defaults, own], defaults.len() as i64);
                }
                None => results.push(own, failure),
            }
            (self.rows, self.last_time) = (self.rows + 1, time);
        }
        self.groups += 1;
        Ok(())
    }

    /// Whether any row waits.
    pub(super) fn has_waiting(&self, layout: &Layout) -> bool {
        layout.waiting > 0 && self.states.last().is_some_and(|waiting| !waiting.queues[0].is_empty())
    }

    /// Gives every row that waits its values, since no further row comes.
    pub(super) async fn flush(&mut self, layout: &Layout, pages: &mut Pages<'_>) -> Result<()> {
        for (function, state) in
            layout.functions.iter().rev().take(layout.waiting).zip(self.states.iter_mut().rev().skip(1))
        {
            function.flush(state, self.last_time, pages).await?;
        }
        Ok(())
    }

    /// Moves the rows that need wait no longer to `results`, and says whether that had room for all.
    pub(super) async fn drain(
        &mut self,
        layout: &Layout,
        pages: &mut Pages<'_>,
        Scratch { row, .. }: &mut Scratch,
        results: &mut Results,
    ) -> Result<bool> {
        let Some((waiting, states)) = self.states.split_last_mut().filter(|_| layout.waiting > 0) else {
            return Ok(true);
        };
        let first = states.len() - layout.waiting;
        while states[first..].iter().all(|state| !state.queues[0].is_empty())
            && let Some((item, defaults_bytes)) = waiting.queues[0].front(pages).await?
        {
            if results.is_full() {
                return Ok(false);
            }
            let (mut defaults, values) = item.split_at(defaults_bytes as usize);
            values.clone_into(row);
            for state in &mut states[first..] {
                take_value(state, &mut defaults, pages, row).await?;
            }
            results.push(row, str::from_utf8(items::take_bytes(&mut defaults)).ok().filter(|why| !why.is_empty()));
            waiting.queues[0].pop_front(pages);
        }
        Ok(true)
    }

    /// Makes it as if it had had no row.
    pub(super) fn forget(&mut self, pages: &mut Pages<'_>) {
        std::mem::take(self).states.into_iter().flat_map(|state| state.queues).for_each(|queue| queue.forget(pages));
    }

    pub(super) fn save(&mut self, pages: &mut Pages<'_>, out: &mut Vec<u8>) {
        [self.rows, self.groups, self.last_time].into_iter().for_each(|number| items::put_number(out, number));
        self.states.iter_mut().for_each(|state| state.save(pages, out));
    }

    /// The reverse of [`save`](Self::save).
    pub(super) fn restore(layout: &Layout, mut bytes: &[u8]) -> Self {
        let [rows, groups, last_time] = [(); 3].map(|()| items::take_number(&mut bytes));
        let mut own = Self { rows, groups, last_time, states: Box::default() };
        own.start(layout);
        own.states.iter_mut().for_each(|state| state.restore(&mut bytes));
        own
    }

    /// What it takes beside its own size.
    #[inline]
    pub(super) fn size_bytes(&self) -> usize {
        self.states.iter().map(FunctionState::size_bytes).sum()
    }
}
