//! A stream joined with a table that is asked by key. The rows for a batch's keys are fetched, and joined as a whole
//! table's are.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::{cast, take_arrays};
use arrow::datatypes::{DataType, Schema};
use datafusion_common::{HashMap, HashSet};
use datafusion_expr::{Expr, LogicalPlan};
use tailrace_core::schema::{self, describe, pruned};
use tailrace_core::{
    Context, Error, InputOrder, Lookup, Output, Parents, PlanError, Processor, ProcessorPlan, Result, Table,
    async_trait,
};

use super::cache::{Answer, Cache};
use super::lookup::LookupJoin;
use super::table::{Index, Scanned};
use crate::codec::Codec;
use crate::keys::Keys;
use crate::step::formula::Failures;
use crate::step::{Rows, assemble};

const DEFAULT_REFRESH: Duration = Duration::from_secs(60);
/// By default, that a key has no row is remembered for this many times as long as the table took to say so.
const ABSENCE_FACTOR: u32 = 20;
pub(super) const KEYS_A_CALL: usize = 1024;

/// A table's rows, by their keys.
type Found = HashMap<Box<[u8]>, Vec<Box<[u8]>>>;

/// The parts of a join's key that a table can be asked for, each with its column there. `keys` are the table's halves of
/// the equalities, in the columns of `side`.
pub(super) fn asked<'a>(
    table: &Table,
    side: &LogicalPlan,
    keys: impl Iterator<Item = &'a Expr>,
) -> Vec<(usize, usize)> {
    let mut asked: Vec<(usize, usize)> = Vec::new();
    for (key, expr) in keys.enumerate() {
        let column = table_column(expr, side, &table.schema);
        asked.extend(column.filter(|column| asked.iter().all(|(_, other)| other != column)).map(|it| (key, it)));
    }
    asked
}

/// Those parts of the keys of `rows`. A value that does not fit its column becomes a null, and rightly matches nothing.
pub(super) fn asked_values(table: &Table, asked: &[(usize, usize)], rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
    let fit = |&(key, column): &(usize, usize)| cast(rows.column(key), table.schema.field(column).data_type());
    Ok(asked.iter().map(fit).collect::<Result<Vec<_>, _>>()?)
}

pub(super) fn plan(
    join: LookupJoin,
    scanned: &Scanned,
    asked: Vec<(usize, usize)>,
) -> Result<ProcessorPlan, PlanError> {
    let table = scanned.table.clone();
    for name in &table.plan.key {
        let Ok(needed) = schema::column(&table.schema, name) else {
            return Err(scanned.refusal(&format!("has no column `{name}` for its key"), "add it to its `schema`"));
        };
        if asked.iter().all(|(_, column)| *column != needed) {
            let hint = "make that column, as it is, equal to a value of the stream that has its type";
            return Err(scanned.refusal(&format!("is asked by `{name}`, and this join gives it none"), hint));
        }
    }
    if asked.is_empty() {
        let hint = "make one of its columns, as it is, equal to a value of the stream that has its type";
        return Err(scanned.refusal("is asked by key, and this join gives it none", hint));
    }
    let codec = Codec::new(pruned(&table.schema, &join.view.columns)).map_err(PlanError::new)?;
    let (schema, shared) = (join.pairing.output.clone(), Arc::new(Shared { join, table, asked, codec }));
    let make = move || Asking { shared: shared.clone(), lookup: None, cache: Cache::default() };
    Ok(ProcessorPlan::new(schema, make).input_order(InputOrder::Passed))
}

/// The table's own column that `expr` is, if a value that equals `expr` tells that column's.
fn table_column(expr: &Expr, plan: &LogicalPlan, table: &Schema) -> Option<usize> {
    let is_exact = |kind: &DataType| kind.is_integer() || kind.is_decimal();
    match expr {
        Expr::Alias(alias) => table_column(&alias.expr, plan, table),
        Expr::Cast(cast) if cast.field.data_type().is_integer() => {
            table_column(&cast.expr, plan, table).filter(|column| table.field(*column).data_type().is_integer())
        }
        Expr::Cast(cast) if cast.field.data_type().is_string() => {
            table_column(&cast.expr, plan, table).filter(|column| table.field(*column).data_type().is_string())
        }
        Expr::Column(column) => {
            let (mut plan, index) = (plan, plan.schema().maybe_index_of_column(column)?);
            while let LogicalPlan::SubqueryAlias(_) | LogicalPlan::Filter(_) = plan {
                plan = plan.inputs()[0];
            }
            match plan {
                LogicalPlan::Projection(select) => table_column(&select.expr[index], &select.input, table),
                LogicalPlan::TableScan(_) => {
                    Some(table.field(index).data_type()).filter(|it| is_exact(it) || !it.is_numeric()).map(|_| index)
                }
                _ => None,
            }
        }
        _ => None,
    }
}

struct Shared {
    join: LookupJoin,
    table: Table,
    /// The parts of the key that the table is asked for, each with its column there.
    asked: Vec<(usize, usize)>,
    /// For the table's columns that are used.
    codec: Codec,
}

struct Asking {
    shared: Arc<Shared>,
    lookup: Option<Box<dyn Lookup>>,
    cache: Cache,
}

impl Asking {
    /// The table's rows for the keys of `rows`. A row fails if the table refuses its key.
    async fn index(&mut self, rows: &RecordBatch, now: i64, failures: &mut Failures) -> Result<Index> {
        let shared = self.shared.clone();
        let columns = asked_values(&shared.table, &shared.asked, rows)?;
        let keys = Keys::new(&columns)?;

        let (mut seen, mut answers, mut missing) = (HashSet::<&[u8]>::default(), Vec::new(), Vec::new());
        for (row, key) in (0..rows.num_rows()).filter_map(|row| Some((row as u32, keys.get(row)?))) {
            match seen.insert(key).then(|| self.cache.get(key, now)) {
                Some(Some(answer)) => answers.push(answer),
                Some(None) => missing.push((row, key)),
                None => {}
            }
        }
        let keeps = shared.table.refresh.unwrap_or(DEFAULT_REFRESH);
        let stale_at = |keeps: Duration| now.saturating_add(keeps.as_micros().try_into().unwrap_or(i64::MAX));
        let (mut calls, mut refused) = (Vec::from_iter(missing.chunks(KEYS_A_CALL).rev()), HashMap::<_, _>::default());
        while let Some(some) = calls.pop() {
            let picks = UInt32Array::from_iter_values(some.iter().map(|(row, _)| *row));
            let started = Instant::now();
            let mut found = match self.ask(take_arrays(&columns, &picks, None)?).await {
                Err(error) if error.is_about_a_record() => {
                    match some.split_at(some.len() / 2) {
                        ([], [(_, key)]) => drop(refused.insert(*key, self.blame(error))),
                        (first, second) => calls.extend([second, first]),
                    }
                    continue;
                }
                found => found?,
            };
            let keeps_absence = shared.table.refresh.unwrap_or(keeps.min(started.elapsed() * ABSENCE_FACTOR));
            for (_, key) in some {
                let answer = Answer::from(found.remove(*key).unwrap_or_default());
                self.cache.put(key, answer.clone(), stale_at(if answer.is_empty() { keeps_absence } else { keeps }));
                answers.push(answer);
            }
        }
        if !refused.is_empty() {
            let failure = |row: usize| Some((row as u32, refused.get(keys.get(row)?)?.clone()));
            failures.extend((0..rows.num_rows()).filter_map(failure));
        }
        let all: Vec<&[u8]> = answers.iter().flat_map(|answer| answer.iter().map(AsRef::as_ref)).collect();
        shared.join.view.index(&shared.codec.decode(all.into_iter())?).map_err(|(_, error)| Error::fatal(error))
    }

    /// The table's rows for these keys.
    async fn ask(&mut self, keys: Vec<ArrayRef>) -> Result<Found> {
        let Shared { table, asked, codec, .. } = &*self.shared;
        let columns: Vec<usize> = asked.iter().map(|(_, column)| *column).collect();
        let keys = RecordBatch::try_new(table.schema.project(&columns)?.into(), keys)?;
        let rows = self.lookup.as_mut().ok_or_else(|| Error::fatal("it is not open"))?.rows(&keys).await?;
        let [planned, given] = [table.schema.fields(), rows.schema_ref().fields()];
        if !planned.iter().map(|field| field.data_type()).eq(given.iter().map(|field| field.data_type())) {
            let [planned, given] = [planned, given].map(describe);
            return Err(Error::fatal(format_args!("it planned the columns ({planned}) but gave ({given})")));
        }

        let keys = Keys::new(rows.project(&columns)?.columns())?;
        let used = assemble(&codec.schema, rows.num_rows(), |index| Ok(rows.column(index).clone()))?;
        let mut found = Found::default();
        for (index, row) in codec.encode(used.columns(), used.num_rows())?.iter().enumerate() {
            if let Some(key) = keys.get(index) {
                found.entry(key.into()).or_default().push(row.into());
            }
        }
        Ok(found)
    }

    fn blame(&self, error: Error) -> Error {
        error.context(format_args!("the table `{}`", self.shared.table.name))
    }
}

#[async_trait]
impl Processor for Asking {
    async fn open(&mut self, cx: &Context) -> Result<()> {
        let Shared { join, table, .. } = &*self.shared;
        // A test may have put rows in the table's place.
        let Some(make) = table.plan.lookup.as_ref().filter(|_| join.view.current().is_none()) else { return Ok(()) };
        self.cache = Cache::new(table.plan.cache_bytes / cx.workers);
        let mut cx = cx.clone();
        (cx.operator, cx.schema) = (table.name.as_str().into(), table.schema.clone());
        let opened = self.lookup.get_or_insert_with(|| make()).open(&cx).await;
        opened.map_err(|error| self.blame(error))
    }

    async fn process(&mut self, _port: usize, rows: &RecordBatch, out: &mut Output) -> Result<()> {
        let mut failures = Failures::default();
        let index = match self.shared.join.view.current() {
            Some(index) => index,
            None => self.index(rows, out.time().now, &mut failures).await.map_err(|error| self.blame(error))?.into(),
        };
        let join = &self.shared.join;
        let mut made = join.probe(&index, Rows { batch: rows.clone(), parents: None }, &mut failures)?;
        if !failures.is_empty() {
            let passed = (0..made.batch.num_rows()).map(|row| !failures.contains_key(&made.parent(row)));
            let passed = passed.collect::<Vec<_>>().into();
            made = made.filter(&passed, &join.pairing.output)?;
        }
        out.emit(made.batch, made.parents.map_or(Parents::Same, Parents::Rows));
        failures.into_iter().for_each(|(row, error)| out.fail(row as usize, error));
        Ok(())
    }

    async fn close(&mut self) {
        if let Some(mut lookup) = self.lookup.take() {
            lookup.close().await;
        }
    }
}
