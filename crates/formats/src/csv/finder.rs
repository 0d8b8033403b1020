//! The places of a few special bytes, found 64 bytes at a time.
//!
//! Rows and cells are short, so a search that starts afresh for each would spend its time on starting. Here one
//! comparison yields a bit for each byte of a block, and the bits are handed out one by one.

use wide::u8x16;

const BLOCK_BYTES: usize = 64;

/// Iterates over the indexes of the bytes that equal one of `N` needles.
pub struct Finder<'a, const N: usize> {
    bytes: &'a [u8],
    needles: [u8x16; N],
    /// Where the current block begins.
    base: usize,
    /// The matches in it that are yet to be given.
    bits: u64,
}

impl<'a, const N: usize> Finder<'a, N> {
    /// Searches from the index `from` on.
    #[inline]
    pub fn new(bytes: &'a [u8], from: usize, needles: [u8; N]) -> Self {
        let mut finder = Self { bytes, needles: needles.map(u8x16::splat), base: 0, bits: 0 };
        finder.load(from);
        finder
    }

    /// The next match, if it is before `end`. A later one is kept for the next call.
    #[inline]
    pub fn next_before(&mut self, end: usize) -> Option<usize> {
        while self.bits == 0 {
            if self.base + BLOCK_BYTES >= end {
                return None;
            }
            self.load(self.base + BLOCK_BYTES);
        }
        let at = self.base + self.bits.trailing_zeros() as usize;
        (at < end).then(|| {
            self.bits &= self.bits - 1;
            at
        })
    }

    /// Passes over the matches before `from`, which is past every match given so far.
    #[inline]
    pub fn skip_to(&mut self, from: usize) {
        match from.checked_sub(self.base) {
            Some(ahead @ 0..BLOCK_BYTES) => self.bits &= u64::MAX << ahead,
            _ => self.load(from),
        }
    }

    #[inline]
    fn load(&mut self, base: usize) {
        let rest = &self.bytes[base..];
        self.base = base;
        self.bits = match rest.first_chunk() {
            Some(block) => self.matches(block),
            None => self.last_matches(rest),
        };
    }

    #[cold]
    fn last_matches(&self, rest: &[u8]) -> u64 {
        let mut block = [0; BLOCK_BYTES];
        block[..rest.len()].copy_from_slice(rest);
        self.matches(&block) & !(u64::MAX << rest.len())
    }

    #[inline]
    fn matches(&self, block: &[u8; BLOCK_BYTES]) -> u64 {
        let mut bits = 0;
        for (index, lane) in block.as_chunks::<16>().0.iter().enumerate() {
            let lane = u8x16::from_array(*lane);
            let equal = self.needles.iter().fold(u8x16::splat(0), |equal, needle| equal | lane.simd_eq(*needle));
            bits |= u64::from(equal.to_bitmask()) << (16 * index);
        }
        bits
    }
}

impl<const N: usize> Iterator for Finder<'_, N> {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        self.next_before(self.bytes.len())
    }
}
