//! The order of entries, and the key groups that it keeps together.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
pub use tailrace_core::row::hash;
use tailrace_core::{StatePosition, StateTable};

pub const KEY_GROUPS: usize = 256;
const GROUP_SHIFT: u32 = 56;
pub const END: StatePosition = StatePosition([u64::MAX; 3]);

#[inline]
pub fn key_group(key: &[u8]) -> u8 {
    (hash(key) >> GROUP_SHIFT) as u8
}

/// Entries of different keys have the same position only if the hashes collide. The key's bytes then order them.
#[inline]
pub fn position(table: StateTable, hash: u64, time: i64, id: u64) -> StatePosition {
    let StatePosition([time, ..]) = StatePosition::at(time);
    StatePosition(if is_by_key(table) { [hash, time, id] } else { [time, hash, id] })
}

#[inline]
pub fn hash_at(table: StateTable, StatePosition([first, second, _]): StatePosition) -> u64 {
    if is_by_key(table) { first } else { second }
}

#[inline]
pub fn is_by_key(table: StateTable) -> bool {
    matches!(table, StateTable::ByKey(_))
}

/// The first and the last of a range of key groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyGroups(pub u8, pub u8);

impl KeyGroups {
    /// Those of one of `count` instances, which are at most [`KEY_GROUPS`].
    pub fn of_instance(number: usize, count: usize) -> Self {
        let start = |number: usize| (number * KEY_GROUPS).div_ceil(count);
        Self(start(number) as u8, (start(number + 1) - 1) as u8)
    }

    /// Which of `count` instances has a key group.
    #[inline]
    pub fn owner(group: u8, count: usize) -> usize {
        usize::from(group) * count / KEY_GROUPS
    }

    pub fn count(self) -> u64 {
        u64::from(self.1 - self.0) + 1
    }

    pub fn shared_with(self, other: Self) -> Option<Self> {
        Some(Self(self.0.max(other.0), self.1.min(other.1))).filter(|both| both.0 <= both.1)
    }

    pub fn hashes(self) -> RangeInclusive<u64> {
        u64::from(self.0) << GROUP_SHIFT..=u64::from(self.1) << GROUP_SHIFT | u64::MAX >> (u64::BITS - GROUP_SHIFT)
    }

    /// One of `slices` equal parts of its hashes.
    pub fn slice(self, slice: u64, slices: u64) -> RangeInclusive<u64> {
        let (first, width) = (u128::from(*self.hashes().start()), u128::from(self.count()) << GROUP_SHIFT);
        let start = |slice: u64| first + width * u128::from(slice) / u128::from(slices);
        start(slice) as u64..=(start(slice + 1) - 1) as u64
    }
}
