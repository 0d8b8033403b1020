//! An ordered multiset of byte strings, as a B+ tree whose root lies in its key's value.
//!
//! A small set is just its root, so it costs no read of its own. A change to a large one reads and writes one path of
//! pages. A page is its height and then a list of [items]. In a leaf, of height 0, their numbers are weights. Above that
//! they are the numbers of pages, and each item is the least that its page may hold. The first page has no lower bound.
//! An empty set has no bytes.

use std::borrow::Cow;

use tailrace_core::Result;

use crate::items::{self, Item};
use crate::pages::Pages;

/// A page that grows past this is split into pages of about two thirds of it.
const PAGE_BYTES: usize = 3 << 10;
/// How many pages are read at once.
const READ_PAGES: usize = 256;

/// Byte strings in their order, each with a positive weight.
#[derive(Clone, Default)]
pub struct Multiset<'a> {
    root: Cow<'a, [u8]>,
}

/// Which way a multiset is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    /// From the least item up.
    Forward,
    /// From the greatest item down.
    Backward,
}

#[inline]
fn parts(page: &[u8]) -> (u8, &[u8]) {
    page.split_first().map_or((0, page), |(height, list)| (*height, list))
}

impl<'a> Multiset<'a> {
    /// The set whose [`root`](Self::root) this is.
    #[inline]
    pub fn open(root: &'a [u8]) -> Self {
        Self { root: root.into() }
    }

    /// What its key's value must keep of it.
    #[inline]
    pub fn root(&self) -> &[u8] {
        &self.root
    }

    /// Whether it has no item.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.root.is_empty()
    }

    /// Applies [consolidated](items::consolidate) changes. `changed` hears of each item whose weight changes, in their
    /// order, with the old weight and the new one. No weight goes below 0, since a forgotten row may still be deleted.
    #[inline]
    pub async fn apply<'c>(
        &mut self,
        changes: &[Item<'c>],
        pages: &mut Pages<'_>,
        changed: &mut (impl FnMut(&'c [u8], i64, i64) + Send),
    ) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let mut root = match parts(&self.root) {
            (0, list) => merge_leaf(list, changes, changed),
            _ => merge(&self.root, changes, pages, changed).await?,
        };
        while root.len() > PAGE_BYTES && items::iter(&root[1..]).nth(3).is_some() {
            let mut parent = vec![root[0] + 1];
            store(root, (&[], None), &mut parent, pages);
            root = parent;
        }
        self.root = root.into();
        Ok(())
    }

    /// Its leaves from one end, or from the one in which `start` belongs.
    #[inline]
    pub fn leaves<'s>(&'s self, direction: Direction, start: Option<&'s [u8]>) -> Leaves<'s> {
        Leaves { root: Some(&self.root), direction, start, unread: Vec::new(), leaf: Vec::new() }
    }

    /// Its least item.
    pub async fn first(&self, pages: &mut Pages<'_>) -> Result<Option<Vec<u8>>> {
        let mut leaves = self.leaves(Direction::Forward, None);
        Ok(leaves.next(pages).await?.and_then(|leaf| items::iter(leaf).next()).map(|(item, _)| item.to_vec()))
    }

    /// All its items, as one list.
    pub async fn all(&self, pages: &mut Pages<'_>) -> Result<Vec<u8>> {
        let (mut leaves, mut list) = (self.leaves(Direction::Forward, None), Vec::new());
        while let Some(leaf) = leaves.next(pages).await? {
            list.extend_from_slice(leaf);
        }
        Ok(list)
    }
}

/// Reads a multiset a leaf at a time.
pub struct Leaves<'a> {
    /// Until it has been read.
    root: Option<&'a [u8]>,
    direction: Direction,
    start: Option<&'a [u8]>,
    /// The numbers of pages, with the next at the end.
    unread: Vec<i64>,
    leaf: Vec<u8>,
}

impl Leaves<'_> {
    /// The next leaf's [items], which ascend in either direction. The first leaf may have some from before the start.
    #[inline]
    pub async fn next(&mut self, pages: &mut Pages<'_>) -> Result<Option<&[u8]>> {
        match self.root.take().map(parts) {
            Some((0, list)) => return Ok(Some(list)),
            Some((_, list)) => self.descend(list),
            None => {}
        }
        while let Some(number) = self.unread.pop() {
            let page = Box::pin(pages.read(&[number])).await?.swap_remove(0);
            if let (1.., list) = parts(&page) {
                self.descend(list);
            } else {
                (self.leaf, self.start) = (page, None);
                return Ok(Some(parts(&self.leaf).1));
            }
        }
        Ok(None)
    }

    fn descend(&mut self, list: &[u8]) {
        let children = Vec::from_iter(items::iter(list));
        let start = self.start.map(|start| children[1..].partition_point(|(least, _)| *least <= start));
        let numbers = children.iter().map(|(_, number)| *number);
        match self.direction {
            Direction::Forward => self.unread.extend(numbers.skip(start.unwrap_or(0)).rev()),
            Direction::Backward => self.unread.extend(numbers.take(start.map_or(usize::MAX, |start| start + 1))),
        }
    }
}

#[inline]
fn merge_leaf<'c>(mut list: &[u8], changes: &[Item<'c>], changed: &mut impl FnMut(&'c [u8], i64, i64)) -> Vec<u8> {
    let mut page = Vec::with_capacity(1 + list.len() + changes.iter().map(|(item, _)| item.len() + 3).sum::<usize>());
    page.push(0);
    for &(item, change) in changes {
        let (before, mut old) = (list, 0);
        let mut kept = 0;
        while !list.is_empty() {
            let mut rest = list;
            let (own, weight) = (items::take_bytes(&mut rest), items::take_number(&mut rest));
            let order = items::compare(own, item);
            if order.is_le() {
                list = rest;
            }
            if order.is_ge() {
                old = if order.is_eq() { weight } else { 0 };
                break;
            }
            kept = before.len() - list.len();
        }
        page.extend_from_slice(&before[..kept]);
        let new = old.saturating_add(change).max(0);
        if new > 0 {
            items::put(&mut page, &[item], new);
        }
        if new != old {
            changed(item, old, new);
        }
    }
    page.extend_from_slice(list);
    if page.len() == 1 { Vec::new() } else { page }
}

/// A page with the changes applied below it, before it is split.
fn merge<'a, 'c>(
    page: &'a [u8],
    mut changes: &'a [Item<'c>],
    pages: &'a mut Pages<'_>,
    changed: &'a mut (impl FnMut(&'c [u8], i64, i64) + Send),
) -> std::pin::Pin<Box<dyn Future<Output = Result<Vec<u8>>> + Send + 'a>> {
    Box::pin(async move {
        let (height, list) = parts(page);
        let (children, mut shares) = (Vec::from_iter(items::iter(list)), Vec::new());
        for (index, child) in children.iter().enumerate() {
            let is_own = |(item, _): &Item<'_>| children.get(index + 1).is_none_or(|(next, _)| item < next);
            let (own, rest) = changes.split_at(changes.partition_point(is_own));
            shares.push((*child, own));
            changes = rest;
        }
        let mut merged = vec![height];
        for shares in shares.chunks(READ_PAGES) {
            let changing = shares.iter().filter(|(_, own)| !own.is_empty()).map(|((_, number), _)| *number);
            let mut read = pages.read(&Vec::from_iter(changing)).await?.into_iter();
            for &((least, number), own) in shares {
                let Some(child) = (!own.is_empty()).then(|| read.next()).flatten() else {
                    items::put(&mut merged, &[least], number);
                    continue;
                };
                let new = match parts(&child) {
                    (0, list) => merge_leaf(list, own, changed),
                    _ => merge(&child, own, pages, changed).await?,
                };
                match new {
                    _ if new.is_empty() => pages.delete(number),
                    _ if new == child => items::put(&mut merged, &[least], number),
                    _ => store(new, (least, Some(number)), &mut merged, pages),
                }
            }
        }
        Ok(if merged.len() == 1 { Vec::new() } else { merged })
    })
}

/// Writes a page, in pieces if it is too large, and lists those in `parent`. The first piece has the given lower bound
/// and number.
fn store(page: Vec<u8>, (least, mut number): (&[u8], Option<i64>), parent: &mut Vec<u8>, pages: &mut Pages<'_>) {
    if page.len() <= PAGE_BYTES {
        return items::put(parent, &[least], pages.write(number, page));
    }
    let (height, mut list) = parts(&page);
    let (piece_bytes, mut least) = (list.len().div_ceil((3 * list.len()).div_ceil(2 * PAGE_BYTES)), Some(least));
    while !list.is_empty() {
        let (start, mut count) = (list, 0);
        // With two items in each piece, a tree of large items still ends in one root.
        while !list.is_empty() && (count < 2 || start.len() - list.len() < piece_bytes) {
            items::take_bytes(&mut list);
            items::take_number(&mut list);
            count += 1;
        }
        let piece = [&[height], &start[..start.len() - list.len()]].concat();
        let least = least.take().unwrap_or_else(|| items::take_bytes(&mut &*start));
        items::put(parent, &[least], pages.write(number.take(), piece));
    }
}
