//! Which rows are null, kept so that a row with a value costs nothing.

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::NullBuffer;

/// The indexes of the null rows, ascending.
#[derive(Debug, Default)]
pub(crate) struct Nulls(Vec<u32>);

impl Nulls {
    #[inline]
    pub fn push(&mut self, row: usize) {
        self.0.push(row as u32);
    }

    pub fn truncate(&mut self, rows: usize) {
        while self.0.pop_if(|row| *row as usize >= rows).is_some() {}
    }

    pub fn finish(&mut self, rows: usize) -> Option<NullBuffer> {
        if self.0.is_empty() {
            return None;
        }
        let mut valid = BooleanBufferBuilder::new(rows);
        valid.append_n(rows, true);
        self.0.drain(..).for_each(|row| valid.set_bit(row as usize, false));
        Some(valid.finish().into())
    }
}
