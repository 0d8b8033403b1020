//! The rows of an event.

use std::sync::Arc;

use mysql_async::binlog::events::{Event, RowsEventData, TableMapEvent};

use super::value::{Input, Storage};
use crate::cell::{Cell, Row};
use crate::shape::Shape;

/// One row before and after it changed. An insert has only the second, and a delete only the first.
#[derive(Clone)]
pub(crate) struct Change<'a> {
    pub before: Option<Row<'a>>,
    pub after: Option<Row<'a>>,
}

/// Reads the rows of one table, while neither its shape nor its map in the log changes.
pub(crate) struct Decoder {
    shape: Arc<Shape>,
    map: Vec<u8>,
    columns: Vec<Storage>,
}

impl Decoder {
    /// Gives `None` if the log has other columns than `shape`.
    pub fn new(shape: &Arc<Shape>, map: &Event) -> Option<Self> {
        let parsed = map.read_event::<TableMapEvent<'_>>().ok()?;
        if parsed.columns_count() != shape.columns.len() as u64 {
            return None;
        }
        let columns = shape.columns.iter().enumerate().map(|(index, column)| {
            Storage::new(column.declared.kind, parsed.get_column_type(index).ok()??, parsed.get_column_metadata(index)?)
        });
        Some(Self { columns: columns.collect::<Option<_>>()?, shape: shape.clone(), map: map.data().to_vec() })
    }

    pub fn is_for(&self, shape: &Arc<Shape>, map: &Event) -> bool {
        Arc::ptr_eq(&self.shape, shape) && self.map == map.data()
    }

    /// The changes, or why the event does not tell them.
    pub fn changes<'a>(&self, event: &'a RowsEventData<'a>) -> Result<Vec<Change<'a>>, &'static str> {
        let images = [event.columns_before_image(), event.columns_after_image()];
        if matches!(event, RowsEventData::PartialUpdateRowsEvent(_)) {
            return Err("a session has set `binlog_row_value_options`, so the binlog lacks whole JSON values");
        } else if images.iter().flatten().any(|columns| !columns.all()) {
            return Err("a session has set `binlog_row_image`, so the binlog lacks whole rows");
        }
        let (mut input, mut changes) = (Input(event.rows_data()), Vec::new());
        while !input.0.is_empty() {
            let mut image = |is_there: bool| match is_there {
                true => self.row(&mut input).map(Some).ok_or("the binlog has a row that cannot be decoded"),
                false => Ok(None),
            };
            changes.push(Change { before: image(images[0].is_some())?, after: image(images[1].is_some())? });
        }
        Ok(changes)
    }

    fn row<'a>(&self, input: &mut Input<'a>) -> Option<Row<'a>> {
        let (nulls, mut row) = (input.take(self.columns.len().div_ceil(8))?, Vec::with_capacity(self.columns.len()));
        for (index, column) in self.columns.iter().enumerate() {
            row.push(if nulls[index / 8] >> (index % 8) & 1 == 1 { Cell::Null } else { column.read(input)? });
        }
        Some(row)
    }
}

impl Change<'_> {
    pub fn into_owned(self) -> Change<'static> {
        let owned = |row: Row<'_>| row.into_iter().map(Cell::into_owned).collect();
        Change { before: self.before.map(owned), after: self.after.map(owned) }
    }
}
