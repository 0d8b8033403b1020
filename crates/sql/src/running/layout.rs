//! The form in which the stage gets, keeps and gives its rows.
//!
//! Its input has the key, the time, the further values of the order, each function's arguments, and then the columns. A
//! row is kept as *cells*: the sort key of those further values, the encoded columns, and each function's parts.

use std::sync::Arc;

use arrow::array::{BinaryArray, RecordBatch};
use arrow::compute::SortOptions;
use arrow::datatypes::{Fields, SchemaRef};
use tailrace_changes::items;
use tailrace_core::{Result, Time, row};

use super::function::Function;
use super::partition::Partition;
use crate::codec::Codec;
use crate::incremental::OverFunction;
use crate::sort_key;
use crate::time_domain::TimeDomain;
use crate::window::Window;

pub(super) const COLUMNS_CELL: usize = 1;

pub(super) struct Layout {
    pub(super) key_columns: usize,
    pub(super) clock: Clock,
    pub(super) order: Vec<SortOptions>,
    /// What makes the parts of the functions that have any.
    pub(super) writers: Vec<Arc<OverFunction>>,
    /// Those that wait come last.
    pub(super) functions: Vec<Function>,
    pub(super) waiting: usize,
    pub(super) cells: usize,
    /// The highest rank that anything reads, if its one function is a rank.
    pub(super) limit: Option<i64>,
    pub(super) retention: Retention,
    /// The input's columns that are passed on.
    pub(super) columns: Codec,
    /// Those, and then the values of the functions.
    pub(super) encoded: Fields,
    /// Its output, and for each needed column of that, its place among the encoded ones.
    pub(super) schema: SchemaRef,
    pub(super) sources: Vec<usize>,
}

/// What says that no earlier row can come.
#[derive(Clone, Copy)]
pub(super) struct Clock {
    pub(super) domain: TimeDomain,
    /// The time of a row is the start of such a window, which stays open until its end.
    pub(super) window: Window,
}

/// When a partition that has had no row for a while is forgotten. Lengths are in microseconds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Retention {
    Forever,
    /// When the watermark is further than this past its last row, which then cannot matter to another.
    Reach(i64),
    /// After this long by the clock.
    Idle(i64),
}

impl Clock {
    /// No row that is on time is before the watermark that it gives.
    pub(super) fn read(&self, time: &Time) -> Time {
        let mut own = self.domain.read(time);
        if let Some(grid) = self.window.grid().filter(|_| own.watermark != i64::MAX) {
            own.watermark = grid.first_window(own.watermark).start;
        }
        own
    }
}

impl Layout {
    /// Whether every further row of a partition ranks below the limit.
    #[inline]
    pub(super) fn is_past_limit(&self, partition: &Partition) -> bool {
        let is_dense = matches!(self.functions[..], [Function::DenseRank]);
        self.limit.is_some_and(|limit| limit <= if is_dense { partition.groups } else { partition.rows })
    }

    /// Calls `put` with the index and the cells of each row of a batch.
    pub(super) fn encode(&self, rows: &RecordBatch, mut put: impl FnMut(usize, &[u8])) -> Result<()> {
        let (count, mut columns) = (rows.num_rows(), &rows.columns()[self.key_columns + 1..]);
        let mut next = |width: usize| columns.split_off(..width).unwrap_or_default();
        let sort_keys = sort_key::encode(next(self.order.len()), &self.order, count)?;
        let writers = self.writers.iter().map(|function| function.writers(next(function.args.len()), count));
        let writers = Vec::from_iter(writers.collect::<Result<Vec<_>>>()?.into_iter().flatten());
        let kept = Vec::from_iter(columns.iter().filter(|column| !column.data_type().is_null()).cloned());
        let (values, mut cells, mut part) = (self.columns.encode(&kept, count)?, Vec::new(), Vec::new());
        for row in 0..count {
            cells.clear();
            items::put_bytes(&mut cells, &[sort_keys.value(row)]);
            items::put_bytes(&mut cells, &[values.row(row)]);
            for writer in &writers {
                part.clear();
                writer(row, &mut part);
                items::put_bytes(&mut cells, &[&part]);
            }
            put(row, &cells);
        }
        Ok(())
    }

    /// For each of these rows, bytes that sort as its columns do.
    pub(super) fn tie_breakers<'a>(&self, rows: impl ExactSizeIterator<Item = &'a [u8]>) -> Result<BinaryArray> {
        let (count, fields) = (rows.len(), self.columns.schema.fields());
        let columns = row::decode(fields, rows.map(|row| cells(row).nth(COLUMNS_CELL).unwrap_or_default()))?;
        Ok(sort_key::encode(&columns, &vec![sort_key::ASCENDING; fields.len()], count)?)
    }
}

#[inline]
pub(super) fn cells(mut row: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || (!row.is_empty()).then(|| items::take_bytes(&mut row)))
}

/// The sort key that tells a row from others with its time.
#[inline]
pub(super) fn sort_key_of(mut row: &[u8]) -> &[u8] {
    items::take_bytes(&mut row)
}
