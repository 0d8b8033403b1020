//! An as-of join while it runs. The rows of both sides wait until the watermark has passed them, and are then taken in
//! the order of their times. A version becomes its key's current one, and a left row meets the current one.
//!
//! ```text
//! left rows, versions ──▶ WAITING, by time ──watermark──▶ version ───▶ CURRENT, one for each key
//!                                                    └──▶ left row ──▶ result ◀──┘
//! ```
//!
//! It has no cache. The store keeps small tables in memory, and is read and written once for each batch.

use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::filter_record_batch;
use arrow::datatypes::TimestampMicrosecondType;
use datafusion_common::HashMap;
use tailrace_core::{
    Error, KeyedState, Output, Parents, Processor, Result, StateEntries, StateEntry, StateLookup, StateMatches,
    StatePosition, StateTable, Stateful, Time, async_trait,
};

use crate::codec::Codec;
use crate::join::pairing::{BATCH_ROWS, Half, Pairing, Pairs, in_batches};
use crate::join::sides::{LEFT, RIGHT};
use crate::keys::Keys;
use crate::time_domain::TimeDomain;

/// The value of a left row is its bytes, and that of a version is a [`Version`].
const WAITING: StateTable = StateTable::ByTime(0);
const CURRENT: StateTable = StateTable::ByKey(0);
/// The bit in the ids of the side whose rows are taken second, where the two sides have equal times.
const SECOND: u64 = 1 << 62;

pub(super) struct Shared {
    pub(super) pairing: Pairing,
    pub(super) codecs: [Codec; 2],
    pub(super) key_columns: usize,
    /// Where each side's time is among its columns.
    pub(super) times: [usize; 2],
    /// If the right side is a table that changes, the column that is true unless a version deletes its key.
    pub(super) is_present: Option<usize>,
    pub(super) clocks: [TimeDomain; 2],
    pub(super) is_strict: bool,
    pub(super) max_age_micros: Option<i64>,
}

/// It is stored as its time and then its row.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Version<'a> {
    time: i64,
    /// Empty for a delete.
    row: &'a [u8],
}

impl<'a> Version<'a> {
    fn read(entry: StateEntry<'a>) -> Option<Self> {
        let (time, row) = entry.bytes().split_first_chunk()?;
        Some(Self { time: i64::from_le_bytes(*time), row })
    }

    fn write(self, bytes: &mut Vec<u8>) -> &[u8] {
        bytes.clear();
        bytes.extend(self.time.to_le_bytes());
        bytes.extend(self.row);
        bytes
    }
}

impl Shared {
    /// The time before which neither side has further rows.
    fn horizon(&self, time: &Time) -> i64 {
        self.clocks[LEFT].read(time).watermark.min(self.clocks[RIGHT].read(time).watermark)
    }

    /// What the ids of a side's waiting rows start from.
    fn first_id(&self, side: usize) -> u64 {
        if (side == RIGHT) == self.is_strict { SECOND } else { 0 }
    }

    /// The time of a version's entry in `CURRENT`. Where no version expires it is constant, so that a new one replaces
    /// the last with no delete.
    fn stored_at(&self, version: Version<'_>) -> i64 {
        if self.max_age_micros.is_some() { version.time } else { 0 }
    }

    /// Emits left rows, each with the version that was current at its time.
    fn emit(&self, pairs: &[(StateEntry<'_>, Option<Version<'_>>)], out: &mut Output) -> Result<()> {
        let left = self.codecs[LEFT].decode(pairs.iter().map(|(row, _)| row.bytes()))?;
        let mut versions = Vec::new();
        let picks = UInt32Array::from_iter(pairs.iter().map(|(row, version)| {
            let is_recent =
                |version: &Version| self.max_age_micros.is_none_or(|age| row.time.saturating_sub(age) <= version.time);
            versions.push(version.filter(is_recent).map(|version| version.row).filter(|row| !row.is_empty())?);
            Some(versions.len() as u32 - 1)
        }));
        let right = self.codecs[RIGHT].decode(versions.into_iter())?;
        let halves = Pairs::new(pairs.len(), LEFT, Half::All(&left), Half::Picked(&right, picks));
        let mut made = self.pairing.gather(&self.pairing.output, &halves)?;

        let missed = self.clocks[RIGHT].read(out.time()).missed;
        if missed > i64::MIN {
            let keys = Keys::new(&left.columns()[..self.key_columns])?;
            let is_known = BooleanArray::from_iter(pairs.iter().enumerate().map(|(index, (row, version))| {
                let is_past = self.max_age_micros.is_some_and(|age| row.time.saturating_sub(age) > missed);
                is_past || keys.get(index).is_none() || version.is_some_and(|version| version.time > missed)
            }));
            if is_known.false_count() > 0 {
                let unknown = filter_record_batch(&left, &arrow::compute::not(&is_known)?)?;
                out.fail_results(unknown, Error::late("it could match a row from before the join was reset or added"));
                made = filter_record_batch(&made, &is_known)?;
            }
        }
        out.emit(made, Parents::None);
        Ok(())
    }
}

pub(super) struct AsOfJoin {
    shared: Arc<Shared>,
    state: Arc<dyn KeyedState>,
    /// Every row before this time has been taken.
    taken_until: i64,
    /// Where the rows that are due go on, while they are taken in several calls.
    position: StatePosition,
}

impl AsOfJoin {
    pub(super) fn new(shared: Arc<Shared>, state: Arc<dyn KeyedState>) -> Self {
        Self { shared, state, taken_until: i64::MIN, position: StatePosition::default() }
    }

    /// Takes waiting rows, which come by time.
    async fn take(&self, due: &StateEntries, out: &mut Output) -> Result<()> {
        let (shared, mut slots, mut lookups) = (&*self.shared, HashMap::<&[u8], usize>::default(), Vec::new());
        let slots = Vec::from_iter(due.iter().map(|entry| {
            *slots.entry(entry.key).or_insert_with(|| {
                lookups.push(StateLookup { key: entry.key, time: None });
                lookups.len() - 1
            })
        }));
        let mut order = Vec::from_iter(0..lookups.len());
        order.sort_by_cached_key(|slot| tailrace_core::row::hash(lookups[*slot].key));
        let found: StateMatches =
            self.state.find(CURRENT, &Vec::from_iter(order.iter().map(|slot| lookups[*slot]))).await?;
        let mut stored = vec![None; lookups.len()];
        order.iter().enumerate().for_each(|(index, slot)| stored[*slot] = found.get(index).and_then(Version::read));

        let (mut current, mut pairs) = (stored.clone(), Vec::new());
        for (entry, slot) in due.iter().zip(slots) {
            if entry.id & SECOND == shared.first_id(LEFT) {
                pairs.push((entry, current[slot]));
            } else if shared.is_present.is_some() {
                current[slot] = Version::read(entry);
            } else {
                // Which of two rows with one time came last may depend on timing, and which has the higher bytes does not.
                current[slot] = current[slot].max(Version::read(entry));
            }
        }
        let size_bytes =
            |(row, version): &(StateEntry, Option<Version>)| row.bytes().len() + version.map_or(0, |it| it.row.len());
        in_batches(pairs.into_iter(), size_bytes).try_for_each(|pairs| shared.emit(&pairs, out))?;

        let (mut changes, mut bytes) = (StateEntries::default(), Vec::new());
        for (lookup, (old, new)) in
            lookups.iter().zip(stored.into_iter().zip(current)).filter(|(_, (old, new))| old != new)
        {
            if let Some(old) = old {
                changes.delete(lookup.key, shared.stored_at(old), 0);
            }
            if let Some(new) = new.filter(|new| !new.row.is_empty()) {
                changes.put(lookup.key, shared.stored_at(new), 0, new.write(&mut bytes));
            }
        }
        self.state.write(CURRENT, &changes)
    }
}

#[async_trait]
impl Processor for AsOfJoin {
    async fn process(&mut self, side: usize, rows: &RecordBatch, out: &mut Output) -> Result<()> {
        let (shared, count) = (&*self.shared, rows.num_rows());
        let (keys, encoded) =
            (Keys::encoded(&rows.columns()[..shared.key_columns])?, shared.codecs[side].encode(rows.columns(), count)?);
        let times = rows.column(shared.times[side]).as_primitive::<TimestampMicrosecondType>().values();
        let is_present = shared.is_present.filter(|_| side == RIGHT).map(|column| rows.column(column).as_boolean());
        let (first_id, horizon) =
            (shared.first_id(side) + self.state.new_ids(count as u64), shared.horizon(out.time()));
        let (mut entries, mut bytes) = (StateEntries::default(), Vec::new());
        for (row, (&time, id)) in times.iter().zip(first_id..).enumerate() {
            if time < horizon {
                // In a cluster, the watermark here may be further on than where the row was first judged.
                out.fail(row, Error::late("its time is before the watermark"));
            } else if side == LEFT {
                entries.put(keys.bytes(row), time, id, encoded.row(row));
            } else if let Some(key) = keys.get(row) {
                let is_present = is_present.is_none_or(|column| column.is_valid(row) && column.value(row));
                let version = Version { time, row: if is_present { encoded.row(row) } else { &[] } };
                entries.put(key, time, id, version.write(&mut bytes));
            }
        }
        self.state.write(WAITING, &entries)
    }
}

#[async_trait]
impl Stateful for AsOfJoin {
    async fn advance(&mut self, out: &mut Output) -> Result<()> {
        let horizon = self.shared.horizon(out.time());
        if horizon <= self.taken_until {
            return Ok(());
        }
        // A read that fails is repeated, so the position moves only after the last one.
        let mut position = self.position;
        let page = self.state.scan(WAITING, &mut position, horizon - 1, BATCH_ROWS).await?;
        self.take(&page.entries, out).await?;
        if page.has_more {
            self.position = position;
            out.go_on();
            return Ok(());
        }
        self.state.expire(WAITING, horizon);
        // The versions that are current at the end of the input stay for the next run.
        if let Some(age) = self.shared.max_age_micros.filter(|_| horizon < i64::MAX) {
            self.state.expire(CURRENT, horizon.saturating_sub(age));
        }
        (self.taken_until, self.position) = (horizon, StatePosition::default());
        Ok(())
    }
}
