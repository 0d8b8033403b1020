//! Finds the keys that have had no row for `state_ttl`, by the clock.
//!
//! A key has one timer. A row only notes its time, and a timer that finds a later row is set again.

use std::collections::HashMap;
use std::sync::Arc;

use tailrace_core::{KeyedState, Result, StateEntries, StateTable};

use super::key_ids::Seeded;
use crate::time_queue::TimeQueue;

/// A value is the last moment at which its key is remembered.
const EXPIRIES: StateTable = StateTable::ByKey(1);
const TIMERS: StateTable = StateTable::ByTime(0);
/// What a key takes beside its bytes, in a map that may be half empty.
const KEY_BYTES: usize = 2 * size_of::<(Box<[u8]>, Expiry)>();

pub(super) struct IdleKeys {
    ttl_micros: i64,
    state: Arc<dyn KeyedState>,
    timers: TimeQueue,
    /// Those that the store lacks or has otherwise.
    changed: HashMap<Box<[u8]>, Expiry, Seeded>,
    changed_bytes: usize,
}

/// `None` for a key that has been forgotten.
type Expiry = Option<i64>;

impl IdleKeys {
    pub(super) fn new(ttl_micros: i64, state: Arc<dyn KeyedState>) -> Self {
        let timers = TimeQueue::new(state.clone(), TIMERS);
        Self { ttl_micros, state, timers, changed: HashMap::default(), changed_bytes: 0 }
    }

    async fn expiry(&self, key: &[u8]) -> Result<Expiry> {
        match self.changed.get(key) {
            Some(expiry) => Ok(*expiry),
            None => {
                let stored = self.state.get(EXPIRIES, key, 0..=0).await?;
                Ok(stored.iter().find_map(|entry| entry.bytes().try_into().ok()).map(i64::from_le_bytes))
            }
        }
    }

    fn set(&mut self, key: &[u8], expiry: Expiry) {
        match self.changed.get_mut(key) {
            Some(own) => *own = expiry,
            None => {
                self.changed_bytes += KEY_BYTES + key.len();
                self.changed.insert(key.into(), expiry);
            }
        }
    }

    /// Notes that these keys have a row, and gives those of them that had expired before it.
    pub(super) async fn touch(&mut self, keys: impl Iterator<Item = &[u8]>, now: i64) -> Result<Vec<Box<[u8]>>> {
        let (expiry, mut expired) = (now.saturating_add(self.ttl_micros), Vec::new());
        for key in keys {
            match self.expiry(key).await? {
                None => self.timers.push(key, expiry, &[]),
                Some(earlier) if earlier < now => expired.push(key.into()),
                Some(_) => {}
            }
            self.set(key, Some(expiry));
        }
        Ok(expired)
    }

    /// Some of the keys that have expired, and whether there may be more.
    pub(super) async fn expired(&mut self, now: i64) -> Result<(Vec<Box<[u8]>>, bool)> {
        let (due, mut keys) = (self.timers.take(now).await?, Vec::new());
        for timer in due.entries.iter() {
            match self.expiry(timer.key).await? {
                Some(expiry) if expiry >= now => self.timers.push(timer.key, expiry, &[]),
                _ => {
                    self.set(timer.key, None);
                    keys.push(timer.key.into());
                }
            }
        }
        Ok((keys, due.has_more))
    }

    pub(super) fn save(&mut self) -> Result<()> {
        let mut entries = StateEntries::default();
        for (key, expiry) in std::mem::take(&mut self.changed) {
            match expiry {
                Some(expiry) => entries.put(&key, 0, 0, &expiry.to_le_bytes()),
                None => entries.delete(&key, 0, 0),
            }
        }
        self.changed_bytes = 0;
        self.state.write(EXPIRIES, &entries)?;
        self.timers.save()
    }

    pub(super) fn size_bytes(&self) -> usize {
        self.changed_bytes + self.timers.size_bytes()
    }
}
