//! The order in which rows reach their partitions.

use tailrace_core::{Result, StateEntries};

use super::layout::{Layout, sort_key_of};

/// The index of each row after its time and its key's id, in that order. Ties go by the rest of the `order by` and then by
/// the columns, so never by which row came first.
pub(super) fn sorted(layout: &Layout, rows: &StateEntries, ids: &[usize]) -> Result<Vec<((i64, usize), usize)>> {
    let mut order = Vec::from_iter(rows.iter().zip(ids).enumerate().map(|(index, (row, id))| ((row.time, *id), index)));
    order.chunk_by_mut(|one, other| one.0.0 == other.0.0).for_each(<[_]>::sort_unstable);
    let ties = order.chunk_by(|one, other| one.0 == other.0).filter(|tied| tied.len() > 1);
    let tied = Vec::from_iter(ties.flatten().map(|(_, index)| *index));
    if tied.is_empty() {
        return Ok(order);
    }
    let (breakers, mut places) =
        (layout.tie_breakers(tied.iter().map(|row| rows.get(*row).bytes()))?, vec![0; ids.len()]);
    tied.iter().enumerate().for_each(|(place, index)| places[*index] = place);
    for tied in order.chunk_by_mut(|one, other| one.0 == other.0) {
        tied.sort_unstable_by_key(|(_, index)| {
            let row = rows.get(*index).bytes();
            (sort_key_of(row), breakers.value(places[*index]), row)
        });
    }
    Ok(order)
}
