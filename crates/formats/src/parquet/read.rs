//! Reading Parquet files: only the wanted columns, a batch at a time, from any row.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::{AsArray, RecordBatch, StructArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, SchemaRef};
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaData;
use tailrace_core::convert::UUID;
use tailrace_core::format::{FileBytes, FileReading, FileRows, RowsWanted};
use tailrace_core::schema::timestamp_nanos;
use tailrace_core::{Chunk, DeferredRows, Error, Rejected, Result};

use super::batches::Batches;
use super::input::Input;
use super::leaves::{leaves, map_leaves};
use super::{follow, footer, infer};
use crate::conform::Conformer;

/// A batch has fewer rows where they are wide, so that it stays small.
const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 2 << 20;

#[derive(Debug, Default)]
pub(super) struct ParquetReading {}

impl FileReading for ParquetReading {
    fn schema(&self, file: Arc<dyn FileBytes>) -> Result<SchemaRef> {
        let input = Input(file);
        Ok(infer::schema(&input, &footer::load(&input).map_err(not_parquet)?))
    }

    fn needed_columns(&self, file: Arc<dyn FileBytes>, wanted: &RowsWanted) -> Result<Option<SchemaRef>> {
        let input = Input(file);
        follow::needed_columns(&input, &footer::load(&input).map_err(not_parquet)?, wanted).map_err(not_parquet)
    }

    fn open(&self, file: Arc<dyn FileBytes>, wanted: RowsWanted) -> Result<Box<dyn FileRows>> {
        let (size_bytes, input) = (file.size_bytes(), Input(file));
        let footer = footer::load(&input).map_err(not_parquet)?;
        let conformer = Conformer::new(footer.schema(), &wanted)?;
        let recast = without_false_uuids(&footer, conformer.columns());
        let total_rows = footer.metadata().file_metadata().num_rows().max(0) as u64;
        let row_bytes = row_bytes(footer.metadata());
        let batch_rows = (BATCH_BYTES / row_bytes).clamp(1, BATCH_ROWS);
        let batches = |footer: &ArrowReaderMetadata| {
            Batches::new(&input, footer, conformer.columns(), wanted.rows_done as usize, batch_rows)
        };
        let (batches, coarse) = match &fine_int96(&footer, &conformer)[..] {
            [] => (batches(&footer), None),
            fine => (footer::retyped(&footer, fine).and_then(|fine| batches(&fine)), Some(batches(&footer))),
        };
        let (batches, coarse) = (batches.map_err(not_parquet)?, coarse.transpose().map_err(not_parquet)?);
        Ok(Box::new(Rows {
            file: Arc::new(OpenFile { batches, coarse, recast, conformer, row_bytes }),
            batch: None,
            batch_rows: batch_rows as u64,
            split: wanted.split,
            rows_done: wanted.rows_done,
            total_rows,
            size_bytes,
        }))
    }
}

fn not_parquet(error: ParquetError) -> Error {
    Error::fatal(format_args!("it is not a whole Parquet file ({error}): replace it, or leave it out with `exclude`"))
}

/// The leaves of INT96 in the columns that are read as `timestamp(9)`, or have that type within them.
fn fine_int96(footer: &ArrowReaderMetadata, conformer: &Conformer) -> Vec<usize> {
    let is_fine =
        |kind: &DataType| leaves(&vec![Field::new("", kind.clone(), true)].into()).contains(&timestamp_nanos());
    let wanted = |leaf: usize| conformer.wanted_type(footer.parquet_schema().get_column_root_idx(leaf));
    footer::int96_leaves(footer).into_iter().filter(|leaf| wanted(*leaf).is_some_and(is_fine)).collect()
}

/// The types to which the `read` columns are cast, if they have 16 bytes that must not be taken for a UUID.
fn without_false_uuids(footer: &ArrowReaderMetadata, read: &[usize]) -> Option<DataType> {
    let stored = footer.parquet_schema().columns();
    let fields = map_leaves(footer.schema().fields(), |leaf, kind| match stored[leaf].logical_type_ref() {
        None if *kind == UUID => DataType::Binary,
        _ => kind.clone(),
    });
    let is_changed = read.iter().any(|column| fields[*column] != footer.schema().fields()[*column]);
    is_changed.then(|| DataType::Struct(read.iter().map(|column| fields[*column].clone()).collect()))
}

/// The average size of a row, in the row group where that is highest.
fn row_bytes(metadata: &ParquetMetaData) -> usize {
    let row_bytes = metadata.row_groups().iter().map(|group| group.total_byte_size() / group.num_rows().max(1)).max();
    row_bytes.unwrap_or(1).max(1) as usize
}

struct OpenFile {
    batches: Batches,
    /// The same rows with INT96 as microseconds, which shows where nanoseconds have wrapped around.
    coarse: Option<Batches>,
    recast: Option<DataType>,
    conformer: Conformer,
    row_bytes: usize,
}

/// A batch that is decoded when the first of its chunks is.
struct LazyBatch {
    file: Arc<OpenFile>,
    number: u64,
    places: Range<u64>,
    decoded: OnceLock<Result<(RecordBatch, Vec<Rejected>)>>,
}

/// The rows of a batch at these places.
struct BatchSlice(Arc<LazyBatch>, Range<u64>);

impl LazyBatch {
    fn decode(&self) -> Result<(RecordBatch, Vec<Rejected>)> {
        let (file, first) = (&self.file, self.places.start);
        let ready = |batches: &Batches| -> Result<RecordBatch> {
            let damaged = |error| Error::fatal(format_args!("it is damaged near row {first} ({error})"));
            match (batches.take(self.number, (self.places.end - first) as usize).map_err(damaged)?, &file.recast) {
                (batch, Some(columns)) => Ok(cast(&StructArray::from(batch), columns)?.as_struct().into()),
                (batch, None) => Ok(batch),
            }
        };
        file.conformer.apply(&ready(&file.batches)?, file.coarse.as_ref().map(ready).transpose()?.as_ref(), first)
    }
}

impl fmt::Debug for BatchSlice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the rows {:?}", self.1)
    }
}

impl DeferredRows for BatchSlice {
    fn count(&self) -> usize {
        (self.1.end - self.1.start) as usize
    }

    fn size_bytes(&self) -> usize {
        self.count().saturating_mul(self.0.file.row_bytes)
    }

    fn decode(&self) -> Result<(RecordBatch, Vec<Rejected>)> {
        let Self(batch, places) = self;
        let (good, bad) = batch.decoded.get_or_init(|| batch.decode()).as_ref().map_err(Error::clone)?;
        let [bad_before, bad_end] =
            [places.start, places.end].map(|place| bad.partition_point(|row| row.place < place));
        let first_good = (places.start - batch.places.start) as usize - bad_before;
        Ok((good.slice(first_good, self.count() - (bad_end - bad_before)), bad[bad_before..bad_end].to_vec()))
    }
}

struct Rows {
    file: Arc<OpenFile>,
    /// The one that the last chunk was from.
    batch: Option<Arc<LazyBatch>>,
    batch_rows: u64,
    split: Arc<str>,
    rows_done: u64,
    total_rows: u64,
    size_bytes: u64,
}

impl FileRows for Rows {
    fn next_chunk(&mut self, limit: usize) -> Result<Option<Chunk>> {
        if self.rows_done >= self.total_rows {
            return Ok(None);
        }
        let (first, number) = (self.rows_done + 1, self.batch.as_ref().map_or(0, |batch| batch.number + 1));
        self.batch.take_if(|batch| !batch.places.contains(&first));
        let batch = self.batch.get_or_insert_with(|| {
            let places = first..(first + self.batch_rows).min(self.total_rows + 1);
            Arc::new(LazyBatch { file: self.file.clone(), number, places, decoded: OnceLock::new() })
        });
        let end = first.saturating_add(limit.max(1) as u64).min(batch.places.end);
        self.rows_done = end - 1;
        Ok(Some(Chunk::deferred(self.split.clone(), Arc::new(BatchSlice(batch.clone(), first..end)), first)))
    }

    fn rows_done(&self) -> u64 {
        self.rows_done
    }

    fn bytes_done(&self) -> u64 {
        (self.size_bytes as f64 * self.rows_done as f64 / self.total_rows.max(1) as f64) as u64
    }
}
