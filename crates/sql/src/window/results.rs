//! Emits the results of windows, but not of those that began before the operator's state did and may lack rows.

use arrow::array::ArrayRef;
use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::BatchCoalescer;
use arrow::compute::{filter_record_batch, not};
use arrow::datatypes::TimestampMicrosecondType;
use tailrace_core::{Error, Output, Parents, Result};

use super::Window;
use super::layout::WindowLayout;
use super::layout::{BATCH_ROWS, ROUND_ROWS, batch};

const INCOMPLETE: &str = "incomplete: the window began before its operator was reset or added, so rows may be missing \
                          from it. To compute it in full, start over with `--fresh`";

/// Emits the results of whole windows, and fails the others.
pub(super) fn emit_whole(layout: &WindowLayout, mut results: RecordBatch, out: &mut Output) -> Result<()> {
    let missed = layout.clock.read(out.time()).missed;
    let first_whole = match layout.window {
        _ if missed == i64::MIN => None,
        Window::Hop(_) | Window::Cumulate { .. } | Window::Calendar(_) => Some(missed.saturating_add(1)),
        Window::Session { gap } => Some(missed.saturating_add(gap)),
        Window::Count { .. } => None,
    };
    if let Some(first_whole) = first_whole {
        let starts = results.column(layout.key_columns()).as_primitive::<TimestampMicrosecondType>();
        let is_whole = BooleanArray::from_unary(starts, |start| start >= first_whole);
        if is_whole.false_count() > 0 {
            out.fail_results(filter_record_batch(&results, &not(&is_whole)?)?, Error::invalid(INCOMPLETE));
            results = filter_record_batch(&results, &is_whole)?;
        }
    }
    out.emit(results, Parents::None);
    Ok(())
}

/// The results of the groups that close in one call. Many small windows share a batch.
pub(super) struct Results<'a> {
    layout: &'a WindowLayout,
    batches: Option<BatchCoalescer>,
    rows: usize,
}

impl<'a> Results<'a> {
    pub(super) fn new(layout: &'a WindowLayout) -> Self {
        Self { layout, batches: None, rows: 0 }
    }

    /// Whether it has enough for one round.
    pub(super) fn is_full(&self) -> bool {
        self.rows >= ROUND_ROWS
    }

    pub(super) fn add(&mut self, keys: &[ArrayRef], edges: Vec<Vec<i64>>, values: &[ArrayRef]) -> Result<()> {
        let schema = &self.layout.results;
        self.rows += edges[0].len();
        let batches = self.batches.get_or_insert_with(|| BatchCoalescer::new(schema.clone(), BATCH_ROWS));
        Ok(batches.push_batch(batch(schema, keys, edges, values)?)?)
    }

    pub(super) fn emit(self, out: &mut Output) -> Result<()> {
        let Some(mut batches) = self.batches else { return Ok(()) };
        batches.finish_buffered_batch()?;
        std::iter::from_fn(|| batches.next_completed_batch()).try_for_each(|rows| emit_whole(self.layout, rows, out))
    }
}
