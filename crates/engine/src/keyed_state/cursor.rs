//! Reads runs in order, as if they were one.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use tailrace_core::{Result, StateEntry, StatePosition, StateTable};

use super::block::{self, EntrySpans, Previous};
use super::index::Index;
use super::run::Run;
use super::{bloom, order};

/// Look-ups that skip no more than this are read like a scan.
const NEAR_BYTES: u64 = 1 << 10;

/// The entries of some runs within a range. Where several have one key, time and id, it gives only the newest.
pub struct Cursor {
    runs: Vec<RunCursor>,
    /// The indexes of those that have an entry left, with the one whose entry comes next at the end.
    order: Vec<usize>,
}

impl Cursor {
    /// `runs` has the oldest first.
    pub async fn open(
        table: StateTable,
        runs: impl IntoIterator<Item = Run>,
        range: RangeInclusive<StatePosition>,
    ) -> Result<Self> {
        let mut cursor = Self { runs: Vec::new(), order: Vec::new() };
        for run in Vec::from_iter(runs) {
            let mut run = RunCursor::open(table, run, range.clone()).await?;
            if run.next().await? {
                cursor.order.push(cursor.runs.len());
                cursor.runs.push(run);
                cursor.settle();
            }
        }
        Ok(cursor)
    }

    /// The next entry, which may be a delete.
    #[inline]
    pub fn peek(&self) -> Option<(StatePosition, StateEntry<'_>)> {
        self.order.last().map(|run| (self.runs[*run].position, self.runs[*run].entry()))
    }

    /// Passes the next entry, and those that it has replaced.
    #[inline]
    pub async fn advance(&mut self) -> Result<()> {
        while let Some(&first) = self.order.last() {
            let hides_next = matches!(self.order[..], [.., next, _] if self.runs[next].is_at(&self.runs[first]));
            let run = &mut self.runs[first];
            if run.next_in_block()? || run.next().await? {
                self.settle();
            } else {
                self.order.pop();
            }
            if !hides_next {
                break;
            }
        }
        Ok(())
    }

    /// Moves the last of `order` to its place.
    #[inline]
    fn settle(&mut self) {
        let Self { runs, order } = self;
        for at in (1..order.len()).rev() {
            let (own, other) = (order[at], order[at - 1]);
            let by_key = || runs[own].entry().key.cmp(runs[other].entry().key).then(other.cmp(&own));
            if runs[own].position.cmp(&runs[other].position).then_with(by_key).is_lt() {
                break;
            }
            order.swap(at, at - 1);
        }
    }
}

/// Looks entries up in one run of a table by key.
pub struct Finder {
    table: StateTable,
    run: Run,
    cursor: Option<RunCursor>,
    /// The cursor stands at the first entry from here on, which is in a block that ends at the second position.
    open: (StatePosition, StatePosition),
    /// The index of the segment that was last asked, and some positions that are its own.
    segment: Option<(RangeInclusive<StatePosition>, Arc<Index>)>,
}

impl Finder {
    pub fn new(table: StateTable, run: Run) -> Self {
        Self { table, run, cursor: None, open: Default::default(), segment: None }
    }

    /// Moves to the first entry at `position` or after it, unless the run surely has none with this hash there.
    #[inline]
    pub async fn seek(&mut self, hash: u64, position: StatePosition) -> Result<bool> {
        if let Some(cursor) = self.cursor.as_mut().filter(|_| (self.open.0..=self.open.1).contains(&position)) {
            self.open.0 = position;
            while cursor.position < position {
                if !cursor.next_in_block()? {
                    return Box::pin(self.open_block(position)).await;
                }
            }
            return Ok(true);
        }
        if self.segment.as_ref().is_none_or(|(own, _)| !own.contains(&position)) {
            Box::pin(self.open_segment(position)).await?;
        }
        let may_contain = self.segment.as_ref().is_some_and(|(_, index)| bloom::may_contain(&index.filter, hash));
        Ok(may_contain && Box::pin(self.open_block(position)).await?)
    }

    async fn open_segment(&mut self, position: StatePosition) -> Result<()> {
        let top = self.run.content.top().await?;
        let number = top.find(position);
        let index = self.run.content.segment(number).await?;
        self.segment = index.map(|index| (position..=top.entries[number].last, index));
        Ok(())
    }

    async fn open_block(&mut self, position: StatePosition) -> Result<bool> {
        let mut cursor = RunCursor::open(self.table, self.run.clone(), position..=order::END).await?;
        if let Some(before) = self.cursor.take() {
            cursor.follow(before);
        }
        self.cursor = Some(cursor);
        self.open.0 = position;
        self.step().await
    }

    /// Moves to the next entry, and says whether there is one.
    async fn step(&mut self) -> Result<bool> {
        let Some(cursor) = &mut self.cursor else { return Ok(false) };
        if !cursor.next().await? {
            self.cursor = None;
            return Ok(false);
        }
        let block = cursor.segment.as_ref().map(|(_, index)| index.entries[cursor.next_block - 1].last);
        self.open.1 = block.unwrap_or_default();
        Ok(true)
    }

    /// Passes the entry that it stands at, and says whether there is another.
    pub async fn pass(&mut self) -> Result<bool> {
        if let Some(StatePosition([hash, time, id])) = self.cursor.as_ref().map(|cursor| cursor.position) {
            self.open.0 = StatePosition([hash, time, id.saturating_add(1)]);
        }
        self.step().await
    }

    #[inline]
    pub fn peek(&self) -> Option<(StatePosition, StateEntry<'_>)> {
        self.cursor.as_ref().map(|cursor| (cursor.position, cursor.entry()))
    }
}

struct RunCursor {
    table: StateTable,
    run: Run,
    range: RangeInclusive<StatePosition>,
    hashes: RangeInclusive<u64>,
    /// The open segment's number and index, and the next of its blocks. It is `None` at the end.
    segment: Option<(usize, Arc<Index>)>,
    next_block: usize,
    /// The bytes of the file that `buffer` holds, and how many blocks the next read takes.
    buffered: Range<u64>,
    buffer: Vec<u8>,
    read_ahead: usize,
    /// What is left of the open block, in `buffer`.
    rest: Range<usize>,
    /// The entry that it stands at.
    position: StatePosition,
    numbers: Previous,
    spans: EntrySpans,
}

impl RunCursor {
    async fn open(table: StateTable, run: Run, range: RangeInclusive<StatePosition>) -> Result<Self> {
        let hashes = run.groups.hashes();
        let first = order::position(table, *hashes.start(), *run.times.start(), 0);
        let last = order::position(table, *hashes.end(), *run.times.end(), u64::MAX);
        let range = first.max(*range.start())..=last.min(*range.end());
        let number = run.content.top().await?.find(*range.start());
        let segment = run.content.segment(number).await?.map(|index| (number, index));
        let next_block = segment.as_ref().map_or(0, |(_, index)| index.find(*range.start()));
        let (buffered, buffer, rest, position, numbers, spans) = Default::default();
        let read_ahead = 1;
        Ok(Self {
            table,
            run,
            range,
            hashes,
            segment,
            next_block,
            buffered,
            buffer,
            read_ahead,
            rest,
            position,
            numbers,
            spans,
        })
    }

    /// Takes over the bytes that another cursor has read of the same run, if its first block is among them or near.
    fn follow(&mut self, before: Self) {
        let first = self.segment.as_ref().and_then(|(_, index)| index.entries.get(self.next_block));
        let near = before.buffered.start..=before.buffered.end + NEAR_BYTES;
        if first.is_some_and(|first| near.contains(&first.bytes.start)) {
            (self.buffered, self.read_ahead) = (before.buffered, before.read_ahead);
        }
        self.buffer = before.buffer;
    }

    #[inline]
    fn entry(&self) -> StateEntry<'_> {
        let (key, value) = (&self.buffer[self.spans.key.clone()], self.spans.value.clone().map(|at| &self.buffer[at]));
        StateEntry { key, time: self.numbers.time, id: self.numbers.id, value }
    }

    #[inline]
    fn is_at(&self, other: &Self) -> bool {
        self.position == other.position && self.entry().key == other.entry().key
    }

    /// Moves to the next entry that counts, and says whether there is one.
    async fn next(&mut self) -> Result<bool> {
        while !self.next_in_block()? {
            if !self.open_next_block().await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    #[inline]
    fn next_in_block(&mut self) -> Result<bool> {
        while !self.rest.is_empty() {
            let spans = self.numbers.read(&self.buffer, &mut self.rest);
            self.spans = spans.ok_or_else(|| self.run.content.bad_block(self.buffered.start))?;
            let hash = order::hash(&self.buffer[self.spans.key.clone()]);
            self.position = order::position(self.table, hash, self.numbers.time, self.numbers.id);
            if self.position > *self.range.end() {
                (self.segment, self.rest) = (None, 0..0);
            } else if self.position >= *self.range.start()
                && self.hashes.contains(&hash)
                && self.numbers.time >= *self.run.times.start()
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn open_next_block(&mut self) -> Result<bool> {
        let content = &self.run.content;
        if let Some((number, _)) = self.segment.take_if(|(_, index)| self.next_block >= index.entries.len()) {
            self.segment = content.segment(number + 1).await?.map(|index| (number + 1, index));
            self.next_block = 0;
        }
        let blocks = self.segment.as_ref().map_or(&[][..], |(_, index)| &index.entries[self.next_block..]);
        let Some(bytes) = blocks.first().map(|block| block.bytes.clone()) else { return Ok(false) };
        if bytes.end > self.buffered.end {
            // A look-up reads one block, and a long scan soon reads whole segments.
            self.buffered = bytes.start..blocks[self.read_ahead.min(blocks.len()) - 1].bytes.end;
            self.read_ahead = self.read_ahead.saturating_mul(2);
            content.file.read(self.buffered.clone(), &mut self.buffer).await?;
        }
        let [start, end] = [bytes.start, bytes.end].map(|offset| offset.wrapping_sub(self.buffered.start) as usize);
        let entries = self.buffer.get(start..end).and_then(block::verified);
        self.rest = start..start + entries.ok_or_else(|| content.bad_block(bytes.start))?.len();
        (self.numbers, self.next_block) = (Previous::default(), self.next_block + 1);
        Ok(true)
    }
}
