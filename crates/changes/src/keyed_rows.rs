//! Operators that keep at most one row of each key: between upserts and retractions, and before a keyed sink.

use arrow::array::{ArrayRef, NullArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Fields, SchemaRef};
use tailrace_core::{Error, Mode, Output, Parents, PlanError, ProcessorPlan, Result, changes, row, schema};

use crate::emitter::Emitter;
use crate::expiry::Expiry;
use crate::items;
use crate::multiset::Multiset;
use crate::pending::Pending;
use crate::stage::{Incremental, KeyStep, Stage};

/// What is done with the changes of one key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rule {
    /// From upserts to retractions. It keeps the key's row.
    Materialize,
    /// From upserts to the last of them.
    Last,
    /// From retractions to their sum, with deletes first and a row for each copy.
    Consolidate,
    /// The same, for retractions that are summed already. Deletes pass at once, so all come before the first insert.
    DeletesFirst,
    /// The same, for a stream with no deletes. A row passes at once, unless it has several copies.
    Copies,
    /// From retractions to upserts, where no two rows have the key at a commit.
    Unique,
    /// The same, where they may. It keeps the key's rows.
    Checked,
}

#[derive(Clone)]
pub(crate) struct KeyedRows {
    pub rule: Rule,
    pub key: Vec<usize>,
    /// A column of the type `Null` is not kept.
    pub columns: Fields,
}

/// From a stream of upserts by `key` to retractions. Of `columns`, it keeps those that are not
/// [pruned](schema::pruned).
pub fn materialize(columns: &SchemaRef, key: &[usize], expiry: Expiry) -> Result<ProcessorPlan, PlanError> {
    KeyedRows { rule: Rule::Materialize, key: key.to_vec(), columns: columns.fields().clone() }.plan(expiry)
}

/// From retractions to upserts by `key`, which no two rows have at a commit.
pub fn last_by_key(columns: &SchemaRef, key: &[usize]) -> Result<ProcessorPlan, PlanError> {
    KeyedRows { rule: Rule::Unique, key: key.to_vec(), columns: columns.fields().clone() }.plan(Expiry::Never)
}

impl KeyedRows {
    pub fn plan(self, expiry: Expiry) -> Result<ProcessorPlan, PlanError> {
        let key = self.key.clone();
        let names = Vec::from_iter(key.iter().map(|column| self.columns[*column].name().as_str())).join(", ");
        let kept = Fields::from_iter(self.columns.iter().filter(|field| !field.data_type().is_null()).cloned());
        let fingerprint = match self.rule {
            Rule::Materialize => format!("the newest row of ({}) by ({names})", schema::describe(&kept)),
            Rule::Checked => format!("the rows of ({}) by ({names})", schema::describe(&kept)),
            Rule::DeletesFirst | Rule::Copies => "inserts until the commit".to_owned(),
            _ => format!("changes by ({names}) until the commit"),
        };
        let mode = match self.rule {
            Rule::Last | Rule::Unique | Rule::Checked => Mode::Upsert { key: key.clone() },
            Rule::Materialize => Mode::Retract { key: Some(key.clone()) },
            Rule::Consolidate | Rule::DeletesFirst | Rule::Copies => Mode::Retract { key: None },
        };
        let stage = Stage { columns: self.columns.clone(), fingerprint, expiry };
        Ok(stage.plan(mode, move || self.clone())?.key(0, key))
    }

    /// Whether a change goes on without waiting for the barrier.
    fn passes(&self, weight: i64) -> bool {
        match self.rule {
            Rule::DeletesFirst => weight < 0,
            Rule::Copies => weight == 1,
            _ => false,
        }
    }

    /// Whether the key has all of a row's bytes, so that a change need not hold them again.
    fn key_is_row(&self) -> bool {
        self.rule == Rule::Consolidate
            && self.key.iter().copied().eq(0..self.columns.len())
            && self.columns.iter().all(|field| !field.data_type().is_null())
    }

    async fn check(&self, step: &mut KeyStep<'_, '_>, out: &mut Emitter<'_>) -> Result<()> {
        let mut stored = step.old;
        let (shown, mut rows) = (items::take_bytes(&mut stored), Multiset::open(items::take_bytes(&mut stored)));
        let (mut count, mut added, mut is_shown) = (items::take_number(&mut stored), Vec::new(), !step.old.is_empty());
        let mut changed = |row, old, new| {
            count += new - old;
            is_shown &= new > 0 || row != shown;
            added.extend((new > old).then_some((row, new - old)));
        };
        rows.apply(step.changes, &mut step.pages, &mut changed).await?;
        let row = match added.first() {
            _ if is_shown => shown.to_vec(),
            Some((row, _)) => row.to_vec(),
            None => rows.first(&mut step.pages).await?.unwrap_or_default(),
        };
        if rows.is_empty() {
            out.push(&[shown], -i64::from(!step.old.is_empty()));
            return Ok(());
        }
        out.push(&[&row], i64::from(!is_shown));
        for (other, _) in added.into_iter().filter(|(other, copies)| is_shown || *other != row || *copies > 1) {
            let why = format!("{count} rows have this key, and the sink holds only one of them. Make its `key` unique");
            out.fail(&self.columns, other, Error::invalid(why))?;
        }
        items::put_bytes(step.new, &[&row]);
        items::put(step.new, &[rows.root()], count);
        Ok(())
    }
}

impl Incremental for KeyedRows {
    fn copies_snapshots(&self) -> bool {
        self.rule == Rule::Last
    }

    fn take(&mut self, _port: usize, rows: &RecordBatch, pending: &mut Pending, out: &mut Output) -> Result<()> {
        let passes = changes::weights(rows).unwrap_or_default().iter().map(|weight| self.passes(*weight));
        let (passes, mut rows) = (BooleanBuffer::from_iter(passes), rows.clone());
        if passes.count_set_bits() > 0 {
            out.emit(filter_record_batch(&rows, &passes.clone().into())?, Parents::None);
            rows = filter_record_batch(&rows, &(!&passes).into())?;
        }
        let (count, weights) = (rows.num_rows(), changes::weights(&rows).unwrap_or_default());
        let kept = self.columns.iter().zip(rows.columns()).map(|(field, column)| match field.data_type().is_null() {
            true => std::sync::Arc::new(NullArray::new(count)) as ArrayRef,
            false => column.clone(),
        });
        let values = row::encode(&if self.key_is_row() { Vec::new() } else { Vec::from_iter(kept) }, count)?;
        let keys = row::encode(rows.project(&self.key)?.columns(), count)?;
        for (index, &weight) in weights.iter().enumerate() {
            let is_bare = self.rule == Rule::Materialize && weight < 0;
            pending.push(keys.row(index), &[if is_bare { &[] } else { values.row(index) }], weight);
        }
        Ok(())
    }

    async fn apply(&mut self, step: &mut KeyStep<'_, '_>, out: &mut Emitter<'_>) -> Result<()> {
        let Some(&(last, weight)) = step.changes.last() else { return Ok(()) };
        if matches!(self.rule, Rule::Consolidate | Rule::Unique | Rule::Checked) {
            items::consolidate(step.changes);
        }
        match self.rule {
            // Only the key's very last change counts.
            Rule::Last | Rule::Materialize if step.has_more => step.new.extend_from_slice(step.old),
            Rule::Last => out.push(&[last], weight.signum()),
            // A row may have no bytes, so a marker comes before it.
            Rule::Materialize => {
                if weight > 0 {
                    step.new.push(1);
                    step.new.extend_from_slice(last);
                }
                for (value, weight) in [(step.old, -1), (step.new, 1)].into_iter().filter(|_| step.old != step.new) {
                    value.split_first().into_iter().for_each(|(_, row)| out.push(&[row], weight));
                }
            }
            Rule::Consolidate | Rule::DeletesFirst | Rule::Copies => {
                let key = self.key_is_row().then_some(step.key);
                step.changes.sort_by_key(|(_, weight)| *weight > 0);
                for &(row, weight) in step.changes.iter() {
                    for _ in 0..weight.abs() {
                        out.push(&[key.unwrap_or(row)], weight.signum());
                        out.pace().await?;
                    }
                }
            }
            Rule::Unique => {
                let newest = step.changes.iter().max_by_key(|(_, weight)| *weight);
                newest.into_iter().for_each(|(row, weight)| out.push(&[row], weight.signum()));
            }
            Rule::Checked => Box::pin(self.check(step, out)).await?,
        }
        Ok(())
    }
}
