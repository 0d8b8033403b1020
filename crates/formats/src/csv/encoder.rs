//! Rows as RFC 4180. A cell has quotes only where it would otherwise be read back as something else.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};
use tailrace_core::format::{Encoder, Encoding};
use tailrace_core::schema::type_name;
use tailrace_core::{Error, PlanError, Result, async_trait};

use super::dialect::{Dialect, column_names};
use super::syntax::{DELIMITERS, Syntax};
use crate::values::{Shape, TextWriter};

pub struct CsvEncoder {
    dialect: Arc<Dialect>,
    schema: SchemaRef,
    syntax: Syntax,
    header: Vec<u8>,
}

impl CsvEncoder {
    pub fn new(dialect: Arc<Dialect>, schema: &SchemaRef) -> Result<Self, PlanError> {
        dialect.encoding.check_writable()?;
        dialect.spelling.check_columns(schema, false)?;
        if let Some(field) = schema.fields().iter().find(|field| field.data_type().is_nested()) {
            let message =
                format!("a CSV cell cannot hold `{}`, which is {}", field.name(), type_name(field.data_type()));
            return Err(PlanError::new(message).hint("select its parts in a `sql` processor, or write `json`"));
        }
        let syntax = dialect.syntax(dialect.delimiter.unwrap_or(b','));
        // `\N` is a null as it stands.
        let needs_quotes = |null: &String| null.bytes().any(|byte| Syntax { escape: None, ..syntax }.is_special(byte));
        if dialect.nulls.first().is_some_and(needs_quotes) {
            return Err(PlanError::new("a null cannot be written with a delimiter, quote or line end in it").at("null"));
        }
        let mut encoder = Self { dialect, schema: schema.clone(), syntax, header: Vec::new() };
        if encoder.dialect.header {
            encoder.header = encoder.names().map_err(|error| PlanError::new(error).at("quote"))?;
        }
        Ok(encoder)
    }

    fn names(&self) -> Result<Vec<u8>> {
        let mut out = Vec::new();
        for name in column_names(&self.schema) {
            let start = out.len();
            out.extend_from_slice(name.as_bytes());
            self.escape_formula(&mut out, start);
            self.protect(&mut out, start).map_err(|error| error.context(format_args!("the name `{name}`")))?;
            out.push(self.syntax.delimiter);
        }
        if let Some(last) = out.last_mut() {
            *last = b'\n';
        }
        Ok(out)
    }

    /// Puts a `'` before the text that runs from `start` to the end of `out`, if a spreadsheet would evaluate it.
    #[inline]
    fn escape_formula(&self, out: &mut Vec<u8>, start: usize) {
        if let text @ [b'=' | b'+' | b'-' | b'@' | b'\t' | b'\r', ..] = &out[start..]
            && self.dialect.escapes_formulas
            && !matches!(text, b"+" | b"-")
            && !self.dialect.spelling.notation.is_number(text)
        {
            out.insert(start, b'\'');
        }
    }

    /// Quotes or escapes the cell that runs from `start` to the end of `out`, if it needs that.
    #[inline]
    fn protect(&self, out: &mut Vec<u8>, start: usize) -> Result<()> {
        let (cell, syntax) = (&out[start..], self.syntax);
        let special = cell.iter().fold(false, |found, &byte| found | syntax.is_special(byte));
        if !special && !self.dialect.looks_null(cell) && cell.trim_ascii().len() == cell.len() {
            return Ok(());
        }
        let cell = out.split_off(start);
        let Some(quote) = syntax.quote else { return self.write_unquoted(&cell, out) };
        let escape = syntax.escape.unwrap_or(quote);
        let needs_escape = |byte: &u8| *byte == quote || *byte == escape;
        out.push(quote);
        for part in cell.split_inclusive(needs_escape) {
            out.extend_from_slice(part);
            if part.last().is_some_and(needs_escape) {
                out.insert(out.len() - 1, escape);
            }
        }
        out.push(quote);
        Ok(())
    }

    fn write_unquoted(&self, cell: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        for &byte in cell {
            match (self.syntax.is_special(byte), self.syntax.escape, byte) {
                (false, ..) => out.push(byte),
                (true, Some(escape), b'\n') => out.extend([escape, b'n']),
                (true, Some(escape), b'\r') => out.extend([escape, b'r']),
                (true, Some(escape), b'\t') => out.extend([escape, b't']),
                (true, Some(escape), _) => out.extend([escape, byte]),
                (true, None, _) => {
                    return Err(Error::invalid("a delimiter or a line end in it needs `quote` or `escape`"));
                }
            }
        }
        match !cell.is_empty() && self.dialect.looks_null(&out[start..]) {
            true => Err(Error::invalid("it is a `null` word, and with `quote: none` would be read as null")),
            false => Ok(()),
        }
    }
}

fn is_text(kind: &DataType) -> bool {
    match kind {
        DataType::Dictionary(_, values) => is_text(values),
        _ => kind.is_string(),
    }
}

#[async_trait]
impl Encoder for CsvEncoder {
    fn header(&self) -> Vec<u8> {
        self.header.clone()
    }

    async fn encode(&mut self, rows: &RecordBatch, out: &mut Encoding) -> Result<()> {
        let mut writers = Vec::with_capacity(rows.num_columns());
        for (array, field) in rows.columns().iter().zip(self.schema.fields()) {
            writers.push((
                TextWriter::new(array, self.dialect.spelling.of_column(field.name()))?,
                is_text(array.data_type()),
            ));
        }
        let null = self.dialect.nulls.first().map_or("", String::as_str).as_bytes();
        let numbers_are_safe = DELIMITERS.contains(&self.syntax.delimiter);
        for row in 0..rows.num_rows() {
            out.record(|out| {
                let row_start = out.len();
                for (index, (writer, is_text)) in writers.iter().enumerate() {
                    if index > 0 {
                        out.push(self.syntax.delimiter);
                    }
                    if writer.is_null(row) {
                        out.extend_from_slice(null);
                        continue;
                    }
                    let start = out.len();
                    let in_column =
                        |error: Error| error.context(format_args!("the column `{}`", self.schema.field(index).name()));
                    writer.write(row, out).map_err(in_column)?;
                    if *is_text {
                        self.escape_formula(out, start);
                    }
                    if writer.shape() == Shape::Text || !numbers_are_safe || out.len() == start {
                        self.protect(out, start).map_err(in_column)?;
                    }
                }
                // Most readers pass over a blank line, so the null of a single column needs quotes to be a row.
                if out.len() == row_start {
                    out.extend(self.syntax.quote.into_iter().flat_map(|quote| [quote; 2]));
                }
                Ok(())
            });
        }
        Ok(())
    }
}
