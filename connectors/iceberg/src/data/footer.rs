//! A Parquet file that a manifest lists, opened and checked against what the manifest says.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema, TimeUnit};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type as Physical;
use parquet::errors::ParquetError;
use tailrace_core::{Error, Result};

use super::blocking::blocking;
use super::input::Input;
use super::name_mapping::identified;
use crate::catalog::Table;
use crate::scan::encrypted;
use crate::spec::arrow::id_of;
use crate::spec::manifest::DataFile;

#[derive(Clone)]
pub struct Footer {
    pub input: Input,
    pub parquet: ArrowReaderMetadata,
    /// The file's columns, each with its field id.
    pub fields: Fields,
}

/// The rows that a manifest says a file has.
pub fn row_count(file: &DataFile) -> Result<u32> {
    let (path, count) = (&file.path, file.record_count);
    count.try_into().map_err(|_| Error::fatal(format_args!("`{path}` cannot have {count} rows, as its manifest says")))
}

impl Footer {
    pub async fn load(table: &Table, file: &DataFile) -> Result<Self> {
        let (url, rows, metadata) = (file.path.clone(), row_count(file)?, table.metadata.clone());
        if file.key_metadata.as_ref().is_some_and(|key| !key.is_empty()) {
            return Err(encrypted(&url));
        } else if file.format != "PARQUET" {
            return Err(Error::fatal(format_args!(
                "`{url}` is in the format {}, and only Parquet files are supported: set the table's \
                 `write.format.default` to `parquet` and rewrite its files",
                file.format
            )));
        } else if file.size_bytes <= 0 {
            return Err(Error::fatal(format_args!(
                "`{url}` cannot have {} bytes, as its manifest says",
                file.size_bytes
            )));
        }
        let input = Input::open(&table.storage, &url, file.size_bytes as u64).await?;
        blocking(move || {
            let parquet = decode(&input).map_err(|why| input.blame(why))?;
            let mut groups = parquet.metadata().row_groups().iter();
            let own_rows = groups.try_fold(0_u32, |sum, group| sum.checked_add(group.num_rows().try_into().ok()?));
            if own_rows != Some(rows) || parquet.metadata().file_metadata().num_rows() != i64::from(rows) {
                return Err(input.blame(format_args!("it does not have the {rows} rows that its manifest says")));
            }
            let fields = identified(parquet.schema().fields(), &metadata);
            Ok(Self { fields: fields.map_err(|error| error.context(format_args!("`{url}`")))?, input, parquet })
        })
        .await
    }

    /// Whether the file has this field, at the top or within structs.
    pub fn has(&self, id: i32) -> bool {
        fn within(fields: &Fields, id: i32) -> bool {
            let is_in = |field: &Field| matches!(field.data_type(), DataType::Struct(fields) if within(fields, id));
            fields.iter().any(|field| id_of(field) == Some(id) || is_in(field))
        }
        within(&self.fields, id)
    }
}

fn decode(input: &Input) -> Result<ArrowReaderMetadata, ParquetError> {
    // The Arrow schema that some writers embed has types of their own choosing.
    let footer = ArrowReaderMetadata::load(input, ArrowReaderOptions::new().with_skip_arrow_metadata(true))?;
    if footer.parquet_schema().columns().iter().all(|column| column.physical_type() != Physical::INT96) {
        return Ok(footer);
    }
    let schema = Schema::new(Fields::from_iter(footer.schema().fields().iter().map(|field| in_microseconds(field))));
    ArrowReaderMetadata::try_new(footer.metadata().clone(), ArrowReaderOptions::new().with_schema(Arc::new(schema)))
}

/// As nanoseconds, Hive's INT96 would wrap around outside the years 1677 to 2262.
fn in_microseconds(field: &Field) -> Field {
    field.clone().with_data_type(match field.data_type() {
        DataType::Timestamp(TimeUnit::Nanosecond, None) => DataType::Timestamp(TimeUnit::Microsecond, None),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(|field| in_microseconds(field)).collect()),
        DataType::List(item) => DataType::List(in_microseconds(item).into()),
        DataType::Map(entry, is_sorted) => DataType::Map(in_microseconds(entry).into(), *is_sorted),
        kind => kind.clone(),
    })
}
