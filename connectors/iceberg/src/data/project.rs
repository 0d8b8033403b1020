//! Gives rows the columns of another schema.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use tailrace_core::Result;

/// `rows` with exactly the columns of `to`, which is an [Arrow form](crate::spec::arrow). At any depth, a field of
/// `rows` that has an id is matched by it, and any other by its exact name. A missing field is null, and a narrower type
/// is widened. It copies no values whose type is already right.
pub fn project(rows: &RecordBatch, to: &SchemaRef) -> Result<RecordBatch> {
    todo!()
}
