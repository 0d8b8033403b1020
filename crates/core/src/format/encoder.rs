//! Rows to bytes.

use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use bytes::Bytes;

use crate::framing::Framing;
use crate::{Error, Result};

/// One worker's encoder.
#[async_trait]
pub trait Encoder: Send {
    /// What a file or a stream of these records begins with, line end included.
    fn header(&self) -> Vec<u8> {
        Vec::new()
    }

    /// Whether most of its records hold a line end, so that they cannot be written as lines.
    fn is_binary(&self) -> bool {
        false
    }

    /// Calls [`Encoding::record`] once for each row, in order. `Err` is for what is no row's fault.
    async fn encode(&mut self, rows: &RecordBatch, out: &mut Encoding) -> Result<()>;
}

/// Collects one batch's records, framed as the sink wants them.
#[derive(Debug)]
pub struct Encoding {
    pub(super) framing: Option<Framing>,
    pub(super) bytes: Vec<u8>,
    pub(super) ends: Vec<usize>,
    pub(super) failed: Vec<(usize, Error)>,
}

impl Encoding {
    /// An empty one. With no framing, records follow each other bare.
    pub fn new(framing: Option<Framing>, capacity_bytes: usize) -> Self {
        Self { framing, bytes: Vec::with_capacity(capacity_bytes), ends: Vec::new(), failed: Vec::new() }
    }

    /// How records are framed, for an encoder whose records could hold a bare line end.
    pub fn framing(&self) -> Option<Framing> {
        self.framing
    }

    /// Leaves out the line end after each record, for a format that [finds its records](super::Format::scanner) by
    /// another rule. It gives whether there would have been one, so that the encoder must delimit the records itself.
    pub fn take_line_ends(&mut self) -> bool {
        self.framing.take_if(|framing| *framing == Framing::Lines).is_some()
    }

    /// Adds the next row's record, which `write` appends to the buffer with no line end. If that fails, what it
    /// wrote is dropped and the row fails.
    #[inline]
    pub fn record(&mut self, write: impl FnOnce(&mut Vec<u8>) -> Result<()>) {
        let start = self.bytes.len();
        if self.framing == Some(Framing::LengthPrefixed) {
            self.bytes.extend_from_slice(&[0; 4]);
        }
        match write(&mut self.bytes).and_then(|()| self.finish_record(start)) {
            Ok(()) => self.ends.push(self.bytes.len()),
            Err(error) => {
                self.bytes.truncate(start);
                self.failed.push((self.ends.len() + self.failed.len(), error));
            }
        }
    }

    #[inline]
    fn finish_record(&mut self, start: usize) -> Result<()> {
        match self.framing {
            Some(Framing::Lines) => self.bytes.push(b'\n'),
            Some(Framing::LengthPrefixed) => {
                let length = u32::try_from(self.bytes.len() - start - 4)
                    .map_err(|_| Error::invalid("the record is too long for a length of 4 bytes"))?;
                self.bytes[start..start + 4].copy_from_slice(&length.to_be_bytes());
            }
            None => {}
        }
        Ok(())
    }

    /// The records, and the indexes of the rows that gave none, with the reasons.
    pub fn finish(self) -> (Encoded, Vec<(usize, Error)>) {
        (Encoded { bytes: self.bytes.into(), ends: self.ends.into() }, self.failed)
    }
}

/// Records, one after another in one buffer, each with its framing. Clones are cheap.
#[derive(Clone, Debug, Default)]
pub struct Encoded {
    bytes: Bytes,
    ends: Arc<[usize]>,
}

impl Encoded {
    /// All of them, ready to be written.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// The record of one row.
    pub fn get(&self, row: usize) -> &[u8] {
        &self.bytes[row.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[row]]
    }

    /// Every record, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        (0..self.ends.len()).map(|row| self.get(row))
    }
}
