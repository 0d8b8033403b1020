//! What a join does about keys that a whole table lacks, while that table follows changes.
//!
//! The row may have been added since the table was read, so the table is asked again before the join answers. A stream
//! may also be full of keys that never match, so reloading and asking for the same keys again have a budget. A database
//! that answers is always asked for a new key.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use arrow::array::{BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, filter_record_batch, take_arrays, take_record_batch};
use datafusion_common::HashSet;
use parking_lot::Mutex;
use tailrace_core::{Recheck, Result, Table};

use super::asking::{KEYS_A_CALL, asked_values};
use super::table::{Index, View};
use crate::keys::Keys;

/// The budget, in seconds of waiting: what it holds at most, and what it gains each second.
const FULL_BUDGET: f64 = 10.0;
const BUDGET_GAIN: f64 = 0.2;
/// A wait that finds nothing costs this many times its length on top, up to a limit.
const VAIN_FACTOR: u32 = 9;
const VAIN_LIMIT: Duration = Duration::from_secs(2);
/// How many added rows, and how many absent keys, are remembered.
const REMEMBERED: usize = 64 << 10;

/// A row of the stream, and its key.
type Miss<'a> = (u32, &'a [u8]);

pub(super) struct Misses {
    table: Table,
    /// The parts of the key that the table can be asked for, each with its column there.
    asked: Vec<(usize, usize)>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// One for each shard of this process that follows the table.
    rechecks: Vec<Weak<dyn Recheck>>,
    /// The rows that were found by key, with the whole table that lacks them.
    added: Option<(Weak<Index>, Arc<Index>)>,
    /// Keys that were asked for in vain. They may use only half of the budget, so that they do not starve new keys.
    absent: HashSet<Box<[u8]>>,
    /// What was spent of the budget, as of when.
    spent: Option<(f64, Instant)>,
    has_warned: bool,
}

impl State {
    fn budget(&self) -> f64 {
        FULL_BUDGET - self.spent.map_or(0.0, |(spent, at)| (spent - at.elapsed().as_secs_f64() * BUDGET_GAIN).max(0.0))
    }

    fn added_to(&self, whole: &Arc<Index>) -> Option<Arc<Index>> {
        self.added.as_ref().filter(|(to, _)| to.as_ptr() == Arc::as_ptr(whole)).map(|(_, added)| added.clone())
    }
}

impl Misses {
    pub(super) fn new(table: &Table, asked: Vec<(usize, usize)>) -> Self {
        let asked = if table.plan.miss_lookup.is_some() { asked } else { Vec::new() };
        Self { table: table.clone(), asked, state: Mutex::default() }
    }

    pub(super) fn follow(&self, recheck: Weak<dyn Recheck>) {
        let rechecks = &mut self.state.lock().rechecks;
        rechecks.retain(|earlier| earlier.strong_count() > 0);
        rechecks.push(recheck);
    }

    /// The index to join `rows` with: `whole`, or one that also has what the table has gained for their keys.
    pub(super) fn complete(&self, view: &View, mut whole: Arc<Index>, rows: &RecordBatch) -> Result<Arc<Index>> {
        let (recheck, mut added) = {
            let state = self.state.lock();
            let recheck = state.rechecks.iter().find_map(Weak::upgrade);
            (recheck.filter(|_| state.budget() > 0.0), state.added_to(&whole))
        };
        if view.key_columns == 0 || recheck.is_none() && added.is_none() {
            return Ok(whole);
        }
        let (keys, mut seen) = (Keys::new(&rows.columns()[..view.key_columns])?, HashSet::<&[u8]>::default());
        let all = || (0..rows.num_rows()).filter_map(|row| Some((row as u32, keys.get(row)?)));
        let missing = Vec::from_iter(all().filter(|(_, key)| !whole.has(key) && seen.insert(*key)));
        let unknown = Vec::from_iter(missing.iter().copied().filter(|(_, key)| !has(&added, key)));

        let call_size = if self.asked.is_empty() { usize::MAX } else { KEYS_A_CALL };
        for some in unknown.chunks(call_size) {
            let Some(recheck) = recheck.as_ref().filter(|_| self.may_ask(some)) else { continue };
            let started = Instant::now();
            let asked = (!self.asked.is_empty()).then(|| self.asked_keys(rows, some)).transpose()?;
            let found = if asked.as_ref().is_some_and(|it| it.num_rows() == 0) { None } else { recheck.recheck(asked) };
            let is_answered_by_key = found.is_some() && !self.asked.is_empty();
            whole = view.current().unwrap_or(whole);
            // A row for which the table's side of the condition fails is reported when the table is read again.
            if let Some(found) = found.filter(|found| found.num_rows() > 0).and_then(|found| view.index(&found).ok()) {
                added = Some(self.remember(&whole, &found, view.key_columns)?);
            }
            let absent = some.iter().map(|(_, key)| *key).filter(|key| !whole.has(key) && !has(&added, key));
            self.charge(started.elapsed(), some.len(), absent.collect(), is_answered_by_key);
        }

        let Some(added) = added.filter(|added| missing.iter().any(|(_, key)| added.has(key))) else { return Ok(whole) };
        let (mut old, mut new) = (Vec::new(), Vec::new());
        for key in HashSet::<&[u8]>::from_iter(all().map(|(_, key)| key)) {
            if whole.has(key) { old.extend(whole.matches(Some(key))) } else { new.extend(added.matches(Some(key))) }
        }
        let old = take_record_batch(&whole.rows, &UInt32Array::from(old))?;
        let new = take_record_batch(&added.rows, &UInt32Array::from(new))?;
        Index::new(concat_batches(old.schema_ref(), [&old, &new])?, view.key_columns).map(Arc::new)
    }

    fn may_ask(&self, misses: &[Miss<'_>]) -> bool {
        let state = self.state.lock();
        state.budget() > if misses.iter().all(|(_, key)| state.absent.contains(*key)) { FULL_BUDGET / 2.0 } else { 0.0 }
    }

    /// The table's columns for these keys, with no null and no repeat.
    fn asked_keys(&self, rows: &RecordBatch, misses: &[Miss<'_>]) -> Result<RecordBatch> {
        let columns = asked_values(&self.table, &self.asked, rows)?;
        let (keys, mut seen) = (Keys::new(&columns)?, HashSet::<&[u8]>::default());
        let picks = misses.iter().map(|(row, _)| *row);
        let picks = picks.filter(|row| keys.get(*row as usize).is_some_and(|key| seen.insert(key)));
        let picked = take_arrays(&columns, &UInt32Array::from_iter_values(picks), None)?;
        let schema = self.table.schema.project(&Vec::from_iter(self.asked.iter().map(|(_, column)| *column)))?;
        Ok(RecordBatch::try_new(schema.into(), picked)?)
    }

    /// Keeps the rows that were found until the table is read again, and gives all that are kept.
    fn remember(&self, whole: &Arc<Index>, found: &Index, key_columns: usize) -> Result<Arc<Index>> {
        let mut state = self.state.lock();
        let rows = match state.added_to(whole).filter(|added| added.rows.num_rows() < REMEMBERED) {
            Some(added) => {
                let keys = Keys::new(&found.rows.columns()[..key_columns])?;
                let is_new = (0..found.rows.num_rows()).map(|row| keys.get(row).is_some_and(|key| !added.has(key)));
                let new = filter_record_batch(&found.rows, &BooleanArray::from(Vec::from_iter(is_new)))?;
                concat_batches(new.schema_ref(), [&added.rows, &new])?
            }
            None => found.rows.clone(),
        };
        let added = Arc::new(Index::new(rows, key_columns)?);
        state.added = Some((Arc::downgrade(whole), added.clone()));
        Ok(added)
    }

    /// Pays for a wait for so many keys, of which these are `absent`.
    fn charge(&self, waited: Duration, asked: usize, absent: Vec<&[u8]>, is_answered_by_key: bool) {
        let mut state = self.state.lock();
        let has_found = absent.len() < asked;
        let cost = match () {
            () if is_answered_by_key && (has_found || absent.iter().any(|key| !state.absent.contains(*key))) => {
                Duration::ZERO
            }
            () if has_found => waited,
            () => waited + (waited * VAIN_FACTOR).min(VAIN_LIMIT),
        };
        let budget = state.budget() - cost.as_secs_f64();
        state.spent = Some((FULL_BUDGET - budget, Instant::now()));
        if state.absent.len() + absent.len() > REMEMBERED {
            state.absent.clear();
        }
        state.absent.extend(absent.into_iter().take(REMEMBERED).map(Box::from));
        if budget <= 0.0 && !std::mem::replace(&mut state.has_warned, true) {
            tracing::warn!(
                "the table `{}` cannot be asked again for every key that it lacks, so a new row may match only after the \
                 next refresh. If many keys never match, set the table's `refresh` to stop asking",
                self.table.name
            );
        }
    }
}

fn has(index: &Option<Arc<Index>>, key: &[u8]) -> bool {
    index.as_ref().is_some_and(|index| index.has(key))
}
