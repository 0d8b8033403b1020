//! The columns that follow a source's own: what its connector and its format know of each record.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, RecordBatchOptions, UInt32Array, new_null_array};
use arrow::compute::take;
use arrow::datatypes::{Int64Type, Schema};
use tailrace_core::Result;
use tailrace_core::host::ChunkData;

use crate::SourceNode;

/// What a format gives of each row, by field.
pub type OfFormat = [(&'static str, ArrayRef)];

pub struct Metadata<'a> {
    source: &'a SourceNode,
    /// For each field, its index among those that the connector is asked for.
    asked: Vec<Option<usize>>,
}

impl<'a> Metadata<'a> {
    pub fn new(source: &'a SourceNode) -> Self {
        let mut next = 0..;
        let asked =
            source.metadata.iter().map(|(_, field)| if source.is_from_format(field) { None } else { next.next() });
        Self { source, asked: asked.collect() }
    }

    /// The chunk's values of a field. A replay or a test gives those of the format too.
    fn given<'c>(&self, chunk: &'c ChunkData, field: usize) -> Option<&'c ArrayRef> {
        chunk.metadata.get(if chunk.metadata.len() == self.asked.len() { field } else { self.asked[field]? })
    }

    /// The weight that the connector gave a record of an updating stream.
    pub fn weight(&self, chunk: &ChunkData, record: usize) -> i64 {
        let weights = self.asked.len().checked_sub(1).and_then(|last| self.given(chunk, last));
        weights.and_then(|weights| weights.as_primitive_opt::<Int64Type>()).map_or(1, |weights| weights.value(record))
    }

    /// `rows` with these columns. They are of the chunk's `records`, or of all.
    pub fn add(
        &self,
        rows: RecordBatch,
        chunk: &ChunkData,
        records: Option<&[u32]>,
        own: &OfFormat,
    ) -> Result<RecordBatch> {
        if self.asked.is_empty() {
            return Ok(rows);
        }
        let (mut columns, count) = (rows.columns().to_vec(), rows.num_rows());
        let records = records.map(|records| UInt32Array::from(records.to_vec()));
        for (index, (field, name)) in self.source.metadata.iter().enumerate() {
            columns.push(match (own.iter().find(|(own, _)| own == name), self.given(chunk, index), &records) {
                (Some((_, values)), ..) | (None, Some(values), None) => values.clone(),
                (None, Some(values), Some(records)) => take(values, records, None)?,
                (None, None, _) => new_null_array(field.data_type(), count),
            });
        }
        // A record that a test gives, or a dead letter from when the source was append-only, has no weight.
        if let Some(weights) =
            columns.last_mut().filter(|it| self.source.plan.mode.is_updating() && it.null_count() > 0)
        {
            let filled = weights.as_primitive::<Int64Type>().iter().map(|weight| weight.unwrap_or(1));
            *weights = Arc::new(Int64Array::from_iter_values(filled));
        }
        Ok(RecordBatch::try_new(self.source.with_metadata(rows.schema_ref()), columns)?)
    }

    /// Only these columns, for some of the chunk's records.
    pub fn alone(&self, chunk: &ChunkData, records: &[u32]) -> Result<RecordBatch> {
        let options = RecordBatchOptions::new().with_row_count(Some(records.len()));
        let rows = RecordBatch::try_new_with_options(Schema::empty().into(), Vec::new(), &options)?;
        self.add(rows, chunk, Some(records), &[])
    }

    /// The row with the weight 0 that tells a mirror to clear its table.
    pub fn clearing(&self) -> Result<RecordBatch> {
        let schema = self.source.output();
        let mut columns = Vec::from_iter(schema.fields().iter().map(|field| new_null_array(field.data_type(), 1)));
        columns.last_mut().into_iter().for_each(|weights| *weights = Arc::new(Int64Array::from(vec![0])));
        Ok(RecordBatch::try_new(schema, columns)?)
    }
}
