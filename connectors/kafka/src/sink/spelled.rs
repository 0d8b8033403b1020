//! A column as plain text, which is how it goes into a key or a header.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field};
use tailrace_core::{Error, PlanError, Result, schema};

/// A column's plain text, or its bytes.
pub(super) struct Spelled<'a> {
    name: &'a str,
    column: &'a ArrayRef,
    bytes: BinaryArray,
}

/// Refuses a column that has no plain text.
pub(super) fn check(field: &Field) -> Result<(), PlanError> {
    let (name, kind) = (field.name(), field.data_type());
    if !kind.is_nested() {
        return Ok(());
    }
    Err(PlanError::new(format_args!("`{name}` is a {}", schema::type_name(kind))).hint("make text of it in a query"))
}

impl<'a> Spelled<'a> {
    pub fn new(rows: &'a RecordBatch, index: usize) -> Result<Self> {
        use DataType::*;
        let column = rows.column(index);
        let bytes = match column.data_type() {
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => cast(column, &Binary)?,
            // One value that has no text, such as a date past the calendar's end, fails the cast of all.
            _ => match cast(column, &Utf8) {
                Ok(text) => cast(&text, &Binary)?,
                Err(_) => {
                    let texts = (0..column.len()).map(|row| cast(&column.slice(row, 1), &Utf8).ok());
                    let text = |text: Option<ArrayRef>| text?.as_string::<i32>().iter().next()?.map(str::to_owned);
                    Arc::new(texts.map(text).collect::<BinaryArray>())
                }
            },
        };
        Ok(Self { name: rows.schema_ref().field(index).name(), column, bytes: bytes.as_binary::<i32>().clone() })
    }

    pub fn get(&self, row: usize) -> Result<Option<&[u8]>> {
        match self.bytes.is_valid(row) {
            true => Ok(Some(self.bytes.value(row))),
            false if self.column.slice(row, 1).logical_null_count() == 1 => Ok(None),
            false => Err(Error::invalid(format_args!("`{}` is out of range", self.name))),
        }
    }
}
