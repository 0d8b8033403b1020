//! A row's cells.
//!
//! A quote opens a quoted cell only as the cell's first character, padding aside. Anywhere else it is plain text.

use std::borrow::Cow;
use std::ops::Range;

use tailrace_core::{Error, Result};

use super::finder::Finder;

/// Whether `byte` may surround a cell without being part of it.
#[inline]
pub fn is_padding(byte: u8, delimiter: u8) -> bool {
    (byte == b' ' || byte == b'\t') && byte != delimiter
}

/// Whether a row holds nothing but delimiters and padding, as a spreadsheet saves an empty one.
#[inline]
pub fn is_blank(row: &[u8], delimiter: u8) -> bool {
    row.iter().all(|&byte| byte == delimiter || is_padding(byte, delimiter))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Quoting {
    Bare,
    Quoted,
    /// Quoted, with doubled quotes inside.
    Escaped,
}

/// Where a cell's content is in its row.
#[derive(Clone)]
pub struct Cell {
    span: Range<usize>,
    quoting: Quoting,
}

impl Cell {
    #[inline]
    pub fn is_quoted(&self) -> bool {
        self.quoting != Quoting::Bare
    }

    pub fn is_empty(&self, row: &str) -> bool {
        self.text(row, true).is_empty()
    }

    /// The content. `trim` takes the padding off a cell that has no quotes.
    #[inline]
    pub fn text<'a>(&self, row: &'a str, trim: bool) -> Cow<'a, str> {
        let text = &row[self.span.clone()];
        match self.quoting {
            Quoting::Bare if trim => text.trim_ascii().into(),
            Quoting::Bare | Quoting::Quoted => text.into(),
            Quoting::Escaped => text.replace("\"\"", "\"").into(),
        }
    }
}

/// Splits the rows of one buffer, in ascending order.
pub struct Splitter<'a> {
    bytes: &'a [u8],
    delimiter: u8,
    finder: Finder<'a, 2>,
}

impl<'a> Splitter<'a> {
    pub fn new(bytes: &'a [u8], delimiter: u8) -> Self {
        Self { bytes, delimiter, finder: Finder::new(bytes, 0, [delimiter, b'"']) }
    }

    /// Fills `cells` with those of the row at `row`.
    #[inline]
    pub fn split(&mut self, row: Range<usize>, cells: &mut Vec<Cell>) -> Result<()> {
        cells.clear();
        self.finder.skip_to(row.start);
        let mut start = row.start;
        while let Some(at) = self.finder.next_before(row.end) {
            if self.bytes[at] != b'"' {
                cells.push(Cell { span: start - row.start..at - row.start, quoting: Quoting::Bare });
                start = at + 1;
            } else if self.bytes[start..at].iter().rev().all(|&byte| is_padding(byte, self.delimiter)) {
                let (close, quoting, end) = self.quoted(row.end, cells.len())?;
                cells.push(Cell { span: at + 1 - row.start..close - row.start, quoting });
                if end == row.end {
                    return Ok(());
                }
                start = end + 1;
            }
        }
        cells.push(Cell { span: start - row.start..row.len(), quoting: Quoting::Bare });
        Ok(())
    }

    /// After an opening quote: where it closes, what is inside, and where the cell ends.
    fn quoted(&mut self, row_end: usize, index: usize) -> Result<(usize, Quoting, usize)> {
        let mut quoting = Quoting::Quoted;
        while let Some(at) = self.finder.next_before(row_end) {
            if self.bytes[at] != b'"' {
                continue;
            }
            let next = self.finder.next_before(row_end);
            let end = next.unwrap_or(row_end);
            let at_quote = next.is_some_and(|next| self.bytes[next] == b'"');
            if at_quote && end == at + 1 {
                quoting = Quoting::Escaped;
            } else if !at_quote && self.bytes[at + 1..end].iter().all(|&byte| is_padding(byte, self.delimiter)) {
                return Ok((at, quoting, end));
            } else {
                return Err(Error::invalid(format_args!(
                    "cell {} goes on after its closing quote: a quote within a quoted cell is written twice",
                    index + 1
                )));
            }
        }
        Err(Error::invalid(format_args!("cell {} opens a quote that is never closed", index + 1)))
    }
}
