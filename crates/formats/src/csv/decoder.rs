//! Rows into columns. A pruned column costs only the finding of its delimiter.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use tailrace_core::format::{Decoded, Decoder};
use tailrace_core::{Error, Frames, PlanError, Result, async_trait};

use super::cells::{Cell, Splitter, is_blank};
use super::layout::Layout;
use super::{Dialect, column_names};
use crate::flat_rows::{FlatRows, Wanted};

/// Where one layout has the schema's columns.
struct Binding {
    delimiter: u8,
    /// For each column, its cell. A column that the header lacks has one that no row reaches.
    cells: Vec<usize>,
    width: usize,
    /// What sets the width.
    limit: &'static str,
}

impl Binding {
    fn new(stored: &[u8], dialect: &Dialect, schema: &SchemaRef) -> Result<Self> {
        let (layout, columns) = (Layout::read(stored, dialect.delimiter)?, column_names(schema));
        let cells = layout.cells_of(&columns)?.into_iter().map(|cell| cell.unwrap_or(usize::MAX)).collect();
        let (width, limit) = layout.header.as_ref().map_or((columns.len(), "schema"), |names| (names.len(), "header"));
        Ok(Self { delimiter: layout.delimiter(), cells, width, limit })
    }

    #[cold]
    fn surplus(&self, width: usize) -> Error {
        Error::invalid(format_args!(
            "the row has {width} cells, but the {} has {}: a cell with `{}` in it needs quotes",
            self.limit,
            self.width,
            self.delimiter.escape_ascii()
        ))
    }
}

pub struct CsvDecoder {
    dialect: Arc<Dialect>,
    rows: FlatRows,
    /// The last layout met, and its binding.
    layout: Bytes,
    binding: Result<Binding>,
    cells: Vec<Cell>,
}

impl CsvDecoder {
    pub fn new(dialect: Arc<Dialect>, schema: &SchemaRef) -> Result<Self, PlanError> {
        let (rows, binding) = (FlatRows::new(schema, &dialect.spelling)?, Binding::new(&[], &dialect, schema));
        Ok(Self { dialect, rows, layout: Bytes::new(), binding, cells: Vec::new() })
    }
}

#[async_trait]
impl Decoder for CsvDecoder {
    async fn decode(&mut self, frames: &Frames) -> Result<Decoded> {
        if self.layout != frames.layout() {
            self.layout = frames.layout().clone();
            self.binding = Binding::new(&self.layout, &self.dialect, self.rows.schema());
        }
        let binding = match &self.binding {
            Ok(binding) => binding,
            // The scanner has checked a stream's layout, so this is a dead letter that no longer fits the schema.
            Err(error) => return self.rows.decode(frames, |_, _, _| Err(Error::invalid(error))),
        };
        let (dialect, cells) = (&*self.dialect, &mut self.cells);
        let mut splitter = Splitter::new(frames.bytes(), binding.delimiter);
        self.rows.decode(frames, |start, row, columns| {
            if is_blank(row.as_bytes(), binding.delimiter) {
                return Ok(false);
            }
            splitter.split(start..start + row.len(), cells)?;
            if cells.iter().skip(binding.width).any(|cell| !cell.is_empty(row)) {
                return Err(binding.surplus(cells.len()));
            }
            for Wanted { index, column, holds_empty } in columns {
                match cells.get(binding.cells[*index]).and_then(|cell| dialect.value(cell, row, *holds_empty)) {
                    Some(text) => column.push_str(&text)?,
                    None => column.push_null()?,
                }
            }
            Ok(true)
        })
    }
}
