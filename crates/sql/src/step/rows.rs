//! Rows on their way through the steps.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, NullArray, RecordBatch, RecordBatchOptions};
use arrow::compute::{FilterBuilder, cast};
use arrow::datatypes::SchemaRef;
use tailrace_core::Result;

pub(crate) struct Rows {
    pub(crate) batch: RecordBatch,
    /// The input row that each came from, or `None` while they are the input's own rows.
    pub(crate) parents: Option<Vec<u32>>,
}

impl Rows {
    pub(crate) fn parent(&self, row: usize) -> u32 {
        self.parents.as_ref().map_or(row as u32, |parents| parents[row])
    }

    /// The rows for which `keep` is true, in only the columns that `schema` needs.
    pub(crate) fn filter(self, keep: &BooleanArray, schema: &SchemaRef) -> Result<Self> {
        let kept = keep.nulls().map_or_else(|| keep.values().clone(), |valid| keep.values() & valid.inner());
        let predicate = FilterBuilder::new(&BooleanArray::from(kept.clone())).optimize().build();
        let batch = assemble(schema, predicate.count(), |index| Ok(predicate.filter(self.batch.column(index))?))?;
        if predicate.count() == keep.len() {
            return Ok(Self { batch, parents: self.parents });
        }
        let mut parents = Vec::with_capacity(predicate.count());
        parents.extend(kept.set_indices().map(|row| self.parent(row)));
        Ok(Self { batch, parents: Some(parents) })
    }
}

/// A batch of `schema`, asking `column` only for those that are needed.
pub(crate) fn assemble(
    schema: &SchemaRef,
    rows: usize,
    mut column: impl FnMut(usize) -> Result<ArrayRef>,
) -> Result<RecordBatch> {
    let unread: ArrayRef = Arc::new(NullArray::new(rows));
    let columns = schema.fields().iter().enumerate().map(|(index, field)| {
        if field.data_type().is_null() {
            return Ok(unread.clone());
        }
        // Nested types may differ from the plan's in their children's names and nullability.
        let values = column(index)?;
        Ok(if values.data_type() == field.data_type() { values } else { cast(&values, field.data_type())? })
    });
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns.collect::<Result<_>>()?, &options)?)
}
