//! Applies changes to a partition. The functions are computed for a segment around them, as it was and as it is now, and
//! the difference is emitted.
//!
//! A segment has margins of unchanged rows, as wide as the functions [reach](Reach). Values at its very edges may be
//! wrong, but are equally wrong both times, and cancel. A running function needs the totals of the rows before the
//! segment. Those are the partition's totals, which its state begins with, less those of the segment.

use std::sync::Arc;

use arrow::array::{BinaryArray, RecordBatch};
use arrow::compute::{SortOptions, filter_record_batch};
use arrow::datatypes::Fields;
use tailrace_changes::items::{self, Item};
use tailrace_changes::{Direction, Emitter, Incremental, KeyStep, Multiset, Pages, Pending};
use tailrace_core::row::EncodedRows;
use tailrace_core::{Error, Output, Result, changes, row};

use super::contenders::contenders;
use super::function::{Function, Reach};
use super::segment::{Segment, cells};
use crate::incremental::exact::Exact;
use crate::sort_key;

/// Its input has the key, the values of the order, each function's arguments, and then the columns.
pub(super) struct Over {
    pub(super) key_columns: usize,
    pub(super) order: Vec<SortOptions>,
    pub(super) functions: Vec<Function>,
    /// The highest rank that anything reads, if its one function is a rank.
    pub(super) limit: Option<usize>,
    pub(super) has_deletes: bool,
    pub(super) columns: Fields,
}

pub(super) struct Partitions(pub(super) Arc<Over>);

/// The totals of each function.
type Totals = Vec<Vec<Exact>>;

fn sort_key_of(item: &[u8]) -> &[u8] {
    items::split_sorted(item).0
}

/// The rows of a list after some changes.
fn merged<'a>(list: &'a [u8], changes: &[Item<'a>]) -> Vec<Item<'a>> {
    let mut rows = Vec::from_iter(items::iter(list).chain(changes.iter().copied()));
    items::consolidate(&mut rows);
    rows.retain(|(_, weight)| *weight > 0);
    rows
}

impl Over {
    /// Each function, with the index of its first part.
    fn functions(&self) -> impl Iterator<Item = (&Function, usize)> {
        self.functions.iter().scan(0, |next, it| Some((it, std::mem::replace(next, *next + it.parts()))))
    }

    /// The key and the sort key of each row.
    fn keys(&self, rows: &RecordBatch) -> Result<(EncodedRows, BinaryArray)> {
        let (key, rest) = rows.columns().split_at(self.key_columns);
        let sort_keys = sort_key::encode(&rest[..self.order.len()], &self.order, rows.num_rows())?;
        Ok((row::encode(key, rows.num_rows())?, sort_keys))
    }

    fn totals(&self, segment: &Segment<'_>) -> Totals {
        self.functions().map(|(function, first)| function.totals(segment, first)).collect()
    }

    /// Emits how the results for one segment differ from those for another.
    async fn emit(&self, segments: [&Segment<'_>; 2], before: &Totals, out: &mut Emitter<'_>) -> Result<()> {
        let mut differences = Vec::new();
        for (segment, weight) in segments.into_iter().zip([-1, 1]) {
            let mut results = vec![Ok(Vec::new()); segment.len()];
            for ((function, first), before) in self.functions().zip(before) {
                function.compute(segment, first, before, &mut results);
            }
            differences.extend(results.into_iter().enumerate().map(|(row, it)| ((segment.columns(row), it), weight)));
        }
        items::consolidate_by(&mut differences, Ord::cmp);
        for ((columns, result), weight) in differences {
            match result {
                Ok(values) => out.push(&[columns, &values], weight),
                Err(why) if weight > 0 => out.fail(&self.columns, columns, Error::invalid(why))?,
                Err(_) => {}
            }
            out.pace().await?;
        }
        Ok(())
    }

    /// Cuts rows down to those within the limit, and says whether it cut any.
    fn keep_first(&self, rows: &mut Vec<Item<'_>>, limit: usize) -> bool {
        let (mut rank, mut count) = (0, 0);
        let (has_ties, is_dense) = self.functions.first().map_or((false, false), Function::ties);
        for index in 0..rows.len() {
            let is_peer = has_ties && index > 0 && sort_key_of(rows[index - 1].0) == sort_key_of(rows[index].0);
            rank = if is_peer { rank } else { 1 + if is_dense { rank } else { count } };
            if rank > limit {
                rows.truncate(index);
                return true;
            } else if !has_ties {
                rows[index].1 = rows[index].1.min((limit - count).try_into().unwrap_or(i64::MAX));
            }
            count += rows[index].1 as usize;
        }
        false
    }

    /// A list that begins with the rows within the limit.
    async fn first_rows(&self, rows: &Multiset<'_>, limit: usize, pages: &mut Pages<'_>) -> Result<Vec<u8>> {
        let (mut leaves, mut list, mut checked_bytes) = (rows.leaves(Direction::Forward, None), Vec::new(), 0);
        while let Some(leaf) = leaves.next(pages).await? {
            list.extend_from_slice(leaf);
            if list.len() >= 2 * checked_bytes {
                checked_bytes = list.len();
                if self.keep_first(&mut items::iter(&list).collect(), limit) {
                    break;
                }
            }
        }
        Ok(list)
    }

    async fn apply_to_top(&self, limit: usize, step: &mut KeyStep<'_, '_>, out: &mut Emitter<'_>) -> Result<()> {
        let mut rows = Multiset::open(step.old);
        let (old_list, new_list) = (self.first_rows(&rows, limit, &mut step.pages).await?, &mut Vec::new());
        let mut old = Vec::from_iter(items::iter(&old_list));
        self.keep_first(&mut old, limit);
        let mut new = if self.has_deletes {
            rows.apply(step.changes, &mut step.pages, &mut |_, _, _| ()).await?;
            *new_list = self.first_rows(&rows, limit, &mut step.pages).await?;
            items::iter(new_list).collect()
        } else {
            self.keep_first(step.changes, limit);
            merged(&old_list, step.changes)
        };
        self.keep_first(&mut new, limit);
        if !self.has_deletes {
            // A row that has dropped out can never come back.
            let mut changes =
                Vec::from_iter(old.iter().map(|(row, weight)| (*row, -weight)).chain(new.iter().copied()));
            items::consolidate(&mut changes);
            rows.apply(&changes, &mut step.pages, &mut |_, _, _| ()).await?;
        }
        step.new.extend_from_slice(rows.root());
        if old == new {
            return Ok(());
        }
        self.emit([&Segment::new(&old), &Segment::new(&new)], &vec![Vec::new(); self.functions.len()], out).await
    }

    /// The list of the rows before `start` that a segment must begin with. A row whose value changes in one function is
    /// emitted with those of all, so these are the `margin` rows that can change, and then all that the first one reads.
    async fn margin_before(
        &self,
        rows: &Multiset<'_>,
        start: &[u8],
        margin: usize,
        pages: &mut Pages<'_>,
    ) -> Result<Vec<u8>> {
        let (mut leaves, mut reversed) = (rows.leaves(Direction::Backward, Some(start)), Vec::new());
        let is_read = |item: &[u8], by: &[u8]| {
            self.functions().any(|(function, first)| match function.reach() {
                Reach::Near(_) => false,
                Reach::Running(_) => sort_key_of(item) == sort_key_of(by),
                Reach::BackTo(keys) => {
                    let part = |item, index: usize| cells(item).nth(1 + first + keys + index);
                    sort_key_of(item) == sort_key_of(by) || part(item, 0) >= part(by, 1)
                }
                Reach::Partition => true,
            })
        };
        let (mut first_changing, mut changing, mut further) = (start.to_vec(), 0, 0);
        'leaves: while let Some(leaf) = leaves.next(pages).await? {
            for (item, weight) in Vec::from_iter(items::iter(leaf)).into_iter().rev().filter(|(item, _)| *item < start)
            {
                if changing < margin {
                    item.clone_into(&mut first_changing);
                    changing += weight as usize;
                } else if further > 0 || !is_read(item, &first_changing) {
                    if further >= margin {
                        break 'leaves;
                    }
                    further += weight as usize;
                }
                items::put(&mut reversed, &[item], weight);
            }
        }
        let mut list = Vec::with_capacity(reversed.len());
        Vec::from_iter(items::iter(&reversed))
            .into_iter()
            .rev()
            .for_each(|(item, weight)| items::put(&mut list, &[item], weight));
        Ok(list)
    }

    /// The list of a segment's rows as they were, which begins near the first of `changes`, and how many of those it
    /// covers.
    async fn segment(
        &self,
        rows: &Multiset<'_>,
        changes: &[Item<'_>],
        pages: &mut Pages<'_>,
    ) -> Result<(Vec<u8>, usize)> {
        let reaches = || self.functions.iter().map(Function::reach);
        let margin = reaches().map(|reach| if let Reach::Near(rows) | Reach::Running(rows) = reach { rows } else { 0 });
        let (margin, start) = (margin.max().unwrap_or(0), changes[0].0);
        let ends_early = reaches().all(|reach| matches!(reach, Reach::Near(_)));
        let mut list = self.margin_before(rows, start, margin, pages).await?;
        let (mut leaves, mut covered, mut unchanged) = (rows.leaves(Direction::Forward, Some(start)), 0, 0);
        while let Some(leaf) = leaves.next(pages).await? {
            for (item, weight) in items::iter(leaf).filter(|(item, _)| *item >= start) {
                if ends_early && covered > 0 && unchanged >= margin.saturating_mul(2) {
                    return Ok((list, covered));
                }
                let passed = changes[covered..].iter().take_while(|(own, _)| *own <= item).count();
                covered += passed;
                unchanged = if passed > 0 { 0 } else { unchanged };
                unchanged += if changes[covered - 1].0 == item { 0 } else { weight as usize };
                items::put(&mut list, &[item], weight);
            }
        }
        Ok((list, changes.len()))
    }

    async fn apply(&self, step: &mut KeyStep<'_, '_>, out: &mut Emitter<'_>) -> Result<()> {
        let (mut stored, mut totals) = (step.old, self.totals(&Segment::new(&[])));
        totals.iter_mut().flatten().for_each(|sum| *sum = Exact::take(&mut stored));
        let (mut rows, mut changes) = (Multiset::open(stored), &step.changes[..]);
        while !changes.is_empty() {
            let (list, covered) = self.segment(&rows, changes, &mut step.pages).await?;
            let own = changes.split_off(..covered).unwrap_or_default();
            let [old, new] = [Vec::from_iter(items::iter(&list)), merged(&list, own)].map(|rows| Segment::new(&rows));
            let add = |totals: &mut Totals, segment, weight| {
                let more = self.totals(segment);
                totals.iter_mut().flatten().zip(more.iter().flatten()).for_each(|(sum, more)| sum.merge(more, weight));
            };
            add(&mut totals, &old, -1);
            self.emit([&old, &new], &totals, out).await?;
            add(&mut totals, &new, 1);
        }
        rows.apply(step.changes, &mut step.pages, &mut |_, _, _| ()).await?;
        if !rows.is_empty() {
            totals.iter().flatten().for_each(|sum| sum.put(step.new));
            step.new.extend_from_slice(rows.root());
        }
        Ok(())
    }
}

impl Incremental for Partitions {
    fn take(&mut self, _port: usize, rows: &RecordBatch, pending: &mut Pending, _out: &mut Output) -> Result<()> {
        let (over, mut rows) = (&*self.0, rows.clone());
        let (mut keys, mut sort_keys) = over.keys(&rows)?;
        let limit = over.limit.filter(|_| !over.has_deletes);
        if let Some(is_kept) = limit.and_then(|limit| contenders(&keys, &sort_keys, limit)) {
            rows = filter_record_batch(&rows, &is_kept)?;
            (keys, sort_keys) = over.keys(&rows)?;
        }
        let (count, mut columns) = (rows.num_rows(), &changes::values(&rows)[over.key_columns + over.order.len()..]);
        let mut next = |width: usize| columns.split_off(..width).unwrap_or_default();
        let writers = over.functions.iter().map(|function| function.writers(next(function.args.len()), count));
        let writers = Vec::from_iter(writers.collect::<Result<Vec<_>>>()?.into_iter().flatten());
        let (values, (mut cells, mut part, mut item)) = (row::encode(columns, count)?, Default::default());
        for (row, weight) in changes::weights(&rows).unwrap_or_default().iter().enumerate() {
            [&mut cells, &mut item].into_iter().for_each(Vec::clear);
            items::put_bytes(&mut cells, &[values.row(row)]);
            for writer in &writers {
                Vec::clear(&mut part);
                writer(row, &mut part);
                items::put_bytes(&mut cells, &[&part]);
            }
            items::put_sorted(&mut item, sort_keys.value(row), &cells);
            pending.push(keys.row(row), &[&item], *weight);
        }
        Ok(())
    }

    async fn apply(&mut self, step: &mut KeyStep<'_, '_>, out: &mut Emitter<'_>) -> Result<()> {
        items::consolidate(step.changes);
        match self.0.limit {
            Some(limit) => self.0.apply_to_top(limit, step, out).await,
            None => self.0.apply(step, out).await,
        }
    }
}
