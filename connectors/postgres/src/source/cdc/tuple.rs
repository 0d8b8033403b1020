//! The parts of `pgoutput`'s messages. Each reader gives `None` for bytes that are not what it expects.

use bytes::{Buf, Bytes};

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Cell {
    Null,
    /// A value that is stored out of line and that an update left as it was. The log does not repeat it.
    Unchanged,
    Text(Bytes),
}

impl Cell {
    pub fn text(&self) -> Option<&[u8]> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }
}

/// The row before a change, or only its key, and the row after it.
#[derive(Default)]
pub(super) struct Rows {
    pub old: Option<Vec<Cell>>,
    pub new: Option<Vec<Cell>>,
    /// The table that the log names has `replica identity full`.
    pub is_full: bool,
}

pub(super) fn rows(mut body: Bytes) -> Option<Rows> {
    let mut rows = Rows::default();
    while let Ok(tag) = body.try_get_u8() {
        let count = body.try_get_u16().ok()?;
        let mut cells = Vec::with_capacity(count.into());
        for _ in 0..count {
            cells.push(cell(&mut body)?);
        }
        rows.is_full |= tag == b'O';
        *(if tag == b'N' { &mut rows.new } else { &mut rows.old }) = Some(cells);
    }
    for (new, old) in rows.new.iter_mut().flatten().zip(rows.old.iter().flatten()) {
        if *new == Cell::Unchanged && old.text().is_some() {
            *new = old.clone();
        }
    }
    Some(rows)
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

fn cell(body: &mut Bytes) -> Option<Cell> {
    match body.try_get_u8().ok()? {
        b'n' => Some(Cell::Null),
        b'u' => Some(Cell::Unchanged),
        b't' => {
            let length = body.try_get_u32().ok()? as usize;
            (length <= body.len()).then(|| Cell::Text(body.split_to(length)))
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
