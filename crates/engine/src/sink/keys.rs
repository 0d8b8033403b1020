//! Keeps a retry or a replay from overwriting a newer row, in a sink where the last row of a key wins.
//!
//! The keys of an epoch's writes are kept until it ends, and hashed only if a row is retried or a dead letter exists.
//! A record that failed to decode has no key yet, so while any dead letter exists every key goes into [`LastWrites`].

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Write as _;
use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use tailrace_core::{Context, Error, Result, Saved, SinkTable, schema};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::last_writes::{LastWrites, Overwrites, StoredKeys};
use crate::lineage::Traced;
use crate::order::Order;

/// So many bytes of keys end the epoch early, which bounds their memory.
const KEPT_BYTES: usize = 64 << 20;

/// What the state and the options say of a sink's keys.
pub struct KeyStart {
    pub stored: Option<StoredKeys>,
    /// The last epoch that a dead letter may be of, if there is any.
    pub letters_until: Option<u64>,
}

/// The keys of one write to the sink.
struct Write {
    keys: RecordBatch,
    /// What their hashes start from, which is none in a table with no key.
    seed: Option<u64>,
    orders: Vec<Order>,
    rejected: BTreeSet<usize>,
}

pub struct Keys {
    tables: Arc<[SinkTable]>,
    cx: Context,
    /// By their numbers.
    writes: BTreeMap<u64, Write>,
    size_bytes: usize,
    last_writes: LastWrites,
}

impl Keys {
    pub async fn open(tables: Arc<[SinkTable]>, start: &KeyStart, cx: &Context) -> Result<Self> {
        // The key of a database's table never changes its meaning.
        let key = tables[0]
            .columns
            .project(tables[0].key.as_deref().filter(|_| tables[0].name.is_none()).unwrap_or_default())?;
        // Keys are hashed as text, so they stay the same when an integer column is widened or becomes text.
        let described = key.fields().iter().map(|field| match field.data_type() {
            kind if kind.is_integer() || kind.is_string() => field.name().clone(),
            kind => format!("{}: {}", field.name(), schema::type_name(kind)),
        });
        let key = format!("1 ({})", Vec::from_iter(described).join(", "));
        let last_writes = LastWrites::open(key, start.stored.as_ref(), start.letters_until, cx).await?;
        Ok(Self { tables, cx: cx.clone(), writes: BTreeMap::new(), size_bytes: 0, last_writes })
    }

    pub fn is_full(&self) -> bool {
        self.size_bytes >= KEPT_BYTES
    }

    fn of(&self, table: usize, rows: &Traced) -> Result<Write> {
        let orders = (0..rows.rows.num_rows()).map(|row| rows.origin.order(rows.record(row))).collect();
        let SinkTable { name, key, .. } = &self.tables[table];
        let seed =
            key.as_ref().map(|_| name.as_ref().map_or(0, |name| xxh3_64_with_seed(name.to_string().as_bytes(), 0)));
        Ok(Write {
            keys: rows.rows.project(key.as_deref().unwrap_or_default())?,
            seed,
            orders,
            rejected: BTreeSet::new(),
        })
    }

    /// Notes the rows of a write.
    pub fn write(&mut self, number: u64, table: usize, rows: &Traced) -> Result<()> {
        let (write, before_bytes) = (self.of(table, rows)?, self.size_bytes);
        self.size_bytes += write.keys.get_array_memory_size() + size_of_val(&write.orders[..]);
        if (before_bytes..self.size_bytes).contains(&KEPT_BYTES) {
            self.cx.request_cut();
        }
        self.writes.insert(number, write);
        Ok(())
    }

    pub fn reject(&mut self, number: u64, rows: impl Iterator<Item = usize>) {
        if let Some(write) = self.writes.get_mut(&number) {
            write.rejected.extend(rows);
        }
    }

    /// Those of some rejected rows, each as its write's number and its index, whose keys have a newer row in this epoch.
    pub fn overtaken(&self, rejected: &[(u64, usize)]) -> Result<BTreeSet<(u64, usize)>> {
        let mut asked = Vec::new();
        for rows in rejected.chunk_by(|one, other| one.0 == other.0) {
            let Some(write) = self.writes.get(&rows[0].0) else { continue };
            let hashes = write.hashes()?;
            asked.extend(rows.iter().filter_map(|at| Some((hashes[at.1]?, (write.orders[at.1], *at)))));
        }
        let Some(oldest) = asked.iter().map(|(_, (order, _))| *order).min() else { return Ok(BTreeSet::new()) };
        let mut newest: HashMap<_, _> = asked.iter().map(|(key, _)| (*key, None)).collect();
        for (number, write) in self.writes.iter().filter(|(_, write)| write.orders.iter().any(|own| *own >= oldest)) {
            for (row, key) in write.hashes()?.into_iter().enumerate().filter(|(row, _)| !write.rejected.contains(row)) {
                if let Some(newest) = key.and_then(|key| newest.get_mut(&key)) {
                    *newest = Some((write.orders[row], (*number, row))).max(*newest);
                }
            }
        }
        Ok(asked.into_iter().filter(|(key, own)| newest[key] > Some(*own)).map(|(_, (_, at))| at).collect())
    }

    /// The replayed rows that must not be written, each with the reason.
    pub fn held_back(&self, table: usize, rows: &Traced) -> Result<Vec<(usize, Error)>> {
        let (write, mut newest, mut held) = (self.of(table, rows)?, HashMap::new(), Vec::new());
        for (row, (key, order)) in write.hashes()?.into_iter().zip(write.orders).enumerate() {
            let Some(key) = key else { continue };
            let in_batch = newest.entry(key).or_insert(order);
            *in_batch = order.max(*in_batch);
            let verdict = if *in_batch > order { Overwrites::Yes } else { self.last_writes.overwrites(key, order) };
            let why = match verdict {
                Overwrites::No => continue,
                Overwrites::Yes => "a newer row with its key has been written since it failed",
                Overwrites::Unknown => "a newer row with its key may have been written since it failed",
            };
            let remedy = "Discard it, or write it anyway with `tailrace dead-letters replay --force`";
            held.push((row, Error::invalid(format_args!("{why}. {remedy}"))));
        }
        Ok(held)
    }

    /// Ends the writes so far, whose rows have all been accepted or rejected.
    pub fn settle(&mut self, has_letters: bool) -> Result<()> {
        let writes = std::mem::take(&mut self.writes);
        self.size_bytes = 0;
        if !has_letters || !self.cx.keeps_state() {
            return Ok(());
        }
        for write in writes.into_values() {
            for (row, (key, order)) in write.hashes()?.into_iter().zip(&write.orders).enumerate() {
                match key {
                    Some(key) if write.rejected.contains(&row) => self.last_writes.pin(key, *order),
                    Some(key) => self.last_writes.write(key, *order),
                    None => {}
                }
            }
        }
        Ok(())
    }

    pub fn save(&mut self, epoch: u64, saved: Saved) -> Result<(Saved, StoredKeys)> {
        self.last_writes.save(epoch, saved)
    }
}

impl Write {
    /// A key with a null in it replaces nothing, and has no hash. Hashes are stored, so a change needs a new version.
    fn hashes(&self) -> Result<Vec<Option<u64>>> {
        let (mut hashes, mut text) = (vec![self.seed; self.orders.len()], String::new());
        for column in self.keys.columns() {
            let (values, nulls) = (ArrayFormatter::try_new(column, &FormatOptions::new())?, column.logical_nulls());
            for (row, hash) in hashes.iter_mut().enumerate() {
                text.clear();
                write!(text, "{}", values.value(row)).map_err(Error::fatal)?;
                let is_valid = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
                *hash = hash.filter(|_| is_valid).map(|seed| xxh3_64_with_seed(text.as_bytes(), seed));
            }
        }
        Ok(hashes)
    }
}
