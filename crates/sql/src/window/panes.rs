//! The windows of a grid. A row is in one pane, and a window is the panes that it covers.
//!
//! Memory holds what has come for each open pane since the last save. A save adds that to the store without reading
//! what is there, and the pane is put together when its first window fires. A row for it is late from then on, so the
//! pane is sealed. Runs of sealed panes are merged once into blocks, and a window of `n` slides is made of about `2√n`
//! pieces. A cumulating window is made of two: the window before it, and its last pane. A window too large for that fires
//! from the store, for one slice of its keys at a time.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take_arrays;
use tailrace_core::{
    KeyedState, Output, Processor, Result, StateEntries, StatePosition, StateTable, Stateful, async_trait,
};

use super::late::Deadline;
use super::layout::WindowLayout;
use super::pane::{Pane, Sealed};
use super::results::Results;
use super::{Grid, Hop};

/// Partial aggregates, with their pane's start as their time.
pub(super) const PANES: StateTable = StateTable::ByTime(0);
/// A block of fewer slides saves less than it costs.
const MIN_BLOCK_SLIDES: i64 = 3;
/// The stored size of the slice of a window that fires at a time.
const SLICE_BYTES: u64 = 1 << 20;
/// About how many times their stored size panes take while they are put together.
const LOADED_FACTOR: u64 = 8;

/// Its maps are by start.
pub(super) struct Panes {
    layout: Arc<WindowLayout>,
    grid: Grid,
    state: Arc<dyn KeyedState>,
    open: BTreeMap<i64, Pane>,
    sealed: BTreeMap<i64, Arc<Sealed>>,
    blocks: BTreeMap<i64, Sealed>,
    /// The part of some sealed panes that the store lacks.
    unsaved: BTreeMap<i64, Arc<Sealed>>,
    /// The stored panes before this are in `sealed`, or no longer needed.
    loaded_until: i64,
    /// The first stored pane from there on. The outer `None` means that the store has yet to be asked.
    next_stored: Option<Option<i64>>,
    /// While a window fires from the store, the next of its slices and their number.
    slices: Option<(u64, u64)>,
    /// Every window that ends by this has fired.
    closed: i64,
    size_bytes: usize,
}

impl Panes {
    pub(super) fn new(layout: Arc<WindowLayout>, grid: Grid, state: Arc<dyn KeyedState>) -> Self {
        let (open, sealed, blocks, unsaved, next_stored, slices, size_bytes) = Default::default();
        let closed = state.resumed_at().map_or(i64::MIN, |time| layout.clock.read(&time).watermark);
        let loaded_until = i64::MIN;
        Self {
            layout,
            grid,
            state,
            open,
            sealed,
            blocks,
            unsaved,
            loaded_until,
            next_stored,
            slices,
            closed,
            size_bytes,
        }
    }

    /// Merges each partial aggregate into the pane that `place` gives, by its row and its own pane.
    fn add(&mut self, batch: &RecordBatch, mut place: impl FnMut(usize, i64) -> Option<i64>) -> Result<()> {
        let partials = self.layout.split(batch);
        let placed =
            partials.places[0].iter().enumerate().filter_map(|(row, &own)| Some((place(row, own)?, row as u32)));
        let (mut placed, mut states) = (Vec::from_iter(placed), partials.states.to_vec());
        if placed.len() < batch.num_rows() || !placed.is_sorted() {
            placed.sort_by_key(|(pane, _)| *pane);
            states = take_arrays(&states, &UInt32Array::from_iter_values(placed.iter().map(|(_, row)| *row)), None)?;
        }
        let (keys, mut offset) = (self.layout.keys.encode(partials.keys, batch.num_rows())?, 0);
        for run in placed.chunk_by(|one, other| one.0 == other.0) {
            let (before, pane) = match self.open.entry(run[0].0) {
                Entry::Occupied(pane) => (pane.get().size_bytes(), pane.into_mut()),
                Entry::Vacant(free) => (0, free.insert(Pane::new(&self.layout)?)),
            };
            let states = Vec::from_iter(states.iter().map(|state| state.slice(offset, run.len())));
            pane.merge(run.iter().map(|(_, row)| keys.row(*row as usize)), &states)?;
            self.size_bytes = self.size_bytes + pane.size_bytes() - before;
            offset += run.len();
        }
        Ok(())
    }

    /// The start of the first pane that a window which has not fired can hold.
    fn first_needed(&self) -> i64 {
        self.grid.first_window(self.closed).start
    }

    async fn next_stored(&mut self) -> Result<Option<i64>> {
        if self.next_stored.is_none() {
            let mut position = StatePosition::at(self.loaded_until.max(self.first_needed()));
            let page = self.state.scan(PANES, &mut position, i64::MAX, 1).await?;
            self.next_stored = Some(page.entries.iter().next().map(|entry| entry.time));
        }
        Ok(self.next_stored.flatten())
    }

    /// The first window that has rows and has not fired.
    async fn next_window(&mut self) -> Result<Option<Range<i64>>> {
        let stored = self.next_stored().await?;
        let first = [stored.as_ref(), self.sealed.keys().next(), self.open.keys().next()].into_iter().flatten().min();
        Ok(first.map(|first| self.grid.first_window(self.closed.max(*first))))
    }

    /// Fires a window, or the next slice of it.
    async fn fire(&mut self, layout: &WindowLayout, window: Range<i64>, results: &mut Results<'_>) -> Result<()> {
        let Range { start, end } = window;
        let stored = self.next_stored().await?.filter(|first| *first < end).map(|first| first..end);
        if let (None, Some(stored)) = (self.slices, &stored) {
            let size_bytes = self.state.size_bytes(PANES, stored.clone()).await?;
            let is_kept = !self.grid.is_tumble() && size_bytes * LOADED_FACTOR <= self.state.room_bytes() as u64;
            if size_bytes > SLICE_BYTES && !is_kept {
                self.save()?;
                self.evict();
                self.slices = Some((0, self.state.size_bytes(PANES, start..end).await?.div_ceil(SLICE_BYTES).max(1)));
            }
        }
        if let Some((slice, slices)) = self.slices {
            let (entries, mut window) = (self.state.slice(PANES, start..end, slice, slices).await?, Pane::new(layout)?);
            window.merge_stored(layout, &Vec::from_iter(entries.iter()))?;
            self.slices = Some((slice + 1, slices)).filter(|(next, _)| *next < slices);
            if self.slices.is_none() {
                (self.closed, self.next_stored) = (end, None);
            }
            return window.finish(layout, [start, end], results);
        }
        let mut entries = StateEntries::default();
        if let Some(stored) = stored {
            (entries, self.next_stored) = (self.state.slice(PANES, stored, 0, 1).await?, None);
        }
        (self.closed, self.loaded_until) = (end, end);
        self.fire_in_memory(layout, start..end, &entries, results)
    }

    /// `stored` is all that the store has of the window's panes that are not yet sealed.
    fn fire_in_memory(
        &mut self,
        layout: &WindowLayout,
        Range { start, end }: Range<i64>,
        stored: &StateEntries,
        results: &mut Results<'_>,
    ) -> Result<()> {
        let mut loaded = BTreeMap::new();
        for entries in Vec::from_iter(stored.iter()).chunk_by(|one, other| one.time == other.time) {
            loaded.entry(entries[0].time).or_insert(Pane::new(layout)?).merge_stored(layout, entries)?;
        }
        while let Some(first) = self.open.first_entry().filter(|first| *first.key() < end) {
            let (own, pane) = first.remove_entry();
            self.size_bytes -= pane.size_bytes();
            if self.grid.is_tumble() && loaded.is_empty() {
                return pane.finish(layout, [start, end], results);
            }
            let recent = Arc::new(pane.seal(layout)?);
            match loaded.get_mut(&own) {
                Some(whole) => whole.merge_sealed(&recent)?,
                None => self.keep_sealed(own, recent.clone()),
            }
            self.unsaved.extend((!self.grid.is_tumble()).then_some((own, recent)));
        }
        for (own, pane) in loaded {
            if self.grid.is_tumble() {
                return pane.finish(layout, [start, end], results);
            }
            self.keep_sealed(own, pane.seal(layout)?.into());
        }
        let window = match self.grid {
            Grid::Hop(hop) => self.gather(layout, hop, start, end)?,
            _ => self.cumulate(layout, start)?,
        };
        window.finish(layout, [start, end], results)?;
        let next = self.first_needed();
        self.unsaved.extract_if(..next, |_, _| true).for_each(drop);
        self.size_bytes -= self.sealed.extract_if(..next, |_, _| true).map(|(_, pane)| pane.size_bytes).sum::<usize>();
        self.size_bytes -=
            self.blocks.extract_if(..next, |_, _| true).map(|(_, block)| block.size_bytes).sum::<usize>();
        Ok(())
    }

    fn keep_sealed(&mut self, start: i64, pane: Arc<Sealed>) {
        self.size_bytes += pane.size_bytes;
        self.sealed.insert(start, pane);
    }

    /// Replaces the sealed panes with one at `start`, and gives a copy of that.
    fn cumulate(&mut self, layout: &WindowLayout, start: i64) -> Result<Pane> {
        if self.sealed.len() > 1 {
            let mut merged = Pane::new(layout)?;
            for pane in std::mem::take(&mut self.sealed).into_values() {
                self.size_bytes -= pane.size_bytes;
                merged.merge_sealed(&pane)?;
            }
            self.keep_sealed(start, merged.seal(layout)?.into());
        }
        let mut window = Pane::new(layout)?;
        self.sealed.values().try_for_each(|pane| window.merge_sealed(pane))?;
        Ok(window)
    }

    /// Merges the sealed panes of one window, in their order.
    fn gather(&mut self, layout: &WindowLayout, hop: Hop, start: i64, end: i64) -> Result<Pane> {
        let slides = (hop.size / hop.slide).isqrt();
        let blocks = Hop::tumble(slides * hop.slide);
        let (mut window, mut reached) = (Pane::new(layout)?, start);
        while let Some((&own, pane)) = self.sealed.range(reached..end).next() {
            let block = blocks.pane(own);
            if slides < MIN_BLOCK_SLIDES || block.start < start || block.end > end {
                window.merge_sealed(pane)?;
                reached = own + 1;
                continue;
            }
            if let Entry::Vacant(free) = self.blocks.entry(block.start) {
                let mut merged = Pane::new(layout)?;
                self.sealed.range(block.clone()).try_for_each(|(_, pane)| merged.merge_sealed(pane))?;
                self.size_bytes += free.insert(merged.seal(layout)?).size_bytes;
            }
            window.merge_sealed(&self.blocks[&block.start])?;
            reached = block.end;
        }
        Ok(window)
    }
}

#[async_trait]
impl Processor for Panes {
    async fn process(&mut self, _port: usize, rows: &RecordBatch, out: &mut Output) -> Result<()> {
        let (grid, clock) = (self.grid, self.layout.clock);
        let time = clock.read(out.time());
        let deadline = Deadline::new(self.layout.window, &time);
        // Processing time has moved on before a job's rows, but this job has fired nothing yet.
        let closed = if clock.is_processing { self.closed } else { self.closed.max(time.watermark) };
        self.add(rows, |row, pane| match deadline.is_missed(pane, closed) {
            false => Some(pane),
            // The clock was set back, or the row has been on its way for a while. It counts as of now.
            true if clock.is_processing => Some(grid.pane(closed).start),
            true => {
                out.fail(row, deadline.error(pane, closed));
                None
            }
        })
    }
}

#[async_trait]
impl Stateful for Panes {
    async fn advance(&mut self, out: &mut Output) -> Result<()> {
        let layout = self.layout.clone();
        let (watermark, mut results) = (layout.clock.read(out.time()).watermark, Results::new(&layout));
        while let Some(window) = self.next_window().await?.filter(|window| window.end <= watermark) {
            if results.is_full() {
                out.go_on();
                return results.emit(out);
            }
            self.fire(&layout, window, &mut results).await?;
        }
        self.closed = self.closed.max(watermark);
        self.state.expire(PANES, self.first_needed());
        results.emit(out)
    }

    fn save(&mut self) -> Result<()> {
        if self.unsaved.is_empty() && self.open.is_empty() {
            return Ok(());
        }
        let (id, mut entries) = (self.state.new_ids(1), StateEntries::default());
        for (start, pane) in std::mem::take(&mut self.unsaved) {
            pane.save(&self.layout, start, id, &mut entries)?;
        }
        for (start, pane) in std::mem::take(&mut self.open) {
            self.size_bytes -= pane.size_bytes();
            pane.seal(&self.layout)?.save(&self.layout, start, id, &mut entries)?;
            self.next_stored = self.next_stored.map(|next| Some(next.map_or(start, |next| next.min(start))));
        }
        self.state.write(PANES, &entries)
    }

    fn evict(&mut self) {
        (self.sealed, self.blocks, self.size_bytes) = Default::default();
        (self.loaded_until, self.next_stored) = (i64::MIN, None);
    }

    fn size_bytes(&self) -> usize {
        // Only a cumulating window lets go of a sealed pane before the store has it.
        let unsaved = self.unsaved.values().filter(|pane| Arc::strong_count(pane) == 1).map(|pane| pane.size_bytes);
        self.size_bytes + if matches!(self.grid, Grid::Cumulate { .. }) { unsaved.sum() } else { 0 }
    }

    fn restore(&mut self, rows: &RecordBatch) -> Result<()> {
        let first_needed = self.first_needed();
        self.add(&self.layout.restored(rows)?, |_, pane| (pane >= first_needed).then_some(pane))
    }
}
