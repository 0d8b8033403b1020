//! Consecutive rows of a partition, with each copy of a row by itself.

use std::ops::Range;

use tailrace_changes::items::{self, Item};

pub(crate) struct Segment<'a> {
    /// For each row, its columns and then its parts.
    cells: Vec<&'a [u8]>,
    width: usize,
    /// Each row's group of peers, and where each group starts.
    groups: Vec<usize>,
    starts: Vec<usize>,
}

/// The encoded columns of an item, and then its parts.
pub(crate) fn cells(item: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = items::split_sorted(item).1;
    std::iter::from_fn(move || (!rest.is_empty()).then(|| items::take_bytes(&mut rest)))
}

impl<'a> Segment<'a> {
    pub(crate) fn new(rows: &[Item<'a>]) -> Self {
        let width = rows.first().map_or(0, |(item, _)| cells(item).count());
        let mut segment = Self { cells: Vec::new(), width, groups: Vec::new(), starts: Vec::new() };
        for peers in rows.chunk_by(|one, other| items::split_sorted(one.0).0 == items::split_sorted(other.0).0) {
            segment.starts.push(segment.groups.len());
            for item in peers.iter().flat_map(|(item, weight)| std::iter::repeat_n(item, *weight as usize)) {
                segment.cells.extend(cells(item));
                segment.groups.push(segment.starts.len() - 1);
            }
        }
        segment
    }

    pub(crate) fn len(&self) -> usize {
        self.groups.len()
    }

    pub(crate) fn group_count(&self) -> usize {
        self.starts.len()
    }

    pub(crate) fn columns(&self, row: usize) -> &'a [u8] {
        self.cells[row * self.width]
    }

    pub(crate) fn part(&self, row: usize, part: usize) -> &'a [u8] {
        self.cells[row * self.width + 1 + part]
    }

    pub(crate) fn group(&self, row: usize) -> usize {
        self.groups[row]
    }

    /// Past the last group, it is the segment's end.
    pub(crate) fn group_start(&self, group: usize) -> usize {
        self.starts.get(group).copied().unwrap_or(self.len())
    }

    pub(crate) fn peers(&self, row: usize) -> Range<usize> {
        self.group_start(self.group(row))..self.group_start(self.group(row) + 1)
    }

    /// How many first rows have a part that passes. Peers have the same one, and it passes for none after one that fails.
    pub(crate) fn count_while(&self, part: usize, passes: impl Fn(&[u8]) -> bool) -> usize {
        self.group_start(self.starts.partition_point(|start| passes(self.part(*start, part))))
    }
}
