//! An expression that fails row by row.
//!
//! A kernel fails a whole batch for one bad value. The batch is then cut, at the rows that the kernel suspects or
//! else into equal parts, until each piece passes or is one row. Only the expression that failed is run again.

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, BooleanBufferBuilder, RecordBatch, new_null_array};
use arrow::compute::{cast, concat, nullif};
use arrow::datatypes::DataType;
use datafusion_common::{DataFusionError, exec_err};
use datafusion_physical_expr::PhysicalExpr;
use datafusion_physical_expr::expressions::Column;
use tailrace_core::{Error, Result};

use super::Rows;
use crate::function::Suspects;
use crate::function::user::ledger;
use crate::message::cause;

/// Four parts take as few tries as two do to reach a row, in half as many passes over the values.
const PARTS: usize = 4;
/// The most that one column of a batch may take. Arrow cannot hold twice as much.
const MAX_COLUMN_BYTES: usize = 1 << 30;
const STACK_BYTES_PER_LEVEL: usize = 32 << 10;

pub(crate) struct Formula {
    expr: Arc<dyn PhysicalExpr>,
    kind: DataType,
    /// What an error calls it.
    place: String,
    stack_bytes: usize,
    /// Whether it calls one of the pipeline's functions, and so is [numbered](ledger::numbered).
    calls_function: bool,
}

impl Formula {
    pub(crate) fn new(expr: Arc<dyn PhysicalExpr>, kind: DataType, place: String) -> Self {
        let (calls_function, expr) = ledger::numbered(&expr).map_or((false, expr), |numbered| (true, numbered));
        Self { stack_bytes: (depth(&expr) + 8) * STACK_BYTES_PER_LEVEL, expr, kind, place, calls_function }
    }

    pub(crate) fn kind(&self) -> &DataType {
        &self.kind
    }

    pub(crate) fn calls_function(&self) -> bool {
        self.calls_function
    }

    /// Has it only read a column, and gives what it was.
    pub(crate) fn replace_by_column(&mut self, index: usize) -> Self {
        let reader = Self::new(Arc::new(Column::new("stored", index)), self.kind.clone(), self.place.clone());
        std::mem::replace(self, reader)
    }

    /// The name of its column, unless it only passes one on.
    pub(crate) fn computes(&self) -> Option<&str> {
        self.place.strip_prefix("column ").filter(|_| !self.expr.children().is_empty())
    }

    /// A value for each row: null for those that failed.
    pub(crate) fn evaluate(&self, rows: &Rows, failures: &mut Failures) -> Result<ArrayRef> {
        if !self.calls_function {
            return ledger::keep(|| self.compute(rows, failures)).map(|(values, _)| values);
        }
        let (numbered, mut others) =
            (Rows { batch: ledger::with_numbers(&rows.batch)?, parents: None }, Failures::new());
        let (values, failed) = ledger::keep(|| self.compute(&numbered, &mut others))?;
        // A function's failure comes first, since its null may be what failed the rest of the expression.
        let failed = failed.into_iter().map(|(row, error)| (row, error.context(&self.place)));
        let mut has_failed = BooleanBufferBuilder::new(values.len());
        has_failed.append_n(values.len(), false);
        for (row, error) in failed.chain(others.into_iter().map(|(row, error)| (row as usize, error))) {
            has_failed.set_bit(row, true);
            failures.entry(rows.parent(row)).or_insert(error);
        }
        let has_failed = BooleanArray::from(has_failed.finish());
        Ok(if has_failed.has_true() && !self.kind.is_null() { nullif(&values, &has_failed)? } else { values })
    }

    fn compute(&self, rows: &Rows, failures: &mut Failures) -> Result<ArrayRef> {
        stacker::maybe_grow(self.stack_bytes, 2 * self.stack_bytes, || match self.attempt(&rows.batch) {
            Ok(values) => Ok(values),
            Err(error) => self.isolate(rows, error, failures),
        })
    }

    fn attempt(&self, batch: &RecordBatch) -> Result<ArrayRef, DataFusionError> {
        // Some of DataFusion's functions panic on extreme values. They keep no state, so that too fails only the row.
        let Ok(value) = catch_unwind(AssertUnwindSafe(|| self.expr.evaluate(batch))) else {
            return exec_err!("a function cannot handle this value");
        };
        let values = value?.into_array_of_size(batch.num_rows())?;
        Ok(if *values.data_type() == self.kind { values } else { cast(&values, &self.kind)? })
    }

    fn isolate(&self, rows: &Rows, error: DataFusionError, failures: &mut Failures) -> Result<ArrayRef> {
        let null = new_null_array(&self.kind, 1);
        let (mut pieces, mut size_bytes) = (Vec::new(), 0);
        let (mut next, mut waiting) = (Some((0..rows.batch.num_rows(), Err::<ArrayRef, _>(error))), Vec::new());
        while let Some((range, outcome)) = next {
            match outcome {
                Ok(values) => {
                    size_bytes += values.to_data().get_slice_memory_size()?;
                    if size_bytes > MAX_COLUMN_BYTES {
                        return Err(
                            Error::fatal("its values for one batch of rows take over 1 GiB").context(&self.place)
                        );
                    }
                    pieces.push(values);
                }
                Err(error) if range.len() == 1 => {
                    let why = || Error::invalid(cause(&error)).context(&self.place);
                    failures.entry(rows.parent(range.start)).or_insert_with(why);
                    pieces.push(null.clone());
                }
                Err(error) => waiting.extend(cut(range, &error).into_iter().rev()),
            }
            next =
                waiting.pop().map(|range| (range.clone(), self.attempt(&rows.batch.slice(range.start, range.len()))));
        }
        Ok(concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
    }
}

/// Two or more ranges that make up `range`. Each is tried, so a wrong suspicion costs only time.
fn cut(range: Range<usize>, error: &DataFusionError) -> Vec<Range<usize>> {
    let mut edges = vec![range.start];
    match Suspects::of(error).filter(|suspects| suspects.among == range.len() && !suspects.rows.is_empty()) {
        Some(suspects) => edges.extend(suspects.rows.iter().flat_map(|row| [range.start + row, range.start + row + 1])),
        None => edges.extend((1..PARTS).map(|part| range.start + range.len() * part / PARTS)),
    }
    edges.push(range.end);
    edges.dedup();
    edges.windows(2).map(|pair| pair[0]..pair[1]).collect()
}

fn depth(expr: &Arc<dyn PhysicalExpr>) -> usize {
    1 + expr.children().into_iter().map(depth).max().unwrap_or(0)
}

/// The first error of each input row that failed.
pub(crate) type Failures = BTreeMap<u32, Error>;
