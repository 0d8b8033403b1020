//! The rows that a mirror takes of a batch.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, Int64Array, RecordBatch, new_null_array};
use arrow::compute::{cast, filter_record_batch};
use arrow::datatypes::FieldRef;
use tailrace_core::{Error, Output, Result, changes};

use super::Mirrored;

/// The rows from `first` on. Each that has a null where its key may not is failed instead.
pub(super) fn with_keys(table: &Mirrored, rows: &RecordBatch, first: usize, out: &mut Output) -> Result<RecordBatch> {
    let required = table.key.iter().flatten().filter(|column| !table.columns.field(**column).is_nullable());
    let required = Vec::from_iter(required.filter(|column| rows.column(**column).null_count() > 0));
    if required.is_empty() && first == 0 {
        return Ok(rows.clone());
    }
    let is_taken = changes::weights(rows).unwrap_or_default().iter().enumerate().map(|(index, weight)| {
        let null = required.iter().find(|column| *weight != 0 && rows.column(***column).is_null(index));
        if let Some(column) = null {
            let name = table.columns.field(**column).name();
            out.fail(index, Error::invalid(format_args!("its key `{name}` is null")));
        }
        null.is_none() && index >= first
    });
    Ok(filter_record_batch(rows, &BooleanArray::from(Vec::from_iter(is_taken)))?)
}

/// `rows` as the mirror would give them: with only the table's columns, and a weight of 1 or -1.
pub(super) fn as_planned(table: &Mirrored, rows: &RecordBatch) -> Result<RecordBatch> {
    let column = |(field, column): (&FieldRef, &ArrayRef)| match field.data_type() {
        kind if kind.is_null() => Ok(new_null_array(kind, column.len())),
        kind => cast(column, kind),
    };
    let mut columns = table.columns.fields().iter().zip(rows.columns()).map(column).collect::<Result<Vec<_>, _>>()?;
    let weights = changes::weights(rows).unwrap_or_default().iter().map(|weight| weight.signum());
    columns.push(Arc::new(Int64Array::from_iter_values(weights)));
    Ok(RecordBatch::try_new(changes::weighted(&table.columns), columns)?)
}
