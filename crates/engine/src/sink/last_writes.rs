//! When each key of a sink was last written, for as many keys as fit in a fixed amount of memory.
//!
//! When the table is full, its older half is evicted, and the horizon moves to the newest write that was forgotten.
//! For a row from before the horizon, the table cannot tell whether a newer one was written. The keys of rows that the
//! sink itself rejected are pinned, and never evicted.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, UInt64Array};
use arrow::datatypes::UInt64Type;
use serde::{Deserialize, Serialize};
use tailrace_core::host::Opaque;
use tailrace_core::{Context, Result, Saved};

use crate::order::Order;
use crate::row_log::{self, Log};

/// So many keys fill a hash table of about 26 MB.
const MOST_KEYS: usize = 900_000;
const MOST_PINNED: usize = MOST_KEYS / 8;
const ENTRY_BYTES: usize = size_of::<(u64, Order)>();

/// What a manifest holds of the table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredKeys {
    /// The version of the hash, and the columns that it is of.
    key: String,
    horizon: Order,
    /// State files: the whole table, and then what changed in each epoch.
    parts: Vec<String>,
}

impl StoredKeys {
    pub fn parts(&self) -> &[String] {
        &self.parts
    }
}

/// Whether writing a row would undo a newer one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Overwrites {
    No,
    Yes,
    Unknown,
}

/// Its maps are by the hash of a key.
#[derive(Default)]
pub struct LastWrites {
    key: String,
    written: HashMap<u64, Order>,
    /// From when on every write of a key is known.
    pinned: HashMap<u64, Order>,
    horizon: Order,
    log: Log,
    unsaved: Vec<u64>,
    has_evicted: bool,
}

impl LastWrites {
    /// `letters_until` is the last epoch that a dead letter may be of. With no letter, nothing needs to be remembered.
    pub async fn open(
        key: String,
        stored: Option<&StoredKeys>,
        letters_until: Option<u64>,
        cx: &Context,
    ) -> Result<Self> {
        let mut table = Self { key, ..Self::default() };
        let Some(epoch) = letters_until else { return Ok(table) };
        let Some(stored) = stored.filter(|stored| stored.key == table.key) else {
            return Ok(Self { horizon: Order(epoch, u64::MAX), ..table });
        };
        for part in &stored.parts {
            for rows in row_log::decode(&cx.attachment(part).await?)? {
                let [keys, epochs, places] = [0, 1, 2].map(|column| rows.column(column).as_primitive::<UInt64Type>());
                for (row, is_pin) in rows.column(3).as_boolean().values().iter().enumerate() {
                    let map = if is_pin { &mut table.pinned } else { &mut table.written };
                    map.insert(keys.value(row), Order(epochs.value(row), places.value(row)));
                }
            }
        }
        Ok(Self { horizon: stored.horizon, log: Log::resume(stored.parts.clone()), ..table })
    }

    /// Rows of one record, or of one job's windows, have the same order, so an equal one may be newer.
    pub fn overwrites(&self, key: u64, order: Order) -> Overwrites {
        if self.written.get(&key).is_some_and(|last| *last >= order) {
            Overwrites::Yes
        } else if order > self.horizon || self.pinned.get(&key).is_some_and(|since| *since <= order) {
            Overwrites::No
        } else {
            Overwrites::Unknown
        }
    }

    pub fn pin(&mut self, key: u64, order: Order) {
        if order > self.horizon && self.pinned.len() < MOST_PINNED {
            self.pinned.entry(key).and_modify(|since| *since = order.min(*since)).or_insert(order);
            self.unsaved.push(key);
        }
    }

    pub fn write(&mut self, key: u64, order: Order) {
        self.written.entry(key).and_modify(|last| *last = order.max(*last)).or_insert(order);
        self.unsaved.push(key);
        if self.written.len() >= MOST_KEYS {
            let mut orders: Vec<_> = self.written.values().copied().collect();
            let middle = *orders.select_nth_unstable(MOST_KEYS / 2).1;
            drop(orders);
            self.written.retain(|key, last| *last > middle || self.pinned.contains_key(key));
            (self.horizon, self.has_evicted) = (self.horizon.max(middle), true);
        }
    }

    /// Adds the table to what its sink saved for an epoch.
    pub fn save(&mut self, epoch: u64, mut saved: Saved) -> Result<(Saved, StoredKeys)> {
        let (mut keys, mut attached) = (std::mem::take(&mut self.unsaved), None);
        if !keys.is_empty() {
            if std::mem::take(&mut self.has_evicted) || self.log.wants_whole(self.written.len() * ENTRY_BYTES) {
                (keys, self.log) = (self.written.keys().chain(self.pinned.keys()).copied().collect(), Log::default());
            }
            keys.sort_unstable();
            keys.dedup();
            let batches = vec![batch(&keys, &self.written, false)?, batch(&keys, &self.pinned, true)?];
            attached = self.log.append(format!("last-writes-{epoch}"), batches)?;
        }
        let parts = self.log.parts().to_vec();
        saved.inner_mut().kept.extend(parts.iter().cloned());
        saved.inner_mut().attached.extend(attached);
        Ok((saved, StoredKeys { key: self.key.clone(), horizon: self.horizon, parts }))
    }
}

fn batch(keys: &[u64], map: &HashMap<u64, Order>, is_pin: bool) -> Result<RecordBatch> {
    let entries = keys.iter().filter_map(|key| map.get(key).map(|order| (*key, order.0, order.1)));
    let (keys, epochs, places): (Vec<u64>, Vec<u64>, Vec<u64>) = entries.collect();
    let pins: ArrayRef = Arc::new(BooleanArray::from(vec![is_pin; keys.len()]));
    let [keys, epochs, places] = [keys, epochs, places].map(|values| Arc::new(UInt64Array::from(values)) as ArrayRef);
    Ok(RecordBatch::try_from_iter([("key", keys), ("epoch", epochs), ("place", places), ("is_pin", pins)])?)
}
