//! What the pipeline's functions have answered while one expression is computed for one batch.
//!
//! An expression repeats an operand, as `between` does, and is run again in parts when something in it fails. A user's
//! code should see each row once all the same. Under a `case` a call sees only some of the rows, so each row carries its
//! number as one more argument. DataFusion passes no state to a call, so the ledger belongs to the thread.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::{filter_record_batch, interleave};
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_physical_expr::expressions::Column;
use datafusion_physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use tailrace_core::function::Answers;
use tailrace_core::{Error, Result};

use super::UserCall;

const NUMBER: &str = "row number";

thread_local! {
    static LEDGER: RefCell<Option<Ledger>> = const { RefCell::new(None) };
}

#[derive(Default)]
struct Ledger {
    /// By the address of the call.
    sites: HashMap<usize, Site>,
    failed: Vec<(usize, Error)>,
    /// A failure that is no row's.
    abort: Option<Error>,
}

/// The answers of one call in the expression.
#[derive(Default)]
struct Site {
    /// The numbers of some rows, and their values.
    pieces: Vec<(UInt32Array, ArrayRef)>,
    /// Each row's piece and its place in that, for the first `indexed` pieces. Mostly no row is asked for again.
    places: HashMap<u32, (usize, usize)>,
    indexed: usize,
}

impl Site {
    fn index(&mut self) {
        for (piece, (numbers, _)) in self.pieces.iter().enumerate().skip(self.indexed) {
            self.places.extend(numbers.values().iter().enumerate().map(|(place, number)| (*number, (piece, place))));
        }
        self.indexed = self.pieces.len();
    }
}

/// `expr` for batches that are [`with_numbers`], if it calls a function of the pipeline.
pub(crate) fn numbered(expr: &Arc<dyn PhysicalExpr>) -> Option<Arc<dyn PhysicalExpr>> {
    let is_call =
        |part: &Arc<dyn PhysicalExpr>| ScalarFunctionExpr::try_downcast_func::<UserCall>(part.as_ref()).is_some();
    expr.exists(|part| Ok(is_call(part))).ok().filter(|has_call| *has_call)?;
    let numbered = expr.clone().transform_up(|part| {
        if let Some(column) = part.downcast_ref::<Column>() {
            let shifted: Arc<dyn PhysicalExpr> = Arc::new(Column::new(column.name(), column.index() + 1));
            return Ok(Transformed::yes(shifted));
        } else if !is_call(&part) {
            return Ok(Transformed::no(part));
        }
        let mut args = Vec::from_iter(part.children().into_iter().cloned());
        args.push(Arc::new(Column::new(NUMBER, 0)));
        part.with_new_children(args).map(Transformed::yes)
    });
    Some(numbered.ok()?.data)
}

/// `rows` after a column of their numbers.
pub(crate) fn with_numbers(rows: &RecordBatch) -> Result<RecordBatch> {
    let field: FieldRef = Field::new(NUMBER, DataType::UInt32, false).into();
    let numbers: ArrayRef = Arc::new(UInt32Array::from_iter_values(0..rows.num_rows() as u32));
    let schema = Schema::new([&[field][..], &rows.schema_ref().fields()[..]].concat());
    Ok(RecordBatch::try_new(schema.into(), [&[numbers][..], rows.columns()].concat())?)
}

/// Runs `work` with a new ledger, and also gives the rows that functions failed.
pub(crate) fn keep<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, Vec<(usize, Error)>)> {
    let outer = LEDGER.replace(Some(Ledger::default()));
    let outcome = work();
    let Ledger { failed, abort, .. } = LEDGER.replace(outer).unwrap_or_default();
    abort.map_or(outcome, Err).map(|value| (value, failed))
}

/// Notes a failure that is no row's, and says whether there is a ledger to note it in.
pub(super) fn abort(error: &Error) -> bool {
    LEDGER.with_borrow_mut(|ledger| ledger.as_mut().map(|it| it.abort.get_or_insert_with(|| error.clone())).is_some())
}

/// The values for the rows with these `numbers`. `compute` gets only those that this call has not yet answered.
pub(super) fn answer(
    call: usize,
    numbers: &UInt32Array,
    args: &RecordBatch,
    compute: impl FnOnce(&RecordBatch) -> Result<Answers>,
) -> Result<ArrayRef> {
    let taken = LEDGER.with_borrow_mut(|ledger| match ledger {
        Some(Ledger { abort: Some(error), .. }) => Err(error.clone()),
        Some(ledger) => Ok(ledger.sites.remove(&call).unwrap_or_default()),
        None => Err(Error::fatal("a function was called outside its expression")),
    });
    let mut site = taken?;
    site.index();
    let (mut new_numbers, mut new_args) = (numbers.clone(), args.clone());
    if !site.places.is_empty() {
        let is_new = BooleanArray::from_unary(numbers, |number| !site.places.contains_key(&number));
        new_numbers = UInt32Array::from_iter_values(is_new.values().set_indices().map(|row| numbers.value(row)));
        new_args = filter_record_batch(args, &is_new)?;
    }
    let Answers { mut values, failed } = compute(&new_args)?;
    let failed = Vec::from_iter(failed.into_iter().map(|(row, error)| (new_numbers.value(row) as usize, error)));
    if !new_numbers.is_empty() {
        site.pieces.push((new_numbers, values.clone()));
    }
    if values.len() < numbers.len() {
        site.index();
        let pieces = Vec::from_iter(site.pieces.iter().map(|(_, values)| values.as_ref()));
        values = interleave(&pieces, &Vec::from_iter(numbers.values().iter().map(|number| site.places[number])))?;
    }
    LEDGER.with_borrow_mut(|ledger| {
        if let Some(ledger) = ledger {
            ledger.sites.insert(call, site);
            ledger.failed.extend(failed);
        }
    });
    Ok(values)
}
