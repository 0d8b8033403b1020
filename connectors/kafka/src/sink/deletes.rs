//! The events that a format such as `debezium` has for deletes. The engine encodes only rows that are written.

use arrow::array::{RecordBatch, RecordBatchOptions, new_null_array};
use arrow::datatypes::{Field, Schema};
use tailrace_core::Result;
use tailrace_core::format::{Encoder, Writer};

use super::key::Records;

/// An event for each of `rows`, which holds its `key` alone: other values are there for some deletes and not for others.
pub(super) async fn events(
    writer: &Writer,
    encoder: &mut Option<Box<dyn Encoder>>,
    rows: &RecordBatch,
    key: &[usize],
) -> Result<Records> {
    let (fields, count) = (rows.schema_ref().fields(), rows.num_rows());
    let arrays = rows.columns().iter().enumerate().map(|(column, array)| match key.contains(&column) {
        true => array.clone(),
        false => new_null_array(array.data_type(), count),
    });
    let schema = Schema::new(Vec::from_iter(fields.iter().map(|field| Field::clone(field).with_nullable(true))));
    let options = RecordBatchOptions::new().with_row_count(Some(count));
    Records::encode(writer, encoder, &RecordBatch::try_new_with_options(schema.into(), arrays.collect(), &options)?)
        .await
}
