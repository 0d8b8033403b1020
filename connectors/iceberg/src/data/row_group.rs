//! Decodes one row group of a Parquet file.
//!
//! A page can only be decoded from its start, so one column is read in order. But columns are independent, so those of
//! a large row group are shared among threads.

use std::num::NonZero;
use std::ops::Range;
use std::sync::LazyLock;

use arrow::array::ArrayRef;
use futures::future::try_join_all;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder, RowSelection};
use parquet::file::metadata::ColumnChunkMetaData;
use tailrace_core::{Error, Result};

use super::blocking::blocking;
use super::footer::Footer;
use super::input::Input;

/// A batch has fewer rows where they are wide, so that it stays small.
const BATCH_ROWS: u64 = 8192;
const BATCH_BYTES: u64 = 2 << 20;
/// A further thread is worth its handovers for so many bytes of a row group.
const THREAD_BYTES: u64 = 1 << 20;
static THREADS: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get).min(8));

pub struct RowGroup {
    input: Input,
    /// Each has some of the columns, with their places among all.
    decoders: Vec<(ParquetRecordBatchReader, Vec<usize>)>,
    batch_rows: usize,
    rows_left: usize,
}

impl RowGroup {
    /// `columns` are the indexes of top-level columns, in rising order. With no `selection`, all rows are read.
    pub fn open(footer: &Footer, index: usize, columns: &[usize], selection: Option<RowSelection>) -> Result<Self> {
        let (group, schema) = (footer.parquet.metadata().row_group(index), footer.parquet.parquet_schema());
        let (mut chunks, mut sizes) = (Vec::new(), vec![0_u64; columns.len()]);
        for (leaf, chunk) in group.columns().iter().enumerate().take(schema.num_columns()) {
            let Ok(place) = columns.binary_search(&schema.get_column_root_idx(leaf)) else { continue };
            chunks.push(range(chunk).ok_or_else(|| footer.input.blame("a column has a negative size or offset"))?);
            let size = chunk.uncompressed_size().max(chunk.unencoded_byte_array_data_bytes().unwrap_or(0));
            sizes[place] = sizes[place].saturating_add(size.max(0) as u64);
        }
        let (input, size) = (footer.input.of_chunks(chunks), sizes.iter().copied().fold(0, u64::saturating_add));
        let row_bytes = size / group.num_rows().max(1) as u64;
        let batch_rows = (BATCH_BYTES / row_bytes.max(1)).clamp(1, BATCH_ROWS) as usize;
        let threads = ((size / THREAD_BYTES) as usize).clamp(1, *THREADS).min(columns.len());
        let decoders = shares(&sizes, threads).into_iter().map(|places| {
            let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(input.clone(), footer.parquet.clone())
                .with_projection(ProjectionMask::roots(schema, places.iter().map(|place| columns[*place])))
                .with_row_groups(vec![index])
                .with_batch_size(batch_rows);
            let builder = match &selection {
                Some(selection) => builder.with_row_selection(selection.clone()),
                None => builder,
            };
            Ok((builder.build().map_err(|why| input.blame(why))?, places))
        });
        let decoders = decoders.collect::<Result<_>>()?;
        let rows_left = selection.map_or(group.num_rows() as usize, |selection| selection.row_count());
        Ok(Self { input, decoders, batch_rows, rows_left })
    }

    /// The number of rows in the next batch, and its columns.
    pub async fn next(&mut self) -> Result<Option<(usize, Vec<ArrayRef>)>> {
        let count = self.rows_left.min(self.batch_rows);
        if count == 0 {
            return Ok(None);
        }
        let decoding = self.decoders.drain(..).map(|(mut decoder, places)| {
            blocking(move || Ok((decoder.next().transpose().map_err(Error::fatal)?, decoder, places)))
        });
        let mut columns = Vec::new();
        for (batch, decoder, places) in try_join_all(decoding).await.map_err(|why| self.input.blame(why))? {
            let batch = batch.filter(|batch| (batch.num_rows(), batch.num_columns()) == (count, places.len()));
            let batch =
                batch.ok_or_else(|| self.input.blame("a column does not have the rows that its footer says"))?;
            columns.extend(places.iter().copied().zip(batch.columns().iter().cloned()));
            self.decoders.push((decoder, places));
        }
        columns.sort_by_key(|(place, _)| *place);
        self.rows_left -= count;
        Ok(Some((count, columns.into_iter().map(|(_, column)| column).collect())))
    }
}

/// The library's own method panics on a negative number.
fn range(chunk: &ColumnChunkMetaData) -> Option<Range<u64>> {
    let start = u64::try_from(chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset())).ok()?;
    Some(start..start + u64::try_from(chunk.compressed_size()).ok()?)
}

/// Divides the indexes of `sizes` into `count` shares of about the same size, each in rising order.
fn shares(sizes: &[u64], count: usize) -> Vec<Vec<usize>> {
    let mut largest_first = Vec::from_iter(0..sizes.len());
    largest_first.sort_by_key(|index| std::cmp::Reverse(sizes[*index]));
    let mut shares = vec![(0_u64, Vec::new()); count];
    for index in largest_first {
        if let Some((size, share)) = shares.iter_mut().min_by_key(|(size, share)| (*size, share.len())) {
            *size = size.saturating_add(sizes[index]);
            share.insert(share.partition_point(|other| *other < index), index);
        }
    }
    shares.into_iter().map(|(_, share)| share).collect()
}
