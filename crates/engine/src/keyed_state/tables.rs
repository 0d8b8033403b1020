//! The state of one instance of a stateful stage.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tailrace_core::{
    Combine, Error, KeyedState, Result, StateEntries, StateEntry, StateLookup, StateMatches, StatePage, StatePosition,
    StateTable, Time,
};
use tokio::runtime::Handle;

use super::compaction::{self, Compaction};
use super::cursor::{Cursor, Finder};
use super::file::{Files, RunFile};
use super::order::{self, END, KeyGroups};
use super::run::{IndexedFile, Run};
use super::stored::{StoredRun, StoredStage, TimeProgress};
use super::table::Table;
use super::writer::RunWriter;

/// With more runs than this in a table, its instance waits for the compactions.
const MOST_RUNS: usize = 48;
const STALL: Duration = Duration::from_millis(2);
/// A page of a scan ends once it has this many bytes.
const PAGE_BYTES: usize = 8 << 20;
const PREFETCHED_ENTRIES: usize = 128;

/// What the instances of a stage start from.
pub struct OpenedStage {
    files: Arc<Files>,
    combiners: BTreeMap<StateTable, Arc<dyn Combine>>,
    resumed: Option<TimeProgress>,
    next_id: u64,
    runs: Vec<(StateTable, Run)>,
}

pub struct Tables {
    files: Arc<Files>,
    combiners: BTreeMap<StateTable, Arc<dyn Combine>>,
    resumed: Option<TimeProgress>,
    groups: KeyGroups,
    /// Where compactions run.
    background: Handle,
    next_id: AtomicU64,
    tables: Mutex<BTreeMap<StateTable, Table>>,
}

/// One instance's part of a checkpoint. Its files are yet to be [persisted](RunFile::persist).
pub struct SavedTables {
    pub next_id: u64,
    pub runs: Vec<(StoredRun, Arc<RunFile>)>,
    /// The size of the files that no earlier checkpoint has.
    pub new_bytes: u64,
}

impl OpenedStage {
    pub fn new(
        files: Arc<Files>,
        combiners: BTreeMap<StateTable, Arc<dyn Combine>>,
        resumed: Option<TimeProgress>,
        stored: Option<&StoredStage>,
    ) -> Self {
        let mut opened = BTreeMap::new();
        let runs = stored.into_iter().flat_map(|stage| &stage.runs).map(|stored| {
            let open = || {
                let file = RunFile::open(files.clone(), stored.name.clone(), stored.size_bytes).into();
                Arc::new(IndexedFile { file, top: Default::default() })
            };
            let StoredRun { table, written_groups, groups, times: (first, last), .. } = *stored;
            let content = opened.entry(&stored.name).or_insert_with(open).clone();
            (table, Run { content, written_groups, groups, times: first..=last })
        });
        let (runs, next_id) = (runs.collect(), stored.map_or(0, |stage| stage.next_id));
        Self { files, combiners, resumed, next_id, runs }
    }

    /// The state of the instance that has these key groups.
    pub fn tables(&self, groups: KeyGroups, background: Handle) -> Arc<Tables> {
        let mut tables = BTreeMap::<_, Table>::new();
        for (table, run) in self.runs.iter().filter(|(_, run)| !run.times.is_empty()) {
            let own = run.groups.shared_with(groups).map(|groups| Run { groups, ..run.clone() });
            tables.entry(*table).or_default().runs.extend(own);
        }
        let (files, combiners, next_id) = (self.files.clone(), self.combiners.clone(), self.next_id.into());
        Arc::new(Tables { files, combiners, resumed: self.resumed, groups, background, next_id, tables: tables.into() })
    }
}

impl Tables {
    /// Takes in the compactions that have finished, and starts those that are due. It waits while they are far behind.
    pub async fn maintain(&self) -> Result<()> {
        while self.maintain_once()? {
            tokio::time::sleep(STALL).await;
        }
        Ok(())
    }

    fn maintain_once(&self) -> Result<bool> {
        let mut is_behind = false;
        for (&name, table) in &mut *self.tables.lock() {
            table.install()?;
            let idle = table.first_idle();
            if let Some(first) = compaction::due(&table.runs[idle..]).map(|first| idle + first) {
                let (runs, combine) = (table.runs[first..].to_vec(), self.combiners.get(&name).cloned());
                let compaction = Compaction { table: name, groups: self.groups, runs, is_oldest: first == 0, combine };
                table.compact(first, self.background.spawn(crate::status::inherited(compaction.run())));
            }
            is_behind |= table.runs.len() > MOST_RUNS && table.is_compacting();
        }
        Ok(is_behind)
    }

    /// Ends its compactions, so that nothing writes to the state any longer.
    pub async fn stop_compacting(&self) {
        let tasks = Vec::from_iter(self.tables.lock().values_mut().flat_map(Table::cancel));
        futures::future::join_all(tasks).await;
    }

    /// What its small runs take.
    pub fn memory_bytes(&self) -> usize {
        self.tables.lock().values().flat_map(|table| &table.runs).map(|run| run.content.file.memory_bytes()).sum()
    }

    /// What its files take. Of a file that instances share, each counts the part for its own key groups.
    pub fn disk_bytes(&self) -> usize {
        let share = |run: &Run| run.content.file.disk_bytes() * run.groups.count() / run.written_groups.count();
        self.tables.lock().values().flat_map(|table| &table.runs).map(share).sum::<u64>() as usize
    }

    pub fn save(&self) -> SavedTables {
        let mut saved = SavedTables { next_id: self.next_id.load(Relaxed), runs: Vec::new(), new_bytes: 0 };
        for (&table, Table { runs, .. }) in &*self.tables.lock() {
            for Run { content, written_groups, groups, times } in runs.iter().cloned() {
                let (file, times) = (content.file.clone(), times.into_inner());
                let (name, size_bytes) = (file.name.clone(), file.size_bytes);
                saved.new_bytes += file.list();
                saved.runs.push((StoredRun { table, name, size_bytes, written_groups, groups, times }, file));
            }
        }
        saved
    }

    /// The runs that may have entries within `times`, with the oldest first.
    fn runs(&self, table: StateTable, times: &RangeInclusive<i64>) -> Vec<Run> {
        let tables = self.tables.lock();
        tables
            .get(&table)
            .into_iter()
            .flat_map(|table| &table.runs)
            .filter(|run| run.overlaps(times))
            .cloned()
            .collect()
    }
}

/// Sorted entries lie at random in memory. In a loop this short, the waits for their cache lines overlap.
fn prefetch<'a>(entries: impl Iterator<Item = StateEntry<'a>>) {
    let ends = entries.flat_map(|entry| [entry.key.first(), entry.bytes().last()]);
    std::hint::black_box(ends.fold(0, |all, byte| all ^ byte.unwrap_or(&0)));
}

/// Refuses a call that the table's order cannot serve.
fn require(table: StateTable, by_key: bool) -> Result<()> {
    match order::is_by_key(table) == by_key {
        true => Ok(()),
        false => Err(Error::fatal(format_args!("it reads its state table {table:?} in the other order"))),
    }
}

#[async_trait]
impl KeyedState for Tables {
    fn resumed_at(&self) -> Option<Time> {
        self.resumed.map(TimeProgress::time)
    }

    fn write(&self, table: StateTable, entries: &StateEntries) -> Result<()> {
        let (hashes, mut sorted) = (self.groups.hashes(), Vec::with_capacity(entries.len()));
        for (index, entry) in entries.iter().enumerate() {
            let hash = order::hash(entry.key);
            if !hashes.contains(&hash) {
                return Err(Error::fatal("it wrote state under a key that is not the encoded key of one of its rows"));
            }
            sorted.push((order::position(table, hash, entry.time, entry.id), index));
        }
        let key = |index: &usize| entries.get(*index).key;
        // One number sorts with no branches, and most entries differ in it.
        let start =
            |(StatePosition([first, second, _]), _): &(_, usize)| u128::from(*first) << 64 | u128::from(*second);
        sorted.sort_unstable_by_key(start);
        for alike in sorted.chunk_by_mut(|one, other| start(one) == start(other)).filter(|alike| alike.len() > 1) {
            alike.sort_unstable_by(|one, other| {
                one.0.cmp(&other.0).then_with(|| key(&one.1).cmp(key(&other.1)).then(one.1.cmp(&other.1)))
            });
        }
        let mut writer = RunWriter::new(self.files.clone(), table, self.groups);
        // Of entries with the same position and key, the last one stays.
        sorted.dedup_by(|later, kept| {
            let is_same = later.0 == kept.0 && key(&later.1) == key(&kept.1);
            if is_same {
                kept.1 = later.1;
            }
            is_same
        });
        for some in sorted.chunks(PREFETCHED_ENTRIES) {
            prefetch(some.iter().map(|(_, index)| entries.get(*index)));
            some.iter().try_for_each(|(position, index)| writer.push(*position, entries.get(*index)))?;
        }
        let run = writer.finish()?;
        self.tables.lock().entry(table).or_default().runs.extend(run);
        Ok(())
    }

    fn expire(&self, table: StateTable, time: i64) {
        self.tables.lock().get_mut(&table).into_iter().for_each(|table| table.expire(time));
    }

    fn new_ids(&self, count: u64) -> u64 {
        self.next_id.fetch_add(count, Relaxed)
    }

    fn latest(&self, table: StateTable) -> Option<i64> {
        let tables = self.tables.lock();
        tables.get(&table)?.runs.iter().filter(|run| !run.times.is_empty()).map(|run| *run.times.end()).max()
    }

    fn room_bytes(&self) -> usize {
        self.files.budget.room_bytes()
    }

    async fn get(&self, table: StateTable, key: &[u8], times: RangeInclusive<i64>) -> Result<StateEntries> {
        require(table, true)?;
        let (hash, mut holding, mut found) = (order::hash(key), Vec::new(), StateEntries::default());
        let range =
            order::position(table, hash, *times.start(), 0)..=order::position(table, hash, *times.end(), u64::MAX);
        for run in self.runs(table, &times) {
            if run.groups.hashes().contains(&hash) && run.content.may_contain(hash, *range.start()).await? {
                holding.push(run);
            }
        }
        let mut cursor = Cursor::open(table, holding, range).await?;
        while let Some((_, entry)) = cursor.peek() {
            if entry.value.is_some() && entry.key == key {
                found.push(entry);
            }
            cursor.advance().await?;
        }
        Ok(found)
    }

    async fn find(&self, table: StateTable, lookups: &[StateLookup<'_>]) -> Result<StateMatches> {
        require(table, true)?;
        let mut found = StateMatches { entries: StateEntries::default(), indexes: vec![None; lookups.len()] };
        // Sorted keys may lie at random in memory, where each comparison would wait for its cache line.
        let mut keys = Vec::with_capacity(lookups.iter().map(|lookup| lookup.key.len()).sum());
        let mut open = Vec::with_capacity(lookups.len());
        for (index, StateLookup { key, .. }) in lookups.iter().enumerate() {
            if index.is_multiple_of(PREFETCHED_ENTRIES) {
                let next = lookups[index..].iter().take(PREFETCHED_ENTRIES);
                std::hint::black_box(next.fold(0, |all, lookup| all ^ lookup.key.last().unwrap_or(&0)));
            }
            open.push((index, order::hash(key), keys.len()));
            keys.extend_from_slice(key);
        }
        // The newest run that has anything for a look-up decides it.
        for run in self.runs(table, &(i64::MIN..=i64::MAX)).into_iter().rev() {
            let (hashes, times) = (run.groups.hashes(), run.times.clone());
            let (mut finder, mut undecided) = (Finder::new(table, run), 0);
            for number in 0..open.len() {
                let (index, hash, start) = open[number];
                let (StateLookup { key, time }, mut is_decided) = (lookups[index], false);
                let key = &keys[start..start + key.len()];
                let first = order::position(table, hash, time.unwrap_or(i64::MIN), 0);
                let last = order::position(table, hash, time.unwrap_or(i64::MAX), u64::MAX);
                let may_have = hashes.contains(&hash) && time.is_none_or(|time| times.contains(&time));
                let mut has_entry = may_have && finder.seek(hash, first).await?;
                while let Some((_, entry)) = finder.peek().filter(|(own, _)| has_entry && *own <= last) {
                    is_decided |= entry.key == key;
                    if entry.key == key && entry.value.is_some() {
                        found.indexes[index] = Some(found.entries.len() as u32);
                        found.entries.push(StateEntry { key: &[], ..entry });
                        break;
                    }
                    has_entry = Box::pin(finder.pass()).await?;
                }
                open[undecided] = open[number];
                undecided += usize::from(!is_decided);
            }
            open.truncate(undecided);
        }
        Ok(found)
    }

    async fn scan(
        &self,
        table: StateTable,
        position: &mut StatePosition,
        until: i64,
        limit: usize,
    ) -> Result<StatePage> {
        let range =
            *position..=if order::is_by_key(table) { END } else { order::position(table, u64::MAX, until, u64::MAX) };
        let mut cursor = Cursor::open(table, self.runs(table, &(i64::MIN..=until)), range).await?;
        let (mut entries, mut last) = (StateEntries::default(), None);
        while let Some((own, entry)) = cursor.peek() {
            if entry.value.is_some() && entry.time <= until {
                if (entries.len() >= limit || entries.size_bytes() >= PAGE_BYTES) && last != Some(own) {
                    *position = own;
                    return Ok(StatePage { entries, has_more: true });
                }
                entries.push(entry);
            }
            let StatePosition([first, second, id]) = *last.insert(own);
            *position = StatePosition([first, second, id.saturating_add(1)]);
            cursor.advance().await?;
        }
        Ok(StatePage { entries, has_more: false })
    }

    async fn size_bytes(&self, table: StateTable, times: Range<i64>) -> Result<u64> {
        require(table, false)?;
        let mut total = 0;
        for run in self.runs(table, &(times.start..=times.end.saturating_sub(1))) {
            let from = StatePosition::at(times.start.max(*run.times.start()));
            total += run.bytes_between(from, StatePosition::at(times.end)).await?;
        }
        Ok(total)
    }

    async fn slice(&self, table: StateTable, times: Range<i64>, slice: u64, slices: u64) -> Result<StateEntries> {
        require(table, false)?;
        let (hashes, last, mut found) =
            (self.groups.slice(slice, slices), times.end.saturating_sub(1), StateEntries::default());
        let (mut time, end) = (times.start, order::position(table, *hashes.end(), last, u64::MAX));
        // Each time has its own stretch of the slice, and the cursor is opened anew to skip what lies between.
        'seek: while time < times.end {
            let start = order::position(table, *hashes.start(), time, 0);
            let mut cursor = Cursor::open(table, self.runs(table, &(time..=last)), start..=end).await?;
            while let Some((position, entry)) = cursor.peek() {
                let hash = order::hash_at(table, position);
                if !hashes.contains(&hash) {
                    time = entry.time + i64::from(hash > *hashes.end());
                    continue 'seek;
                }
                if entry.value.is_some() {
                    found.push(entry);
                }
                cursor.advance().await?;
            }
            break;
        }
        Ok(found)
    }
}
