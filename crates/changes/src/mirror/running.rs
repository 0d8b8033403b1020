//! A mirror's one instance.
//!
//! | Stored | Bytes |
//! |---|---|
//! | A key | The table's id and the key's columns. With no key, the id, the version and the row |
//! | A pending change | Its generation, its version, the columns that it leaves unchanged, and the row |
//! | In `KEYS`, at the table's id as its time | The generation |
//! | In `ROWS` | The generation, the number of copies, the version, and the row unless the key has it |

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use tailrace_core::host::Opaque;
use tailrace_core::{
    Barrier, Context, Error, KeyedState, Output, Processor, Result, StateEntries, StateEntry, StateLookup,
    StatePosition, StateTable, Stateful, async_trait, changes, evolution, row,
};

use super::batches::{Batches, LastChanges};
use super::input::{as_planned, with_keys};
use super::output::Results;
use super::table::Table;
use super::{Keeps, Mirrored};
use crate::items::{self, put_number, take_number};
use crate::pending::Pending;

const TABLES: StateTable = StateTable::ByKey(1);
const KEYS: StateTable = StateTable::ByTime(2);
const ROWS: StateTable = StateTable::ByKey(3);
const PAGE_ENTRIES: usize = 16 << 10;
const WRITE_BYTES: usize = 16 << 20;
/// Pending changes are only written and read once, so more memory gains them little.
const PENDING_BYTES: usize = 64 << 20;
/// So many bytes of batches end the epoch early. If a transaction goes on for as many again, they are spilled.
const BATCH_BYTES: usize = 48 << 20;

pub(super) struct Running {
    planned: Arc<[Mirrored]>,
    state: Arc<dyn KeyedState>,
    shows_snapshots: bool,
    refills: i64,
    /// By port.
    tables: Vec<Table>,
    /// The port of each id.
    ports: HashMap<i64, usize>,
    pending: Pending,
    batches: Batches,
    /// Changes were spilled since the last barrier, so later ones must follow them there to keep their order.
    has_spilled: bool,
    cx: Option<Context>,
    keys: StateEntries,
    rows: StateEntries,
}

/// What readers hold under a key.
#[derive(Clone, Default)]
struct Kept {
    generation: i64,
    copies: i64,
    /// With today's columns.
    row: Vec<u8>,
}

/// A key while its changes are applied.
#[derive(Default)]
struct Applying {
    old: Kept,
    new: Kept,
    is_changed: bool,
}

impl Running {
    pub fn new(planned: Arc<[Mirrored]>, state: Arc<dyn KeyedState>, shows_snapshots: bool) -> Self {
        let (pending, (tables, ports, batches, cx, keys, rows)) = (Pending::new(state.clone()), Default::default());
        let (refills, has_spilled) = (0, pending.has_spilled());
        Self { planned, state, shows_snapshots, refills, tables, ports, pending, batches, has_spilled, cx, keys, rows }
    }

    fn keeps_rows(&self, port: usize) -> bool {
        self.planned[port].key.is_none() || self.planned[port].keeps != Keeps::Keys
    }

    /// The port of a key's table, unless that has left the pipeline.
    fn port_of(&self, mut key: &[u8]) -> Option<usize> {
        self.ports.get(&take_number(&mut key)).copied()
    }

    fn kept<'a>(&self, port: usize, mut key: &'a [u8], mut value: &'a [u8]) -> Result<Kept> {
        let [generation, copies, version] = [(); 3].map(|()| take_number(&mut value));
        if self.planned[port].key.is_none() {
            let _id_and_version = [(); 2].map(|()| take_number(&mut key));
            value = key;
        }
        Ok(Kept { generation, copies, row: self.tables[port].convert(version, value)? })
    }

    fn push_pending(&mut self, port: usize, rows: &RecordBatch) -> Result<()> {
        self.tables[port].push_changes(rows, self.planned[port].key.as_deref(), &mut self.pending)?;
        if self.pending.size_bytes() >= PENDING_BYTES { self.pending.spill() } else { Ok(()) }
    }

    fn spill(&mut self) -> Result<()> {
        for (port, batches) in self.batches.take() {
            self.has_spilled = true;
            batches.into_iter().try_for_each(|rows| self.push_pending(port, &rows))?;
        }
        self.pending.spill()
    }

    async fn apply_batches(&mut self, port: usize, batches: Vec<RecordBatch>, out: &mut Results<'_>) -> Result<()> {
        let (table, key) = (&self.tables[port], self.planned[port].key.as_deref().unwrap_or_default());
        let (id, mut prefix, mut generation) = (table.id, Vec::new(), Vec::new());
        put_number(&mut prefix, id);
        put_number(&mut generation, table.generation);
        let changes = LastChanges::find(batches, &prefix, |rows| table.encode_keys(rows, key))?;
        for (key, is_delete) in changes.keys() {
            self.keys.push(StateEntry { key, time: id, id: 0, value: (!is_delete).then_some(&generation) });
        }
        self.write(WRITE_BYTES)?;
        out.push_batches(port, changes.into_rows()).await
    }

    /// Applies the changes of a page's keys. `unfinished` is a key whose changes go on in the next page.
    async fn apply(
        &mut self,
        page: &StateEntries,
        unfinished: &mut Option<Applying>,
        out: &mut Results<'_>,
    ) -> Result<()> {
        let mut entries = Vec::from_iter(page.iter().map(|entry| (row::hash(entry.key), entry.key, entry.bytes())));
        // Keys whose hashes collide may be mixed.
        entries.sort_by_key(|(hash, key, _)| (*hash, *key));
        let keys = entries.chunk_by(|one, other| one.0 == other.0 && one.1 == other.1);
        let keys = Vec::from_iter(keys.filter_map(|own| Some((self.port_of(own[0].1)?, own))));
        let stored = keys.iter().filter(|(port, _)| self.keeps_rows(*port));
        let lookups = Vec::from_iter(stored.map(|(_, own)| StateLookup { key: own[0].1, time: None }));
        let (found, mut lookup) = (self.state.find(ROWS, &lookups).await?, 0..);
        let (mut applying, has_more) = (Applying::default(), self.pending.has_more_of(entries[0].1));
        for (port, own) in keys {
            let (key, generation) = (own[0].1, self.tables[port].generation);
            let stored = if self.keeps_rows(port) { lookup.next().and_then(|index| found.get(index)) } else { None };
            if let Some(earlier) = unfinished.take() {
                applying = earlier;
            } else {
                applying.old = stored.map(|entry| self.kept(port, key, entry.bytes())).transpose()?.unwrap_or_default();
                applying.new.copies = if applying.old.generation == generation { applying.old.copies } else { 0 };
                applying.new.row.clone_from(&applying.old.row);
                applying.is_changed = false;
            }
            for (change, weight) in own.iter().flat_map(|(.., list)| items::iter(list)) {
                self.change(port, &mut applying, change, weight, out)?;
            }
            if has_more {
                *unfinished = Some(applying);
                return Ok(());
            }
            if applying.is_changed {
                self.finish_key(port, key, &applying, out).await?;
            }
        }
        Ok(())
    }

    fn change(
        &self,
        port: usize,
        key: &mut Applying,
        mut change: &[u8],
        weight: i64,
        out: &mut Results<'_>,
    ) -> Result<()> {
        let (table, new) = (&self.tables[port], &mut key.new);
        let [generation, version, unchanged] = [(); 3].map(|()| take_number(&mut change));
        if generation < table.generation {
            return Ok(());
        }
        if unchanged == 0 && version == table.version() {
            new.row.clear();
            new.row.extend_from_slice(change);
        } else {
            let fields = table.fields_of(version)?;
            let columns = (0..unchanged).filter_map(|_| fields.get(take_number(&mut change) as usize));
            let columns = Vec::from_iter(columns.filter_map(|field| evolution::successor(field, table.fields())));
            let row = table.convert(version, change)?;
            if let Some(column) = columns.first().filter(|_| new.copies == 0) {
                let name = table.fields()[*column].name();
                let why = format!(
                    "the change leaves `{name}` as it was, but no earlier row with its key has been read to take the \
                     value from. Give the table `replica identity full`, and update the row again"
                );
                return out.fail(port, &row, Error::invalid(why));
            }
            new.row = if columns.is_empty() { row } else { table.fill(&row, &new.row, &columns)? };
        }
        new.copies = if self.planned[port].key.is_some() { i64::from(weight > 0) } else { new.copies + weight };
        key.is_changed = true;
        Ok(())
    }

    async fn finish_key(&mut self, port: usize, key: &[u8], applied: &Applying, out: &mut Results<'_>) -> Result<()> {
        let (Applying { old, new, .. }, planned, table) = (applied, &self.planned[port], &self.tables[port]);
        let (id, generation, copies) = (table.id, table.generation, new.copies.max(0));
        match planned.keeps {
            _ if planned.key.is_none() => out.push_copies(port, &new.row, copies - old.copies).await?,
            Keeps::Keys => out.push(port, &new.row, 2 * copies - 1),
            _ if copies == old.copies && (copies == 0 || old.row == new.row) => {}
            keeps => {
                if old.copies > 0 && (copies == 0 || keeps == Keeps::OldRows) {
                    out.push(port, &old.row, -1);
                }
                if copies > 0 {
                    out.push(port, &new.row, 1);
                }
            }
        }
        if copies == 0 {
            self.forget(port, key);
            return out.pace().await;
        }
        let mut value = Vec::new();
        put_number(&mut value, generation);
        if old.copies == 0 || old.generation != generation {
            self.keys.put(key, id, 0, &value);
        }
        if self.keeps_rows(port) {
            let mut own = key;
            let [_, version] =
                if planned.key.is_some() { [id, table.version()] } else { [(); 2].map(|()| take_number(&mut own)) };
            [copies, version].into_iter().for_each(|number| put_number(&mut value, number));
            value.extend(planned.key.iter().flat_map(|_| &new.row));
            self.rows.put(key, 0, 0, &value);
        }
        out.pace().await
    }

    fn forget(&mut self, port: usize, key: &[u8]) {
        self.keys.delete(key, self.tables[port].id, 0);
        if self.keeps_rows(port) {
            self.rows.delete(key, 0, 0);
        }
    }

    /// Deletes the rows that have not come again since their table was cleared.
    async fn sweep(&mut self, port: usize, out: &mut Results<'_>) -> Result<()> {
        let (id, generation) = (self.tables[port].id, self.tables[port].generation);
        let mut position = StatePosition::at(id);
        loop {
            let page = self.state.scan(KEYS, &mut position, id, PAGE_ENTRIES).await?;
            let stale = page.entries.iter().filter(|entry| take_number(&mut entry.bytes()) < generation);
            let stale = Vec::from_iter(stale.map(|entry| entry.key));
            if self.keeps_rows(port) {
                let lookups = Vec::from_iter(stale.iter().map(|key| StateLookup { key, time: None }));
                let found = self.state.find(ROWS, &lookups).await?;
                for (index, key) in stale.iter().enumerate() {
                    let Some(entry) = found.get(index) else { continue };
                    let kept = self.kept(port, key, entry.bytes())?;
                    out.push_copies(port, &kept.row, -kept.copies).await?;
                }
            } else if let Some(key) = self.planned[port].key.as_ref().filter(|_| !stale.is_empty()) {
                let mut keys = stale.clone();
                keys.iter_mut().for_each(|key| _ = take_number(key));
                out.delete(port, self.tables[port].decode_keys(keys, key)?, stale.len()).await?;
            }
            stale.iter().for_each(|key| self.forget(port, key));
            self.write(WRITE_BYTES)?;
            if !page.has_more {
                break;
            }
        }
        (self.tables[port].swept, self.tables[port].is_changed) = (generation, true);
        Ok(())
    }

    /// Gives all rows of its one table again.
    async fn refill(&mut self, out: &mut Results<'_>) -> Result<()> {
        let mut position = StatePosition::default();
        loop {
            let page = self.state.scan(ROWS, &mut position, i64::MAX, PAGE_ENTRIES).await?;
            for entry in Vec::from_iter(page.entries.iter()) {
                let kept = self.kept(0, entry.key, entry.bytes())?;
                out.push_copies(0, &kept.row, kept.copies).await?;
            }
            if !page.has_more {
                break;
            }
        }
        (self.tables[0].refills, self.tables[0].is_changed) = (self.refills, true);
        Ok(())
    }

    /// Writes the new entries, if they take at least so many bytes.
    fn write(&mut self, least_bytes: usize) -> Result<()> {
        // An entry takes about as much again to be listed and sorted.
        let size_bytes = |entries: &StateEntries| entries.size_bytes() + 64 * entries.len();
        if size_bytes(&self.keys) + size_bytes(&self.rows) >= least_bytes {
            for (table, entries) in [(KEYS, &mut self.keys), (ROWS, &mut self.rows)] {
                if !entries.is_empty() {
                    self.state.write(table, &std::mem::take(entries))?;
                }
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Processor for Running {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        let (mut stored, mut position) = (HashMap::new(), StatePosition::default());
        loop {
            let page = self.state.scan(TABLES, &mut position, i64::MAX, PAGE_ENTRIES).await?;
            for entry in page.entries.iter() {
                stored.insert(entry.key.to_vec(), Table::from_bytes(entry.bytes())?);
            }
            if !page.has_more {
                break;
            }
        }
        let (mut ids, rebuilds) =
            (stored.values().map(|table| table.id + 1).max().unwrap_or(0).., cx.inner().rebuilds as i64);
        let tables = self.planned.iter().map(|planned| {
            let resumed = stored.remove(planned.name.as_bytes()).and_then(|table| table.resumed(planned));
            let mut table = resumed.unwrap_or_else(|| Table::new(ids.next().unwrap_or_default(), rebuilds, planned));
            if std::mem::replace(&mut table.rebuilds, rebuilds) != rebuilds {
                table.clear();
            }
            table
        });
        (self.tables, self.refills) = (tables.collect(), cx.inner().refills as i64);
        self.cx = Some(cx.clone());
        self.ports = self.tables.iter().enumerate().map(|(port, table)| (table.id, port)).collect();
        Ok(())
    }

    async fn process(&mut self, port: usize, rows: &RecordBatch, out: &mut Output) -> Result<()> {
        let weights = changes::weights(rows).unwrap_or_default();
        // Nothing before the last row that clears the table counts.
        let first = weights.iter().rposition(|weight| *weight == 0).map_or(0, |index| index + 1);
        if first > 0 {
            self.tables[port].clear();
            self.batches.clear(port);
        }
        let rows = with_keys(&self.planned[port], rows, first, out)?;
        if rows.num_rows() == 0 {
            return Ok(());
        }
        let table = &mut self.tables[port];
        table.is_changed |= !std::mem::replace(&mut table.has_rows, true);
        if self.has_spilled || self.keeps_rows(port) || changes::unchanged(rows.schema_ref()).is_some() {
            return self.push_pending(port, &rows);
        }
        let before_bytes = self.batches.size_bytes();
        self.batches.push(port, as_planned(&self.planned[port], &rows)?);
        if (before_bytes..self.batches.size_bytes()).contains(&BATCH_BYTES) {
            self.cx.iter().for_each(Context::request_cut);
        }
        if self.batches.size_bytes() >= 2 * BATCH_BYTES { self.spill() } else { Ok(()) }
    }
}

#[async_trait]
impl Stateful for Running {
    async fn advance(&mut self, _out: &mut Output) -> Result<()> {
        Ok(())
    }

    async fn barrier(&mut self, barrier: &mut dyn Barrier) -> Result<()> {
        let (is_whole, planned) = (!barrier.is_mid_snapshot(), self.planned.clone());
        if !is_whole && !self.shows_snapshots {
            return Ok(());
        }
        let (mut out, mut unfinished) = (Results::new(barrier, &planned), None);
        if self.tables[0].refills != self.refills {
            self.refill(&mut out).await?;
        }
        loop {
            let page = self.pending.next().await?;
            if page.is_empty() {
                break;
            }
            self.apply(&page, &mut unfinished, &mut out).await?;
            self.write(WRITE_BYTES)?;
        }
        self.has_spilled = false;
        for (port, batches) in self.batches.take() {
            self.apply_batches(port, batches, &mut out).await?;
        }
        for port in 0..self.tables.len() {
            if is_whole && self.tables[port].swept < self.tables[port].generation {
                self.write(0)?;
                self.sweep(port, &mut out).await?;
            }
        }
        self.write(0)?;
        out.flush().await
    }

    fn save(&mut self) -> Result<()> {
        let mut entries = StateEntries::default();
        for (planned, table) in self.planned.iter().zip(&mut self.tables) {
            if std::mem::take(&mut table.is_changed) {
                entries.put(planned.name.as_bytes(), 0, 0, &table.to_bytes()?);
            }
        }
        if !entries.is_empty() {
            self.state.write(TABLES, &entries)?;
        }
        self.spill()
    }

    fn size_bytes(&self) -> usize {
        self.pending.size_bytes() + self.batches.size_bytes()
    }
}
