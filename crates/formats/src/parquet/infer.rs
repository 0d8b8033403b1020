//! The columns of a file for which the pipeline gives no `schema`.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayData};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef, TimeUnit};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use parquet::basic::{ConvertedType, LogicalType};
use parquet::errors::ParquetError;
use parquet::file::statistics::Statistics;
use tailrace_core::convert::{canonical_type, item_of};
use tailrace_core::schema::{json, timestamp, timestamp_nanos};

use super::footer::{int96_leaves, retyped};
use super::input::Input;
use super::leaves::{leaves, map_leaves};

/// How many rows are searched for a time that is finer than a microsecond.
const SAMPLE_ROWS: usize = 64 * 1024;
const SAMPLE_BATCH_ROWS: usize = 1024;

pub(super) fn schema(input: &Input, footer: &ArrowReaderMetadata) -> SchemaRef {
    // Damage is reported when the rows are read, with the place at which it is.
    Arc::new(Schema::new(typed(footer, &leaves_with_nanoseconds(input, footer).unwrap_or_default())))
}

/// The file's columns, given the `fine` leaves whose times need nanoseconds.
pub(super) fn typed(footer: &ArrowReaderMetadata, fine: &HashSet<usize>) -> Fields {
    let stored = footer.parquet_schema().columns();
    let fields = map_leaves(footer.schema().fields(), |leaf, kind| {
        match (kind, stored[leaf].logical_type_ref(), stored[leaf].converted_type()) {
            (_, Some(LogicalType::Json), _) | (_, _, ConvertedType::JSON) => json(),
            (_, Some(LogicalType::Uuid), _) => DataType::Utf8,
            _ if fine.contains(&leaf) => timestamp_nanos(),
            // pandas writes every time in nanoseconds, and `timestamp` is the type that every sink and tool takes.
            (DataType::Timestamp(..), ..) => timestamp(),
            _ => kind.clone(),
        }
    });
    columns(&fields)
}

fn columns(fields: &Fields) -> Fields {
    fields.iter().map(|field| Field::new(field.name(), column_type(field.data_type()), true)).collect()
}

/// A Parquet map may repeat a key and have keys of any type, so only the array of its entries holds every one.
fn column_type(kind: &DataType) -> DataType {
    match (kind, item_of(kind)) {
        (DataType::Struct(fields), _) => DataType::Struct(columns(fields)),
        (_, Some(item)) => DataType::new_list(column_type(item.data_type()), true),
        _ => canonical_type(kind),
    }
}

/// The leaves in which the statistics or the first rows show a time that is finer than a microsecond.
fn leaves_with_nanoseconds(input: &Input, footer: &ArrowReaderMetadata) -> Result<HashSet<usize>, ParquetError> {
    let is_nanos = |kind: &DataType| matches!(kind, DataType::Timestamp(TimeUnit::Nanosecond, _));
    let kinds = leaves(footer.schema().fields());
    let (mut fine, doubtful): (Vec<_>, Vec<_>) =
        (0..kinds.len()).filter(|leaf| is_nanos(&kinds[*leaf])).partition(|leaf| has_fine_bound(footer, *leaf));
    let has_nanoseconds = |times: &[i64]| times.iter().any(|time| time % 1000 != 0);
    let samples = doubtful.iter().zip(sample(input, footer, &doubtful)?);
    fine.extend(samples.filter(|(_, times)| has_nanoseconds(times)).map(|(leaf, _)| *leaf));

    // An INT96 that wraps around as nanoseconds, such as the year 9999, needs the range of `timestamp`.
    let legacy = int96_leaves(footer);
    let (micros, nanos) = (sample(input, footer, &legacy)?, sample(input, &retyped(footer, &legacy)?, &legacy)?);
    for ((leaf, micros), nanos) in legacy.into_iter().zip(micros).zip(nanos) {
        if has_nanoseconds(&nanos) && nanos.iter().map(|time| time.div_euclid(1000)).eq(micros) {
            fine.push(leaf);
        }
    }
    Ok(HashSet::from_iter(fine))
}

fn has_fine_bound(footer: &ArrowReaderMetadata, leaf: usize) -> bool {
    footer.metadata().row_groups().iter().any(|group| match group.columns().get(leaf).and_then(|it| it.statistics()) {
        Some(Statistics::Int64(bounds)) => {
            bounds.min_opt().into_iter().chain(bounds.max_opt()).any(|time| time % 1000 != 0)
        }
        _ => false,
    })
}

/// For each of the `wanted` leaves, which ascend, the times in the first rows.
fn sample(input: &Input, footer: &ArrowReaderMetadata, wanted: &[usize]) -> Result<Vec<Vec<i64>>, ParquetError> {
    let mut samples = vec![Vec::new(); wanted.len()];
    if wanted.is_empty() {
        return Ok(samples);
    }
    let stored = footer.parquet_schema();
    let roots: HashSet<_> = wanted.iter().map(|leaf| stored.get_column_root_idx(*leaf)).collect();
    let read: Vec<_> =
        (0..stored.num_columns()).filter(|leaf| roots.contains(&stored.get_column_root_idx(*leaf))).collect();
    let batches = ParquetRecordBatchReaderBuilder::new_with_metadata(input.clone(), footer.clone())
        .with_projection(ProjectionMask::roots(stored, roots))
        .with_batch_size(SAMPLE_BATCH_ROWS)
        .with_limit(SAMPLE_ROWS)
        .build()?;
    for batch in batches {
        let mut arrays = Vec::new();
        batch?.columns().iter().for_each(|column| leaf_arrays(column.to_data(), &mut arrays));
        let arrays = read.iter().zip(arrays).filter(|(leaf, _)| wanted.binary_search(leaf).is_ok());
        for ((_, array), sample) in arrays.zip(&mut samples) {
            let times = array.buffer::<i64>(0);
            sample.extend((0..array.len()).filter(|row| array.is_valid(*row)).map(|row| times[row]));
        }
    }
    Ok(samples)
}

fn leaf_arrays(array: ArrayData, found: &mut Vec<ArrayData>) {
    match array.child_data() {
        [] => found.push(array),
        children => children.iter().for_each(|child| leaf_arrays(child.clone(), found)),
    }
}
