//! An inner join on one comparison, such as `total > average`, of two streams of retractions.
//!
//! Each side is one multiset in the order of its compared value. Changed rows that have the same columns are taken
//! together, and only the stretches of the other side in which their weights do not cancel are read:
//!
//! ```text
//! the average moves from 40 to 42:      -1 from 40 on, +1 from 42 on
//! the totals that are read:         ────────(40 ── 42]────────
//! ```

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::Fields;
use tailrace_core::{Mode, Output, PlanError, ProcessorPlan, Result, changes, row};

use crate::emitter::Emitter;
use crate::expiry::Expiry;
use crate::items::{self, split_sorted};
use crate::join::{Changed, Sides, emit, product};
use crate::multiset::Direction;
use crate::pending::Pending;
use crate::stage::{Incremental, KeyStep, Stage};

/// What a pair must meet. A side's batches have a sort key of its value, which is null if that is, then its columns, and
/// then the weights.
#[derive(Clone, Copy)]
pub struct Comparison {
    /// The side whose value must be the lower: 0 for the left.
    pub lower: usize,
    /// Whether equal values match too.
    pub is_inclusive: bool,
}

/// A stage whose results have these columns: the left side's and then the right's.
pub fn range_join(comparison: Comparison, columns: Fields, fingerprint: String) -> Result<ProcessorPlan, PlanError> {
    Stage { columns, fingerprint, expiry: Expiry::Never }.plan(Mode::Retract { key: None }, move || comparison)
}

impl Comparison {
    /// Whether a value of one side matches one of the other.
    fn matches(self, side: usize, own: &[u8], other: &[u8]) -> bool {
        if own == other { self.is_inclusive } else { (own < other) == (side == self.lower) }
    }

    /// Emits the pairs of one side's unchanged rows with `partners`, which have the same columns and ascend.
    async fn pair(
        self,
        (sides, side): (&Sides<'_>, usize),
        partners: &[Changed<'_>],
        step: &mut KeyStep<'_, '_>,
        out: &mut Emitter<'_>,
    ) -> Result<()> {
        let (is_lower, columns) = (side == self.lower, split_sorted(partners[0].0).1);
        let is_past = |item: &[u8], partner: &Changed<'_>| {
            self.matches(side, split_sorted(item).0, split_sorted(partner.0).0) != is_lower
        };
        // Before the first partner's value, a lower row matches them all and a higher one matches none.
        let mut weight = if is_lower { partners.iter().map(|(_, old, new)| new - old).sum() } else { 0 };
        for index in 0..=partners.len() {
            let (from, to) = (index.checked_sub(1).map(|before| &partners[before]), partners.get(index));
            weight += from.map_or(0, |(_, old, new)| if is_lower { old - new } else { new - old });
            let mut leaves = sides.rows[side].leaves(Direction::Forward, from.map(|from| split_sorted(from.0).0));
            'stretch: while weight != 0
                && let Some(leaf) = leaves.next(&mut step.pages).await?
            {
                for (item, copies) in items::iter(leaf).filter(|(item, _)| from.is_none_or(|from| is_past(item, from)))
                {
                    if to.is_some_and(|to| is_past(item, to)) {
                        break 'stretch;
                    } else if !sides.has_changed(side, item) {
                        emit(out, side, split_sorted(item).1, columns, product(copies, weight))?;
                        out.pace().await?;
                    }
                }
            }
        }
        Ok(())
    }
}

impl Incremental for Comparison {
    fn take(&mut self, side: usize, rows: &RecordBatch, pending: &mut Pending, _out: &mut Output) -> Result<()> {
        let (keys, mut item) = (rows.column(0).as_binary::<i32>(), Vec::new());
        let values = row::encode(&changes::values(rows)[1..], rows.num_rows())?;
        for (row, weight) in
            changes::weights(rows).unwrap_or_default().iter().enumerate().filter(|(row, _)| keys.is_valid(*row))
        {
            item.clear();
            items::put_sorted(&mut item, keys.value(row), values.row(row));
            pending.push(&[], &[&[side as u8], &item], *weight);
        }
        Ok(())
    }

    async fn apply(&mut self, step: &mut KeyStep<'_, '_>, out: &mut Emitter<'_>) -> Result<()> {
        let sides = Sides::apply(step).await?;
        for &(left, left_old, left_new) in &sides.changed[0] {
            for &(right, right_old, right_new) in &sides.changed[1] {
                let ((own, left), (other, right)) = (split_sorted(left), split_sorted(right));
                if self.matches(0, own, other) {
                    emit(out, 0, left, right, product(left_new, right_new) - product(left_old, right_old))?;
                    out.pace().await?;
                }
            }
        }
        for side in (0..2).filter(|side| !sides.was_empty[*side]) {
            let mut partners = sides.changed[1 - side].clone();
            partners.sort_by_key(|(item, ..)| split_sorted(item).1);
            for alike in
                Vec::from_iter(partners.chunk_by(|one, other| split_sorted(one.0).1 == split_sorted(other.0).1))
            {
                self.pair((&sides, side), alike, step, out).await?;
            }
        }
        Ok(())
    }
}
