//! The rows that one call gives.

use std::ops::Range;

use tailrace_core::{Error, Output, Parents, Result, row};

use super::layout::Layout;
use crate::step::assemble;

const BATCH_ROWS: usize = 8192;
/// After about so much, a stage lets the sinks take it before it goes on.
const ROUND_ROWS: usize = 4 * BATCH_ROWS;
const ROUND_BYTES: usize = 8 << 20;

#[derive(Default)]
pub(super) struct Results {
    /// See [`Time::missed`](tailrace_core::Time::missed).
    pub(super) missed: i64,
    bytes: Vec<u8>,
    rows: Vec<Range<usize>>,
    /// The rows that have failed, under their reasons.
    failed: Vec<(String, Vec<Range<usize>>)>,
    count: usize,
}

impl Results {
    pub(super) fn new(missed: i64) -> Self {
        Self { missed, ..Self::default() }
    }

    /// Adds an encoded row. Of one that has failed, only the input's columns are read.
    #[inline]
    pub(super) fn push(&mut self, row: &[u8], failure: Option<&str>) {
        let place = self.bytes.len()..self.bytes.len() + row.len();
        self.bytes.extend_from_slice(row);
        self.count += 1;
        match (failure, self.failed.last_mut()) {
            (None, _) => self.rows.push(place),
            (Some(why), Some((last, rows))) if why == last => rows.push(place),
            (Some(why), _) => self.failed.push((why.to_owned(), vec![place])),
        }
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.count >= ROUND_ROWS || self.bytes.len() >= ROUND_BYTES
    }

    pub(super) fn emit(self, layout: &Layout, out: &mut Output) -> Result<()> {
        let bytes = |place: &Range<usize>| &self.bytes[place.clone()];
        for rows in self.rows.chunks(BATCH_ROWS) {
            let columns = row::decode(&layout.encoded, rows.iter().map(bytes))?;
            let batch = assemble(&layout.schema, rows.len(), |index| Ok(columns[layout.sources[index]].clone()))?;
            out.emit(batch, Parents::None);
        }
        for (why, rows) in &self.failed {
            out.fail_results(layout.columns.decode(rows.iter().map(bytes))?, Error::invalid(why));
        }
        Ok(())
    }
}
