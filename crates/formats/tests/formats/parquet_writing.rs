//! Parquet files made of separately written row groups.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, IntervalMonthDayNanoArray, ListArray, RecordBatch, StringArray};
use arrow::array::{DurationSecondArray, TimestampMillisecondArray, TimestampSecondArray};
use arrow::compute::concat_batches;
use arrow::datatypes::Int32Type;
use bytes::Bytes;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::file::statistics::Statistics;
use serde_json::{Value, json};
use tailrace_core::format::{FileSoFar, FileWriting, Format};
use tailrace_core::{PlanError, Planning, Registry};

fn writing(options: Value, rows: &RecordBatch) -> Result<Arc<dyn FileWriting>, PlanError> {
    let (registry, mut schema) = (tailrace_formats::register(Registry::default()), rows.schema());
    let mut cx = Planning::new(&registry, ".".as_ref(), &mut schema);
    let format: Arc<dyn Format> = registry.plan("parquet", &options, &[], &mut cx)?;
    Ok(format.file_writing(&rows.schema())?.unwrap())
}

fn written(options: Value, groups: &[RecordBatch]) -> ParquetRecordBatchReaderBuilder<Bytes> {
    let writing = writing(options, &groups[0]).unwrap();
    let (mut file, mut notes) = (Vec::new(), Vec::new());
    for rows in groups {
        let group = writing.group(FileSoFar::new(file.len() as u64, &notes), std::slice::from_ref(rows)).unwrap();
        file.extend(group.bytes);
        notes.push(group.note);
    }
    file.extend(writing.ending(FileSoFar::new(file.len() as u64, &notes)).unwrap());
    ParquetRecordBatchReaderBuilder::try_new(Bytes::from(file)).unwrap()
}

#[test]
fn row_groups_keep_their_values_and_statistics_in_every_codec() {
    let lists = [Some(vec![Some(1), None]), None, Some(vec![])];
    let rows = RecordBatch::try_from_iter([
        ("price", Arc::new(Float64Array::from(vec![1.5, 2.5, 3.5])) as ArrayRef),
        ("name", Arc::new(StringArray::from(vec![Some("é"), None, Some("")]))),
        ("list", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists))),
    ])
    .unwrap();
    for compression in ["none", "snappy", "gzip", "lz4", "zstd", "brotli"] {
        let reader = written(json!({"compression": compression}), &[rows.slice(0, 1), rows.slice(1, 2)]);
        assert_eq!(reader.metadata().file_metadata().num_rows(), 3);
        let Some(Statistics::Double(prices)) = reader.metadata().row_group(1).column(0).statistics() else { panic!() };
        assert_eq!((prices.min_opt(), prices.max_opt()), (Some(&2.5), Some(&3.5)));
        let batches: Vec<RecordBatch> = reader.build().unwrap().map(Result::unwrap).collect();
        let read = concat_batches(batches[0].schema_ref(), &batches).unwrap();
        for (read, column) in read.columns().iter().zip(rows.columns()) {
            assert_eq!(&arrow::compute::cast(read, column.data_type()).unwrap(), column);
        }
    }
}

#[test]
fn seconds_are_stored_as_a_timestamp() {
    let rows = RecordBatch::try_from_iter([("at", Arc::new(TimestampSecondArray::from(vec![7])) as ArrayRef)]).unwrap();
    let read = written(json!({}), &[rows]).build().unwrap().next().unwrap().unwrap();
    assert_eq!(read.column(0), &(Arc::new(TimestampMillisecondArray::from(vec![7000])) as ArrayRef));
}

#[test]
fn a_type_that_parquet_lacks_is_refused_when_planning() {
    let columns: [ArrayRef; 2] =
        [Arc::new(DurationSecondArray::new_null(1)), Arc::new(IntervalMonthDayNanoArray::new_null(1))];
    for column in columns {
        let rows = RecordBatch::try_from_iter([("took", column)]).unwrap();
        assert!(writing(json!({}), &rows).err().unwrap().message.contains("`took`"));
    }
}
