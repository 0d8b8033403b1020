//! The rows of one table that have changed since a snapshot began, found by their key or by their parent.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::cascades::cascading;
use crate::binlog::{Change, Position};
use crate::cell::{Cell, Row};
use crate::shape::Shape;
use crate::sql_type::{Kind, SqlType};

/// The collations in which two visible ASCII characters are equal only if they are one letter in two cases.
const IGNORING_CASE: [&str; 6] =
    ["general_ci", "unicode_ci", "unicode_520_ci", "0900_ai_ci", "0900_as_ci", "swedish_ci"];
/// About what the two maps take for a row, besides its cells.
const ENTRY_BYTES: usize = 320;

#[derive(Default)]
pub(super) struct Recent {
    shape: Option<Arc<Shape>>,
    /// By its key, each row's last change and what it has been since.
    rows: HashMap<Row<'static>, (Position, Option<Row<'static>>)>,
    /// By the index of a foreign key and its [comparable] value, the keys of the rows that have had that value.
    by_parent: HashMap<(usize, Row<'static>), HashSet<Row<'static>>>,
    /// The last transaction whose changes are missing.
    gap: Option<Position>,
    size_bytes: usize,
}

impl Recent {
    pub fn new(gap: Option<Position>) -> Self {
        Self { gap, ..Self::default() }
    }

    pub fn size_bytes(&self) -> usize {
        self.size_bytes
    }

    /// Whether it has every change from this position on.
    pub fn is_whole_from(&self, from: Position) -> bool {
        self.gap < Some(from)
    }

    pub fn forget(&mut self, at: Position) {
        *self = Self::new(self.gap.max(Some(at)));
    }

    pub fn drop_before(&mut self, from: Position) {
        let Self { shape: Some(shape), rows, .. } = std::mem::replace(self, Self::new(self.gap)) else { return };
        for (key, (at, row)) in rows.into_iter().filter(|(_, (at, _))| *at >= from) {
            self.put(&shape, key, row, at);
        }
    }

    pub fn note(&mut self, shape: &Arc<Shape>, change: Change<'static>, at: Position) {
        if let Some(row) = change.before {
            self.put(shape, cells(&row, &shape.key), None, at);
        }
        if let Some(row) = change.after {
            self.put(shape, cells(&row, &shape.key), Some(row), at);
        }
    }

    /// Adds a row of the snapshot.
    pub fn note_unless_changed(&mut self, shape: &Arc<Shape>, row: Row<'static>, at: Position) {
        let key = cells(&row, &shape.key);
        if !self.rows.contains_key(&key) {
            self.put(shape, key, Some(row), at);
        }
    }

    fn put(&mut self, shape: &Arc<Shape>, key: Row<'static>, row: Option<Row<'static>>, at: Position) {
        if self.shape.replace(shape.clone()).is_some_and(|own| !Arc::ptr_eq(&own, shape)) {
            return self.forget(at);
        }
        for (index, foreign_key) in cascading(shape) {
            let Some(row) = &row else { break };
            let Some(parent) = comparable(shape, index, &cells(row, &foreign_key.columns)) else {
                return self.forget(at);
            };
            self.by_parent.entry((index, parent)).or_default().insert(key.clone());
        }
        let cells = row.iter().flatten().chain(&key).chain(&key);
        self.size_bytes += ENTRY_BYTES + cells.map(|cell| size_of::<Cell<'_>>() + cell.size_bytes()).sum::<usize>();
        self.rows.insert(key, (at, row));
    }

    /// The rows whose foreign key of this index has this value, or `None` if only the server could tell.
    pub fn referring(&self, shape: &Arc<Shape>, index: usize, value: &[Cell<'static>]) -> Option<Vec<Row<'static>>> {
        let parent =
            comparable(shape, index, value).filter(|_| self.shape.iter().all(|own| Arc::ptr_eq(own, shape)))?;
        let columns = &shape.foreign_keys[index].columns;
        let keys = self.by_parent.get(&(index, parent.clone())).into_iter().flatten();
        let rows = keys.filter_map(|key| self.rows.get(key)?.1.clone());
        Some(rows.filter(|row| comparable(shape, index, &cells(row, columns)).as_ref() == Some(&parent)).collect())
    }
}

fn cells(row: &[Cell<'static>], columns: &[usize]) -> Row<'static> {
    columns.iter().map(|column| row[*column].clone()).collect()
}

/// The value of a foreign key in a form that is equal exactly where the server finds two equal, if there is one.
fn comparable(shape: &Shape, index: usize, value: &[Cell<'static>]) -> Option<Row<'static>> {
    let columns = shape.foreign_keys[index].columns.iter().map(|column| &shape.columns[*column].declared);
    value.iter().zip(columns).map(|(cell, declared)| comparable_cell(cell, declared)).collect()
}

fn comparable_cell(cell: &Cell<'static>, declared: &SqlType) -> Option<Cell<'static>> {
    let (Cell::Bytes(text), Kind::Text(_)) = (cell, declared.kind) else { return Some(cell.clone()) };
    let rules = declared.collation.as_deref()?.split_once('_')?.1;
    let is_plain = text.iter().all(|byte| byte.is_ascii_graphic() || *byte == b' ');
    match rules {
        _ if text.ends_with(b" ") || text.contains(&0) => None,
        "bin" | "0900_bin" => Some(cell.clone()),
        "0900_as_cs" if is_plain => Some(cell.clone()),
        _ => (is_plain && IGNORING_CASE.contains(&rules)).then(|| Cell::Bytes(text.to_ascii_lowercase().into())),
    }
}
