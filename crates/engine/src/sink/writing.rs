//! Rows going into one instance of a sink, and those that it rejects going in again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use parking_lot::Mutex;
use tailrace_core::host::Rejections;
use tailrace_core::{Batch, Error, ErrorKind, Result, Saved, Sink, changes};

use super::buffer::StoredBuffer;
use super::last_writes::StoredKeys;
use super::packer::Effect;
use super::{Keys, Packed, Packer};
use crate::failures::{FailedRow, Failures};
use crate::keyed_state::StoredStage;
use crate::lineage::{Origin, Traced};
use crate::retry::retry;
use crate::status::{Raised, Severity};
use crate::{Node, SinkNode};

/// Rejected rows, by the number of their write and then by row.
type ByWrite = BTreeMap<u64, (Arc<Packed>, BTreeMap<usize, Error>)>;
type Rejected = Mutex<ByWrite>;

/// Rejected rows that the sink had read back from its state, each as a batch of its own.
pub type ReadBack = Arc<Mutex<Vec<(Batch, Error)>>>;

/// Where the rejections of one write go.
struct OfWrite {
    number: u64,
    packed: Arc<Packed>,
    rejected: Arc<Rejected>,
}

impl Rejections for OfWrite {
    fn reject(&self, row: usize, error: Error) {
        let mut rejected = self.rejected.lock();
        rejected.entry(self.number).or_insert_with(|| (self.packed.clone(), BTreeMap::new())).1.insert(row, error);
    }
}

pub struct Writing<'a> {
    node: &'a Node,
    pub sink: &'a mut dyn Sink,
    failures: &'a Failures,
    packer: Packer<'a>,
    writes: u64,
    rejected: Arc<Rejected>,
    /// Rows written, less those rejected, less those counted as out. A late rejection can make it negative.
    uncounted: isize,
    /// Raised while rows are turned away by a service that is unavailable.
    outage: Raised,
    /// `None` for a sink in which no row replaces another.
    keys: Option<Keys>,
    pub read_back: ReadBack,
    /// By table, the stream and the origin of its last write, and whether that was a change.
    last: BTreeMap<usize, (Arc<str>, Arc<Origin>, bool)>,
}

impl<'a> Writing<'a> {
    pub fn new(
        node: &'a Node,
        planned: &'a SinkNode,
        sink: &'a mut dyn Sink,
        failures: &'a Failures,
        keys: Option<Keys>,
    ) -> Self {
        let packer = Packer::new(node, planned, failures);
        let (rejected, outage, read_back, last) = Default::default();
        Self { node, sink, failures, packer, writes: 0, rejected, uncounted: 0, outage, keys, read_back, last }
    }

    pub async fn write(&mut self, packed: Packed) -> Result<()> {
        if packed.effect == Effect::Clear {
            return retry!(&self.node.name, self.sink.clear().await).map_err(|error| error.context(&self.node.name));
        }
        if self.keys.is_some() && packed.rows.origin.must_not_overwrite() {
            return self.replay(packed).await;
        }
        let has_each_key_once = packed.effect != Effect::Add;
        self.offer(packed).await?;
        while self.settle().await? {}
        // Such an epoch cannot end early, but no later row of it can overtake these.
        if let Some(keys) = self.keys.as_mut().filter(|keys| has_each_key_once && keys.is_full()) {
            keys.settle(self.failures.has_letters())?;
        }
        self.count();
        Ok(())
    }

    /// Encodes rows and writes them.
    pub async fn write_rows(&mut self, input: Arc<str>, table: usize, rows: Traced) -> Result<()> {
        for packed in self.packer.pack(input, table, rows, 1).await? {
            self.write(packed).await?;
        }
        Ok(())
    }

    /// Writes replayed rows, less those that are held back. The next are judged by what became of these.
    async fn replay(&mut self, Packed { input, table, rows, .. }: Packed) -> Result<()> {
        // The rows that the sources have given in this epoch are newer too, and count once they are settled.
        self.flush().await?;
        let held = self.keys.as_ref().map_or(Ok(Vec::new()), |keys| keys.held_back(table, &rows))?;
        let is_held = |row: &usize| held.binary_search_by_key(row, |(row, _)| *row).is_ok();
        let others = rows.select((0..rows.rows.num_rows()).filter(|row| !is_held(row)))?;
        let held = held.into_iter().map(|(row, error)| FailedRow { row, error, attempts: 1 });
        self.failures.settle_rows(self.node, &input, &rows, held.collect()).await?;
        if others.rows.num_rows() > 0 {
            for packed in self.packer.pack(input, table, others, 1).await? {
                self.offer(packed).await?;
            }
        }
        self.flush().await
    }

    /// Waits until every row is accepted or has no try left.
    pub async fn flush(&mut self) -> Result<()> {
        loop {
            retry!(&self.node.name, self.sink.flush().await).map_err(|error| error.context(&self.node.name))?;
            self.settle_read_back().await?;
            if !self.settle().await? {
                self.count();
                return self.keys.as_mut().map_or(Ok(()), |keys| keys.settle(self.failures.has_letters()));
            }
        }
    }

    /// Completes what the sink saved for an epoch.
    pub fn prepared(&mut self, epoch: u64, saved: Saved) -> Result<Prepared> {
        let Some(keys) = &mut self.keys else { return Ok(Prepared { saved, ..Prepared::default() }) };
        let (saved, written) = keys.save(epoch, saved)?;
        Ok(Prepared { saved, written: Some(written), ..Prepared::default() })
    }

    /// Counts only rise during a run, so rows that were rejected after being counted are taken off at its end.
    pub fn correct_count(&mut self) {
        self.node.metrics.records_out.add(std::mem::take(&mut self.uncounted).cast_unsigned());
    }

    fn count(&mut self) {
        if self.uncounted > 0 {
            self.correct_count();
        }
    }

    async fn offer(&mut self, packed: Packed) -> Result<()> {
        self.writes += 1;
        if let Some(keys) = &mut self.keys {
            keys.write(self.writes, packed.table, &packed.rows)?;
        }
        let (rows, encoded, deletes) = (packed.values.clone(), packed.encoded.clone(), packed.effect == Effect::Delete);
        let table = packed.table;
        self.last.insert(table, (packed.input.clone(), packed.rows.origin.clone(), packed.effect != Effect::Add));
        let rejections = OfWrite { number: self.writes, packed: Arc::new(packed), rejected: self.rejected.clone() };
        let batch = Batch::new(rows, encoded, Arc::new(rejections)).deleting(deletes).for_table(table);
        let result = retry!(&self.node.name, {
            // A write that is repeated starts with a clean sheet.
            self.rejected.lock().remove(&self.writes);
            self.sink.write(&batch).await
        });
        match result {
            Ok(()) => {}
            Err(error) if error.is_about_a_record() => {
                (0..batch.rows().num_rows()).for_each(|row| batch.reject(row, error.clone()));
            }
            Err(error) => return Err(error.context(&self.node.name)),
        }
        self.uncounted += batch.rows().num_rows().cast_signed();
        Ok(())
    }

    /// Such a row has no position, and gets no further try.
    async fn settle_read_back(&mut self) -> Result<()> {
        let rejected = std::mem::take(&mut *self.read_back.lock());
        for (batch, error) in rejected {
            let Some((input, origin, is_change)) = self.last.get(&batch.table()) else { return Err(error) };
            let mut rows = batch.rows().clone();
            if *is_change {
                let weight: ArrayRef = Arc::new(Int64Array::from(vec![if batch.deletes() { -1 } else { 1 }]));
                rows =
                    RecordBatch::try_new(changes::weighted(rows.schema_ref()), [rows.columns(), &[weight]].concat())?;
            }
            let (rows, failed) =
                (Traced::new(rows, origin.anew(origin.node), None), FailedRow { row: 0, error, attempts: 1 });
            self.failures.settle_rows(self.node, input, &rows, vec![failed]).await?;
            self.uncounted -= 1;
        }
        Ok(())
    }

    /// The rejected rows that get no retry, because it would overwrite a newer row. After an outage a sink keeps the
    /// order of its keys by itself.
    fn overtaken(&mut self, rejected: &ByWrite) -> Result<BTreeSet<(u64, usize)>> {
        let Some(keys) = &mut self.keys else { return Ok(BTreeSet::new()) };
        let mut retried = Vec::new();
        for (number, (packed, rows)) in rejected {
            keys.reject(*number, rows.keys().copied());
            let has_a_try =
                |error: &Error| error.is_about_a_record() && self.node.on_error.tries_again(error, packed.attempt);
            retried.extend(rows.iter().filter(|(_, error)| has_a_try(error)).map(|(row, _)| (*number, *row)));
        }
        keys.overtaken(&retried)
    }

    /// Gives each rejected row another try or its end. Says whether any was written again.
    async fn settle(&mut self) -> Result<bool> {
        let rejected = std::mem::take(&mut *self.rejected.lock());
        let overtaken = self.overtaken(&rejected)?;
        let (on_error, mut again) = (&self.node.on_error, Vec::new());
        for (number, (packed, rows)) in rejected {
            if let Some(fatal) = rows.values().find(|error| error.kind() == ErrorKind::Fatal) {
                return Err(fatal.clone().context(&self.node.name));
            }
            if let Some(outage_error) = rows.values().find(|error| error.kind() == ErrorKind::Unavailable) {
                self.outage.raise(&self.node.name, Severity::Outage, outage_error, None);
            }
            self.uncounted -= rows.len().cast_signed();
            let (retried, spent): (Vec<_>, Vec<_>) = rows.into_iter().partition(|(row, error)| {
                on_error.tries_again(error, packed.attempt) && !overtaken.contains(&(number, *row))
            });
            let spent = spent.into_iter().map(|(row, error)| FailedRow {
                row,
                error: packed.effect.explain(&self.packer.tables[packed.table], error),
                attempts: packed.attempt,
            });
            self.failures.settle_rows(self.node, &packed.input, &packed.rows, spent.collect()).await?;
            if !retried.is_empty() {
                // A service that is unavailable costs no try.
                let is_charged = retried.iter().any(|(_, error)| error.is_about_a_record());
                let rows = packed.rows.select(retried.into_iter().map(|(row, _)| row))?;
                again.push(((packed.input.clone(), packed.table), rows, packed.attempt, is_charged));
            }
        }
        let Some(attempt) = again.iter().map(|(_, _, attempt, _)| *attempt).max() else {
            self.outage.clear();
            return Ok(false);
        };
        tokio::time::sleep(on_error.wait(attempt)).await;
        for ((input, table), rows, attempt, is_charged) in again {
            for packed in self.packer.pack(input, table, rows, attempt + u32::from(is_charged)).await? {
                self.offer(packed).await?;
            }
        }
        Ok(true)
    }
}

/// An instance's part of a snapshot.
#[derive(Default)]
pub struct Prepared {
    pub saved: Saved,
    pub written: Option<StoredKeys>,
    pub tables: Option<StoredStage>,
    pub buffer: Option<StoredBuffer>,
}
