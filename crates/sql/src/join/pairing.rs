//! From pairs of rows with equal keys to a join's output.

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
use tailrace_core::Result;

use crate::step::formula::Failures;
use crate::step::{Formula, Rows, assemble};

/// The most that is made into one batch, but for one row that is larger.
pub(super) const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 8 << 20;

/// One side's half of each pair.
pub(super) enum Half<'a> {
    All(&'a RecordBatch),
    /// A null index stands for a row of nulls.
    Picked(&'a RecordBatch, UInt32Array),
    Nulls,
}

pub(super) struct Pairs<'a> {
    halves: [Half<'a>; 2],
    count: usize,
}

impl<'a> Pairs<'a> {
    /// `own` is of the side with this number.
    pub(super) fn new(count: usize, side: usize, own: Half<'a>, other: Half<'a>) -> Self {
        let mut halves = [own, other];
        halves.rotate_left(side);
        Self { halves, count }
    }
}

/// Its schemas have all of the join's columns, [pruned](tailrace_core::schema::pruned) to those that each needs.
pub(super) struct Pairing {
    pub(super) sources: Vec<Option<(usize, usize)>>,
    pub(super) output: SchemaRef,
    /// Every column that is brought, named with its side.
    pub(super) whole: SchemaRef,
    pub(super) condition: Option<(SchemaRef, Formula)>,
    /// For each side, whether its rows are results even if they have no match.
    pub(super) is_preserved: [bool; 2],
}

impl Pairing {
    pub(super) fn gather(&self, schema: &SchemaRef, pairs: &Pairs<'_>) -> Result<RecordBatch> {
        assemble(schema, pairs.count, |index| -> Result<ArrayRef> {
            Ok(match self.sources[index].map(|(side, column)| (&pairs.halves[side], column)) {
                Some((Half::All(rows), column)) => rows.column(column).clone(),
                Some((Half::Picked(rows, picks), column)) if rows.num_rows() > 0 => {
                    take(rows.column(column), picks, None)?
                }
                _ => new_null_array(schema.field(index).data_type(), pairs.count),
            })
        })
    }

    /// Whether each pair meets the further condition, if there is one. A pair for which that fails is null.
    pub(super) fn test(&self, pairs: &Pairs<'_>, failures: &mut Failures) -> Result<Option<BooleanArray>> {
        let Some((schema, formula)) = self.condition.as_ref().filter(|_| pairs.count > 0) else { return Ok(None) };
        let rows = Rows { batch: self.gather(schema, pairs)?, parents: None };
        Ok(Some(formula.evaluate(&rows, failures)?.as_boolean().clone()))
    }
}

/// Rows in lots that each make one batch.
pub(super) fn in_batches<T>(
    mut rows: impl Iterator<Item = T>,
    size_bytes: impl Fn(&T) -> usize,
) -> impl Iterator<Item = Vec<T>> {
    std::iter::from_fn(move || {
        let (mut lot, mut bytes) = (Vec::new(), 0);
        while lot.len() < BATCH_ROWS
            && bytes < BATCH_BYTES
            && let Some(row) = rows.next()
        {
            bytes += size_bytes(&row);
            lot.push(row);
        }
        (!lot.is_empty()).then_some(lot)
    })
}
