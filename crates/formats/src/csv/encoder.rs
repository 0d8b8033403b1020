//! Rows as RFC 4180. A cell has quotes only where it would otherwise be read back as something else.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use tailrace_core::format::{Encoder, Encoding};
use tailrace_core::schema::type_name;
use tailrace_core::{PlanError, Result, async_trait};

use super::{Dialect, column_names};
use crate::values::{Shape, TextWriter};

pub struct CsvEncoder {
    dialect: Arc<Dialect>,
    schema: SchemaRef,
    delimiter: u8,
}

impl CsvEncoder {
    pub fn new(dialect: Arc<Dialect>, schema: &SchemaRef) -> Result<Self, PlanError> {
        dialect.encoding.check_writable()?;
        if let Some(field) = schema.fields().iter().find(|field| field.data_type().is_nested()) {
            let message =
                format!("a CSV cell cannot hold `{}`, which is {}", field.name(), type_name(field.data_type()));
            return Err(PlanError::new(message).hint("select its parts in a `sql` processor, or write `json`"));
        }
        let delimiter = dialect.delimiter.unwrap_or(b',');
        let needs_quotes = |null: &String| null.bytes().any(|byte| is_special(byte, delimiter));
        if dialect.nulls.first().is_some_and(needs_quotes) {
            return Err(PlanError::new("a null cannot be written with a delimiter, quote or line end in it").at("null"));
        }
        Ok(Self { dialect, schema: schema.clone(), delimiter })
    }

    /// Puts quotes around the cell that runs from `start` to the end of `out`, if it needs them.
    #[inline]
    fn protect(&self, out: &mut Vec<u8>, start: usize) {
        let cell = &out[start..];
        // With no early exit, the compiler makes vector instructions of this.
        let special = cell.iter().fold(false, |found, &byte| found | is_special(byte, self.delimiter));
        let looks_null = cell.is_empty() || self.dialect.nulls.iter().any(|null| null.as_bytes() == cell);
        if special || looks_null || cell.trim_ascii().len() < cell.len() {
            let cell = out.split_off(start);
            out.push(b'"');
            for part in cell.split_inclusive(|&byte| byte == b'"') {
                out.extend_from_slice(part);
                out.extend(part.last().filter(|&&last| last == b'"'));
            }
            out.push(b'"');
        }
    }
}

#[inline]
fn is_special(byte: u8, delimiter: u8) -> bool {
    (byte == delimiter) | (byte == b'"') | (byte == b'\n') | (byte == b'\r')
}

#[async_trait]
impl Encoder for CsvEncoder {
    fn header(&self) -> Vec<u8> {
        let mut out = Vec::new();
        for name in column_names(&self.schema).into_iter().filter(|_| self.dialect.header) {
            let start = out.len();
            out.extend_from_slice(name.as_bytes());
            self.protect(&mut out, start);
            out.push(self.delimiter);
        }
        if let Some(last) = out.last_mut() {
            *last = b'\n';
        }
        out
    }

    async fn encode(&mut self, rows: &RecordBatch, out: &mut Encoding) -> Result<()> {
        let writers = rows.columns().iter().map(|array| TextWriter::new(array, &self.dialect.spelling));
        let writers = writers.collect::<Result<Vec<_>>>()?;
        let null = self.dialect.nulls.first().map_or("", String::as_str).as_bytes();
        let numbers_are_safe = b",;\t|".contains(&self.delimiter);
        for row in 0..rows.num_rows() {
            out.record(|out| {
                for (index, writer) in writers.iter().enumerate() {
                    if index > 0 {
                        out.push(self.delimiter);
                    }
                    if writer.is_null(row) {
                        out.extend_from_slice(null);
                        continue;
                    }
                    let start = out.len();
                    let column = || format!("the column `{}`", self.schema.field(index).name());
                    writer.write(row, out).map_err(|error| error.context(column()))?;
                    if writer.shape() == Shape::Text || !numbers_are_safe || out.len() == start {
                        self.protect(out, start);
                    }
                }
                Ok(())
            });
        }
        Ok(())
    }
}
