//! Reading a stream from its start. It has no index, so a run that resumes passes over the rows that are done.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch, StructArray};
use arrow::buffer::Buffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use arrow::ipc::reader::StreamDecoder;
use tailrace_core::convert::{canonical, unreserved};
use tailrace_core::format::{FileBytes, FileReading, FileRows, RowsWanted};
use tailrace_core::{Chunk, DeferredRows, Error, Rejected, Result};

use super::ArrowStream;
use crate::conform::Conformer;

const READ_BYTES: u64 = 1 << 20;
const CHUNK_ROWS: usize = 8192;
const CHUNK_BYTES: usize = 2 << 20;
/// What Arrow's other format, with a footer, begins with.
const FILE_MAGIC: &[u8] = b"ARROW1";

impl FileReading for ArrowStream {
    fn schema(&self, file: Arc<dyn FileBytes>) -> Result<SchemaRef> {
        Ok(canonical(&Schema::new(Batches::open(file)?.columns)))
    }

    fn open(&self, file: Arc<dyn FileBytes>, wanted: RowsWanted) -> Result<Box<dyn FileRows>> {
        let batches = Batches::open(file)?;
        let conformer = Arc::new(Conformer::new(&Schema::new(batches.columns.clone()), &wanted)?);
        Ok(Box::new(Rows { batches, conformer, split: wanted.split, passed: 0, rows_done: wanted.rows_done }))
    }
}

struct Batches {
    file: Arc<dyn FileBytes>,
    decoder: StreamDecoder,
    read_bytes: u64,
    undecoded: Buffer,
    /// In the types that they are cast to.
    columns: Fields,
    /// What is left of the last batch, and the average size of its rows.
    rest: Option<(RecordBatch, usize)>,
}

fn damaged(why: impl fmt::Display) -> Error {
    Error::fatal(format_args!(
        "it is not a whole, uncompressed Arrow stream ({why}): replace it, or leave it out with `exclude`"
    ))
}

impl Batches {
    fn open(file: Arc<dyn FileBytes>) -> Result<Self> {
        if file.read_range(0..file.size_bytes().min(FILE_MAGIC.len() as u64))?[..] == *FILE_MAGIC {
            return Err(damaged("it is in Arrow's file format, also called Feather"));
        }
        let (decoder, undecoded) = (StreamDecoder::new(), Buffer::from_vec(Vec::<u8>::new()));
        let mut batches = Self { file, decoder, read_bytes: 0, undecoded, columns: Fields::empty(), rest: None };
        batches.advance()?;
        let schema = batches.decoder.schema().ok_or_else(|| damaged("it has no schema"))?;
        let columns = schema.fields().iter().map(|field| Field::new(field.name(), unreserved(field.data_type()), true));
        Ok(Self { columns: columns.collect(), ..batches })
    }

    /// Puts the next batch that has rows in `rest`, if there is one.
    fn advance(&mut self) -> Result<()> {
        loop {
            // The library trusts some of the lengths in a message.
            let decoded = catch_unwind(AssertUnwindSafe(|| self.decoder.decode(&mut self.undecoded)));
            match decoded.map_err(|_| damaged("a message is malformed"))?.map_err(damaged)? {
                Some(batch) if batch.num_rows() == 0 => {}
                Some(batch) => {
                    let sizes = batch.columns().iter().map(|column| column.to_data().get_slice_memory_size());
                    let row_bytes = sizes.sum::<Result<usize, _>>().map_err(damaged)? / batch.num_rows();
                    self.rest = Some((batch, row_bytes.max(1)));
                    return Ok(());
                }
                None if self.read_bytes == self.file.size_bytes() => return self.decoder.finish().map_err(damaged),
                None => {
                    let end = self.file.size_bytes().min(self.read_bytes + READ_BYTES);
                    self.undecoded = self.file.read_range(self.read_bytes..end)?.into();
                    self.read_bytes = end;
                }
            }
        }
    }

    /// Up to `limit` rows, with about how many bytes they take.
    fn next(&mut self, limit: usize) -> Result<Option<(RecordBatch, usize)>> {
        if self.rest.is_none() {
            self.advance()?;
        }
        let Some((batch, row_bytes)) = self.rest.take() else { return Ok(None) };
        let count = limit.min(CHUNK_BYTES / row_bytes).clamp(1, CHUNK_ROWS).min(batch.num_rows());
        self.rest = (count < batch.num_rows()).then(|| (batch.slice(count, batch.num_rows() - count), row_bytes));
        Ok(Some((batch.slice(0, count), count * row_bytes)))
    }
}

struct Rows {
    batches: Batches,
    conformer: Arc<Conformer>,
    split: Arc<str>,
    /// How many rows this run has taken from the stream.
    passed: u64,
    rows_done: u64,
}

impl FileRows for Rows {
    fn next_chunk(&mut self, limit: usize) -> Result<Option<Chunk>> {
        while self.passed < self.rows_done {
            let Some((done, _)) = self.batches.next((self.rows_done - self.passed) as usize)? else { return Ok(None) };
            self.passed += done.num_rows() as u64;
        }
        let Some((rows, size_bytes)) = self.batches.next(limit)? else { return Ok(None) };
        let (first, read) = (self.passed + 1, self.conformer.columns());
        self.passed += rows.num_rows() as u64;
        self.rows_done = self.passed;
        let columns = DataType::Struct(read.iter().map(|column| self.batches.columns[*column].clone()).collect());
        let slice = Slice { rows: rows.project(read)?, size_bytes, first, columns, conformer: self.conformer.clone() };
        Ok(Some(Chunk::deferred(self.split.clone(), Arc::new(slice), first)))
    }

    fn rows_done(&self) -> u64 {
        self.rows_done
    }

    fn bytes_done(&self) -> u64 {
        self.batches.read_bytes
    }
}

/// Rows that a worker converts to the source's columns.
struct Slice {
    rows: RecordBatch,
    size_bytes: usize,
    first: u64,
    /// What the rows are first cast to, as a struct.
    columns: DataType,
    conformer: Arc<Conformer>,
}

impl fmt::Debug for Slice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} rows from row {}", self.rows.num_rows(), self.first)
    }
}

impl DeferredRows for Slice {
    fn count(&self) -> usize {
        self.rows.num_rows()
    }

    fn size_bytes(&self) -> usize {
        self.size_bytes
    }

    fn decode(&self) -> Result<(RecordBatch, Vec<Rejected>)> {
        let rows = match self.rows.num_columns() {
            0 => self.rows.clone(),
            _ => cast(&StructArray::from(self.rows.clone()), &self.columns)?.as_struct().into(),
        };
        self.conformer.apply(&rows, None, self.first)
    }
}
