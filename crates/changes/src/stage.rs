//! Runs an incremental operator: collects its changes, and at the barrier gives it each key with its state.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Fields, Schema, SchemaRef};
use tailrace_core::{
    Barrier, Context, KeyedState, Mode, Output, PlanError, Processor, ProcessorPlan, Result, StateEntries, StateLookup,
    StateMatches, StatePosition, StateTable, Stateful, Time, async_trait, changes, row,
};

use crate::emitter::Emitter;
use crate::expiry::Expiry;
use crate::items::{self, Item};
use crate::pages::{self, PAGES, Pages};
use crate::pending::Pending;

/// Each key's value, at the time that it expires by.
const VALUES: StateTable = StateTable::ByKey(1);
/// The keys that have pages and can expire, at the same times.
const PAGED_KEYS: StateTable = StateTable::ByTime(3);
/// The least and the most bytes of new state that are collected for one write.
const WRITE_BYTES: (usize, usize) = (256 << 10, 32 << 20);
const EXPIRED_KEYS: usize = 1024;

/// What one key's changes do to its state and its results.
pub trait Incremental: Send + 'static {
    /// Whether it also runs while a source's first snapshot is unfinished.
    fn copies_snapshots(&self) -> bool {
        false
    }

    /// Turns rows into changes, each under the encoded columns of the plan's key.
    fn take(&mut self, port: usize, rows: &RecordBatch, pending: &mut Pending, out: &mut Output) -> Result<()>;

    /// For an operator with no key, whether it must be applied at this barrier even if it has no changes.
    fn is_due(&mut self, _is_last: bool) -> bool {
        false
    }

    /// Applies one key's changes, and emits how its results change.
    fn apply(&mut self, step: &mut KeyStep<'_, '_>, out: &mut Emitter<'_>) -> impl Future<Output = Result<()>> + Send;
}

/// One key at a barrier.
pub struct KeyStep<'a, 'b> {
    /// Its encoded columns.
    pub key: &'a [u8],
    /// In the order in which they came.
    pub changes: &'b mut Vec<Item<'a>>,
    /// Whether it has so many changes that more follow in another step.
    pub has_more: bool,
    /// Its state so far, which is empty for a new key.
    pub old: &'a [u8],
    /// Its state from now on. It starts empty, and a key that leaves it so is forgotten.
    pub new: &'b mut Vec<u8>,
    /// The pages of its multisets.
    pub pages: Pages<'a>,
}

/// An incremental operator as a stage of a processor.
pub struct Stage {
    /// Its results' columns, without their weights.
    pub columns: Fields,
    /// What its state means, as [`ProcessorPlan::stateful`] asks.
    pub fingerprint: String,
    /// When it forgets a key.
    pub expiry: Expiry,
}

impl Stage {
    /// Its plan, which still lacks its keys.
    pub fn plan<O: Incremental>(
        self,
        mode: Mode,
        make: impl Fn() -> O + Send + Sync + 'static,
    ) -> Result<ProcessorPlan, PlanError> {
        let Self { columns, fingerprint, expiry } = self;
        let nullable = columns.iter().map(|field| field.as_ref().clone().with_nullable(true));
        let schema = changes::weighted(&Schema::new(Vec::from_iter(nullable)));
        let own = schema.clone();
        let plan = ProcessorPlan::stateful(schema, fingerprint, move |state| Running {
            operator: make(),
            schema: own.clone(),
            expiry: expiry.clone(),
            pending: Pending::new(state.clone()),
            state,
            writes: Default::default(),
            is_first_shard: true,
        });
        plan.gives(mode).at_barriers().stores(&columns)
    }
}

struct Running<O> {
    operator: O,
    schema: SchemaRef,
    expiry: Expiry,
    state: Arc<dyn KeyedState>,
    pending: Pending,
    writes: Writes,
    /// In a cluster, only the first shard gets the rows of an operator with no key.
    is_first_shard: bool,
}

/// New state that is not yet in the store.
#[derive(Default)]
struct Writes {
    values: StateEntries,
    pages: StateEntries,
    paged_keys: StateEntries,
}

impl Writes {
    fn size_bytes(&self) -> usize {
        // An entry takes about as much again to be listed and sorted.
        self.values.size_bytes() + 64 * self.values.len() + self.pages.size_bytes()
    }

    fn flush(&mut self, state: &dyn KeyedState) -> Result<()> {
        let Self { values, pages, paged_keys } = std::mem::take(self);
        let tables = [(VALUES, values), (PAGES, pages), (PAGED_KEYS, paged_keys)];
        tables.iter().filter(|(_, entries)| !entries.is_empty()).try_for_each(|(table, it)| state.write(*table, it))
    }
}

impl<O: Incremental> Running<O> {
    /// Applies the changes of some keys.
    async fn apply(&mut self, page: &StateEntries, out: &mut Emitter<'_>) -> Result<()> {
        let mut entries = Vec::from_iter(page.iter().map(|entry| (row::hash(entry.key), entry.key, entry.bytes())));
        // Keys whose hashes collide may be mixed.
        entries.sort_by_key(|(hash, key, _)| (*hash, *key));
        let keys = Vec::from_iter(entries.chunk_by(|one, other| one.0 == other.0 && one.1 == other.1));
        let lookups = Vec::from_iter(keys.iter().map(|own| StateLookup { key: own[0].1, time: None }));
        let found: StateMatches = self.state.find(VALUES, &lookups).await?;
        let has_more = self.pending.has_more_of(keys[0][0].1);
        let (mut changes, mut new) = (Vec::new(), Vec::new());
        for (index, own) in keys.into_iter().enumerate() {
            let (key, stored) = (own[0].1, found.get(index));
            changes.clear();
            new.clear();
            own.iter().for_each(|(.., list)| changes.extend(items::iter(list)));
            let (old, pages) = (stored.map_or(&[][..], |entry| entry.bytes()), Pages::new(&*self.state, key));
            let mut step = KeyStep { key, changes: &mut changes, has_more, old, new: &mut new, pages };
            self.operator.apply(&mut step, out).await?;
            let has_pages = step.pages.finish(&mut self.writes.pages);

            let (before, time) = (stored.map(|entry| entry.time), self.expiry.stamp(key, out.time())?);
            // A key that is left as it was keeps its time, unless that must also cover its pages.
            if new != old || has_pages {
                if let Some(before) = before.filter(|before| new.is_empty() || *before != time) {
                    self.writes.values.delete(key, before, 0);
                    if before != i64::MAX {
                        self.writes.paged_keys.delete(key, before, 0);
                    }
                }
                if !new.is_empty() {
                    self.writes.values.put(key, time, 0, &new);
                    if time != i64::MAX && self.may_have_pages(has_pages) {
                        self.writes.paged_keys.put(key, time, 0, &[]);
                    }
                }
            }
            out.pace().await?;
        }
        Ok(())
    }

    fn may_have_pages(&self, has_used_any: bool) -> bool {
        has_used_any || !self.writes.pages.is_empty() || self.state.latest(PAGES).is_some()
    }

    async fn expire(&mut self, time: &Time) -> Result<()> {
        let Some(horizon) = self.expiry.horizon(time).filter(|horizon| *horizon > i64::MIN) else { return Ok(()) };
        let mut position = StatePosition::default();
        loop {
            let expired = self.state.scan(PAGED_KEYS, &mut position, horizon - 1, EXPIRED_KEYS).await?;
            for entry in Vec::from_iter(expired.entries.iter()) {
                pages::delete_all(&*self.state, entry.key, &mut self.writes.pages).await?;
            }
            self.writes.flush(&*self.state)?;
            if !expired.has_more {
                break;
            }
        }
        [VALUES, PAGED_KEYS].into_iter().for_each(|table| self.state.expire(table, horizon));
        Ok(())
    }
}

#[async_trait]
impl<O: Incremental> Processor for Running<O> {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        self.is_first_shard = cx.shard == 0;
        Ok(())
    }

    async fn process(&mut self, port: usize, rows: &RecordBatch, out: &mut Output) -> Result<()> {
        self.operator.take(port, rows, &mut self.pending, out)
    }
}

#[async_trait]
impl<O: Incremental> Stateful for Running<O> {
    async fn advance(&mut self, _out: &mut Output) -> Result<()> {
        Ok(())
    }

    async fn barrier(&mut self, barrier: &mut dyn Barrier) -> Result<()> {
        if barrier.is_mid_snapshot() && !self.operator.copies_snapshots() {
            return Ok(());
        }
        let (time, schema) = (barrier.time().clone(), self.schema.clone());
        // An idle key is forgotten before it changes again, but a window takes the rows that were in time for it.
        if matches!(self.expiry, Expiry::Idle(_)) {
            self.expire(&time).await?;
        }
        if self.operator.is_due(barrier.is_last()) && self.is_first_shard {
            self.pending.push(&[], &[], 0);
        }
        let (mut out, mut last_key) = (Emitter::new(barrier, &schema), None);
        loop {
            let page = self.pending.next().await?;
            let Some((first, last)) = page.iter().next().zip(page.iter().next_back()) else { break };
            let goes_on = last_key.replace(row::hash(last.key)) == Some(row::hash(first.key));
            if goes_on || self.writes.size_bytes() >= (self.state.room_bytes() / 2).clamp(WRITE_BYTES.0, WRITE_BYTES.1)
            {
                self.writes.flush(&*self.state)?;
            }
            self.apply(&page, &mut out).await?;
        }
        self.writes.flush(&*self.state)?;
        if matches!(self.expiry, Expiry::Window(_)) {
            self.expire(&time).await?;
        }
        out.flush().await
    }

    fn save(&mut self) -> Result<()> {
        self.pending.spill()
    }

    fn size_bytes(&self) -> usize {
        self.pending.size_bytes()
    }
}
