//! Frames to rows.

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;

use crate::{Error, Frames, Result};

/// What a decoder made of some frames. A frame that neither gave a row nor failed was no record: a blank line.
#[derive(Debug)]
#[non_exhaustive]
pub struct Decoded {
    /// The good records, in order, with exactly the decoder's schema.
    pub rows: RecordBatch,
    /// For each row, the index of its frame. A frame may give several rows.
    pub frames: Vec<u32>,
    /// The bad frames, in order, each with a reason that names the column or the limit.
    pub failed: Vec<(usize, Error)>,
    /// The format's own [metadata](super::Format::metadata) by field, with a value for each row.
    pub metadata: Vec<(&'static str, ArrayRef)>,
    /// From a decoder that [follows](Decoder::follow_columns) its input, the columns that these frames need, if they need
    /// others. They are the decoder's own in their order, some perhaps wider, and then any new ones. The frames are then
    /// read again in a new plan, and all else here is dropped.
    pub columns: Option<SchemaRef>,
}

impl Decoded {
    /// See the fields.
    pub fn new(rows: RecordBatch, frames: Vec<u32>, failed: Vec<(usize, Error)>) -> Self {
        Self { rows, frames, failed, metadata: Vec::new(), columns: None }
    }

    /// Decodes one frame at a time. `parse` reads a frame or fails it, and `columns` makes an array for each column of
    /// `schema` from those that passed. The arrays of [pruned](crate::schema::pruned) columns are dropped.
    pub fn by_frame<'a, T>(
        schema: &SchemaRef,
        frames: &'a Frames,
        mut parse: impl FnMut(&'a [u8]) -> Result<T>,
        columns: impl FnOnce(Vec<T>) -> Vec<ArrayRef>,
    ) -> Result<Self> {
        let (mut records, mut passed, mut failed) = (Vec::new(), Vec::new(), Vec::new());
        for (index, frame) in frames.iter().enumerate() {
            match parse(frame) {
                Ok(record) => {
                    records.push(record);
                    passed.push(index as u32);
                }
                Err(error) if error.is_about_a_record() => failed.push((index, error)),
                Err(error) => return Err(error),
            }
        }
        let mut columns = columns(records);
        for (column, field) in columns.iter_mut().zip(schema.fields()).filter(|(_, field)| field.data_type().is_null())
        {
            *column = new_null_array(field.data_type(), passed.len());
        }
        Ok(Self::new(RecordBatch::try_new(schema.clone(), columns)?, passed, failed))
    }
}

/// One worker's decoder. It gets the chunks of any split in any order, so all that it knows of a stream is the
/// frames' [`layout`](Frames::layout).
#[async_trait]
pub trait Decoder: Send {
    /// Asks it, before any frame, to [tell](Decoded::columns) of fields and values that its columns cannot hold. A column
    /// that [is fixed](crate::database::ColumnInfo::is_fixed) never widens. If any column is
    /// [pruned](crate::schema::pruned), nothing would read a new one, so none is told of.
    fn follow_columns(&mut self) {}

    /// Decodes each frame by itself: a bad one never touches its neighbours. `Err` is for what is no frame's fault.
    async fn decode(&mut self, frames: &Frames) -> Result<Decoded>;
}
