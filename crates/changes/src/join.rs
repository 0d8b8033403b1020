//! A join on equal keys, of any two streams of retractions.
//!
//! For each key it keeps a multiset of each side's rows. A pair's weight is the product of its rows' weights, so it
//! changes by `new(l) × new(r) − old(l) × old(r)`. That is 0 unless one of the two has changed:
//!
//! ```text
//!                 changed r   unchanged r
//!   changed l        ✓            ✓         read the right side only if the left has changed,
//!   unchanged l      ✓                      and the left side only if the right has
//! ```
//!
//! Each pair is emitted at most once, so no pair appears that never existed. In an outer join, a row has the weight 1
//! with nulls while the other side has no row of its key.

use std::sync::Arc;

use arrow::array::{Array, Int64Array, RecordBatch, new_null_array};
use arrow::buffer::NullBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Fields, SchemaRef};
use tailrace_core::{Error, Mode, Output, Parents, PlanError, ProcessorPlan, Result, changes, row};

use crate::emitter::Emitter;
use crate::expiry::Expiry;
use crate::items::{self, Item};
use crate::multiset::{Direction, Multiset};
use crate::pending::Pending;
use crate::stage::{Incremental, KeyStep, Stage};

/// One side of a join. Its batches have the key, then its columns, and then the weights.
#[derive(Clone)]
pub struct JoinSide {
    /// Its columns in the join's results.
    pub columns: Fields,
    /// Whether its rows that have no match are results too.
    pub is_preserved: bool,
}

/// What a join matches.
#[derive(Clone)]
pub struct JoinKind {
    /// The left and the right.
    pub sides: [JoinSide; 2],
    /// For each column of the key, whether a null matches a null.
    pub matches_nulls: Vec<bool>,
}

#[derive(Clone)]
struct Join {
    kind: JoinKind,
    schema: SchemaRef,
    /// Each side's columns as nulls.
    nulls: [Vec<u8>; 2],
}

/// A row with its old weight and its new one.
pub(crate) type Changed<'a> = (&'a [u8], i64, i64);

/// The rows of both sides for one key, after its changes.
pub(crate) struct Sides<'a> {
    pub rows: [Multiset<'a>; 2],
    pub was_empty: [bool; 2],
    /// In the order of the rows.
    pub changed: [Vec<Changed<'a>>; 2],
}

impl<'a> Sides<'a> {
    /// Applies changes that each begin with the number of their side, and stores the result.
    #[inline]
    pub async fn apply(step: &mut KeyStep<'a, '_>) -> Result<Self> {
        items::consolidate(step.changes);
        let lefts = step.changes.partition_point(|(item, _)| item[0] == 0);
        step.changes.iter_mut().for_each(|(item, _)| *item = &item[1..]);
        let (changes, mut stored): ([&[Item<'_>]; 2], _) = (step.changes.split_at(lefts).into(), step.old);
        let mut rows = [Multiset::open(items::take_bytes(&mut stored)), Multiset::open(stored)];
        let (was_empty, mut changed) = (rows.each_ref().map(Multiset::is_empty), <[Vec<Changed<'_>>; 2]>::default());
        for (side, changed) in changed.iter_mut().enumerate() {
            changed.reserve(changes[side].len());
            rows[side]
                .apply(changes[side], &mut step.pages, &mut |row, old, new| changed.push((row, old, new)))
                .await?;
        }
        if rows.iter().any(|rows| !rows.is_empty()) {
            items::put_bytes(step.new, &[rows[0].root()]);
            step.new.extend_from_slice(rows[1].root());
        }
        Ok(Self { rows, was_empty, changed })
    }

    #[inline]
    pub fn has_changed(&self, side: usize, row: &[u8]) -> bool {
        self.changed[side].binary_search_by_key(&row, |(row, ..)| row).is_ok()
    }
}

/// A stage whose results have the left side's columns and then the right's.
pub fn join(kind: JoinKind, fingerprint: String, expiry: Expiry) -> Result<ProcessorPlan, PlanError> {
    let fields = kind.sides.iter().flat_map(|side| &side.columns).map(|it| it.as_ref().clone().with_nullable(true));
    let (columns, key) = (Fields::from_iter(fields), 0..kind.matches_nulls.len());
    let nulls = |side: &JoinSide| vec![0; side.columns.iter().filter(|field| !field.data_type().is_null()).count()];
    let schema = changes::weighted(&arrow::datatypes::Schema::new(columns.clone()));
    let join = Join { nulls: kind.sides.each_ref().map(nulls), kind, schema };
    let plan = Stage { columns, fingerprint, expiry }.plan(Mode::Retract { key: None }, move || join.clone())?;
    Ok(plan.key(0, key.clone()).key(1, key))
}

impl Join {
    /// Rows of one side, with nulls for the other.
    fn padded(&self, side: usize, rows: &RecordBatch) -> Result<RecordBatch> {
        let others = self.kind.sides[1 - side].columns.iter().map(|it| new_null_array(it.data_type(), rows.num_rows()));
        let mut both = [changes::values(rows)[self.kind.matches_nulls.len()..].to_vec(), others.collect()];
        both.rotate_left(side);
        let weights = Arc::new(Int64Array::from(changes::weights(rows).unwrap_or_default().to_vec()));
        Ok(RecordBatch::try_new(self.schema.clone(), [both.concat(), vec![weights]].concat())?)
    }
}

#[inline]
pub(crate) fn emit(out: &mut Emitter<'_>, side: usize, own: &[u8], other: &[u8], weight: i128) -> Result<()> {
    let weight = i64::try_from(weight).map_err(|_| Error::fatal("a join has more than 2^63 copies of one row"))?;
    out.push(&if side == 0 { [own, other] } else { [other, own] }, weight);
    Ok(())
}

pub(crate) fn product(one: i64, other: i64) -> i128 {
    i128::from(one) * i128::from(other)
}

impl Incremental for Join {
    fn take(&mut self, side: usize, rows: &RecordBatch, pending: &mut Pending, out: &mut Output) -> Result<()> {
        let (key, values) = changes::values(rows).split_at(self.kind.matches_nulls.len());
        let strict = key.iter().zip(&self.kind.matches_nulls).filter(|(_, matches_nulls)| !**matches_nulls);
        let nulls =
            strict.fold(None, |all, (column, _)| NullBuffer::union(all.as_ref(), column.logical_nulls().as_ref()));
        let (keys, values) = (row::encode(key, rows.num_rows())?, row::encode(values, rows.num_rows())?);
        for (index, weight) in changes::weights(rows).unwrap_or_default().iter().enumerate() {
            if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(index)) {
                pending.push(keys.row(index), &[&[side as u8], values.row(index)], *weight);
            }
        }
        // A row with a null in its key can never match, so it need not be kept.
        if let Some(nulls) = nulls.filter(|nulls| nulls.null_count() > 0 && self.kind.sides[side].is_preserved) {
            let unmatched = filter_record_batch(rows, &(!nulls.inner()).into())?;
            out.emit(self.padded(side, &unmatched)?, Parents::None);
        }
        Ok(())
    }

    async fn apply(&mut self, step: &mut KeyStep<'_, '_>, out: &mut Emitter<'_>) -> Result<()> {
        let sides = Sides::apply(step).await?;
        let Sides { rows, was_empty, changed } = &sides;
        for &(left, left_old, left_new) in &changed[0] {
            for &(right, right_old, right_new) in &changed[1] {
                emit(out, 0, left, right, product(left_new, right_new) - product(left_old, right_old))?;
                out.pace().await?;
            }
        }
        for (side, other) in [(0, 1), (1, 0)] {
            let is_unmatched = |is_empty: bool| i64::from(is_empty && self.kind.sides[side].is_preserved);
            let (old_alone, new_alone) = (is_unmatched(was_empty[other]), is_unmatched(rows[other].is_empty()));
            for &(row, old, new) in changed[side].iter().filter(|_| old_alone + new_alone > 0) {
                emit(out, side, row, &self.nulls[other], product(new, new_alone) - product(old, old_alone))?;
                out.pace().await?;
            }
            if changed[other].is_empty() || was_empty[side] {
                continue;
            }
            let mut leaves = rows[side].leaves(Direction::Forward, None);
            while let Some(leaf) = leaves.next(&mut step.pages).await? {
                for (row, weight) in items::iter(leaf) {
                    if sides.has_changed(side, row) {
                        continue;
                    }
                    emit(out, side, row, &self.nulls[other], product(weight, new_alone - old_alone))?;
                    for &(partner, old, new) in &changed[other] {
                        emit(out, side, row, partner, product(weight, new - old))?;
                        out.pace().await?;
                    }
                }
            }
        }
        Ok(())
    }
}
