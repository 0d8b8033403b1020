//! Frames to rows.

use arrow::array::RecordBatch;
use async_trait::async_trait;

use crate::{Error, Frames, Result};

/// What a decoder made of some frames. A frame that neither gave a row nor failed was no record: a blank line.
#[derive(Debug)]
#[non_exhaustive]
pub struct Decoded {
    /// The good records, in order, with exactly the decoder's schema.
    pub rows: RecordBatch,
    /// For each row, the index of its frame.
    pub frames: Vec<u32>,
    /// The bad frames, in order, each with a reason that names the column or the limit.
    pub failed: Vec<(usize, Error)>,
}

impl Decoded {
    /// See the fields.
    pub fn new(rows: RecordBatch, frames: Vec<u32>, failed: Vec<(usize, Error)>) -> Self {
        Self { rows, frames, failed }
    }
}

/// One worker's decoder. It gets the chunks of any split in any order, so all that it knows of a stream is the
/// frames' [`layout`](Frames::layout).
#[async_trait]
pub trait Decoder: Send {
    /// Decodes each frame by itself: a bad one never touches its neighbours. `Err` is for what is no frame's fault.
    async fn decode(&mut self, frames: &Frames) -> Result<Decoded>;
}
