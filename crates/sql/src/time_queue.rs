//! Rows or timers that wait for their time, and are then taken out in its order.
//!
//! Memory holds what has come since the last save, as sorted runs. So an entry that is due before the next checkpoint
//! never reaches the store.

use std::collections::BTreeMap;
use std::sync::Arc;

use tailrace_core::{KeyedState, Result, StateEntries, StateEntry, StatePosition, StateTable, row};

/// About how much is taken out at a time.
const ROUND_ENTRIES: usize = 16 * 1024;
const ROUND_BYTES: usize = 4 << 20;
/// What an entry takes beside its key and its value.
const ENTRY_BYTES: usize = 40;

pub(crate) struct TimeQueue {
    state: Arc<dyn KeyedState>,
    table: StateTable,
    /// Those that are in no run yet.
    added: StateEntries,
    /// By the time of their next entry, and a number that tells them apart.
    runs: BTreeMap<(i64, u64), Run>,
    run_count: u64,
    runs_bytes: usize,
    /// The stored entries before this have been taken.
    position: StatePosition,
}

struct Run {
    entries: StateEntries,
    /// The indexes of the entries that are left, with the latest first.
    left: Vec<u32>,
}

/// Entries in the order of their times. Those with one key and time are always in the same round.
pub(crate) struct Round {
    pub(crate) entries: StateEntries,
    pub(crate) has_more: bool,
}

fn size_bytes(entries: &StateEntries) -> usize {
    entries.size_bytes() + entries.len() * ENTRY_BYTES
}

fn collect<'a>(entries: impl IntoIterator<Item = StateEntry<'a>>) -> StateEntries {
    let mut all = StateEntries::default();
    entries.into_iter().for_each(|entry| all.push(entry));
    all
}

impl Run {
    fn new(entries: StateEntries) -> Self {
        let mut order = Vec::from_iter(entries.iter().zip(0_u32..).map(|(entry, index)| (entry.time, index)));
        order.sort_unstable();
        Self { entries, left: order.into_iter().rev().map(|(_, index)| index).collect() }
    }

    fn left(&self) -> impl Iterator<Item = StateEntry<'_>> {
        self.left.iter().rev().map(|index| self.entries.get(*index as usize))
    }
}

impl TimeQueue {
    /// `table` is by time.
    pub(crate) fn new(state: Arc<dyn KeyedState>, table: StateTable) -> Self {
        let (added, runs, run_count, runs_bytes, position) = Default::default();
        Self { state, table, added, runs, run_count, runs_bytes, position }
    }

    /// Its time may not be before that of an earlier [`take`](Self::take).
    #[inline]
    pub(crate) fn push(&mut self, key: &[u8], time: i64, value: &[u8]) {
        self.added.put(key, time, 0, value);
    }

    /// Takes out one round of the entries before `end`. No checkpoint may come before the last round.
    pub(crate) async fn take(&mut self, end: i64) -> Result<Round> {
        let Some(last) = end.checked_sub(1) else {
            return Ok(Round { entries: StateEntries::default(), has_more: false });
        };
        let (mut entries, until) = self.take_from_memory(last);
        let (has_more, start) = (until < last, self.position);
        let has_stored =
            self.state.latest(self.table).is_some_and(|latest| start.0[0] <= StatePosition::at(latest).0[0]);
        if has_stored && start < StatePosition::at(until + 1) {
            let page = self.state.scan(self.table, &mut self.position, until, ROUND_ENTRIES).await?;
            if page.has_more {
                // The store merges its runs in any size, so it gets those of memory too.
                let is_whole = entries.is_empty();
                self.added = entries;
                let stored = match is_whole {
                    true => page.entries,
                    false => {
                        self.save()?;
                        self.position = start;
                        StateEntries::default()
                    }
                };
                return Ok(Round { entries: self.whole_keys(stored, until).await?, has_more: true });
            } else if !page.entries.is_empty() {
                let mut both = Vec::from_iter(page.entries.iter().chain(entries.iter()));
                both.sort_by_key(|entry| entry.time);
                entries = collect(both);
            }
        }
        self.position = self.position.max(StatePosition::at(until + 1));
        if !has_more {
            self.state.expire(self.table, end);
        }
        Ok(Round { entries, has_more })
    }

    /// One round of the entries up to `last`, and the time up to which that is all of them.
    fn take_from_memory(&mut self, last: i64) -> (StateEntries, i64) {
        let added = std::mem::take(&mut self.added);
        self.keep(Run::new(added));
        let (mut taken, mut reached) = (StateEntries::default(), i64::MIN);
        let is_full = |taken: &StateEntries| taken.len() >= ROUND_ENTRIES || taken.size_bytes() >= ROUND_BYTES;
        while let Some(first) = self.runs.first_entry().filter(|first| first.key().0 <= last) {
            if is_full(&taken) && first.key().0 > reached {
                return (taken, reached);
            }
            let mut run = first.remove();
            let until = self.runs.first_key_value().map_or(last, |((next, _), _)| last.min(*next));
            while let Some(entry) = run.left.last().map(|index| run.entries.get(*index as usize))
                && entry.time <= until
                && (entry.time == reached || !is_full(&taken))
            {
                reached = entry.time;
                taken.push(entry);
                run.left.pop();
            }
            self.runs_bytes -= size_bytes(&run.entries);
            // A few entries that are far ahead must not hold on to the memory of all.
            self.keep(if run.left.len() < run.entries.len() / 8 { Run::new(collect(run.left())) } else { run });
        }
        (taken, last)
    }

    fn keep(&mut self, run: Run) {
        let Some(next) = run.left().next().map(|entry| entry.time) else { return };
        self.runs_bytes += size_bytes(&run.entries);
        self.run_count += 1;
        self.runs.insert((next, self.run_count), run);
    }

    /// Shortens or extends the beginning of a scan, so that it does not end among the entries of one key and time.
    async fn whole_keys(&mut self, mut entries: StateEntries, until: i64) -> Result<StateEntries> {
        loop {
            let StatePosition([time, hash, _]) = self.position;
            let is_cut = |it: &StateEntry<'_>| StatePosition::at(it.time).0[0] == time && row::hash(it.key) == hash;
            let whole = entries.len() - entries.iter().rev().take_while(is_cut).count();
            if whole > 0 {
                entries.truncate(whole);
                self.position = StatePosition([time, hash, 0]);
                return Ok(entries);
            }
            let limit = ROUND_ENTRIES.max(entries.len());
            let page = self.state.scan(self.table, &mut self.position, until, limit).await?;
            page.entries.iter().for_each(|entry| entries.push(entry));
            if !page.has_more {
                return Ok(entries);
            }
        }
    }

    /// Moves all that memory holds to the store.
    pub(crate) fn save(&mut self) -> Result<()> {
        let (added, runs) = (std::mem::take(&mut self.added), std::mem::take(&mut self.runs));
        let count = added.len() + runs.values().map(|run| run.left.len()).sum::<usize>();
        self.runs_bytes = 0;
        if count == 0 {
            return Ok(());
        }
        let entries = added.iter().chain(runs.values().flat_map(Run::left)).zip(self.state.new_ids(count as u64)..);
        self.state.write(self.table, &collect(entries.map(|(entry, id)| StateEntry { id, ..entry })))
    }

    pub(crate) fn size_bytes(&self) -> usize {
        self.runs_bytes + self.runs.len() * size_of::<Run>() + size_bytes(&self.added)
    }
}
