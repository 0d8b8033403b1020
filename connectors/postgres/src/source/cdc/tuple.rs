//! The parts of `pgoutput`'s messages. Each reader gives `None` for bytes that are not what it expects.

use std::borrow::Cow;
use std::ops::Range;

use bytes::{Buf, Bytes};

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Cell<'a> {
    Null,
    /// A value that is stored out of line and that an update left as it was. The log does not repeat it.
    Unchanged,
    Text(Cow<'a, [u8]>),
}

impl Cell<'_> {
    pub fn text(&self) -> Option<&[u8]> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }
}

/// The row before a change, or only its key, and the row after it. One value serves message after message.
#[derive(Default)]
pub(super) struct Rows<'a> {
    cells: Vec<Cell<'a>>,
    old: Option<Range<usize>>,
    new: Option<Range<usize>>,
    /// The table that the log names has `replica identity full`.
    pub is_full: bool,
}

impl<'a> Rows<'a> {
    pub fn old(&self) -> Option<&[Cell<'a>]> {
        self.old.clone().map(|cells| &self.cells[cells])
    }

    pub fn current(&self) -> Option<&[Cell<'a>]> {
        self.new.clone().map(|cells| &self.cells[cells])
    }

    /// Replaces them with those of a message.
    pub fn read(&mut self, mut body: &'a [u8]) -> Option<()> {
        self.cells.clear();
        (self.old, self.new, self.is_full) = (None, None, false);
        while let Ok(tag) = body.try_get_u8() {
            let start = self.cells.len();
            for _ in 0..body.try_get_u16().ok()? {
                self.cells.push(cell(&mut body)?);
            }
            self.is_full |= tag == b'O';
            *(if tag == b'N' { &mut self.new } else { &mut self.old }) = Some(start..self.cells.len());
        }
        for (new, old) in self.new.clone().unwrap_or_default().zip(self.old.clone().unwrap_or_default()) {
            if self.cells[new] == Cell::Unchanged && self.cells[old].text().is_some() {
                self.cells[new] = self.cells[old].clone();
            }
        }
        Some(())
    }
}

/// Whether the rows of a message have an [unchanged](Cell::Unchanged) value.
pub(super) fn has_unchanged(mut body: &[u8]) -> bool {
    while let Some((_tag_and_count, mut cells)) = body.split_at_checked(3) {
        loop {
            cells = match cells {
                [b'u', ..] => return true,
                [b'n', rest @ ..] => rest,
                [b't', a, b, c, d, rest @ ..] => {
                    rest.get(u32::from_be_bytes([*a, *b, *c, *d]) as usize..).unwrap_or_default()
                }
                _ => break,
            };
        }
        body = cells;
    }
    false
}

fn cell<'a>(body: &mut &'a [u8]) -> Option<Cell<'a>> {
    match body.try_get_u8().ok()? {
        b'n' => Some(Cell::Null),
        b'u' => Some(Cell::Unchanged),
        b't' => {
            let length = body.try_get_u32().ok()? as usize;
            body.split_off(..length).map(|text| Cell::Text(text.into()))
        }
        _ => None,
    }
}

/// The names of a relation's columns, from what follows its id.
pub(super) fn columns(mut body: Bytes) -> Option<Vec<String>> {
    let (_schema, _table, _identity) = (name(&mut body)?, name(&mut body)?, body.try_get_u8().ok()?);
    let column = |body: &mut Bytes| {
        let (_flags, name, _type) = (body.try_get_u8().ok()?, name(body)?, body.try_get_u64().ok()?);
        Some(name)
    };
    (0..body.try_get_u16().ok()?).map(|_| column(&mut body)).collect()
}

fn name(body: &mut Bytes) -> Option<String> {
    let name = body.split_to(memchr::memchr(0, body)?);
    body.advance(1);
    Some(String::from_utf8_lossy(&name).into_owned())
}
