//! Reads the live rows of one data file.

use arrow::array::RecordBatch;
use tailrace_core::Result;

use crate::catalog::Table;
use crate::scan::FileTask;
use crate::spec::schema::Field;

/// Some rows of a file, never none.
pub struct Rows {
    /// In the [Arrow form](crate::spec::arrow) of the fields that were asked for.
    pub rows: RecordBatch,
    /// Where each is in the file, in rising order.
    pub positions: Vec<u64>,
}

pub struct Reader {}

impl Reader {
    /// `fields` are top-level columns of any of the table's schemas, and may be none. The task's deletes are applied.
    pub async fn open(table: &Table, task: &FileTask, fields: &[Field]) -> Result<Self> {
        todo!()
    }

    pub async fn next(&mut self) -> Result<Option<Rows>> {
        todo!()
    }
}
