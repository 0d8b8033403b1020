//! A number for each different key, counted from 0. A key takes its own bytes and about 20 more.

use std::hash::BuildHasher;

use ahash::{AHasher, RandomState};
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

#[derive(Default)]
pub(crate) struct KeyIds {
    /// Each key's number and hash, so that the table can grow without reading a key.
    table: HashTable<(u32, u32)>,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    hasher: Seeded,
}

/// A fast hasher with a random seed.
pub(crate) struct Seeded(RandomState);

impl BuildHasher for Seeded {
    type Hasher = AHasher;

    fn build_hasher(&self) -> AHasher {
        self.0.build_hasher()
    }
}

impl Default for Seeded {
    fn default() -> Self {
        Self(RandomState::new())
    }
}

impl KeyIds {
    /// Its number, which is the next one if it is new.
    #[inline]
    pub(crate) fn id(&mut self, key: &[u8]) -> usize {
        let Self { table, bytes, ends, hasher } = self;
        let hash = hasher.0.hash_one(key) as u32;
        // With no bytes stored, every key so far is empty. Comparing those with `memcmp` is slow on some processors.
        let is_equal = |id: u32| if bytes.is_empty() { key.is_empty() } else { nth(bytes, ends, id as usize) == key };
        let is_it = |&(id, own): &(u32, u32)| own == hash && is_equal(id);
        match table.entry(spread(hash), is_it, |(_, hash)| spread(*hash)) {
            Entry::Occupied(known) => known.get().0 as usize,
            Entry::Vacant(free) => {
                free.insert((ends.len() as u32, hash));
                bytes.extend_from_slice(key);
                ends.push(bytes.len());
                ends.len() - 1
            }
        }
    }

    #[inline]
    pub(crate) fn key(&self, id: usize) -> &[u8] {
        nth(&self.bytes, &self.ends, id)
    }

    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(crate) fn clear(&mut self) {
        self.table.clear();
        self.bytes.clear();
        self.ends.clear();
    }

    pub(crate) fn size_bytes(&self) -> usize {
        self.table.allocation_size() + self.bytes.len() + size_of_val(&self.ends[..])
    }
}

#[inline]
fn nth<'a>(bytes: &'a [u8], ends: &[usize], id: usize) -> &'a [u8] {
    &bytes[id.checked_sub(1).map_or(0, |before| ends[before])..ends[id]]
}

/// The table reads a hash's highest bits as well as its lowest.
#[inline]
fn spread(hash: u32) -> u64 {
    u64::from(hash).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}
