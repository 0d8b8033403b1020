//! Rows of scalar columns, built one frame at a time, so that a frame that fails leaves nothing behind.

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::datatypes::{DataType, SchemaRef};
use tailrace_core::format::Decoded;
use tailrace_core::{Frames, PlanError, Result};

use crate::charset::Texts;
use crate::values::{Column, Spelling};

/// A column that is not pruned.
pub(crate) struct Wanted {
    /// Its index in the schema.
    pub index: usize,
    pub column: Column,
    /// Whether empty text is one of its values, rather than the lack of one.
    pub holds_empty: bool,
}

pub(crate) struct FlatRows {
    schema: SchemaRef,
    wanted: Vec<Wanted>,
}

impl FlatRows {
    pub fn new(schema: &SchemaRef, spelling: &Spelling) -> Result<Self, PlanError> {
        spelling.check_columns(schema, true)?;
        let (mut wanted, spelling) = (Vec::new(), &spelling.reading(schema));
        for (index, field) in schema.fields().iter().enumerate().filter(|(_, field)| !field.data_type().is_null()) {
            let holds_empty = matches!(field.data_type(), DataType::Utf8 | DataType::Binary);
            wanted.push(Wanted { index, column: Column::new(field, spelling)?, holds_empty });
        }
        Ok(Self { schema: schema.clone(), wanted })
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// See [`Column::expect_decimal_commas`].
    pub fn expect_decimal_commas(&mut self, expected: bool) {
        self.wanted.iter_mut().for_each(|wanted| wanted.column.expect_decimal_commas(expected));
    }

    /// Calls `push` with each frame's place in the buffer and its text. That adds a value to each column, or returns
    /// `false` for a frame that is no record.
    #[inline]
    pub fn decode(
        &mut self,
        frames: &Frames,
        mut push: impl FnMut(usize, &str, &mut [Wanted]) -> Result<bool>,
    ) -> Result<Decoded> {
        let texts = Texts::new(frames);
        let (mut passed, mut failed) = (Vec::with_capacity(frames.len()), Vec::new());
        for (index, span) in frames.spans().iter().enumerate() {
            match texts.get(span).and_then(|text| push(span.start as usize, text, &mut self.wanted)) {
                Ok(true) => passed.push(index as u32),
                Ok(false) => {}
                Err(error) => {
                    self.wanted.iter_mut().for_each(|wanted| wanted.column.truncate(passed.len()));
                    failed.push((index, error));
                }
            }
        }
        let mut arrays: Vec<ArrayRef> = vec![new_null_array(&DataType::Null, passed.len()); self.schema.fields().len()];
        for wanted in &mut self.wanted {
            arrays[wanted.index] = wanted.column.finish();
        }
        let options = RecordBatchOptions::new().with_row_count(Some(passed.len()));
        Ok(Decoded::new(RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)?, passed, failed))
    }
}
