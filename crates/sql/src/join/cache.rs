//! A table's answers, for a while and up to a size.
//!
//! There are two generations. When the young one is full the old one is dropped, but for what was used meanwhile.

use std::sync::Arc;

use datafusion_common::HashMap;

/// What an entry and each of its rows take besides their bytes.
const ENTRY_BYTES: usize = 112;
const ROW_BYTES: usize = 32;

/// The rows that have one key. That there are none is worth keeping too.
pub(super) type Answer = Arc<[Box<[u8]>]>;

#[derive(Default)]
pub(super) struct Cache {
    /// Each with the time at which it is stale.
    young: HashMap<Box<[u8]>, (Answer, i64)>,
    old: HashMap<Box<[u8]>, (Answer, i64)>,
    young_bytes: usize,
    generation_bytes: usize,
}

impl Cache {
    pub(super) fn new(limit_bytes: usize) -> Self {
        Self { generation_bytes: limit_bytes / 2, ..Self::default() }
    }

    pub(super) fn get(&mut self, key: &[u8], now: i64) -> Option<Answer> {
        if let Some((answer, stale_at)) = self.young.get(key) {
            return (now < *stale_at).then(|| answer.clone());
        }
        let (answer, stale_at) = self.old.remove(key).filter(|(_, stale_at)| now < *stale_at)?;
        self.put(key, answer.clone(), stale_at);
        Some(answer)
    }

    pub(super) fn put(&mut self, key: &[u8], answer: Answer, stale_at: i64) {
        let size_bytes = ENTRY_BYTES + key.len() + answer.iter().map(|row| ROW_BYTES + row.len()).sum::<usize>();
        if size_bytes > self.generation_bytes {
            return;
        }
        if self.young_bytes + size_bytes > self.generation_bytes {
            (self.old, self.young_bytes) = (std::mem::take(&mut self.young), 0);
        }
        self.young_bytes += size_bytes;
        self.young.insert(key.into(), (answer, stale_at));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_stays_within_its_size_and_keeps_what_is_used() {
        let mut cache = Cache::new(10_000);
        cache.put(b"hot", Answer::default(), 1);
        for key in 0..10_000_u32 {
            cache.put(&key.to_le_bytes(), Answer::default(), 1);
            assert!(cache.get(b"hot", 0).is_some());
            assert!((cache.young.len() + cache.old.len()) * ENTRY_BYTES <= 10_000);
        }
        assert!(cache.get(&0_u32.to_le_bytes(), 0).is_none() && cache.get(b"hot", 1).is_none());
    }
}
