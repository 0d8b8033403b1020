//! Rows that have waited in a buffer, for a sink whose columns may have changed since.

use arrow::array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{Field, SchemaRef};
use tailrace_core::database::ColumnInfo;
use tailrace_core::{Error, Result, changes, schema};

/// The same rows with today's `columns`. A new column is null, and one that is gone is left out. The error is about the
/// rows, which cannot be given those columns without a wrong value.
pub fn conform(rows: &RecordBatch, columns: &SchemaRef) -> Result<RecordBatch> {
    let columns = if changes::weights(rows).is_some() { changes::weighted(columns) } else { columns.clone() };
    let stored = rows.schema_ref();
    let find = |field: &Field| {
        let renamed = || ColumnInfo::of(field).former_names.iter().rev().find_map(|name| stored.index_of(name).ok());
        stored.index_of(field.name()).ok().or_else(renamed)
    };
    let found = Vec::from_iter(columns.fields().iter().map(|field| find(field)));
    let new = found.iter().position(Option::is_none).map(|index| columns.field(index).name());
    let gone = (0..rows.num_columns()).find(|index| !found.contains(&Some(*index)));
    // One column may have been renamed to the other, and a null would then be wrong.
    if let Some((new, gone)) = new.zip(gone.map(|index| stored.field(index).name())) {
        return Err(unfit(format_args!("it has the column `{gone}` in place of `{new}`")));
    }
    let values = columns.fields().iter().zip(found).map(|(field, found)| match found {
        Some(index) => convert(rows.column(index), field),
        None => Ok(new_null_array(field.data_type(), rows.num_rows())),
    });
    let (values, options) =
        (values.collect::<Result<_>>()?, RecordBatchOptions::new().with_row_count(Some(rows.num_rows())));
    RecordBatch::try_new_with_options(columns, values, &options).map_err(unfit)
}

fn convert(values: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    if values.data_type() == field.data_type() {
        return Ok(values.clone());
    }
    let is_lossless = |converted: &ArrayRef| cast(converted, values.data_type()).is_ok_and(|back| *back == **values);
    cast(values, field.data_type()).ok().filter(is_lossless).ok_or_else(|| {
        let [before, now] = [values.data_type(), field.data_type()].map(schema::type_name);
        unfit(format_args!("its column `{}` is {before} and cannot become {now}", field.name()))
    })
}

fn unfit(why: impl std::fmt::Display) -> Error {
    Error::invalid(format_args!("the row was buffered before the sink's columns changed, and {why}"))
}
