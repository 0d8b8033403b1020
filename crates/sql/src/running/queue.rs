//! A double-ended queue of any length, of which only the ends need be in memory.
//!
//! Its items are in numbered pages and then in a tail. A page is written to the store once and never changed, and the
//! tail lies in its partition's entry. So a checkpoint or a spill costs the same for a long queue as for a short one.

use std::collections::BTreeMap;

use tailrace_changes::items::{self, Item};
use tailrace_core::{Error, KeyedState, Result, StateEntries, StateTable};

/// An entry's time is the page's number, and in its lowest bits, the queue's slot.
pub(super) const PAGES: StateTable = StateTable::ByKey(1);
const SLOT_BITS: u32 = 24;
const PAGE_BYTES: usize = 4096;
/// A longer tail becomes a page when it is saved, so that it is not written again with the next row.
const SAVED_TAIL_BYTES: usize = 256;

/// The store, as one partition's queues see it.
pub(super) struct Pages<'a> {
    pub(super) state: &'a dyn KeyedState,
    pub(super) key: &'a [u8],
    /// What the next save writes.
    pub(super) writes: &'a mut StateEntries,
}

pub(super) struct Queue {
    /// Each item is followed by its length, so that it can be found from behind.
    tail: Vec<u8>,
    /// Where the first item is in the first page, or with no page, in the tail.
    start: u32,
    /// Tells it from the other queues of its partition.
    slot: u32,
    paged: Option<Box<Paged>>,
}

/// One or more pages.
#[derive(Default)]
struct Paged {
    first: i64,
    end: i64,
    /// The store has the pages before this.
    saved_end: i64,
    cached: BTreeMap<i64, Vec<u8>>,
    cached_bytes: usize,
}

fn time_of(page: i64, slot: u32) -> i64 {
    page << SLOT_BITS | i64::from(slot)
}

#[inline]
fn first_item(mut bytes: &[u8]) -> (Item<'_>, usize) {
    let before = bytes.len();
    let item = (items::take_bytes(&mut bytes), items::take_number(&mut bytes));
    let length = before - bytes.len();
    (item, length + if length < usize::from(u8::MAX) { 1 } else { 5 })
}

impl Paged {
    async fn load(&mut self, page: i64, slot: u32, pages: &Pages<'_>) -> Result<()> {
        let time = time_of(page, slot);
        let found = pages.state.get(PAGES, pages.key, time..=time).await?;
        let entry = found.iter().next().ok_or_else(|| Error::fatal("its state lacks some rows of a frame"))?;
        self.cache(page, entry.bytes().to_vec());
        Ok(())
    }

    fn cache(&mut self, page: i64, bytes: Vec<u8>) {
        self.cached_bytes += bytes.capacity();
        self.cached.insert(page, bytes);
    }

    fn remove(&mut self, page: i64, slot: u32, pages: &mut Pages<'_>) -> Vec<u8> {
        if page < self.saved_end {
            pages.writes.delete(pages.key, time_of(page, slot), 0);
        }
        let bytes = self.cached.remove(&page).unwrap_or_default();
        self.cached_bytes -= bytes.capacity();
        bytes
    }
}

impl Queue {
    pub(super) fn new(slot: usize) -> Self {
        Self { tail: Vec::new(), start: 0, slot: slot as u32, paged: None }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.tail.is_empty() && self.paged.is_none()
    }

    #[inline]
    pub(super) fn push(&mut self, parts: &[&[u8]], number: i64) {
        if self.tail.len() >= PAGE_BYTES {
            self.seal();
        }
        let before = self.tail.len();
        items::put(&mut self.tail, parts, number);
        match u8::try_from(self.tail.len() - before) {
            Ok(length) if length < u8::MAX => self.tail.push(length),
            _ => self.tail.extend(((self.tail.len() - before) as u32).to_le_bytes().into_iter().chain([u8::MAX])),
        }
    }

    fn seal(&mut self) {
        let (paged, mut page) = (self.paged.get_or_insert_default(), std::mem::take(&mut self.tail));
        page.shrink_to_fit();
        paged.cache(paged.end, page);
        paged.end += 1;
    }

    #[inline]
    pub(super) async fn front(&mut self, pages: &Pages<'_>) -> Result<Option<Item<'_>>> {
        if let Some(paged) = &mut self.paged
            && paged.cached.first_key_value().is_none_or(|(page, _)| *page != paged.first)
        {
            Box::pin(paged.load(paged.first, self.slot, pages)).await?;
        }
        Ok((!self.is_empty()).then(|| first_item(&self.first_page()[self.start as usize..]).0))
    }

    #[inline]
    fn first_page(&self) -> &[u8] {
        self.paged.as_ref().and_then(|paged| paged.cached.first_key_value()).map_or(&self.tail, |(_, page)| page)
    }

    /// Drops the item that [`front`](Self::front) gave.
    #[inline]
    pub(super) fn pop_front(&mut self, pages: &mut Pages<'_>) {
        let (page, start) = (self.first_page(), self.start as usize);
        let (start, length) = (start + first_item(&page[start..]).1, page.len());
        self.start = match &mut self.paged {
            None if 2 * start >= length => {
                self.tail.drain(..start);
                0
            }
            Some(paged) if start == length => {
                paged.remove(paged.first, self.slot, pages);
                paged.first += 1;
                self.paged.take_if(|paged| paged.first == paged.end);
                0
            }
            _ => start as u32,
        };
    }

    #[inline]
    pub(super) async fn back(&mut self, pages: &mut Pages<'_>) -> Result<Option<Item<'_>>> {
        if let Some(paged) = self.paged.as_mut().filter(|_| self.tail.is_empty()) {
            let last = paged.end - 1;
            if !paged.cached.contains_key(&last) {
                Box::pin(paged.load(last, self.slot, pages)).await?;
            }
            self.tail = paged.remove(last, self.slot, pages);
            (paged.end, paged.saved_end) = (last, paged.saved_end.min(last));
            self.paged.take_if(|paged| paged.first == paged.end);
        }
        Ok((!self.is_empty()).then(|| first_item(items::split_sorted(&self.tail).1).0))
    }

    /// Drops the item that [`back`](Self::back) gave.
    #[inline]
    pub(super) fn pop_back(&mut self) {
        self.tail.truncate(items::split_sorted(&self.tail).0.len());
        if self.paged.is_none() && self.tail.len() == self.start as usize {
            self.tail.clear();
            self.start = 0;
        }
    }

    /// Deletes its pages from the store.
    pub(super) fn forget(self, pages: &mut Pages<'_>) {
        let stored = self.paged.map_or(0..0, |paged| paged.first..paged.saved_end);
        stored.for_each(|page| pages.writes.delete(pages.key, time_of(page, self.slot), 0));
    }

    /// Writes its new pages, and adds the rest to `out`.
    pub(super) fn save(&mut self, pages: &mut Pages<'_>, out: &mut Vec<u8>) {
        if self.paged.is_none() {
            self.tail.drain(..std::mem::take(&mut self.start) as usize);
        }
        if self.tail.len() > SAVED_TAIL_BYTES {
            self.seal();
        }
        items::put(out, &[&self.tail], self.paged.as_ref().map_or(0, |paged| paged.end));
        if let Some(paged) = &mut self.paged {
            for (page, bytes) in paged.cached.range(paged.saved_end..) {
                pages.writes.put(pages.key, time_of(*page, self.slot), 0, bytes);
            }
            paged.saved_end = paged.end;
            [paged.first, self.start.into()].into_iter().for_each(|number| items::put_number(out, number));
        }
    }

    /// Takes what [`save`](Self::save) added off the front of `bytes`.
    pub(super) fn restore(&mut self, bytes: &mut &[u8]) {
        self.tail = items::take_bytes(bytes).to_vec();
        if let end @ 1.. = items::take_number(bytes) {
            let first = items::take_number(bytes);
            self.paged = Some(Paged { first, end, saved_end: end, ..Paged::default() }.into());
            self.start = items::take_number(bytes) as u32;
        }
    }

    #[inline]
    pub(super) fn size_bytes(&self) -> usize {
        let paged = |paged: &Paged| paged.cached_bytes + (paged.cached.len() + 8) * 2 * size_of::<Vec<u8>>();
        self.tail.capacity() + self.paged.as_deref().map_or(0, paged)
    }
}
