//! Where no row is ever deleted, a row that others of its own batch push out of the top can be dropped at once.

use arrow::array::{BinaryArray, BooleanArray};
use tailrace_changes::items;
use tailrace_core::row::EncodedRows;

use crate::window::KeyIds;

/// Which rows may still reach a rank within `limit`, unless too few could be dropped to pay for finding them. A row
/// is dropped only behind so many different sort keys, which holds for every kind of rank and leaves ties as they are.
pub(super) fn contenders(keys: &EncodedRows, sort_keys: &BinaryArray, limit: usize) -> Option<BooleanArray> {
    let mut ids = KeyIds::default();
    let mut rows = Vec::from_iter(keys.iter().enumerate().map(|(row, key)| (ids.id(key), row)));
    let mut counts = vec![0_usize; ids.len()];
    rows.iter().for_each(|(id, _)| counts[*id] += 1);
    if counts.iter().map(|count| count.saturating_sub(limit)).sum::<usize>() <= rows.len() / 4 {
        return None;
    }
    let mut is_kept = vec![true; rows.len()];
    rows.retain(|(id, _)| counts[*id] > limit);
    let by_sort_key = |one: usize, other: usize| items::compare(sort_keys.value(one), sort_keys.value(other));
    rows.sort_unstable_by(|one, other| one.0.cmp(&other.0).then_with(|| by_sort_key(one.1, other.1)));
    for partition in rows.chunk_by(|one, other| one.0 == other.0) {
        let peers = partition.chunk_by(|one, other| by_sort_key(one.1, other.1).is_eq());
        let first = peers.take(limit).map(<[_]>::len).sum::<usize>();
        partition[first..].iter().for_each(|(_, row)| is_kept[*row] = false);
    }
    Some(is_kept.into())
}
