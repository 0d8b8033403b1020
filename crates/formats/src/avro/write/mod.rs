//! Rows to records.
//!
//! The columns are converted to the schema's types a batch at a time, as for any fixed target. What is left for each
//! row is to copy its values.

mod cells;
mod decimal;
mod encoder;
mod plan;

use std::sync::Arc;

use arrow::array::{RecordBatch, StructArray};
use arrow::datatypes::SchemaRef;
use tailrace_core::{Error, PlanError, Result, Target};

use super::schema::Schema;
use cells::Cells;
pub(super) use encoder::{AvroEncoder, Heading};
use plan::Put;

/// How rows of some columns become records of a schema.
pub(super) struct Records {
    schema: Arc<Schema>,
    target: Target,
    put: Put,
}

/// One row, or why it does not fit.
pub(super) struct Record<'a>(Result<(&'a Cells<'a>, usize)>);

impl Record<'_> {
    /// On failure, what it has appended is no record.
    #[inline]
    pub fn write(self, out: &mut Vec<u8>) -> Result<()> {
        self.0.and_then(|(cells, row)| cells.write(row, out))
    }
}

impl Records {
    pub fn new(schema: Arc<Schema>, columns: &SchemaRef) -> Result<Self, PlanError> {
        let (fields, put) = plan::rows(&schema, columns.fields())?;
        Ok(Self { target: Target::new(columns, &fields, plan::OWNER)?, schema, put })
    }

    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// Calls `take` for each row, in order.
    pub fn each(&self, rows: &RecordBatch, mut take: impl FnMut(Record<'_>) -> Result<()>) -> Result<()> {
        let fitted = self.target.fit(rows)?;
        let array = StructArray::from(fitted.rows);
        let cells = Cells::new(&self.put, &array, "");
        let (mut failed, mut next) = (fitted.failed.into_iter().peekable(), 0);
        (0..rows.num_rows()).try_for_each(|row| match failed.next_if(|(failed, _)| *failed == row) {
            Some((_, error)) => take(Record(Err(error))),
            None => {
                next += 1;
                take(Record(Ok((&cells, next - 1))))
            }
        })
    }

    /// The rows that give no record.
    pub fn refused(&self, rows: &RecordBatch) -> Result<Vec<(usize, Error)>> {
        if !self.put.can_fail() {
            return Ok(self.target.fit(rows)?.failed);
        }
        let (mut refused, mut scratch, mut row) = (Vec::new(), Vec::new(), 0);
        self.each(rows, |record| {
            scratch.clear();
            refused.extend(record.write(&mut scratch).err().map(|error| (row, error)));
            row += 1;
            Ok(())
        })?;
        Ok(refused)
    }
}
