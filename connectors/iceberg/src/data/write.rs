//! Writes a data file or a file of position deletes. Encoding is done off the async threads.

use std::sync::Arc;

use arrow::array::{DictionaryArray, Int8Array, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::SchemaRef;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use roaring::RoaringTreemap;
use tailrace_core::{Error, Result};

use super::{parquet_schema, statistics};
use crate::catalog::Table;
use crate::spec::arrow::to_arrow;
use crate::spec::manifest::{Content, DataFile, FILE_PATH_ID, POSITION_ID};
use crate::spec::schema::{Field, Type};
use crate::storage::Upload;

pub const PARQUET: &str = "PARQUET";
/// A row group is in memory until it is whole, and is what readers share among their threads.
const GROUP_BYTES: usize = 16 << 20;
const GROUP_ROWS: usize = 128 << 10;
/// A column with more distinct values than fit here gains little from a dictionary, and is faster without.
const DICTIONARY_BYTES: usize = 128 << 10;
const BOUND_BYTES: usize = 64;
const DELETES_AT_ONCE: usize = 64 << 10;

pub struct FileWriter {
    file: DataFile,
    fields: Vec<Field>,
    writer: ArrowWriter<Vec<u8>>,
    upload: Upload,
}

impl FileWriter {
    /// `file` has the content, the path and the partition. Rows must have the columns `schema`, a form of `fields`.
    pub fn new(table: &Table, file: DataFile, fields: &[Field], schema: SchemaRef) -> Result<Self> {
        let compression = match table.metadata.property("write.parquet.compression-codec") {
            Some("snappy") => Compression::SNAPPY,
            Some("gzip") => Compression::GZIP(Default::default()),
            Some("uncompressed") => Compression::UNCOMPRESSED,
            _ => Compression::ZSTD(Default::default()),
        };
        let properties = WriterProperties::builder()
            .set_compression(compression)
            .set_dictionary_page_size_limit(DICTIONARY_BYTES)
            .set_max_row_group_row_count(Some(GROUP_ROWS))
            .set_max_row_group_bytes(Some(GROUP_BYTES))
            .set_statistics_enabled(EnabledStatistics::Chunk)
            // Readers know the data file that deletes are for by the whole path in their bounds.
            .set_statistics_truncate_length((file.content == Content::Data).then_some(BOUND_BYTES));
        let options = ArrowWriterOptions::new()
            .with_properties(properties.build())
            .with_parquet_schema(parquet_schema::describe(fields).map_err(Error::fatal)?)
            .with_skip_arrow_metadata(true);
        let writer = ArrowWriter::try_new_with_options(Vec::new(), schema, options).map_err(Error::fatal)?;
        Ok(Self { upload: table.storage.upload(&file.path), file, fields: fields.to_vec(), writer })
    }

    pub async fn write(mut self, rows: RecordBatch) -> Result<Self> {
        let encoding = tokio::task::spawn_blocking(move || self.writer.write(&rows).map(|()| self));
        let mut this = encoding.await.map_err(Error::fatal)?.map_err(Error::fatal)?;
        this.send().await?;
        Ok(this)
    }

    async fn send(&mut self) -> Result<()> {
        let encoded = std::mem::take(self.writer.inner_mut());
        if encoded.is_empty() { Ok(()) } else { self.upload.write(encoded.into()).await }
    }

    pub async fn finish(mut self) -> Result<DataFile> {
        let encoding = tokio::task::spawn_blocking(move || self.writer.finish().map(|footer| (self, footer)));
        let (mut this, footer) = encoding.await.map_err(Error::fatal)?.map_err(Error::fatal)?;
        this.send().await?;
        this.upload.finish().await?;
        Ok(DataFile {
            format: PARQUET.to_owned(),
            record_count: footer.file_metadata().num_rows(),
            size_bytes: this.writer.bytes_written() as i64,
            metrics: statistics::metrics(&this.fields, &footer),
            split_offsets: footer.row_groups().iter().map(|group| group.column(0).byte_range().0 as i64).collect(),
            ..this.file
        })
    }
}

/// Writes at `path` the deletes of these positions of one data file.
pub async fn position_deletes(
    table: &Table,
    path: String,
    of: &DataFile,
    positions: &RoaringTreemap,
) -> Result<DataFile> {
    let fields =
        [Field::new(FILE_PATH_ID, "file_path", true, Type::String), Field::new(POSITION_ID, "pos", true, Type::Long)];
    let file = DataFile {
        content: Content::PositionDeletes,
        path,
        spec_id: of.spec_id,
        partition: of.partition.clone(),
        referenced_data_file: Some(of.path.clone()),
        ..DataFile::default()
    };
    let schema = to_arrow(&fields)?;
    let (mut writer, mut left) = (FileWriter::new(table, file, &fields, schema)?, positions.iter());
    let target = Arc::new(StringArray::from(vec![of.path.as_str()]));
    loop {
        let some = Int64Array::from_iter_values(left.by_ref().take(DELETES_AT_ONCE).map(u64::cast_signed));
        if some.is_empty() {
            return writer.finish().await;
        }
        // As a dictionary, the path is not copied for each row.
        let paths = DictionaryArray::try_new(Int8Array::from(vec![0; some.len()]), target.clone())?;
        let columns = [("file_path", Arc::new(paths) as _, false), ("pos", Arc::new(some) as _, false)];
        writer = writer.write(RecordBatch::try_from_iter_with_nullable(columns)?).await?;
    }
}
