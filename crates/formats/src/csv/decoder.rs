//! Rows into columns. A pruned column costs only the finding of its delimiter.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use tailrace_core::format::{Decoded, Decoder};
use tailrace_core::schema::INFERRED;
use tailrace_core::{Error, Frames, PlanError, Result, async_trait};

use super::cells::{Cell, Splitter};
use super::dialect::{Dialect, column_names};
use super::head::listed;
use super::infer;
use super::layout::CsvLayout;
use super::syntax::Syntax;
use super::widths::Widths;
use crate::flat_rows::{FlatRows, Wanted};
use crate::values::{Follow, Follower, Token, takes_new_columns};

const SPACES_ARE_KEPT: &str = "a text cell has spaces around it, which are kept: set `trim` to `true` or `false`";

/// Where one layout has the schema's columns.
struct Binding {
    syntax: Syntax,
    /// For each column, its cell. A column that the header lacks has one that no row reaches.
    cells: Vec<usize>,
    /// The names in the header that inferred columns lack.
    new_names: Vec<String>,
    widths: Widths,
    trims_text: bool,
}

impl Binding {
    fn new(stored: &[u8], dialect: &Dialect, rows: &mut FlatRows) -> Result<Self> {
        let layout = CsvLayout::read(stored, dialect.delimiter)?;
        let cells = layout.cells_of(&column_names(rows.schema()))?;
        let widths = Widths::new(&layout, dialect, cells.iter().flatten().max().map_or(0, |last| last + 1));
        // Semicolons separate cells where commas are taken.
        rows.expect_decimal_commas(layout.delimiter() == b';' && !layout.is_first_version());
        let is_inferred = rows.schema().metadata().contains_key(INFERRED);
        Ok(Self {
            new_names: if is_inferred { layout.spare_names(&cells) } else { Vec::new() },
            syntax: dialect.syntax(layout.delimiter()),
            cells: cells.into_iter().map(|cell| cell.unwrap_or(usize::MAX)).collect(),
            widths: if is_inferred { widths.inferred() } else { widths },
            trims_text: dialect.trim.unwrap_or(layout.padded),
        })
    }
}

pub struct CsvDecoder {
    dialect: Arc<Dialect>,
    rows: FlatRows,
    /// The last layout met, and its binding.
    layout: Bytes,
    binding: Result<Binding>,
    cells: Vec<Cell>,
    /// Whether spaces around text are still to be warned of. They may be a slip, and would split a group or miss a
    /// join.
    warns_of_spaces: bool,
    follower: Option<Follower>,
}

impl CsvDecoder {
    pub fn new(dialect: Arc<Dialect>, schema: &SchemaRef) -> Result<Self, PlanError> {
        let mut rows = FlatRows::new(schema, &dialect.spelling)?;
        let binding = Binding::new(&[], &dialect, &mut rows);
        Ok(Self {
            warns_of_spaces: dialect.trim.is_none(),
            dialect,
            rows,
            layout: Bytes::new(),
            binding,
            cells: Vec::new(),
            follower: None,
        })
    }

    /// Those of the last layout's header.
    fn new_names(&self) -> &[String] {
        self.binding.as_ref().map_or(&[], |binding| &binding.new_names)
    }

    fn takes_new_columns(&self) -> bool {
        self.follower.is_some() && takes_new_columns(self.rows.schema().fields())
    }
}

#[async_trait]
impl Decoder for CsvDecoder {
    fn follow_columns(&mut self) {
        self.follower = Follower::new(self.rows.schema(), &self.dialect.spelling);
    }

    async fn decode(&mut self, frames: &Frames) -> Result<Decoded> {
        let is_new_layout = self.layout != frames.layout();
        let decoded = self.rows(frames)?;
        let has_new_names = !self.new_names().is_empty();
        if is_new_layout && has_new_names && !self.takes_new_columns() {
            let names = listed(&Vec::from_iter(self.new_names().iter().map(String::as_str)));
            self.dialect.warn_once("csv", format!("no sampled file had {names}, which is ignored: add a `schema`"));
        }
        match &self.follower {
            Some(follower) => follower.review(self, frames, decoded, has_new_names && self.takes_new_columns()),
            None => Ok(decoded),
        }
    }
}

impl Follow for CsvDecoder {
    const NUMBERS: Token = Token::Text;

    fn trial(&self, columns: &SchemaRef) -> Result<Self, PlanError> {
        Ok(Self { warns_of_spaces: false, ..Self::new(self.dialect.clone(), columns)? })
    }

    fn with_new_columns(&self, columns: &SchemaRef, good: &Frames) -> Result<SchemaRef> {
        if good.is_empty() || self.new_names().is_empty() || !self.takes_new_columns() {
            return Ok(columns.clone());
        }
        infer::add(columns, self.new_names(), &self.dialect, good)
    }

    fn rows(&mut self, frames: &Frames) -> Result<Decoded> {
        if self.layout != frames.layout() {
            self.layout = frames.layout().clone();
            self.binding = Binding::new(&self.layout, &self.dialect, &mut self.rows);
        }
        let binding = match &self.binding {
            Ok(binding) => binding,
            // The scanner has checked a stream's layout, so this is a dead letter that no longer fits the schema.
            Err(error) => return self.rows.decode(frames, |_, _, _| Err(Error::invalid(error))),
        };
        let (dialect, cells, syntax) = (&*self.dialect, &mut self.cells, binding.syntax);
        let mut splitter = Splitter::new(frames.bytes(), syntax);
        self.rows.decode(frames, |start, row, columns| {
            if syntax.is_blank(row.as_bytes()) {
                return Ok(false);
            }
            splitter.split(start..start + row.len(), cells)?;
            binding.widths.check(cells, row)?;
            for Wanted { index, column, holds_empty } in columns {
                let trim = binding.trims_text || !*holds_empty;
                let value = |cell: &Cell| {
                    let raw = cell.raw(row, trim);
                    if self.warns_of_spaces && !trim && !cell.is_quoted() && raw.trim_ascii().len() < raw.len() {
                        self.warns_of_spaces = false;
                        dialect.warn_once("csv", SPACES_ARE_KEPT.to_owned());
                    }
                    dialect.value(cell, raw, syntax, *holds_empty)
                };
                match cells.get(binding.cells[*index]).and_then(value) {
                    Some(text) => column.push_str(&text)?,
                    None => column.push_null()?,
                }
            }
            Ok(true)
        })
    }
}
