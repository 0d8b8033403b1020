//! Lists of items with a number each, as bytes. Pending changes and the pages of multisets are stored in this form.
//!
//! An item is its length as a varint, its bytes, and its number as a zigzag varint.

use std::cmp::Ordering;

use tailrace_core::row::varint;

/// Some bytes, and their weight.
pub type Item<'a> = (&'a [u8], i64);

/// Adds a number.
#[inline]
pub fn put_number(out: &mut Vec<u8>, number: i64) {
    varint::write(varint::zigzag(number), |byte| out.push(byte));
}

/// Takes a number off the front of `bytes`. With none left, it is 0.
#[inline]
pub fn take_number(bytes: &mut &[u8]) -> i64 {
    varint::read(bytes).map_or(0, varint::unzigzag)
}

/// Adds the bytes of `parts`, after their length.
#[inline]
pub fn put_bytes(out: &mut Vec<u8>, parts: &[&[u8]]) {
    varint::write(parts.iter().map(|part| part.len() as u64).sum(), |byte| out.push(byte));
    parts.iter().for_each(|part| out.extend_from_slice(part));
}

/// Takes what [`put_bytes`] added off the front of `bytes`. With nothing left, it is empty.
#[inline]
pub fn take_bytes<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    let length = varint::read(bytes).unwrap_or(0) as usize;
    bytes.split_off(..length).unwrap_or_default()
}

/// Adds an item that is made of `parts`.
#[inline]
pub fn put(out: &mut Vec<u8>, parts: &[&[u8]], number: i64) {
    put_bytes(out, parts);
    put_number(out, number);
}

/// The items of a list.
#[inline]
pub fn iter(mut bytes: &[u8]) -> impl Iterator<Item = Item<'_>> + Clone {
    std::iter::from_fn(move || (!bytes.is_empty()).then(|| (take_bytes(&mut bytes), take_number(&mut bytes))))
}

/// The order of two byte strings. Most differ in their first word, which spares a call of `memcmp`.
#[inline]
pub fn compare(one: &[u8], other: &[u8]) -> Ordering {
    match (one.first_chunk(), other.first_chunk()) {
        (Some(one), Some(other)) if one != other => u64::from_be_bytes(*one).cmp(&u64::from_be_bytes(*other)),
        _ if one.first() != other.first() => one.first().cmp(&other.first()),
        _ => one.cmp(other),
    }
}

/// Sorts items, adds up the weights of equal ones, and drops those that cancel.
#[inline]
pub fn consolidate(items: &mut Vec<Item<'_>>) {
    consolidate_by(items, |one, other| compare(one, other));
}

/// The same for anything that has an order.
#[inline]
pub fn consolidate_by<T>(items: &mut Vec<(T, i64)>, order: impl Fn(&T, &T) -> Ordering) {
    if items.len() > 1 {
        items.sort_unstable_by(|one, other| order(&one.0, &other.0));
        items.dedup_by(|next, kept| {
            let is_same = order(&next.0, &kept.0).is_eq();
            if is_same {
                kept.1 = kept.1.saturating_add(next.1);
            }
            is_same
        });
    }
    items.retain(|(_, weight)| *weight != 0);
}

/// Adds a sort key and a row as one item, which sorts by the key. No sort key may begin with another.
#[inline]
pub fn put_sorted(out: &mut Vec<u8>, sort_key: &[u8], row: &[u8]) {
    out.extend_from_slice(sort_key);
    out.extend_from_slice(row);
    match u8::try_from(row.len()) {
        Ok(length) if length < u8::MAX => out.push(length),
        _ => out.extend((row.len() as u32).to_le_bytes().into_iter().chain([u8::MAX])),
    }
}

/// The sort key and the row that [`put_sorted`] made an item of.
#[inline]
pub fn split_sorted(item: &[u8]) -> (&[u8], &[u8]) {
    let (both, length) = match *item {
        [ref both @ .., a, b, c, d, u8::MAX] => (both, u32::from_le_bytes([a, b, c, d]) as usize),
        [ref both @ .., length] => (both, usize::from(length)),
        [] => (item, 0),
    };
    both.split_at(both.len().saturating_sub(length))
}
