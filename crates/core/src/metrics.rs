//! The numbers that account for one operator's records.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use crate::TableProgress;

/// A number that any thread may change and read. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Count(Arc<AtomicU64>);

impl Count {
    /// Adds to it.
    pub fn add(&self, amount: usize) {
        self.0.fetch_add(amount as u64, Relaxed);
    }

    /// Replaces it.
    pub fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    /// Its value now.
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// One operator's numbers for this run, shared by its instances. The engine keeps the counts of records.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Metrics {
    /// Records that came in, with those that failed to decode.
    pub records_in: Count,
    /// Records that went on or were written.
    pub records_out: Count,
    /// Records kept as dead letters.
    pub dead_lettered: Count,
    /// Records dropped because the pipeline says so.
    pub skipped: Count,
    /// Records that came after their window. Each is also dead-lettered or skipped.
    pub late: Count,
    /// The memory that its state takes.
    pub state_bytes: Count,
    /// The size of the files that its state is in.
    pub state_disk_bytes: Count,
    /// How much of [`work_total`](Self::work_total) a source has read, for the progress bar.
    pub work_done: Count,
    /// How much a source that ends has to read, in a unit of its choosing; 0 when unknown.
    pub work_total: Count,
    named: Arc<Mutex<BTreeMap<String, Count>>>,
    lag_unit: OnceLock<&'static str>,
    tables: Mutex<BTreeMap<String, TableProgress>>,
}

impl Metrics {
    /// The [name](Self::named) of the number that [`lag`](Self::lag) gives.
    pub const LAG: &'static str = "lag";

    /// The numbers of an earlier step within the same operator. They are shared with it, except for `records_out`.
    pub fn of_inner_step(&self) -> Self {
        Self {
            records_in: self.records_in.clone(),
            dead_lettered: self.dead_lettered.clone(),
            skipped: self.skipped.clone(),
            late: self.late.clone(),
            state_bytes: self.state_bytes.clone(),
            state_disk_bytes: self.state_disk_bytes.clone(),
            named: self.named.clone(),
            ..Self::default()
        }
    }

    /// Where a source tells how much it has yet to read. `unit` is a plural, such as `bytes` or `offsets`.
    pub fn lag(&self, unit: &'static str) -> Count {
        self.lag_unit.get_or_init(|| unit);
        self.named(Self::LAG)
    }

    /// The unit of a source's [`lag`](Self::lag), which is empty if it has named none.
    pub fn lag_unit(&self) -> &'static str {
        self.lag_unit.get().copied().unwrap_or_default()
    }

    /// A number of the operator's own, made on first use.
    pub fn named(&self, name: &str) -> Count {
        self.named.lock().unwrap_or_else(PoisonError::into_inner).entry(name.to_owned()).or_default().clone()
    }

    /// Changes the progress of one of a source's tables, which is made on first use.
    pub fn table(&self, name: &str, change: impl FnOnce(&mut TableProgress)) {
        change(self.tables.lock().unwrap_or_else(PoisonError::into_inner).entry(name.to_owned()).or_default());
    }

    /// The progress of each of a source's tables.
    pub fn all_tables(&self) -> BTreeMap<String, TableProgress> {
        self.tables.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Takes over the counts of the same operator in the plan before, so that they cover the whole run.
    pub fn continue_from(&self, earlier: &Self) {
        let counts =
            |it: &Self| [&it.records_in, &it.records_out, &it.dead_lettered, &it.skipped, &it.late].map(Count::clone);
        counts(self).iter().zip(counts(earlier)).for_each(|(own, earlier)| own.set(earlier.get()));
        earlier.all_named().into_iter().for_each(|(name, value)| self.named(&name).set(value));
        earlier.all_tables().into_iter().for_each(|(name, progress)| self.table(&name, |own| *own = progress));
    }

    /// The operator's own numbers.
    pub fn all_named(&self) -> BTreeMap<String, u64> {
        let named = self.named.lock().unwrap_or_else(PoisonError::into_inner);
        named.iter().map(|(name, count)| (name.clone(), count.get())).collect()
    }
}
