//! An epoch's rows in a snapshot, as an Arrow stream. Only an epoch that has deletes has a column of weights.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::datatypes::{Field, Schema};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;

use crate::{Error, Result, changes};

/// Stores batches of rows that have `columns`, each with whether it [deletes](crate::Batch::deletes).
pub(super) fn write(
    columns: &Schema,
    has_deletes: bool,
    batches: impl Iterator<Item = Result<(RecordBatch, bool)>>,
) -> Result<Vec<u8>> {
    let weighted = has_deletes.then(|| changes::weighted(columns));
    let mut stream = StreamWriter::try_new(Vec::new(), weighted.as_deref().unwrap_or(columns))?;
    for batch in batches {
        match (batch?, &weighted) {
            ((rows, _), _) if rows.num_rows() == 0 => {}
            ((rows, _), None) => stream.write(&rows)?,
            ((rows, deletes), Some(schema)) => {
                let weights: ArrayRef = Arc::new(Int64Array::from_value(if deletes { -1 } else { 1 }, rows.num_rows()));
                stream.write(&RecordBatch::try_new(schema.clone(), [rows.columns(), &[weights]].concat())?)?;
            }
        }
    }
    Ok(stream.into_inner()?)
}

/// The batches that [`write`] stored.
pub(super) fn read(bytes: &[u8], columns: &Schema) -> Result<impl Iterator<Item = Result<(RecordBatch, bool)>>> {
    let stream = StreamReader::try_new(bytes, None)?;
    if plain(&changes::unweighted(&stream.schema())) != plain(columns) {
        return Err(Error::fatal(
            "it has rows of other columns to finish: run the pipeline as it was and stop it cleanly",
        ));
    }
    let kept = Vec::from_iter(0..columns.fields().len());
    Ok(stream.map(move |rows| {
        let rows = rows?;
        let deletes = changes::weights(&rows).is_some_and(|weights| weights.first() == Some(&-1));
        Ok((rows.project(&kept)?, deletes))
    }))
}

/// The metadata of a field is no part of the rows.
fn plain(schema: &Schema) -> Vec<Field> {
    schema.fields().iter().map(|field| Field::clone(field).with_metadata(HashMap::<String, String>::new())).collect()
}
