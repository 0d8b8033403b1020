//! Finds the header, and then the rows. A row ends at LF, CRLF or CR, outside quotes.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use serde_json::{Value, json};
use tailrace_core::Result;
use tailrace_core::framing::{Scan, Scanner, Scanning};

use super::cells::is_blank;
use super::finder::Finder;
use super::head::{self, Head};
use super::layout::Layout;
use super::row_end::RowEnd;
use super::{Dialect, INFERRED, column_names};

pub struct CsvScanner {
    dialect: Arc<Dialect>,
    schema: Option<SchemaRef>,
    split: String,
    /// Empty until the head is read.
    layout: Bytes,
    delimiter: u8,
    row_end: RowEnd,
    /// The last byte taken was a CR, so an LF that follows ends no further line.
    after_cr: bool,
}

impl CsvScanner {
    pub fn new(dialect: Arc<Dialect>, scanning: &Scanning<'_>) -> Result<Self> {
        let layout = Layout::read(scanning.layout, None)?;
        let scanner = Self {
            dialect,
            schema: scanning.schema.cloned(),
            split: scanning.split.to_owned(),
            layout: scanning.layout.clone(),
            delimiter: layout.delimiter(),
            row_end: RowEnd::default(),
            after_cr: scanning.state["after_cr"] == true,
        };
        scanner.check_header(&layout)?;
        Ok(scanner)
    }

    fn check_header(&self, layout: &Layout) -> Result<()> {
        let Some(schema) = &self.schema else { return Ok(()) };
        let columns = column_names(schema);
        let cells = layout.cells_of(&columns)?;
        let lacking: Vec<_> = columns.iter().zip(&cells).filter(|(_, cell)| cell.is_none()).map(|(c, _)| *c).collect();
        if !lacking.is_empty() {
            self.dialect.warn_once(&self.split, format!("the header lacks `{}`, read as null", lacking.join("`, `")));
        }
        if schema.metadata().contains_key(INFERRED) {
            let names = layout.header.iter().flatten().enumerate();
            for (_, name) in names.filter(|(cell, _)| !cells.contains(&Some(*cell))) {
                let warning = format!("the column `{name}` is ignored, since no sampled file had it: add a `schema`");
                self.dialect.warn_once(&self.split, warning);
            }
        }
        Ok(())
    }

    fn read_head(&mut self, scan: &mut Scan<'_>) -> Result<()> {
        let columns = self.schema.as_ref().map(column_names);
        let length = match head::read(scan.rest(), scan.has_ended(), &self.dialect, columns.as_deref())? {
            Head::Unsettled => return Ok(()),
            Head::Empty => scan.rest().len(),
            Head::Found { layout, length, titles } => {
                self.check_header(&layout)?;
                if titles > 0 && self.schema.is_some() {
                    tracing::info!("{}: passed over {titles} row(s) above the header", self.split);
                }
                (self.layout, self.delimiter) = (layout.store()?, layout.delimiter());
                length
            }
        };
        let head = &scan.rest()[..length];
        let ends_line = |at: &usize| !head[*at..].starts_with(b"\r\n");
        scan.advance(memchr::memchr2_iter(b'\n', b'\r', head).filter(ends_line).count() as u64);
        scan.skip(length);
        Ok(())
    }

    /// Takes whole lines until one has a quote in it.
    fn take_plain_rows(&mut self, scan: &mut Scan<'_>) {
        let (bytes, mut start) = (scan.rest(), 0);
        for end in Finder::new(bytes, 0, *b"\"\n\r") {
            if bytes[end] == b'"' || scan.is_full() {
                return;
            }
            self.take(scan, &bytes[start..end], Some(bytes[end]));
            start = end + 1;
        }
    }

    /// Takes a row, and the one byte that ends its line. The LF of a CRLF comes by itself, as an empty row.
    #[inline]
    fn take(&mut self, scan: &mut Scan<'_>, row: &[u8], line_end: Option<u8>) {
        let completes_crlf = row.is_empty() && self.after_cr && line_end == Some(b'\n') && !scan.is_spilling();
        if !is_blank(row, self.delimiter) || row.len() > scan.max_record_bytes() || scan.is_spilling() {
            scan.record(row.len());
        } else {
            scan.skip(row.len());
        }
        scan.skip(usize::from(line_end.is_some()));
        scan.advance(u64::from(line_end.is_some() && !completes_crlf));
        self.after_cr = line_end == Some(b'\r');
    }
}

impl Scanner for CsvScanner {
    fn scan(&mut self, scan: &mut Scan<'_>) -> Result<()> {
        if self.layout.is_empty() {
            self.read_head(scan)?;
        }
        while !self.layout.is_empty() {
            if self.row_end.is_fresh() && !scan.is_spilling() {
                self.take_plain_rows(scan);
            }
            let rest = scan.rest();
            if scan.is_full() || (rest.is_empty() && !scan.is_spilling()) {
                break;
            }
            let Some(end) = self.row_end.find(rest, self.delimiter, scan.has_ended(), scan.max_record_bytes()) else {
                if self.row_end.certain_bytes() > scan.max_record_bytes() || scan.is_spilling() {
                    scan.spill(self.row_end.certain_bytes());
                    self.row_end.let_go(rest, self.delimiter);
                }
                break;
            };
            self.take(scan, &rest[..end.length], rest.get(end.length).copied());
            scan.advance(end.inner_lines);
        }
        Ok(())
    }

    fn layout(&self) -> Bytes {
        self.layout.clone()
    }

    fn state(&self) -> Value {
        if self.after_cr { json!({"after_cr": true}) } else { Value::Null }
    }
}
