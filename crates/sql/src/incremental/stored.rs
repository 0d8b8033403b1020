//! The values of the pipeline's functions, stored for as long as their rows last.
//!
//! A delete must give the row that its insert gave, and a function may answer differently the second time. So over rows
//! that can be deleted, an expression that calls one is computed once for a key, and looked up from then on. The key is
//! the columns that the expression reads, with those that identify a row if any are known.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::compute::{filter, take};
use arrow::datatypes::{Field, Fields, Schema, SchemaRef};
use datafusion_expr::{Expr, LogicalPlan};
use tailrace_changes::items;
use tailrace_core::{
    Error, InputOrder, KeyedState, Mode, Output, Parents, Processor, ProcessorPlan, Result, StateEntries, StateLookup,
    StateTable, Stateful, async_trait, changes, row,
};

use super::keys;
use crate::function::user;
use crate::lower::{Lowering, Needed, columns_of};
use crate::message::refusal;
use crate::properties::Properties;
use crate::step::formula::Failures;
use crate::step::{Formula, Rows, Step};
use crate::words::words;

/// For each key, the weight of its rows, and then `VALUES` and the encoded values or `FAILURE` and a message.
const OUTCOMES: StateTable = StateTable::ByKey(0);
const VALUES: u8 = 1;
const FAILURE: u8 = 0;

/// What must be stored of some expressions.
pub(crate) struct Stored {
    key: Needed,
    words: Vec<String>,
}

impl Stored {
    /// `None` unless some of `exprs` call a function, and rows of `input` can be deleted. The columns of the key are
    /// added to those that are `read`.
    pub(crate) fn of<'a>(
        exprs: impl IntoIterator<Item = &'a Expr>,
        input: &LogicalPlan,
        read: &mut Needed,
    ) -> datafusion_common::Result<Option<Self>> {
        let calls = Vec::from_iter(exprs.into_iter().filter(|expr| user::has_call(expr)));
        let properties = (!calls.is_empty()).then(|| Properties::of(input));
        let Some(Properties { has_deletes: true, keys, .. }) = properties else { return Ok(None) };
        let mut key = keys.into_iter().next().unwrap_or_default();
        for call in &calls {
            key.extend(columns_of(call, input.schema())?);
        }
        read.extend(&key);
        Ok(Some(Self { key, words: calls.into_iter().map(words).collect() }))
    }

    /// `input` with a further column for each of `formulas` that calls a function. That formula then only reads it.
    pub(crate) fn lower<'a>(
        self,
        lowering: &mut Lowering,
        input: Step,
        formulas: impl IntoIterator<Item = &'a mut Formula>,
    ) -> datafusion_common::Result<Step> {
        let (columns, key) = (input.schema().fields().clone(), Vec::from_iter(self.key));
        let calls = formulas.into_iter().filter(|formula| formula.calls_function()).zip(columns.len()..);
        let formulas: Arc<[Formula]> = calls.map(|(formula, column)| formula.replace_by_column(column)).collect();
        let values = Fields::from_iter(formulas.iter().map(|it| Field::new("stored", it.kind().clone(), true)));
        let key_fields = Vec::from_iter(key.iter().map(|column| columns[*column].clone()));
        let fingerprint = format!("the value of {}{}", self.words.join(", "), keys::described(&key_fields));

        let schema = changes::weighted(&Schema::new([&columns[..], &values[..]].concat()));
        let ttl_micros = lowering.ttl_micros();
        let own = Arc::new(Layout { schema: schema.clone(), key: key.clone(), formulas, values, ttl_micros });
        let stored = Fields::from([&key_fields[..], &own.values[..]].concat());
        let plan = ProcessorPlan::stateful(schema, fingerprint, move |state| Storing { layout: own.clone(), state });
        let plan = plan.gives(Mode::Retract { key: None }).stores(&stored).map_err(refusal)?;
        let rows = lowering.feed_changes(input);
        Ok(lowering.stage(plan.key(0, key).input_order(InputOrder::Passed), vec![rows]))
    }
}

struct Layout {
    /// The input's columns, the values, and the weight.
    schema: SchemaRef,
    key: Vec<usize>,
    formulas: Arc<[Formula]>,
    values: Fields,
    ttl_micros: Option<i64>,
}

struct Storing {
    layout: Arc<Layout>,
    state: Arc<dyn KeyedState>,
}

/// One key of a batch.
struct Entry<'a> {
    key: &'a [u8],
    first_row: u32,
    weight: i64,
    /// The time that it is stored with, if it is.
    time: Option<i64>,
    outcome: Vec<u8>,
}

impl Storing {
    /// Gives each entry its outcome, from the state or else from the formulas.
    async fn complete(&self, entries: &mut [Entry<'_>], rows: &RecordBatch) -> Result<()> {
        let mut order = Vec::from_iter(0..entries.len());
        order.sort_by_cached_key(|index| row::hash(entries[*index].key));
        let lookups = Vec::from_iter(order.iter().map(|index| StateLookup { key: entries[*index].key, time: None }));
        let found = self.state.find(OUTCOMES, &lookups).await?;
        for (lookup, index) in order.into_iter().enumerate() {
            let Some(stored) = found.get(lookup) else { continue };
            let (entry, mut bytes) = (&mut entries[index], stored.bytes());
            entry.weight = entry.weight.saturating_add(items::take_number(&mut bytes));
            (entry.time, entry.outcome) = (Some(stored.time), bytes.to_vec());
        }

        let mut new = Vec::from_iter(entries.iter_mut().filter(|entry| entry.time.is_none()));
        if new.is_empty() {
            return Ok(());
        }
        let firsts = UInt32Array::from_iter_values(new.iter().map(|entry| entry.first_row));
        let columns = rows.columns().iter().map(|column| take(column, &firsts, None)).collect::<Result<_, _>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(new.len()));
        let rows = Rows { batch: RecordBatch::try_new_with_options(rows.schema(), columns, &options)?, parents: None };
        let mut failures = Failures::new();
        let values = self.layout.formulas.iter().map(|formula| formula.evaluate(&rows, &mut failures));
        let values = row::encode(&values.collect::<Result<Vec<_>>>()?, new.len())?;
        for (index, entry) in new.iter_mut().enumerate() {
            entry.outcome = match failures.get(&(index as u32)) {
                Some(error) => [&[FAILURE][..], error.to_string().as_bytes()].concat(),
                None => [&[VALUES][..], values.row(index)].concat(),
            };
        }
        Ok(())
    }

    fn write(&self, entries: &[Entry<'_>], now: i64) -> Result<()> {
        let time = if self.layout.ttl_micros.is_some() { now } else { i64::MAX };
        let (mut writes, mut value) = (StateEntries::default(), Vec::new());
        for entry in entries {
            if let Some(before) = entry.time.filter(|before| entry.weight == 0 || *before != time) {
                writes.delete(entry.key, before, 0);
            }
            if entry.weight != 0 {
                value.clear();
                items::put_number(&mut value, entry.weight);
                value.extend_from_slice(&entry.outcome);
                writes.put(entry.key, time, 0, &value);
            }
        }
        if writes.is_empty() { Ok(()) } else { self.state.write(OUTCOMES, &writes) }
    }
}

#[async_trait]
impl Processor for Storing {
    async fn process(&mut self, _port: usize, rows: &RecordBatch, out: &mut Output) -> Result<()> {
        let keys = row::encode(rows.project(&self.layout.key)?.columns(), rows.num_rows())?;
        let weights = changes::weights(rows).unwrap_or_default();
        let (mut indexes, mut entries, mut entry_of_row) = (HashMap::new(), Vec::new(), Vec::new());
        for (row, weight) in weights.iter().enumerate() {
            let key = keys.row(row);
            let index = *indexes.entry(key).or_insert_with(|| {
                entries.push(Entry { key, first_row: row as u32, weight: 0, time: None, outcome: Vec::new() });
                entries.len() - 1
            });
            entries[index].weight = entries[index].weight.saturating_add(*weight);
            entry_of_row.push(index);
        }
        self.complete(&mut entries, rows).await?;
        self.write(&entries, out.time().now)?;

        let (mut parents, mut values, mut has_passed) = (Vec::new(), Vec::new(), vec![false; rows.num_rows()]);
        for (row, index) in entry_of_row.into_iter().enumerate() {
            match entries[index].outcome.split_first() {
                Some((&VALUES, encoded)) => {
                    parents.push(row as u32);
                    values.push(encoded);
                    has_passed[row] = true;
                }
                // A failure is final, since another try would count the row twice.
                Some((_, why)) if weights[row] > 0 => out.fail(row, Error::invalid(String::from_utf8_lossy(why))),
                _ => {}
            }
        }
        let has_passed = BooleanArray::from(has_passed);
        let columns = rows.columns().iter().map(|column| filter(column, &has_passed));
        let mut columns = columns.collect::<Result<Vec<ArrayRef>, _>>()?;
        let weights = columns.pop();
        columns.extend(row::decode(&self.layout.values, values)?.into_iter().chain(weights));
        out.emit(RecordBatch::try_new(self.layout.schema.clone(), columns)?, Parents::Rows(parents));
        Ok(())
    }
}

#[async_trait]
impl Stateful for Storing {
    async fn advance(&mut self, out: &mut Output) -> Result<()> {
        if let Some(ttl_micros) = self.layout.ttl_micros {
            self.state.expire(OUTCOMES, out.time().now.saturating_sub(ttl_micros));
        }
        Ok(())
    }
}
