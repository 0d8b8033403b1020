//! The head of a stream: its delimiter, and which of its first rows is the header.
//!
//! With a schema, the header is the row that names most of its columns. Without one, it is the first row that is as
//! wide as the table. Nothing is taken from the stream until this is settled, so a restart settles it the same way.

use std::cmp::Reverse;
use std::collections::HashSet;

use tailrace_core::schema::loose_name;
use tailrace_core::{Error, Result};

use super::cells::{Splitter, is_blank};
use super::layout::Layout;
use super::row_end::RowEnd;
use super::{Dialect, is_delimiter};
use crate::charset::not_utf8;

const DELIMITERS: [u8; 4] = *b",;\t|";
const HEAD_ROWS: usize = 50;
const HEAD_BYTES: usize = 1 << 20;

/// What was found at the beginning of a stream.
pub enum Head {
    /// More bytes are needed.
    Unsettled,
    /// The stream ended with no row in it.
    Empty,
    /// The rows begin after `length` bytes, of which `titles` rows stood above the header.
    Found { layout: Layout, length: usize, titles: usize },
}

/// A row that is not blank.
struct Row<'a> {
    raw: &'a [u8],
    /// Where its line end is in the stream.
    end: usize,
    /// The number of its cells.
    width: usize,
    /// Its cells, less the empty ones at the end. There are none if its quotes are broken.
    cells: Vec<String>,
}

impl<'a> Row<'a> {
    fn new(raw: &'a [u8], end: usize, delimiter: u8) -> Self {
        let (text, mut found) = (String::from_utf8_lossy(raw), Vec::new());
        if Splitter::new(text.as_bytes(), delimiter).split(0..text.len(), &mut found).is_err() {
            found.clear();
        }
        let mut cells: Vec<String> = found.iter().map(|cell| cell.text(&text, true).trim().to_owned()).collect();
        while cells.pop_if(|cell| cell.is_empty()).is_some() {}
        Self { raw, end, width: found.len(), cells }
    }

    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    fn numbers(&self) -> usize {
        self.cells.iter().filter(|cell| cell.trim_start_matches('-').starts_with(|c: char| c.is_ascii_digit())).count()
    }

    /// How many of `columns`, given as loose names, it holds.
    fn named(&self, columns: &HashSet<String>) -> usize {
        let names: HashSet<_> = self.cells.iter().map(|cell| loose_name(cell)).collect();
        names.intersection(columns).count()
    }
}

/// The first rows as one delimiter would have them.
struct Table<'a> {
    delimiter: u8,
    rows: Vec<Row<'a>>,
}

impl<'a> Table<'a> {
    fn new(bytes: &'a [u8], mut start: usize, delimiter: u8, ended: bool) -> Self {
        let mut rows = Vec::new();
        while rows.len() < HEAD_ROWS
            && start < bytes.len()
            && let Some(end) = RowEnd::default().find(&bytes[start..], delimiter, ended, HEAD_BYTES)
        {
            let raw = &bytes[start..start + end.length];
            if !is_blank(raw, delimiter) {
                rows.push(Row::new(raw, start + end.length, delimiter));
            }
            start += end.length + 1;
        }
        Self { delimiter, rows }
    }

    /// The rows from the first that has the delimiter in it. One such row after others is chance, not a table.
    fn body(&self) -> &[Row<'a>] {
        match self.rows.iter().position(|row| row.width > 1) {
            Some(first) if first == 0 || first + 1 < self.rows.len() => &self.rows[first..],
            _ => &self.rows,
        }
    }

    /// How well the delimiter fits: the number of rows that agree on a width of several cells, and that width.
    fn evenness(&self) -> (usize, usize) {
        Some(commonest(self.body(), |row| row.width)).filter(|(_, width)| *width > 1).unwrap_or_default()
    }

    /// The header by shape alone.
    fn likely_header(&self) -> usize {
        let (_, width) = commonest(self.body(), |row| row.cells.len());
        let spans_table =
            |row: &Row| row.cells.len() >= width && (2 * row.filled() > width || row.filled() + 1 == row.cells.len());
        let Some(first @ 1..) = self.rows.iter().position(spans_table) else { return 0 };
        let (row, above, below) = (&self.rows[first], &self.rows[..first], &self.rows[first + 1..]);
        if row.numbers() == 0 && below.iter().any(|row| row.numbers() > 0) {
            return first;
        }
        // It may be a row with surplus cells, which must fail rather than turn its header into a title.
        let is_data = row.numbers() == row.filled();
        let could_be_header = |row: &Row| row.numbers() == 0 && (is_data || 2 * row.filled() > width.max(2));
        above.iter().position(could_be_header).unwrap_or(first)
    }

    fn with_header(&self, index: usize) -> Result<Head> {
        let row = &self.rows[index];
        if str::from_utf8(row.raw).is_err() || row.raw.contains(&0) {
            return Err(Error::fatal(not_utf8("the header")));
        }
        if row.cells.is_empty() {
            return Err(Error::fatal(format_args!("the header `{}` has a broken quote or no names", excerpt(row.raw))));
        }
        Ok(Head::Found { layout: Layout::new(self.delimiter, Some(row.cells.clone())), length: row.end, titles: index })
    }
}

/// How many rows share the commonest `measure`, and that measure.
fn commonest(rows: &[Row], measure: impl Fn(&Row) -> usize) -> (usize, usize) {
    let count = |value| (rows.iter().filter(|row| measure(row) == value).count(), value);
    rows.iter().map(&measure).map(count).max().unwrap_or_default()
}

/// Reads the head of a stream that begins with `bytes`. `columns` are the schema's, if there is one.
pub fn read(bytes: &[u8], ended: bool, dialect: &Dialect, columns: Option<&[&str]>) -> Result<Head> {
    let (overflows, bytes) = (bytes.len() > HEAD_BYTES, &bytes[..bytes.len().min(HEAD_BYTES)]);
    let ended = ended && !overflows;
    let (announced, start) = announced_delimiter(bytes).map_or((None, 0), |(byte, length)| (Some(byte), length));
    let delimiters = dialect.delimiter.or(announced).map_or(DELIMITERS.to_vec(), |delimiter| vec![delimiter]);
    let tables: Vec<_> = delimiters.iter().map(|&delimiter| Table::new(bytes, start, delimiter, ended)).collect();
    if ended && tables.iter().any(|table| table.rows.is_empty()) {
        return Ok(Head::Empty);
    }
    let seen_enough = ended || overflows || tables.iter().all(|table| table.rows.len() == HEAD_ROWS);
    let evenest = tables.iter().min_by_key(|table| Reverse(table.evenness())).unwrap_or(&tables[0]);

    if !dialect.header {
        let width = columns.map(<[_]>::len);
        let fits = |table: &&Table| table.rows.first().is_some_and(|row| tables.len() == 1 || Some(row.width) == width);
        return Ok(match tables.iter().find(fits).or(seen_enough.then_some(evenest)) {
            Some(table) => Head::Found { layout: Layout::new(table.delimiter, None), length: start, titles: 0 },
            None => Head::Unsettled,
        });
    }
    if let Some(columns) = columns
        && let Some((table, index)) = naming_row(&tables, columns, seen_enough)
    {
        return table.with_header(index);
    }
    if !seen_enough {
        return Ok(Head::Unsettled);
    }
    if evenest.rows.is_empty() {
        return Err(Error::fatal("there is no header in its first MiB: check that it is CSV, or set `header: false`"));
    }
    let index = evenest.likely_header();
    let head = evenest.with_header(index)?;
    match columns {
        None => Ok(head),
        Some(columns) => Err(Error::fatal(format_args!(
            "the header `{}` names none of the columns `{}`: correct `schema` or `delimiter`, \
             or set `header: false` if there is no header",
            excerpt(evenest.rows[index].raw),
            excerpt(columns.join("`, `").as_bytes()),
        ))),
    }
}

/// The row that names most of `columns`. The first that leaves no doubt is taken at once, so that a live stream
/// does not wait for more.
fn naming_row<'t, 'a>(tables: &'t [Table<'a>], columns: &[&str], seen_enough: bool) -> Option<(&'t Table<'a>, usize)> {
    let columns: &HashSet<_> = &columns.iter().map(|column| loose_name(column)).collect();
    let rows = || {
        let rows = tables.iter().flat_map(|table| table.rows.iter().zip(0..).map(move |(row, at)| (table, at, row)));
        rows.map(|(table, index, row)| (table, index, row, row.named(columns)))
    };
    let sure = rows().filter(|(_, _, row, named)| 2 * named > columns.len() || *named >= row.filled().max(2));
    let best = sure.min_by_key(|(_, _, row, named)| (row.end, Reverse(*named))).or_else(|| {
        let possible = rows().filter(|(.., named)| seen_enough && *named > 0);
        possible.min_by_key(|(_, _, row, named)| (Reverse(*named), row.end))
    });
    best.map(|(table, index, ..)| (table, index))
}

/// The delimiter of a first line such as Excel's `sep=;`, and that line's length.
fn announced_delimiter(bytes: &[u8]) -> Option<(u8, usize)> {
    let line = &bytes[..memchr::memchr2(b'\n', b'\r', bytes)?];
    let bare = line.strip_prefix(b"\"").and_then(|line| line.strip_suffix(b"\"")).unwrap_or(line);
    let (key, [delimiter, padding @ ..]) = bare.split_at_checked(4)? else { return None };
    (key.eq_ignore_ascii_case(b"sep=") && is_delimiter(*delimiter) && is_blank(padding, *delimiter))
        .then_some((*delimiter, line.len()))
}

fn excerpt(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    let shown = text.chars().take(200).map(|c| if c.is_control() { ' ' } else { c });
    shown.chain(text.chars().nth(200).map(|_| '…')).collect()
}
